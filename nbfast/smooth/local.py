"""Local quadratic regression with the defaults of R's locfit (Loader 1999)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nbfast.smooth.hermite import HermiteCurve
from nbfast.smooth.polynomial import Scatter, fit_polynomial

DEGREE = 2
# locfit's `nn`: the fraction of the points in a neighbourhood.
NEIGHBOURS = 0.7
# locfit's `cut`: an interval is halved while longer than this many bandwidths.
MAX_INTERVAL = 0.8
# Seven or eight knots are usual. This many mean that the bandwidth is collapsing on a cluster.
MAX_KNOTS = 100


@dataclass(frozen=True, eq=False)
class LocalCurve:
    """A Hermite curve that continues as a parabola beyond its end knots."""

    inside: HermiteCurve
    curvature: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        nearest = np.clip(x, self.inside.knots[0], self.inside.knots[-1])
        beyond = x - nearest
        slope = np.where(beyond < 0, self.inside.slopes[0], self.inside.slopes[-1])
        return self.inside(nearest) + beyond * (slope + self.curvature * beyond)

    def flatten(self) -> np.ndarray:
        """All that defines the curve, as one vector."""
        return np.concatenate(([self.curvature], self.inside.knots, self.inside.values, self.inside.slopes))

    @classmethod
    def unflatten(cls, flat: np.ndarray) -> LocalCurve:
        """Undo `flatten`."""
        return cls(HermiteCurve(*flat[1:].reshape(3, -1)), flat[0])


def local_regression(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> LocalCurve | None:
    """Fit finite points with positive weights. None if some neighbourhood cannot fix a parabola."""
    n_nearest = int(NEIGHBOURS * len(x))
    if n_nearest <= DEGREE:
        return None
    points = Scatter.of(x, y, weights)
    bandwidths = _knot_bandwidths(points, n_nearest)
    if len(bandwidths) > MAX_KNOTS:
        return None
    knots = sorted(bandwidths)
    values, slopes, ranks = np.array([points.fit_near(knot, bandwidths[knot], DEGREE) for knot in knots]).T
    if ranks.min() <= DEGREE:
        return None
    centred = points.x - np.average(points.x, weights=points.weights)
    overall, _ = fit_polynomial(centred, points.y, points.weights, DEGREE)
    return LocalCurve(HermiteCurve(np.array(knots), values, slopes), overall[DEGREE])


def _knot_bandwidths(points: Scatter, n_nearest: int) -> dict[float, float]:
    ends = points.x.item(0), points.x.item(-1)
    bandwidths = {end: points.reach(end, n_nearest) for end in ends}
    intervals = [ends]
    while intervals and len(bandwidths) <= MAX_KNOTS:
        left, right = intervals.pop()
        middle = (left + right) / 2
        if left < middle < right and right - left > MAX_INTERVAL * min(bandwidths[left], bandwidths[right]):
            bandwidths[middle] = points.reach(middle, n_nearest)
            intervals += [(left, middle), (middle, right)]
    return bandwidths
