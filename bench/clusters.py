"""How well each normalization lets clusters recover sorted populations, and what it leaves of depth."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import nbfast
from bench.harness import Bench
from bench.page import markdown

N_GENES, N_COMPONENTS, N_LEADING, N_SEEDS = 3000, 30, 5, 5
METHODS = (
    "nbfast sctransform v2",
    "nbfast sctransform v1",
    "nbfast Mayer",
    "scanpy log-normalization",
    "scanpy analytic Pearson residuals",
)


def tables(bench: Bench) -> Iterator[tuple[str, str]]:
    if bench.data is None or not (folder := bench.data / "cells" / "pbmc_facs").is_dir():
        return
    import scanpy as sc

    cells = nbfast.read_counts(folder)
    cells.obs = pd.read_csv(folder / "cells.tsv", sep="\t", index_col=0).loc[cells.obs_names]
    sc.pp.filter_genes(cells, min_cells=5)
    yield (
        "clusters",
        markdown({"Normalization": method, **_scores(cells.copy(), method)} for method in METHODS),
    )


def _normalize(cells: Any, method: str) -> str | None:
    """Mark variable genes, and return the layer that holds the values."""
    import scanpy as sc

    if method.startswith("nbfast sctransform"):
        nbfast.pp.sctransform(cells, flavor=method[-2:], n_top_genes=N_GENES, clip="seurat")
    elif method.startswith("nbfast"):
        nbfast.pp.regularized_nb(cells, n_top_genes=N_GENES)
    elif "Pearson" in method:
        sc.experimental.pp.highly_variable_genes(cells, flavor="pearson_residuals", n_top_genes=N_GENES)
        sc.experimental.pp.normalize_pearson_residuals(cells)
    else:
        sc.pp.normalize_total(cells, target_sum=1e4)
        sc.pp.log1p(cells)
        sc.pp.highly_variable_genes(cells, n_top_genes=N_GENES)
        sc.pp.scale(cells, max_value=10)
    return "residuals" if method.startswith("nbfast") else None


def _scores(cells: Any, method: str) -> dict[str, str]:
    import scanpy as sc
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    depth, population = (
        pd.Series(np.log10(np.asarray(cells.X.sum(axis=1)).ravel())),
        cells.obs["celltype"].to_numpy(),
    )
    sc.pp.pca(cells, N_COMPONENTS, layer=_normalize(cells, method))
    sc.pp.neighbors(cells)
    scores = []
    for seed in range(N_SEEDS):
        sc.tl.leiden(cells, flavor="igraph", n_iterations=2, random_state=seed)
        scores.append(
            [
                score(population, cells.obs["leiden"])
                for score in (adjusted_rand_score, normalized_mutual_info_score)
            ]
        )
    leading = pd.DataFrame(cells.obsm["X_pca"][:, :N_LEADING])
    within = (leading - leading.groupby(population).transform("mean")).corrwith(
        depth - depth.groupby(population).transform("mean")
    )
    rand, information = np.mean(scores, axis=0)
    return {
        "Adjusted Rand index": f"{rand:.3f}",
        "Normalized mutual information": f"{information:.3f}",
        "Largest correlation with depth": f"{leading.corrwith(depth).abs().max():.2f}",
        "The same, within populations": f"{within.abs().max():.2f}",
    }
