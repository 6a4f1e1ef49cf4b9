"""Simulated studies of subjects that are measured several times, as samples or as cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bench.inputs import Data

CHANGED = 0.1
DESIGNS = {
    "between": "~ group + (1 | subject)",
    "within": "~ group + (1 | subject)",
    "nested": "~ group + (1 | subject/group)",
    "slope": "~ I(time) + (1 | subject) + (0 + I(time) | subject)",
}


@dataclass(frozen=True)
class Study:
    """`spread` is how the subjects' variance differs among genes. Over 20 rows each are cells."""

    kind: str
    n_subjects: int
    n_rows: int
    spread: str = "log-normal"
    unbalanced: bool = False
    n_covariates: int = 0
    size_factors: str | None = None

    def simulate(self, n_genes: int, seed: int) -> Data:
        random, are_cells = np.random.default_rng(seed), self.n_rows > 20
        sheet = self._sheet(random)
        subject, n = sheet["subject"].cat.codes.to_numpy(), len(sheet)
        x = sheet["time"].to_numpy() / 2 if self.kind == "slope" else (sheet["group"] == "b").to_numpy(float)
        mean = random.lognormal(*((-1.5, 1.5) if are_cells else (4, 1.7)), (n_genes, 1))
        alpha = (0.4 if are_cells else 0.04 + 1 / (1 + mean)) * random.lognormal(0, 0.5, (n_genes, 1))
        is_changed = random.random(n_genes) < CHANGED
        effect = is_changed * random.choice([-1, 1], n_genes) * random.uniform(0.5, 1.5, n_genes)
        logs = np.outer(effect, x - x.mean()) + self._effects(random, n_genes, self.n_subjects)[:, subject]
        if self.kind == "nested":
            logs += self._effects(random, n_genes, 2 * self.n_subjects)[:, 2 * subject + x.astype(int)] * 0.7
        if self.kind == "slope":
            logs += self._effects(random, n_genes, self.n_subjects)[:, subject] * x
        mu = mean * random.lognormal(0, 0.4, n) * np.exp(logs)
        return Data(random.poisson(random.gamma(1 / alpha, alpha * mu)), sheet, is_changed=is_changed)

    def _sheet(self, random: np.random.Generator) -> pd.DataFrame:
        sizes = np.full(self.n_subjects, self.n_rows)
        if self.unbalanced:
            sizes = np.maximum(np.rint(sizes * np.resize([0.4, 1.8, 0.8], len(sizes))), 1).astype(int)
        subject, place = np.repeat(range(self.n_subjects), sizes), np.concatenate([range(k) for k in sizes])
        is_b = (
            subject >= self.n_subjects // (3 if self.unbalanced else 2)
            if self.kind == "between"
            else place % 2
        )
        covariates = {f"x{k}": random.normal(size=len(subject)) for k in range(self.n_covariates)}
        names = pd.Categorical([f"s{k:03}" for k in subject])
        return pd.DataFrame(
            {"subject": names, "group": np.where(is_b, "b", "a"), "time": place % 4, **covariates}
        )

    def _effects(self, random: np.random.Generator, n_genes: int, n_groups: int) -> np.ndarray:
        variance = {
            "log-normal": random.lognormal(np.log(0.08), 0.8, n_genes),
            "0.001 or 0.5": random.choice([0.001, 0.5], n_genes),
            "heavy-tailed": np.minimum(0.05 * np.exp(0.8 * random.standard_t(3, n_genes)), 3),
            "none": np.zeros(n_genes),
        }[self.spread]
        return np.sqrt(variance)[:, None] * random.normal(size=(n_genes, n_groups))


STUDIES = (
    *(Study("between", *size) for size in ((6, 2), (12, 4), (40, 2), (6, 60), (12, 100), (40, 50))),
    *(Study("between", *size, unbalanced=True) for size in ((6, 3), (12, 100))),
    *(
        Study("between", 8, n, spread)
        for spread in ("0.001 or 0.5", "heavy-tailed", "none")
        for n in (2, 100)
    ),
    *(Study("within", *size) for size in ((6, 2), (12, 4), (40, 2))),
    *(Study("nested", *size) for size in ((6, 4), (6, 120), (12, 120), (40, 60))),
    Study("nested", 40, 60, size_factors="ratio"),
    Study("nested", 6, 120, "0.001 or 0.5"),
    Study("nested", 12, 120, unbalanced=True),
    *(Study("slope", *size) for size in ((6, 4), (12, 4), (40, 4), (6, 120))),
)
