"""A contrast's estimate and standard error for each gene, from coefficients already fitted."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nbfast.bulk.estimates import Effects, Estimates
from nbfast.bulk.shrinkage.normal_prior import Shrunken
from nbfast.core.runner import Runner
from nbfast.fitting.block import Block, BulkCounts, dense_rows
from nbfast.fitting.coefficients import (
    FALLBACK_BOUNDS,
    LN2,
    infer,
    least_squares_start,
    main_method,
    run_irls,
)
from nbfast.fitting.irls import Method
from nbfast.fitting.strata import Strata

# A contrast that the samples cannot estimate has c'(A + ridge)^-1 c of the order of 1 / ridge.
PROBING_RIDGE = 1e-10


class Combination(NamedTuple):
    """Coefficients with all that they were fitted under, and a contrast of them."""

    beta: np.ndarray
    converged: np.ndarray
    strata: Strata
    method: Method
    contrast: np.ndarray

    @classmethod
    def of(
        cls,
        estimates: Estimates,
        shrunken: Shrunken | None,
        strata: Strata,
        min_mu: float,
        contrast: np.ndarray,
    ) -> Combination:
        """Take the coefficients under the normal prior if there are any, and else DESeq2's plain ones."""
        if shrunken is None:
            return cls(estimates.beta, estimates.converged, strata, main_method(strata, min_mu), contrast)
        prior = shrunken.prior
        method = main_method(prior.strata, min_mu, prior.variance)
        return cls(shrunken.beta, shrunken.converged, prior.strata, method, contrast @ prior.to_standard)

    def without_errors(self) -> Effects:
        return Effects(_estimate(self.beta, self.contrast), np.full(len(self.beta), np.nan), self.converged)

    def effects(self, data: BulkCounts, rows: np.ndarray, alpha: np.ndarray, runner: Runner) -> Effects:
        by_gene = self.beta, alpha, self.converged
        return data.map(runner, "testing", _effects, rows, by_gene, self.strata, self.method, self.contrast)


def _estimate(beta: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    return np.asarray(sum(beta[:, k] * (contrast[k] / LN2) for k in np.flatnonzero(contrast)))


def _effects(
    block: Block,
    beta: np.ndarray,
    alpha: np.ndarray,
    converged: np.ndarray,
    strata: Strata,
    method: Method,
    contrast: np.ndarray,
    threads: int,
) -> Effects:
    variance = infer(block.with_relative_weights(), beta, alpha, strata, method, contrast, threads).variance
    return Effects(_estimate(beta, contrast), np.sqrt(variance) / LN2, converged)


def without_runaways(
    data: BulkCounts,
    rows: np.ndarray,
    estimates: Estimates,
    effects: Effects,
    strata: Strata,
    contrast: np.ndarray,
    runner: Runner,
) -> Effects:
    """Correct the fallback fits in which nothing but the ridge stops the contrast on its way to infinity.

    They get the point where the main fit's steps would rest, as any gene with an all-zero group does.
    """
    genes = np.flatnonzero(estimates.fell_back & (estimates.base_mean > 0))
    if not len(genes):
        return effects
    estimate, error, converged = (array[genes] for array in effects)
    # An estimate that the bound held back is too small.
    converged &= ~np.isin(np.abs(estimates.beta[genes][:, contrast != 0]), FALLBACK_BOUNDS).any(axis=1)
    by_gene = estimates.alpha[genes], estimate, error, converged
    corrected = data.map(runner, "testing", _refit_runaways, rows[genes], by_gene, strata, contrast)
    effects = Effects(*(array.copy() for array in effects))
    for array, values in zip(effects, corrected, strict=True):
        array[genes] = values
    return effects


def _refit_runaways(
    block: Block,
    alpha: np.ndarray,
    estimate: np.ndarray,
    error: np.ndarray,
    converged: np.ndarray,
    strata: Strata,
    contrast: np.ndarray,
    threads: int,
) -> Effects:
    runaway = ~_is_estimable(block, strata, contrast, threads)
    if runaway.any():
        block, alpha, method = (
            block[runaway].with_relative_weights(),
            alpha[runaway],
            main_method(strata, block.min_mu),
        )
        beta, _ = least_squares_start(block, alpha, strata, threads)
        settled, _ = run_irls(block, alpha, beta, strata, Method(method.ridge, min_mu=block.min_mu), threads)
        effects = _effects(block, beta, alpha, settled, strata, method, contrast, threads)
        estimate[runaway], error[runaway], converged[runaway] = effects
    return Effects(estimate, error, converged)


def _is_estimable(block: Block, strata: Strata, contrast: np.ndarray, threads: int) -> np.ndarray:
    """Whether the contrast lies in the span of the design rows of each gene's non-zero samples."""
    is_nonzero = (block.counts > 0) if block.weights is None else (block.counts * block.weights > 0)
    ones = np.ones((1, block.counts.shape[1]))
    # With means of 1 and no dispersion, the information is X'X over the samples with weight.
    probe = replace(block, factors=ones, log_factors=0 * ones, weights=is_nonzero.astype(np.float64))
    rows = strata.layout.predictors
    ridge = PROBING_RIDGE * np.bincount(rows.index, rows.value**2, strata.n_coefficients)
    beta, alpha = np.zeros((len(block), len(ridge))), np.full(len(block), 1e-30)
    inference = infer(probe, beta, alpha, strata, Method(ridge, exact=False), contrast, threads)
    return inference.inverse < 2 * inference.variance


def zero_in(
    data: BulkCounts, rows: np.ndarray, detected: np.ndarray, samples: np.ndarray | None
) -> np.ndarray:
    """Mark the genes that have no count in any of the samples."""
    is_zero = np.zeros(len(rows), bool)
    if samples is not None:
        candidates = np.flatnonzero(detected[rows] <= np.count_nonzero(~samples))
        for piece in data.pieces(len(candidates)):
            genes = candidates[piece]
            is_zero[genes] = ~dense_rows(data.counts, rows[genes])[:, samples].any(axis=1)
    return is_zero
