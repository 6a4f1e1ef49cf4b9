"""Cleveland's (1979) robust locally weighted lines, for the few dozen points of a filter's curve."""

from __future__ import annotations

import numpy as np

from nbfast.smooth.order import median

# The constants of R's lowess.
N_ROBUST_PASSES = 3
OUTLIER_MEDIANS = 6  # a residual of this many median residuals has no weight
FULL_WEIGHT_BELOW, NO_WEIGHT_ABOVE = 0.001, 0.999
MIN_RELATIVE_SD = 0.001  # of x in a neighbourhood, against its range, for a slope to be fitted
NEGLIGIBLE_SCALE = 1e-7  # against the mean residual: most points are already fitted exactly
COUNT_SLACK = 1e-7


def lowess(x: np.ndarray, y: np.ndarray, fraction: float) -> np.ndarray:
    """R's ``lowess(x, y, f=fraction, delta=0)`` for distinct x. Time and memory are quadratic."""
    n_nearest = max(2, min(len(x), int(fraction * len(x) + COUNT_SLACK)))
    offsets = x - x[:, None]
    distances = np.abs(offsets)
    bandwidths = np.sort(distances, axis=1)[:, n_nearest - 1, None]
    nearness = _taper(distances / bandwidths, 3)
    min_variance = (MIN_RELATIVE_SD * np.ptp(x)) ** 2

    fitted = _local_lines(offsets, y, nearness, min_variance)
    for _ in range(N_ROBUST_PASSES):
        residuals = np.abs(y - fitted)
        scale = OUTLIER_MEDIANS * median(residuals)
        if scale <= NEGLIGIBLE_SCALE * residuals.mean():
            break
        fitted = _local_lines(offsets, y, nearness * _taper(residuals / scale, 2), min_variance)
    return fitted


def _taper(u: np.ndarray, power: int) -> np.ndarray:
    """The bisquare (power 2) or tricube (power 3) weight."""
    weights = (u <= NO_WEIGHT_ABOVE).astype(np.float64)
    sloping = (u > FULL_WEIGHT_BELOW) & (u <= NO_WEIGHT_ABOVE)
    weights[sloping] = (1 - u[sloping] ** power) ** power
    return weights


def _local_lines(offsets: np.ndarray, y: np.ndarray, weights: np.ndarray, min_variance: float) -> np.ndarray:
    """Each row's weighted line, at offset 0."""
    totals = weights.sum(axis=1)
    weights = weights / np.where(totals > 0, totals, 1.0)[:, None]
    centres = np.einsum("ij,ij->i", weights, offsets)
    centred = offsets - centres[:, None]
    leverage = weights * centred
    variances = np.einsum("ij,ij->i", leverage, centred)
    slopes = np.einsum("ij,j->i", leverage, y) / np.where(variances > min_variance, variances, np.inf)
    return np.where(totals > 0, np.einsum("ij,j->i", weights, y) - slopes * centres, y)
