"""Make a mixed fit of format version 2, from the root of the repository: python tests/saved/mixed.py"""

from pathlib import Path

import numpy as np

import nbfast

FOLDER = Path(__file__).parent


def answers(fit):
    return np.column_stack([fit.results().select_dtypes("number"), fit.variances, fit.vst()])


if __name__ == "__main__":
    cells = nbfast.datasets.kang_bcells()[::2, ::15].copy()
    fit = nbfast.mixed(cells, design="~ condition + (1 | donor/condition)")
    fit.save(FOLDER / "mixed_2.h5ad")
    np.save(FOLDER / "mixed_results_2.npy", answers(fit))
