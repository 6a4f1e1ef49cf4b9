"""Make the files of format version 2, from the root of the repository: python tests/saved/version_2.py

They stand for those that users have. When the format changes, keep them and add others.
"""

from pathlib import Path

import numpy as np

import nbfast

FOLDER = Path(__file__).parent


def answers(fit, model):
    return {
        "results": fit.results(("condition", "treated", "untreated"), at={"type": "single-read"}).iloc[:, :6],
        "vst": fit.vst(),
        "residuals": model.residuals(genes=model.variable_genes(10)),
        "clipped": model.residuals(genes=model.variable_genes(10), clip=2),
    }


if __name__ == "__main__":
    counts, samples = nbfast.datasets.pasilla()
    fit = nbfast.deseq(
        counts[::150] * 10**5, samples, "~ type * condition", size_factors="total", min_mu=0.01
    )
    cells = nbfast.datasets.pbmc()[::6, ::40].copy()
    cells.obs["lane"], cells.obs["x"] = np.arange(cells.n_obs) % 3, np.sin(np.arange(cells.n_obs))
    model = nbfast.sctransform(cells, regressors=["C(lane)", "x"], min_cells=10)
    fit.save(FOLDER / "fit_2.h5ad")
    model.save(FOLDER / "model_2.h5ad")
    np.savez_compressed(FOLDER / "results_2.npz", **answers(fit, model))
