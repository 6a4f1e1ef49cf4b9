"""A contrast's estimate and standard error for each gene, from coefficients already fitted."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nbfast.bulk.estimates import Effects
from nbfast.bulk.fit_state import FitState
from nbfast.bulk.shrinkage.normal_prior import Shrunken
from nbfast.core.runner import Runner
from nbfast.design.contrast import Contrast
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


def contrast_effects(
    fit: FitState, contrast: Contrast, runner: Runner, *, with_errors: bool = True
) -> tuple[Effects, Effects, np.ndarray]:
    """Return the effects that are reported, R's own, and the genes that are 0 for want of any count."""
    effects = as_in_r = combined(fit, fit.replaced, fit.shrunken, contrast, runner if with_errors else None)
    if fit.shrunken is None:
        effects = _without_runaways(fit, as_in_r, fit.basis.contrast(contrast.vector), runner)
    is_zero = _zero_in(fit, contrast.compared)
    return effects.without(is_zero), as_in_r.without(is_zero), is_zero


def combined(
    fit: FitState, data: BulkCounts, shrunken: Shrunken | None, contrast: Contrast, runner: Runner | None
) -> Effects:
    """Combine the coefficients under a normal prior, or else the plain ones. Errors need a `runner`."""
    vector, strata, variance = fit.basis.contrast(contrast.vector), fit.strata, None
    beta, converged = fit.estimates.beta, fit.estimates.converged
    if shrunken is not None:
        prior, beta, converged = shrunken.prior, shrunken.beta, shrunken.converged
        vector, strata, variance = vector @ prior.to_standard, prior.strata, prior.variance
    if runner is None:
        return Effects(_estimate(beta, vector), np.full(len(beta), np.nan), converged)
    by_gene, method = (beta, fit.estimates.alpha, converged), main_method(strata, data.min_mu, variance)
    return data.map(runner, "testing", _effects, fit.rows, by_gene, strata, method, vector)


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


def _without_runaways(fit: FitState, effects: Effects, contrast: np.ndarray, runner: Runner) -> Effects:
    """Correct the fallback fits in which nothing but the ridge stops the contrast on its way to infinity.

    They get the point where the main fit's steps would rest, as any gene with an all-zero group does.
    """
    estimates = fit.estimates
    genes = np.flatnonzero(estimates.fell_back & (estimates.base_mean > 0))
    if not len(genes):
        return effects
    estimate, error, converged = (array[genes] for array in effects)
    # An estimate that the bound held back is too small.
    converged &= ~np.isin(np.abs(estimates.beta[genes][:, contrast != 0]), FALLBACK_BOUNDS).any(axis=1)
    by_gene = estimates.alpha[genes], estimate, error, converged
    rows = fit.rows[genes]
    corrected = fit.replaced.map(runner, "testing", _refit_runaways, rows, by_gene, fit.strata, contrast)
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
        block, alpha = block[runaway].with_relative_weights(), alpha[runaway]
        method = main_method(strata, block.min_mu)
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


def _zero_in(fit: FitState, samples: np.ndarray | None) -> np.ndarray:
    """Mark the genes that have no count in any of the samples, or none at all once outliers are replaced."""
    data, rows, is_zero = fit.experiment.data, fit.rows, fit.estimates.base_mean == 0
    if samples is not None:
        candidates = np.flatnonzero(fit.experiment.detected[rows] <= np.count_nonzero(~samples))
        for piece in data.pieces(len(candidates)):
            genes = candidates[piece]
            is_zero[genes] |= ~dense_rows(data.counts, rows[genes])[:, samples].any(axis=1)
    return is_zero
