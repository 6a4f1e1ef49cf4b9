"""GLM-PCA (Townes et al. 2019): Poisson counts whose log means are of low rank."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nbfast.bulk.experiment import Experiment
from nbfast.bulk.transforms.views import labelled_components
from nbfast.core.errors import check_count, log
from nbfast.core.resources import check_dense_size
from nbfast.data.components import Components
from nbfast.fitting.block import Block
from nbfast.fitting.coefficients import run_irls
from nbfast.fitting.irls import Method
from nbfast.fitting.strata import Strata

POISSON = 1e-12  # a dispersion
PENALTY = 1.0  # The paper's, on scores and loadings. Without it a gene's zeros send its loadings to infinity.
TOLERANCE, MOST_ROUNDS = 1e-5, 300  # the change in the scores' products, as a share of their size
BYTES_PER_COUNT = 48


def glm_components(experiment: Experiment, n_comps: int, threads: int) -> Components:
    """Fit the genes given the samples, and the samples given the genes, in turn."""
    rows, labels = np.flatnonzero(experiment.detected), experiment.labels
    check_count("n_comps", n_comps, 1, min(len(rows), len(labels.columns)) - 1)
    check_dense_size((len(rows), len(labels.columns)), BYTES_PER_COUNT, "Use pca, or fewer genes.")
    genes, n_comps = replace(experiment.data.block(rows), weights=None), int(n_comps)
    by_sample = np.ascontiguousarray(genes.counts.T)
    intercept = np.log(
        genes.counts.sum(axis=1, dtype=float) / np.broadcast_to(genes.factors, genes.counts.shape).sum(axis=1)
    )
    means = np.exp(intercept)[:, None] * genes.factors
    residuals = (genes.counts - means) / np.sqrt(means)
    scores = np.linalg.eigh(residuals.T @ residuals)[1][:, : -n_comps - 1 : -1]
    loadings, products, unexplained = (
        np.zeros((len(rows), n_comps)),
        0 * scores @ scores.T,
        _deviance(genes, means),
    )
    for _ in range(MOST_ROUNDS):
        beta = _regressed(
            genes, np.insert(scores, 0, 1, axis=1), np.insert(loadings, 0, intercept, axis=1), 1, threads
        )
        intercept, loadings = beta[:, 0], beta[:, 1:]
        offsets = np.add(genes.log_factors.T, intercept, order="C")
        scores = _regressed(Block(by_sample, np.exp(offsets), offsets, None), loadings, scores, 0, threads)
        # Neither centring nor balancing moves a mean. Both lower the penalty, which the fits do only slowly.
        intercept, scores = intercept + loadings @ scores.mean(axis=0), scores - scores.mean(axis=0)
        basis, square = np.linalg.qr(loadings)
        left, singular, right = np.linalg.svd(square @ scores.T, full_matrices=False)
        loadings, scores = basis @ left * np.sqrt(singular), right.T * np.sqrt(singular)
        before, products = products, (scores * singular) @ scores.T
        if np.abs(products - before).max() <= TOLERANCE * np.abs(products).max():
            break
    else:
        log.warning(f"GLM-PCA has not settled after {MOST_ROUNDS} rounds. Ask for fewer components.")
    means = np.exp(intercept[:, None] + loadings @ scores.T) * genes.factors
    explained = 1 - _deviance(genes, means) / (unexplained or 1)
    shares = explained * singular**2 / (np.sum(singular**2) or 1)
    return labelled_components(basis @ left, singular, right, shares, labels.genes[rows], labels.columns)


def _regressed(block: Block, design: np.ndarray, start: np.ndarray, n_free: int, threads: int) -> np.ndarray:
    """Fit each row of the block. The first `n_free` coefficients have no penalty."""
    beta, method = np.array(start, order="C"), Method(PENALTY * (np.arange(design.shape[1]) >= n_free))
    run_irls(block, np.full(len(block), POISSON), beta, Strata.of(design), method, threads)
    return beta


def _deviance(block: Block, means: np.ndarray) -> float:
    from scipy.special import kl_div

    return float(kl_div(block.counts, means).sum())
