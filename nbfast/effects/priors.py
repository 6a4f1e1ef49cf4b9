"""Normal priors on the log variances, around smooth trends in the mean, fitted to all genes by EM.

A gene enters by a stand-in for its criterion: that of a variance which is added to a known one, with the
same slope and information. In a balanced linear model that is exact.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nbfast.effects.criterion import Point

LOWEST, HIGHEST = np.log(1e-8), np.log(1e3)
GRID = np.arange(-14, 5.1, 0.5)
LEAST_VARIANCE = 0.25
# What is believed before any gene is seen, and how many genes that is worth.
FIRST_LOG, FIRST_VARIANCE, FIRST_WEIGHT = np.log(0.1), 4.0, 2
GENES_PER_BIN, MOST_BINS, BANDWIDTH = 50, 20, 1.5  # The trend is smoothed over so many bins.
N_STEPS = 20
LONGEST_MOVE = 4.0  # The stand-in is not trusted further from where it was made.


class Priors(NamedTuple):
    """Genes by variances, and one variance of the prior for each of those."""

    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def first(cls, n_genes: int, n_variances: int) -> Priors:
        return cls(np.full((n_genes, n_variances), FIRST_LOG), np.full(n_variances, FIRST_VARIANCE))


def refit_priors(point: Point, base_mean: np.ndarray, priors: Priors) -> Priors:
    x = (
        np.log(base_mean).astype(np.float32).astype(np.float64)
    )  # Equal means share a bin, whatever their last bits.
    order = np.argsort(x, kind="stable")
    order = order[np.isfinite(point.value[order])]
    if not len(order):
        return priors
    n_bins = int(np.clip(len(order) // GENES_PER_BIN, 1, MOST_BINS))
    starts = np.unique(np.searchsorted(x[order], x[order][np.arange(n_bins) * len(order) // n_bins]))
    sizes = np.diff(starts, append=len(order))
    centres = np.add.reduceat(x[order], starts) / sizes
    smoother, powers = _smoother(sizes), np.vander(GRID, 3, increasing=True)
    means, variances = [], []
    for k, variance in enumerate(priors.variance):
        logs = _stand_in(point, k, GRID)[order]
        bins = np.split(np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -300)), starts[1:])
        trend = np.add.reduceat(priors.mean[order, k], starts) / sizes
        for _ in range(N_STEPS):
            weights = np.exp(np.maximum(-0.5 * (GRID - trend[:, None]) ** 2 / variance, -300))
            sums = [each @ (weight[:, None] * powers) for each, weight in zip(bins, weights, strict=True)]
            first, second = np.array([(1 / each[:, 0]) @ each[:, 1:] for each in sums]).T
            trend = smoother @ (first / sizes)
            squares = (second - 2 * trend * first + sizes * trend**2).sum()
            variance = max(
                (squares + FIRST_WEIGHT * FIRST_VARIANCE) / (len(order) + FIRST_WEIGHT - 1), LEAST_VARIANCE
            )
        means.append(np.interp(x, centres, trend))
        variances.append(variance)
    return Priors(np.column_stack(means), np.array(variances))


def modes(point: Point, priors: Priors) -> np.ndarray:
    """Find where each stand-in is highest under its prior, by Fisher's scoring."""
    ratio, logs = _ratio(point), point.logs.copy()
    for _ in range(5):
        added = point.share * np.exp(logs - point.logs)
        total = 1 - point.share + added
        slope = (
            point.freedom / 2 * added / total * (ratio / total - 1) - (logs - priors.mean) / priors.variance
        )
        information = point.freedom / 2 * (added / total) ** 2 + 1 / priors.variance
        step = slope / information
        logs += np.where(step > 0, np.log1p(np.abs(step)), np.maximum(step, -1))
    logs = np.clip(logs, point.logs - LONGEST_MOVE, point.logs + LONGEST_MOVE)
    return np.clip(np.where(np.isfinite(point.value)[:, None], logs, priors.mean), LOWEST, HIGHEST)


def _ratio(point: Point) -> np.ndarray:
    """The mean square that is seen, over that which the present variances predict."""
    return np.maximum(1 + 2 * point.slope / (point.freedom * point.share), 1e-3)


def _stand_in(point: Point, k: int, logs: np.ndarray) -> np.ndarray:
    share = point.share[:, k, None]
    total = 1 - share + share * np.exp(-point.logs[:, k, None]) * np.exp(logs)
    return -point.freedom[:, k, None] / 2 * (np.log(total) + _ratio(point)[:, k, None] / total)


def _smoother(sizes: np.ndarray) -> np.ndarray:
    """Give the matrix of a local linear fit over the bins."""
    gaps = np.subtract.outer(np.arange(len(sizes)), np.arange(len(sizes)))
    weights = sizes * np.exp(-0.5 * (gaps / BANDWIDTH) ** 2)
    first, second = ((weights * gaps**power).sum(axis=1, keepdims=True) for power in (1, 2))
    weights = weights * (second - first * gaps) if len(sizes) > 1 else weights
    return weights / weights.sum(axis=1, keepdims=True)
