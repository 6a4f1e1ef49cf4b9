"""The regularized logarithm: each sample's log count, shrunk towards its gene's intercept."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nbfast.bulk.shrinkage.quantile_match import matched_variance
from nbfast.core.runner import Runner
from nbfast.fitting.block import MIN_MU, Block, BulkCounts
from nbfast.fitting.coefficients import LN2, WIDE_PRIOR_VARIANCE, intercept_start, main_method, run_irls
from nbfast.fitting.irls import Method
from nbfast.fitting.strata import Strata

TOLERANCE = 1e-4  # DESeq2's value
PSEUDOCOUNT = 0.5
# DESeq2 reports its steps wherever they stop. Around an outlier they can swing ever wider, and a mean this
# many times the gene's largest count is no shrunken count.
LARGEST_OVERSHOOT = 10
# Or they wander, and rounding decides where they stop. A nudge to the start then moves the end.
NUDGE, WANDERED = 1e-13, 1e-4


def prior_variance(
    data: BulkCounts, rows: np.ndarray, base_mean: np.ndarray, trend: np.ndarray, buffer: np.ndarray
) -> float:
    """Match one normal prior to all the log ratios of a count to its gene's mean, held in `buffer`."""
    ratios = buffer[: len(rows)]
    for piece in data.pieces(len(rows)):
        block = data.block(rows[piece])
        shifted = block.counts / block.factors + PSEUDOCOUNT
        np.log2(shifted / (base_mean[piece, None] + PSEUDOCOUNT), out=ratios[piece])
    # Identical samples give ratios of exactly 1, and a prior needs some width.
    return max(matched_variance(ratios, 1 / (1 / base_mean + trend)[:, None]), 1e-12)


def fit_rlog(
    data: BulkCounts,
    rows: np.ndarray,
    trend: np.ndarray,
    variance: float,
    intercepts: np.ndarray | None,
    values_out: np.ndarray,
    runner: Runner,
) -> np.ndarray:
    """Write the rows' log2 values, and return their intercepts: fitted, unless they are given."""
    strata = Strata.one_per_sample(data.shape[1], intercept=intercepts is None)
    variances = np.full(strata.n_coefficients, variance)
    if intercepts is None:
        variances[0] = WIDE_PRIOR_VARIANCE
    method = replace(main_method(strata, MIN_MU, variances), tolerance=TOLERANCE)

    def fit_free(
        block: Block, alpha: np.ndarray, places: np.ndarray, strata: Strata, threads: int
    ) -> np.ndarray:
        beta = intercept_start(replace(block, weights=None), strata, threads)
        _settle(block.with_relative_weights(), alpha, beta, strata, method, threads)
        values_out[places] = (beta[:, :1] + beta[:, 1:]) / LN2
        return beta[:, 0].copy()

    def fit_frozen(
        block: Block, alpha: np.ndarray, places: np.ndarray, fixed: np.ndarray, strata: Strata, threads: int
    ) -> np.ndarray:
        factors = block.factors * np.exp(fixed)[:, None]
        block = replace(block, factors=factors, log_factors=np.log(factors))
        beta = np.log(block.counts / factors + 0.1)
        _settle(block, alpha, beta, strata, method, threads)
        values_out[places] = (fixed[:, None] + beta) / LN2
        return fixed

    if intercepts is None:
        return data.map(runner, "rlog", fit_free, rows, (trend, rows), strata)
    return data.map(runner, "rlog", fit_frozen, rows, (trend, rows, intercepts), strata)


def _settle(
    block: Block, alpha: np.ndarray, beta: np.ndarray, strata: Strata, method: Method, threads: int
) -> None:
    """Move beta by DESeq2's steps, or to the exact fit where they go astray."""
    start, n_samples = beta.copy(), block.counts.shape[1]
    converged, _ = run_irls(block, alpha, beta, strata, method, threads)
    astray = ~converged
    if astray.any():
        unsettled, log_means = block[astray], beta[astray, -n_samples:]
        log_means += beta[astray, :-n_samples].sum(axis=1, keepdims=True)
        largest = (np.maximum(unsettled.counts, 1) / unsettled.factors).max(axis=1)
        nudged = start[astray] + NUDGE
        run_irls(unsettled, alpha[astray], nudged, strata, method, threads)
        wandered = ~(np.abs(nudged - beta[astray]).max(axis=1) < WANDERED)
        astray[~converged] = wandered | (log_means.max(axis=1) > np.log(LARGEST_OVERSHOOT * largest))
    if block.weights is not None:
        # A weight of 0 leaves a coefficient no variance, which sends DESeq2 to its exact fit too.
        astray |= ~block.weights.all(axis=1)
    if astray.any():
        solved = start[astray]
        run_irls(block[astray], alpha[astray], solved, strata, Method(method.ridge), threads)
        beta[astray] = solved
