"""A cut of the bundled PBMCs with made-up metadata, and R's stored answers for it.

Run as a script, it writes the cut to a folder for tests/reference/cells.R.
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import nbfast

REFERENCE = Path(__file__).parent / "reference" / "cells"


@cache
def _cut():
    adata = nbfast.datasets.pbmc()
    totals = np.asarray(adata.X.sum(axis=0)).ravel()
    adata = adata[:, (np.arange(adata.n_vars) % 25 == 0) | (totals > 5000)].copy()
    place = np.arange(adata.n_obs)
    adata.obs["x"] = np.round(np.sin(place * 0.7) + np.sin(place * 0.013), 4)
    adata.obs["f"] = pd.Categorical.from_codes(place * 7 // 5 % 3, pd.Index(["u", "v", "w"], dtype=object))
    adata.obs["b"] = pd.Categorical.from_codes((place % 5 < 2) * 1, pd.Index(["p", "q"], dtype=object))
    return adata


def cut():
    """900 cells by some 600 genes, with a number `x` and the factors `f` and `b` in `obs`."""
    return _cut().copy()


def cut_frame():
    """The same counts with genes in rows."""
    return pd.DataFrame(_cut().X.T.toarray(), _cut().var_names, _cut().obs_names)


def qc_metrics():
    """All five metrics for two runs, with cells that are far out in each."""
    adata = nbfast.datasets.pbmc()
    umis, genes = (np.asarray(x.sum(axis=1)).ravel() for x in (adata.X, adata.X > 0))
    place = np.arange(adata.n_obs)

    def noise(step, every):
        return np.sin(place * step) + np.where(place % every == 3, 4 * np.sign(np.sin(place)), 0)

    columns = {
        "reads": np.round(umis * 10 ** (1 + 0.05 * noise(1.1, 97) + 0.9 * (place % 211 == 5))),
        "alignment_rate": np.round(0.8 + 0.02 * noise(2.3, 59), 4),
        "pct_usable_bases": np.round(0.5 + 0.03 * noise(0.9, 83), 4),
        "umis": umis,
        "genes": genes,
        "library": np.where(place % 3, "a", "b"),
    }
    return pd.DataFrame(columns, adata.obs_names)


def least_squares_residuals(values, table):
    """Regress a table by cell out of cells by genes."""
    values = np.asarray(values, float)
    design = pd.get_dummies(table, drop_first=True, dtype=float).assign(one=1).to_numpy(float)
    return values - design @ np.linalg.lstsq(design, values, rcond=None)[0]


def from_r(name):
    return pd.read_csv(REFERENCE / f"{name}.tsv.gz", sep="\t", index_col=0)


if __name__ == "__main__":
    for name, table in {"counts": cut_frame(), "obs": cut().obs, "metrics": qc_metrics()}.items():
        table.to_csv(Path(sys.argv[1]) / f"{name}.csv")
