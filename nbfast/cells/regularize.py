"""sctransform's sharing among genes: drop outlying fits, and smooth the rest over the genes' means."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from nbfast.cells.assemble import OwnFit
from nbfast.core.errors import InputError
from nbfast.smooth.kernel import gaussian_smooth, sheather_jones
from nbfast.smooth.order import MAD_TO_SD

# All of these are sctransform's values.
MIN_THETA = 1e-7
OUTLIER_SCORE = 10
BANDWIDTH_FACTOR = 3
EPSILON = 2.0**-52

FULL_BIN = 20  # genes: enough for a share to mean something
WIDE_BANDWIDTH = 1.0  # In decades of the mean, for genes too few or too tied to choose one from.


class Smoothed(NamedTuple):
    """The targets' parameters. A batch's coefficients are NaN if no source has a fit in it."""

    beta: np.ndarray
    theta: np.ndarray


def regularize(
    own: OwnFit,
    sources: np.ndarray,
    unbounded: np.ndarray,
    targets: np.ndarray,
    geometric_mean: np.ndarray,
    batch_means: np.ndarray | None,
    drop_poisson: bool,
) -> Smoothed | None:
    """Return the targets' coefficients and theta from the sources' fits, or None if no source is usable.

    An `unbounded` coefficient is wherever its search stopped. If such are rare their genes are outliers, as
    in R. Otherwise that would leave too few, and a gene is lost only to the batch concerned.
    """
    rows = np.flatnonzero(sources & ~np.isnan(own.theta))
    if not len(rows):
        return None
    x = np.log10(geometric_mean[rows])
    overdispersion = np.log10(1 + geometric_mean[rows] / np.maximum(own.theta[rows], MIN_THETA))
    n_batches = 1 if batch_means is None else batch_means.shape[1]
    is_lost = np.asarray(unbounded[rows].reshape(len(rows), n_batches, -1).any(axis=2))
    is_dropped = is_lost.any(axis=1) & are_rare(x, unbounded[rows])
    is_lost[is_dropped] = False
    beta = np.where(np.repeat(is_lost, own.beta.shape[1] // n_batches, axis=1), np.nan, own.beta[rows])
    values = np.column_stack([overdispersion, beta])
    usable = ~outliers(x, values) & ~np.isnan(beta).all(axis=1) & ~is_dropped
    if drop_poisson:
        usable &= np.isfinite(own.theta[rows]) & targets[rows]
    if not usable.any():
        return None
    rows, x, values = rows[usable], x[usable], values[usable]

    bandwidth = BANDWIDTH_FACTOR * _bandwidth(x)
    at = np.clip(np.log10(geometric_mean[targets]), x.min(), x.max())
    smooth = _smooth(x, values if batch_means is None else values[:, :1], at, bandwidth)
    if batch_means is None:
        beta = smooth[:, 1:]
    else:
        by_batch = zip(batch_means.T, np.hsplit(values[:, 1:], n_batches), strict=True)
        beta = np.hstack(
            [_smooth_batch(means[rows], part, means[targets], bandwidth) for means, part in by_batch]
        )
    excess = 10 ** smooth[:, 0] - 1
    theta = np.divide(geometric_mean[targets], excess, out=np.full(len(at), np.inf), where=excess > 0)
    return Smoothed(beta, theta)


def are_rare(x: np.ndarray, unbounded: np.ndarray) -> bool:
    """Whether most genes of every mean have each coefficient bounded, so that the outlier rule can work."""
    if not unbounded.any():
        return True
    bins = np.ceil(_position(x)).astype(np.intp)
    sizes = np.bincount(bins)
    is_most = [2 * np.bincount(bins, column) >= sizes for column in unbounded.T]
    return not np.any(is_most & (sizes >= FULL_BIN)) and unbounded.mean(axis=0).max() < 0.5


def _position(x: np.ndarray) -> np.ndarray:
    """Measure x in widths of the outlier rule's bins."""
    return (x - (x.min() - 10 * EPSILON)) / (np.ptp(x) * _bandwidth(x) / 2 or 1.0)


def outliers(x: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Mark the genes with a value far from those of similar x, on both of two staggered grids."""
    position = _position(x)
    grids = [np.ceil(position + shift) for shift in (0, 0.5)]
    is_outlier = np.zeros(len(x), bool)
    for column in values.T:
        known = np.flatnonzero(~np.isnan(column))
        if len(known) and np.ptp(column[known]) > 0:
            scores = [_robust_scores(column[known], bins[known]) for bins in grids]
            is_outlier[known] |= np.minimum(*scores) > OUTLIER_SCORE
    return is_outlier


def _robust_scores(values: np.ndarray, bins: np.ndarray) -> np.ndarray:
    bins = pd.factorize(bins)[0]
    distances = np.abs(values - _bin_medians(values, bins))
    return distances / (MAD_TO_SD * _bin_medians(distances, bins) + EPSILON)


def _bin_medians(values: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """For each value, the median of its bin. No bin is empty."""
    order = np.argsort(values)
    # NumPy sorts narrow integers stably in linear time.
    order = order[np.argsort(bins[order].astype(np.min_scalar_type(len(bins))), kind="stable")]
    sizes = np.bincount(bins)
    starts = np.cumsum(sizes) - sizes
    return ((values[order[starts + (sizes - 1) // 2]] + values[order[starts + sizes // 2]]) / 2)[bins]


def _bandwidth(x: np.ndarray) -> float:
    try:
        return sheather_jones(x)
    except InputError:
        return WIDE_BANDWIDTH


def _smooth(x: np.ndarray, values: np.ndarray, at: np.ndarray, bandwidth: float) -> np.ndarray:
    """Smooth each column. A gene with no source in reach, which R leaves missing, is interpolated."""
    smooth = gaussian_smooth(x, values, at, bandwidth)
    lost = np.isnan(smooth[:, 0])
    if lost.any():
        known = np.unique(x)
        at_sources = gaussian_smooth(x, values, known, bandwidth)
        smooth[lost] = np.column_stack([np.interp(at[lost], known, column) for column in at_sources.T])
    return smooth


def _smooth_batch(
    means: np.ndarray, values: np.ndarray, target_means: np.ndarray, bandwidth: float
) -> np.ndarray:
    known = ~np.isnan(values[:, 0])
    if not known.any():
        return np.full((len(target_means), values.shape[1]), np.nan)
    means, values = means[known], values[known]
    least = means[means > 0].min() if means.any() else 1.0
    return _smooth(
        np.log10(np.maximum(means, least)), values, np.log10(np.maximum(target_means, least)), bandwidth
    )
