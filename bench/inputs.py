"""The inputs: real data from a folder, and seeded simulations."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

import nbfast


@dataclass(frozen=True)
class Data:
    """Counts with genes in rows, a table by column, and any matrices shaped like the counts."""

    counts: np.ndarray | scipy.sparse.csc_matrix
    table: pd.DataFrame
    matrices: dict[str, np.ndarray] = field(default_factory=dict)
    is_changed: np.ndarray | None = None  # the truth of a simulation

    def spaced_genes(self, n: int) -> Data:
        rows = np.linspace(0, self.counts.shape[0] - 1, n).astype(int)
        return replace(self, counts=self.counts[rows])


def real_bulk(folder: Path | None, name: str) -> Data | None:
    """Read bulk/NAME/{counts.tsv.gz, samples.tsv}. Without a folder, only the bundled sets exist."""
    if folder is not None and (folder / "bulk" / name).is_dir():
        counts = nbfast.read_counts(folder / "bulk" / name / "counts.tsv.gz")
        samples = pd.read_csv(folder / "bulk" / name / "samples.tsv", sep="\t", index_col=0, dtype=str)
    elif name in ("pasilla", "airway"):
        counts, samples = getattr(nbfast.datasets, name)()
    else:
        return None
    samples = samples.loc[counts.columns].astype(str)
    if "minute" in samples:
        samples["minute"] = "t" + samples["minute"].str.zfill(3)
    return Data(counts.to_numpy(), samples.reset_index(drop=True))


def with_hidden_factors(data: Data, n: int) -> Data:
    """Add the leading components of the log counts as covariates x0, x1 and so on, as eQTL studies do."""
    logs = np.log1p(data.counts / data.counts.mean(axis=0) * data.counts.mean())
    axes = np.linalg.svd(logs - logs.mean(axis=1, keepdims=True), full_matrices=False)[2][:n]
    scaled = (axes * np.sign(axes[:, :1]) * np.sqrt(len(data.table))).round(4)
    return replace(data, table=data.table.assign(**{f"x{k}": x for k, x in enumerate(scaled)}))


def real_cells(folder: Path | None, name: str) -> Data | None:
    """Read the 10x folder cells/NAME. The table has the paper's two regressors."""
    if folder is None or not (folder / "cells" / name).is_dir():
        return None
    return with_depth(nbfast.read_counts(folder / "cells" / name).X.T.tocsc())


def with_depth(counts: scipy.sparse.csc_matrix) -> Data:
    umis = np.asarray(counts.sum(axis=0), float).ravel()
    return Data(counts, pd.DataFrame({"umis": umis, "umis_per_gene": umis / np.diff(counts.indptr)}))


def mayer_genes(data: Data | None) -> Data | None:
    """Apply the authors' gene filter, which their procedure expects to have been done."""
    if data is None:
        return None
    detected = np.asarray((data.counts > 0).sum(axis=1)).ravel()
    return replace(data, counts=data.counts[detected >= max(3, 0.005 * data.counts.shape[1])])


def with_regressors(data: Data | None, n_more: int, n_batches: int = 0) -> Data | None:
    """Add made-up regressors with long tails, and a batch factor."""
    if data is None:
        return None
    random, n = np.random.default_rng(1), len(data.table)
    more: dict[str, np.ndarray] = {f"x{k}": random.standard_t(6, n) for k in range(n_more)}
    if n_batches:
        more["batch"] = np.char.add("b", random.integers(n_batches, size=n).astype(str))
    return replace(data, table=data.table.assign(**more))


def simulated_bulk(
    n_genes: int,
    n_samples: int,
    *,
    n_groups: int = 2,
    n_covariates: int = 0,
    log2_mean: float = 6,
    extra: str | None = None,
    seed: int = 0,
) -> Data:
    """NB counts with dispersions around 0.05 + 2 / mean. A tenth of the genes differ between groups."""
    random = np.random.default_rng(seed)
    group = np.arange(n_samples) % n_groups
    covariates = random.normal(size=(n_covariates, n_samples))
    depth = np.exp(random.normal(0, 0.3, n_samples))
    mean = 2 ** random.normal(log2_mean, 2.5 if log2_mean < 15 else 1.5, (n_genes, 1))
    alpha = np.minimum(0.05 + 2 / mean, 5) * np.exp(random.normal(0, 0.5, (n_genes, 1)))
    is_changed = random.random(n_genes) < 0.1
    effects = random.normal(0, 1, (n_genes, n_groups)) * is_changed[:, None] * (np.arange(n_groups) > 0)
    slopes = random.normal(0, 0.1, (n_genes, n_covariates))
    counts = np.empty((n_genes, n_samples), np.int32)
    for first in range(0, n_genes, 1000):
        rows = slice(first, first + 1000)
        mu = mean[rows] * depth * np.exp(effects[rows][:, group] + slopes[rows] @ covariates)
        counts[rows] = np.minimum(random.poisson(random.gamma(1 / alpha[rows], alpha[rows] * mu)), 2**31 - 1)
    table = pd.DataFrame(
        {"group": [f"g{k:02}" for k in group], **{f"x{k}": x for k, x in enumerate(covariates)}}
    )
    matrices = {}
    if extra is not None:
        matrices[extra] = random.uniform(0.2, 1, counts.shape) * (1 if extra == "weights" else 2000)
    return Data(counts, table, matrices, is_changed)


def simulated_cells(n_cells: int, n_genes: int = 20_000, seed: int = 0) -> scipy.sparse.csr_matrix:
    """Cells by genes, with about 700 non-zeros a cell, long-tailed depths, and eight cell types.

    Genes' shares follow a power law. UMIs come in bursts, which overdisperses them. The genes are the same
    for every seed, so that blocks of cells can be stacked.
    """
    genes, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
    shares = (genes.permutation(n_genes) + 20.0) ** -1.15 * np.exp(genes.normal(0, 0.4, (8, n_genes)))
    pool = 2**20
    draws = np.stack([genes.choice(n_genes, pool, p=row / row.sum()) for row in shares]).astype(np.int32)
    n_bursts = np.maximum(random.lognormal(np.log(1080), 0.4, n_cells), 20).astype(np.int64)
    cell_type = np.repeat(random.integers(8, size=n_cells), n_bursts)
    indices = draws.ravel()[cell_type * pool + random.integers(pool, size=len(cell_type))]
    sizes = random.geometric(0.85, len(indices)).astype(np.float32)
    matrix = scipy.sparse.csr_matrix((sizes, indices, np.append(0, np.cumsum(n_bursts))), (n_cells, n_genes))
    matrix = matrix.tocsc()
    matrix.sum_duplicates()
    return matrix.tocsr()


def resampled_cells(real: Data, n_cells: int, seed: int = 0) -> scipy.sparse.csr_matrix:
    """Cells by genes: real cells drawn with replacement, each count thinned to nine tenths."""
    random = np.random.default_rng(seed)
    matrix = real.counts.T.tocsr()[random.integers(real.counts.shape[1], size=n_cells)]
    matrix.data = random.binomial(matrix.data.astype(np.int64), 0.9).astype(np.int32)
    matrix.eliminate_zeros()
    return matrix
