"""Subjects who are measured several times: stored studies with glmmTMB's fits, and simulated ones."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

FOLDER = Path(__file__).parent / "reference/mixed"
NESTED = "~ visit + (1 | subject/visit)"


def stored_study(name):
    rows, fits = (pd.read_csv(FOLDER / f"{each}.csv.gz") for each in (name, f"{name}_fits"))
    counts = rows.filter(like="gene.")
    return counts.T, rows.drop(columns=counts.columns), fits


def simulated_study(n_subjects, n_rows, n_genes=400, seed=0, changed=None):
    """A tenth of the genes follow the column `changed`. Subjects differ, and so do their visits' cells."""
    rng, are_cells = np.random.default_rng(seed), n_rows > 20
    subject, visit = np.repeat(np.arange(n_subjects), n_rows), np.arange(n_subjects * n_rows) % 2
    rows = pd.DataFrame(
        {
            "subject": [f"p{k}" for k in subject],
            "arm": np.where(subject % 2, "b", "a"),
            "visit": np.where(visit, "late", "early"),
            "x": rng.normal(size=len(subject)),
        },
        [f"r{k}" for k in range(len(subject))],
    )
    sd = rng.lognormal(np.log(0.3), 0.4, (n_genes, 1))
    logs = (sd * rng.normal(size=(n_genes, n_subjects)))[:, subject]
    logs += (are_cells * sd / 2 * rng.normal(size=(n_genes, 2 * n_subjects)))[:, 2 * subject + visit]
    if changed:
        marks = {"arm": subject % 2, "visit": visit}[changed] - 0.5
        logs[: n_genes // 10] += np.outer(np.resize([1.5, -1.5], n_genes // 10), marks)
    mean = rng.lognormal(-1 if are_cells else 4, 1, (n_genes, 1)) * rng.lognormal(0, 0.3, len(subject))
    size = 3 if are_cells else 15
    counts = rng.poisson(rng.gamma(size, mean * np.exp(logs) / size))
    return pd.DataFrame(counts, [f"g{k}" for k in range(n_genes)], rows.index), rows


def as_cells(counts, rows):
    values = csr_matrix(counts.to_numpy(np.float32).T)
    return anndata.AnnData(values, rows.astype({"x": float}), pd.DataFrame(index=counts.index))
