"""The variance stabilizing transformation (Anders and Huber 2010) for each kind of trend."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from nbfast._kernels import kernels
from nbfast.bulk.dispersion.trend import Trend
from nbfast.smooth.order import stable_order

# All of these are DESeq2's values.
N_TREND_GENES = 1000
MIN_TREND_MEAN = 5
N_GRID = 1000
ANCHOR_QUANTILES = (0.95, 0.999)

Curve = Callable[[np.ndarray], object]  # It transforms normalized counts in place.


def trend_genes(base_mean: np.ndarray) -> np.ndarray:
    """Pick genes evenly by rank of mean, or all of them if few are well expressed."""
    eligible = np.flatnonzero(base_mean > MIN_TREND_MEAN)
    if len(eligible) < N_TREND_GENES:
        return np.arange(len(base_mean))
    ranks = np.rint(np.linspace(1, len(eligible), N_TREND_GENES)).astype(np.intp) - 1
    return np.sort(eligible[stable_order(base_mean[eligible])[ranks]])


def closed_form(trend: Trend) -> Curve:
    """The curve for a parametric or a mean trend, the latter being a + 0 / mean."""
    a, b = (*trend.parameters, 0.0)[:2]
    return lambda q: kernels.stabilize(q.reshape(-1), a, b)


def integrated(trend: Trend, largest: float, mean_inverse_factor: float, gene_means: np.ndarray) -> Curve:
    """Integrate 1 / SD numerically, and scale the result to agree with log2 for high counts."""
    from scipy.interpolate import CubicSpline

    grid = np.sinh(np.linspace(0, np.arcsinh(largest), N_GRID)[1:])
    integrand = (trend(grid) * grid**2 + mean_inverse_factor * grid) ** -0.5
    x = np.arcsinh((grid[1:] + grid[:-1]) / 2)
    y = np.cumsum(np.diff(grid) * (integrand[1:] + integrand[:-1]) / 2)
    spline = CubicSpline(x, y, bc_type=_end_curvatures(x, y))
    anchors = np.quantile(gene_means, ANCHOR_QUANTILES)
    if not 0 < anchors[0] < anchors[1]:
        anchors = np.array([largest / 2, largest])
    low, high = spline(np.arcsinh(anchors))
    slope = math.log2(anchors[1] / anchors[0]) / (high - low)
    return lambda q: np.add(slope * (spline(np.arcsinh(q)) - low), math.log2(anchors[0]), out=q)


def _end_curvatures(x: np.ndarray, y: np.ndarray) -> tuple[tuple[int, float], ...]:
    """Find the second derivatives at the ends that give R's spline (Forsythe, Malcolm and Moler 1977).

    There each end piece has the third derivative of the cubic through the last four points. That derivative
    is linear in the end's second derivative, and the ends are too far apart to affect each other.
    """
    from scipy.interpolate import CubicSpline

    wanted = np.array([np.polyfit(x[end] - x[end][0], y[end], 3)[0] for end in (slice(4), slice(-4, None))])
    flat, bent = (CubicSpline(x, y, bc_type=((2, k), (2, k))).c[0, [0, -1]] for k in (0.0, 1.0))
    return tuple((2, curvature) for curvature in (wanted - flat) / (bent - flat))
