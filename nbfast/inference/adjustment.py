"""Adjusted p-values, with the independent filtering of Bourgon, Gentleman and Huber (2010)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nbfast.smooth.lowess import lowess

# All of these are DESeq2's values.
N_THRESHOLDS = 50
MAX_FILTERED = 0.95
LOWESS_FRACTION = 1 / 5
MIN_CALLS = 10  # with no more calls than this, the curve is noise
FALLBACK_FRACTIONS = (0.9, 0.8)  # of the curve's peak

# Ranked p-values are screened in blocks of this many, which balances the screen against the exact check.
BLOCK_SIZE = 64


@dataclass(frozen=True, eq=False)
class Filtered:
    """Adjusted p-values, NaN for the genes whose mean is below `threshold`."""

    padj: np.ndarray
    threshold: float


def benjamini_hochberg(p: np.ndarray) -> np.ndarray:
    """Adjust for the false discovery rate. NaN stays NaN and does not count as a test."""
    return _adjust(p, ~np.isnan(p))


def adjusted(base_mean: np.ndarray, p: np.ndarray, alpha: float, filters: bool) -> Filtered:
    return independent_filter(base_mean, p, alpha) if filters else Filtered(benjamini_hochberg(p), 0.0)


def independent_filter(base_mean: np.ndarray, p: np.ndarray, alpha: float) -> Filtered:
    """Adjust over the genes above the lowest threshold that gives about the most calls at `alpha`.

    Both vectors cover every gene, the all-zero ones included, and `base_mean` has no NaN.
    """
    if len(p) == 0:
        return Filtered(np.empty(0), 0.0)
    tested = ~np.isnan(p)
    ranked = np.sort(base_mean)
    thresholds = _thresholds(ranked)
    # Sorting the untested genes is cheap, as nearly all their means are 0.
    untested = np.sort(base_mean.take(np.flatnonzero(~tested)))
    n_tests = len(p) - ranked.searchsorted(thresholds) - (len(untested) - untested.searchsorted(thresholds))
    threshold = thresholds[_choose(_count_calls(base_mean, p, alpha, thresholds, n_tests))]
    return Filtered(_adjust(p, tested & (base_mean >= threshold)), float(threshold))


def _ranked_genes(p: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    genes = np.flatnonzero(chosen)
    return genes.take(np.argsort(p.take(genes)))


def _adjust(p: np.ndarray, tested: np.ndarray) -> np.ndarray:
    falling = _ranked_genes(p, tested)[::-1]
    n = len(falling)
    padj = np.full(len(p), np.nan)
    # The first term is the largest p itself, so none exceeds 1.
    padj[falling] = np.minimum.accumulate(n / np.arange(n, 0, -1.0) * p.take(falling))
    return padj


def _thresholds(ranked: np.ndarray) -> np.ndarray:
    """Evenly spaced quantiles from the last zero up, rounded as R does so that ties fall the same way."""
    zero_fraction = np.count_nonzero(ranked == 0) / len(ranked)
    fractions = np.linspace(zero_fraction, MAX_FILTERED if zero_fraction < MAX_FILTERED else 1, N_THRESHOLDS)
    ranks = 1 + (len(ranked) - 1) * fractions
    whole = np.floor(ranks)
    below, above = ranked[whole.astype(np.intp) - 1], ranked[np.ceil(ranks).astype(np.intp) - 1]
    part = ranks - whole
    return np.where(below == above, below, (1 - part) * below + part * above)


def _count_calls(
    base_mean: np.ndarray, p: np.ndarray, alpha: float, thresholds: np.ndarray, n_tests: np.ndarray
) -> np.ndarray:
    """For each threshold, the largest rank k among the genes kept with n_tests / k × p < alpha.

    The ends of each block of ranked p-values bound k from both sides, which leaves few blocks to look into.
    """
    genes = _ranked_genes(p, p < alpha)
    n_blocks = len(genes) // BLOCK_SIZE + 1
    ranked_p = np.full((n_blocks, BLOCK_SIZE), alpha, dtype=np.float64)
    ranked_p.ravel()[: len(genes)] = p.take(genes)
    # How many of the thresholds each gene reaches. The padding reaches none.
    levels = np.zeros((n_blocks, BLOCK_SIZE), dtype=np.intp)
    levels.ravel()[: len(genes)] = thresholds.searchsorted(base_mean.take(genes), "right")

    n_levels = len(thresholds) + 1
    cells = levels + n_levels * np.arange(n_blocks)[:, None]
    by_level = np.bincount(cells.ravel(), minlength=n_blocks * n_levels).reshape(n_blocks, n_levels)
    n_kept = by_level[:, :0:-1].cumsum(axis=1)[:, ::-1]
    last_ranks = n_kept.cumsum(axis=0)
    factors = n_tests / np.maximum(last_ranks, 1)
    calls = np.where(factors * ranked_p[:, -1:] < alpha, last_ranks, 0).max(axis=0)

    block, threshold = np.nonzero((factors * ranked_p[:, :1] < alpha) & (last_ranks > calls) & (n_kept > 0))
    kept = levels[block] > threshold[:, None]
    ranks = (last_ranks - n_kept)[block, threshold, None] + kept.cumsum(axis=1)
    called = kept & (n_tests[threshold, None] / np.maximum(ranks, 1) * ranked_p[block] < alpha)
    np.maximum.at(calls, threshold, (ranks * called).max(axis=1))
    return calls


def _choose(calls: np.ndarray) -> int:
    """The first threshold whose calls come within the noise of the smoothed curve's peak."""
    if calls.max() <= MIN_CALLS:
        return 0
    curve = lowess(np.arange(len(calls), dtype=np.float64), calls.astype(np.float64), LOWESS_FRACTION)
    peak = curve.max()
    noise = np.sqrt(np.mean((calls - curve)[calls > 0] ** 2))
    for enough in (peak - noise, *(fraction * peak for fraction in FALLBACK_FRACTIONS)):
        if calls.max() > enough:
            return int(np.argmax(calls > enough))
    return 0
