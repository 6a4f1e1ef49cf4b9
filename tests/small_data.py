"""Small simulated counts, and ways to store them, for the tests of the commands and of counts on disk."""

import warnings

import anndata
import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

S_GENES = ["MCM5", "PCNA", "TYMS", "FEN1", "MCM2"]
G2M_GENES = ["HMGB2", "CDK1", "NUSAP1", "UBE2C", "BIRC5"]


def simulated_cells(n_cells=240, n_genes=300, seed=0):
    rng = np.random.default_rng(seed)
    mean = np.outer(rng.lognormal(0, 0.4, n_cells), rng.lognormal(-0.7, 1.1, n_genes))
    counts = rng.poisson(mean * rng.gamma(3, 1 / 3, mean.shape)).astype(np.float32)
    counts[:, 20] = 0
    obs = pd.DataFrame(
        {"donor": pd.Categorical(rng.choice(list("abc"), n_cells)), "mito": rng.uniform(size=n_cells)},
        pd.Index([f"c{i}" for i in range(n_cells)], dtype=object),
    )
    obs["donor"] = obs["donor"].cat.rename_categories(pd.Index(list("abc"), dtype=object))
    genes = pd.Index(S_GENES + G2M_GENES + [f"g{i}" for i in range(10, n_genes)], dtype=object)
    return anndata.AnnData(csr_matrix(counts), obs, pd.DataFrame(index=genes))


def simulated_bulk(n_genes=300, seed=0):
    rng = np.random.default_rng(seed)
    samples = pd.DataFrame(
        {"condition": np.repeat(["control", "drug", "heat"], 4), "batch": ["x", "y"] * 6},
        pd.Index([f"s{i}" for i in range(12)], name="id"),
    )
    effects = rng.normal(0, 1, (n_genes, 3)) * (rng.uniform(size=(n_genes, 1)) < 0.3)
    mean = rng.lognormal(4, 1.5, (n_genes, 1)) * np.exp(np.repeat(effects, 4, axis=1))
    size = 1 / (0.05 + 2 / mean)
    counts = rng.negative_binomial(size, size / (size + mean))
    counts[7] = 0
    return pd.DataFrame(counts, [f"g{i}" for i in range(n_genes)], samples.index.tolist()), samples


def stored(adata, path, zarr_format=2):
    """Write an h5ad, or a zarr whose arrays have several chunks."""
    if path.suffix == ".h5ad":
        adata.write_h5ad(path)
        return path
    import zarr

    version = {} if zarr.__version__.startswith("2.") else {"zarr_format": zarr_format}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        root = zarr.open_group(str(path), mode="w", **version)
        anndata.io.write_elem(root, "/", adata)
        chunks = (50, 100) if isinstance(adata.X, np.ndarray) else (5000,)
        anndata.io.write_elem(root, "X", adata.X, dataset_kwargs={"chunks": chunks})
    return path


def with_count(adata, cell, gene, value):
    changed = adata.copy()
    values = changed.X.toarray()
    values[cell, gene] = value
    changed.X = csr_matrix(values)
    return changed
