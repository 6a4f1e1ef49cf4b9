"""Contrasts' estimates and standard errors for each gene, from coefficients already fitted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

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


class Estimated(NamedTuple):
    """The effects that are reported, R's own, and the genes that are 0 for want of any count."""

    effects: Effects
    as_in_r: Effects
    is_zero: np.ndarray


def contrast_effects(
    fit: FitState, contrasts: Sequence[Contrast], runner: Runner, *, with_errors: bool = True
) -> Iterator[Estimated]:
    """Estimate all the contrasts in one pass over the counts. Within this file, each has a column."""
    vectors = np.array([fit.basis.contrast(contrast.vector) for contrast in contrasts])
    effects = as_in_r = _combined(fit, fit.replaced, fit.shrunken, vectors, runner if with_errors else None)
    if fit.shrunken is None:
        effects = _without_runaways(fit, as_in_r, vectors, runner)
    for k, is_zero in enumerate(_zero_in(fit, [contrast.compared for contrast in contrasts])):
        yield Estimated(_column(effects, k).without(is_zero), _column(as_in_r, k).without(is_zero), is_zero)


def under_prior(fit: FitState, shrunken: Shrunken, contrast: Contrast, runner: Runner) -> Effects:
    """Combine coefficients that were fitted to the original counts under a normal prior."""
    vectors = fit.basis.contrast(contrast.vector)[None]
    return _column(_combined(fit, fit.experiment.data, shrunken, vectors, runner), 0)


def _column(effects: Effects, k: int) -> Effects:
    return Effects(*(np.ascontiguousarray(array[:, k]) for array in effects))


def _combined(
    fit: FitState, data: BulkCounts, shrunken: Shrunken | None, vectors: np.ndarray, runner: Runner | None
) -> Effects:
    """Combine the coefficients under a normal prior, or else the plain ones. Errors need a `runner`."""
    strata, variance, beta, converged = fit.strata, None, fit.estimates.beta, fit.estimates.converged
    if shrunken is not None:
        prior, beta, converged = shrunken.prior, shrunken.beta, shrunken.converged
        strata, variance = prior.strata, prior.variance
        vectors = np.array([vector @ prior.to_standard for vector in vectors])
    if runner is None:
        return _of(beta, vectors, np.full((len(beta), len(vectors)), np.nan), converged)
    by_gene, method = (beta, fit.estimates.alpha, converged), main_method(strata, data.min_mu, variance)
    return data.map(runner, "testing", _effects, fit.rows, by_gene, strata, method, vectors)


def _of(beta: np.ndarray, vectors: np.ndarray, error: np.ndarray, converged: np.ndarray) -> Effects:
    estimate = np.array([sum(beta[:, k] * (each[k] / LN2) for k in np.flatnonzero(each)) for each in vectors])
    return Effects(estimate.T, error, converged[:, None].repeat(len(vectors), axis=1))


def _effects(
    block: Block,
    beta: np.ndarray,
    alpha: np.ndarray,
    converged: np.ndarray,
    strata: Strata,
    method: Method,
    contrasts: np.ndarray,
    threads: int,
) -> Effects:
    variance = infer(block.with_relative_weights(), beta, alpha, strata, method, contrasts, threads).variance
    return _of(beta, contrasts, np.sqrt(variance) / LN2, converged)


def _without_runaways(fit: FitState, effects: Effects, contrasts: np.ndarray, runner: Runner) -> Effects:
    """Correct the fallback fits in which nothing but the ridge stops the contrast on its way to infinity.

    They get the point where the main fit's steps would rest, as any gene with an all-zero group does.
    """
    estimates = fit.estimates
    genes = np.flatnonzero(estimates.fell_back & (estimates.base_mean > 0))
    if not len(genes):
        return effects
    estimate, error, converged = (array[genes] for array in effects)
    # An estimate that the bound held back is too small.
    converged &= np.isin(np.abs(estimates.beta[genes]), FALLBACK_BOUNDS) @ np.abs(contrasts.T) == 0
    by_gene = estimates.alpha[genes], estimate, error, converged
    rows = fit.rows[genes]
    corrected = fit.replaced.map(runner, "testing", _refit_runaways, rows, by_gene, fit.strata, contrasts)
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
    contrasts: np.ndarray,
    threads: int,
) -> Effects:
    runaway = ~_is_estimable(block, strata, contrasts, threads)
    if len(genes := np.flatnonzero(runaway.any(axis=1))):
        block, alpha = block[genes].with_relative_weights(), alpha[genes]
        method = main_method(strata, block.min_mu)
        beta, _ = least_squares_start(block, alpha, strata, threads)
        settled, _ = run_irls(block, alpha, beta, strata, Method(method.ridge, min_mu=block.min_mu), threads)
        effects = _effects(block, beta, alpha, settled, strata, method, contrasts, threads)
        estimate[runaway], error[runaway], converged[runaway] = (array[runaway[genes]] for array in effects)
    return Effects(estimate, error, converged)


def _is_estimable(block: Block, strata: Strata, contrasts: np.ndarray, threads: int) -> np.ndarray:
    """Whether the contrast lies in the span of the design rows of each gene's non-zero samples."""
    is_nonzero = (block.counts > 0) if block.weights is None else (block.counts * block.weights > 0)
    ones = np.ones((1, block.counts.shape[1]))
    # With means of 1 and no dispersion, the information is X'X over the samples with weight.
    probe = replace(block, factors=ones, log_factors=0 * ones, weights=is_nonzero.astype(np.float64))
    rows = strata.layout.predictors
    ridge = PROBING_RIDGE * np.bincount(rows.index, rows.value**2, strata.n_coefficients)
    beta, alpha = np.zeros((len(block), len(ridge))), np.full(len(block), 1e-30)
    inference = infer(probe, beta, alpha, strata, Method(ridge, exact=False), contrasts, threads)
    return inference.inverse < 2 * inference.variance


def _zero_in(fit: FitState, compared: list[np.ndarray | None]) -> np.ndarray:
    """Mark the genes without a count in each set of samples, or anywhere once outliers are replaced."""
    data, rows, strata = fit.experiment.data, fit.rows, fit.strata
    is_zero = np.tile(fit.estimates.base_mean == 0, (len(compared), 1))
    sets = {k: samples for k, samples in enumerate(compared) if samples is not None}
    most = max((np.count_nonzero(~samples) for samples in sets.values()), default=0)
    candidates, starts = np.flatnonzero(fit.experiment.detected[rows] <= most), strata.start[:-1]
    members = np.array([samples[strata.samples[starts]] for samples in sets.values()], np.float32)
    for piece in data.pieces(len(candidates)):
        genes = candidates[piece]
        is_seen = np.ascontiguousarray((dense_rows(data.counts, rows[genes]) > 0).T)[strata.samples]
        by_stratum = np.array([is_seen[first:stop].any(axis=0) for first, stop in pairwise(strata.start)])
        is_zero[np.array([*sets])[:, None], genes] |= members @ by_stratum == 0
    return is_zero
