"""The variance of a normal prior, matched to the upper tail of estimates (Love, Huber and Anders 2014)."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from nbfast.fitting.coefficients import WIDE_PRIOR_VARIANCE

# DESeq2 matches the 0.95 quantile of absolute values to the normal's 0.975 quantile.
QUANTILE = 0.95
NORMAL_QUANTILE = 1.959963984540054

# The leading bits of a positive float rise with it. Its exponent and 4 more bits give bins about 4% wide.
DROPPED_BITS = 48
N_BINS = 1 << (63 - DROPPED_BITS)
BLOCK_SIZE = 1 << 16  # values at a time, to stay in cache
# Equal weights reach each rank exactly, and rounding must not decide whether they do.
RANK_SLACK = 1e-12


def matched_variance(values: np.ndarray, weights: np.ndarray) -> float:
    """The variance of the centred normal that shares the weighted 0.95 quantile of the absolute values.

    The values are finite, and the positive weights broadcast against them. With no values the prior is
    wide. A histogram locates the quantile, so that only the values next to it are sorted.
    """
    n = values.size
    if n == 0:
        return WIDE_PRIOR_VARIANCE
    weights = np.broadcast_to(weights, values.shape)
    histogram = np.zeros(N_BINS)
    for sizes, block_weights in _blocks(values, weights):
        block = np.bincount(_bins(sizes), block_weights.ravel())
        histogram[: len(block)] += block
    occupied = np.flatnonzero(histogram > 0)
    cumulative = np.cumsum(histogram[occupied])

    rank = 1 + QUANTILE * (n - 1)
    whole = math.floor(rank)
    wanted = np.array([whole, min(whole + 1, n)]) * (cumulative[-1] / n * (1 - RANK_SLACK))
    first, last = cumulative.searchsorted(wanted)
    sizes, near_weights = _within(values, weights, occupied[first], occupied[last])
    order = np.argsort(sizes)
    reached = np.cumsum(near_weights[order]) + (cumulative[first - 1] if first else 0.0)
    lower, upper = sizes[order.take(reached.searchsorted(wanted), mode="clip")]
    return float((lower + (rank - whole) * (upper - lower)) / NORMAL_QUANTILE) ** 2


def _blocks(values: np.ndarray, weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The flat absolute values of a few rows at a time, with a view of their weights."""
    n_rows = max(1, BLOCK_SIZE * len(values) // values.size)
    for start in range(0, len(values), n_rows):
        rows = slice(start, start + n_rows)
        yield np.abs(values[rows], dtype=np.float64, order="C").ravel(), weights[rows]


def _bins(sizes: np.ndarray) -> np.ndarray:
    return sizes.view(np.int64) >> DROPPED_BITS


def _within(values: np.ndarray, weights: np.ndarray, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
    """The absolute values and weights in a range of bins."""
    low, high = (np.array([first, last + 1], dtype=np.int64) << DROPPED_BITS).view(np.float64)
    near_sizes, near_weights = [], []
    for sizes, block_weights in _blocks(values, weights):
        near = np.flatnonzero((sizes >= low) & (sizes < high))
        near_sizes.append(sizes[near])
        near_weights.append(block_weights[np.unravel_index(near, block_weights.shape)])
    return np.concatenate(near_sizes), np.concatenate(near_weights)
