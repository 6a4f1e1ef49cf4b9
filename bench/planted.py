"""Studies with a known truth: real samples get random labels, and some genes are then thinned."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from bench.inputs import Data

CHANGED, DISTURBED = 0.1, 0.3  # the shares of genes that follow the tested variable, and a nuisance
Layout = Callable[[Data, np.random.Generator], pd.DataFrame]


@dataclass(frozen=True)
class Plan:
    """`layout` gives a sheet whose index is the chosen samples. The design's last columns are tested."""

    name: str
    layout: Layout
    design: str = "~ group"
    reduced: str | None = None
    n_tested: int = 1
    one_way: bool = False

    def study(self, pool: Data, seed: int, changed: float = CHANGED) -> Data:
        random = np.random.default_rng(seed)
        sheet = self.layout(pool, random)
        counts, tested = pool.counts[:, sheet.index], "dose" if "dose" in sheet else "group"
        kept, is_changed = _thinning(sheet[tested], len(counts), changed, self.one_way, random)
        for nuisance in sheet.columns.intersection(["batch", "age"]):
            kept *= _thinning(sheet[nuisance], len(counts), DISTURBED, False, random)[0]
        return Data(random.binomial(counts, kept), sheet.reset_index(drop=True), is_changed=is_changed)


def _thinning(
    variable: pd.Series, n_genes: int, share: float, one_way: bool, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Give the share of reads to keep: a half in one level, or a half for each 2 SD of a number."""
    is_chosen = random.random(n_genes) < share
    if variable.dtype.kind == "f":
        slope = np.outer(random.choice([-0.5, 0.5], n_genes), variable / variable.std())
        halvings = slope - slope.min(axis=1, keepdims=True)
    else:
        codes, levels = pd.factorize(variable, sort=True)
        halvings = codes == random.integers(1 if one_way else len(levels), size=(n_genes, 1))
    return 0.5 ** (halvings * is_chosen[:, None]), is_chosen


def _groups(sizes: tuple[int, ...], pool: Data, random: np.random.Generator) -> pd.DataFrame:
    """A pool that is too small gives groups in proportion."""
    scale = min(1, len(pool.table) / sum(sizes))
    group = np.repeat(list("abc")[: len(sizes)], [int(size * scale) for size in sizes])
    return pd.DataFrame({"group": group}, random.choice(len(pool.table), len(group), replace=False))


def _batches(pool: Data, random: np.random.Generator) -> pd.DataFrame:
    sheet = _groups((20, 20), pool, random)
    is_crossed = np.arange(len(sheet)) % 10 % 4 == 0
    return sheet.assign(batch=np.where((sheet["group"] == "a") ^ is_crossed, "x", "y"))


def _covariate(pool: Data, random: np.random.Generator) -> pd.DataFrame:
    sheet = _groups((20, 20), pool, random)
    return sheet.assign(age=(sheet["group"] == "b") + random.normal(size=len(sheet)))


def _slope(pool: Data, random: np.random.Generator) -> pd.DataFrame:
    sheet = _batches(pool, random)
    return sheet.assign(dose=random.lognormal(0, 0.5, len(sheet))).drop(columns="group")


def _pairs(pool: Data, random: np.random.Generator) -> pd.DataFrame:
    """Pair the samples of a patient, or else neighbours in the sheet."""
    key = pool.table.get("patient", np.arange(len(pool.table)) // 2)
    pairs = [rows for rows in pool.table.groupby(key).indices.values() if len(rows) == 2]
    chosen = random.permuted(random.permutation(pairs)[:20], axis=1).ravel()
    pair = [f"p{place // 2}" for place in range(len(chosen))]
    return pd.DataFrame({"pair": pair, "group": np.resize(["a", "b"], len(chosen))}, chosen)


PLANS = (
    *(Plan("two groups", partial(_groups, sizes)) for sizes in ((6, 6), (12, 12), (54, 54), (8, 32))),
    Plan("all changes one way", partial(_groups, (20, 20)), one_way=True),
    Plan("a batch, partly confounded", _batches, "~ batch + group"),
    Plan("a correlated covariate", _covariate, "~ age + group"),
    Plan("pairs", _pairs, "~ pair + group"),
    Plan("a slope, with a batch", _slope, "~ batch + dose"),
    Plan("three groups, `reduced`", partial(_groups, (12, 12, 12)), reduced="~ 1", n_tested=2),
)
