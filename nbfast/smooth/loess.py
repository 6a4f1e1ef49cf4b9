"""R's loess for one predictor (Cleveland, Grosse and Shyu 1992), with its interpolated surface."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from nbfast.core.errors import InputError, check_choice, counted
from nbfast.smooth.hermite import HermiteCurve
from nbfast.smooth.polynomial import Scatter

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# R's `cell`: an interval is split while it holds more than this fraction of a neighbourhood.
CELL = 0.2
# The outer vertices lie this fraction of the range beyond the data, as in R.
MARGIN = 0.005
# Keeps 100 × 0.29 from rounding down to 28 neighbours, as in R.
COUNT_SLACK = 1e-5


@dataclass(frozen=True, eq=False)
class Loess:
    """A fitted loess curve.

    Attributes
    ----------
    fitted
        The curve at each point, in input order. NaN where x or y was missing.
    residuals
        y minus the fitted values.
    """

    fitted: np.ndarray
    residuals: np.ndarray
    curve: HermiteCurve = field(repr=False)
    x_range: tuple[float, float] = field(repr=False)

    @property
    def vertices(self) -> np.ndarray:
        """The rising x values at which polynomials were fitted. The outer two lie just beyond the data."""
        return self.curve.knots

    def predict(self, x: ArrayLike) -> np.ndarray:
        """Evaluate the curve.

        Parameters
        ----------
        x
            Values of the predictor, in any shape.

        Returns
        -------
        numpy.ndarray
            The curve, shaped like `x`. NaN outside the range of the fitted points, as in R.
        """
        at = _numbers("x", x)
        low, high = self.x_range
        return self.curve(np.where((at >= low) & (at <= high), at, np.nan))


def loess(x: ArrayLike, y: ArrayLike, span: float = 0.75, degree: int = 2) -> Loess:
    """Smooth y against x by local polynomials, with the numbers of R's ``loess(y ~ x)``.

    Parameters
    ----------
    x, y
        Vectors of equal length, paired by position. A pair with a NaN takes no part.
    span
        The fraction of the points that each local fit uses. Larger is smoother.
    degree
        1 for local lines, 2 for local parabolas.

    Returns
    -------
    Loess
        The `fitted` values, `residuals` and `vertices`, and a `predict` method.

    Raises
    ------
    InputError
        If a value is infinite, or a neighbourhood holds too few distinct values of x.

    Examples
    --------
    >>> x = np.arange(20.0)
    >>> loess(x, x**2).predict([2.5]).round(6)
    array([6.25])
    """
    check_choice("degree", degree.item() if isinstance(degree, np.integer) else degree, (1, 2))
    if not isinstance(span, Real) or not 0 < span < math.inf:
        raise InputError(f"span is {span!r}. Use a positive fraction of the points, such as 0.75.")
    x, y = _vector("x", x), _vector("y", y)
    if len(x) != len(y):
        raise InputError(f"x has {counted(len(x), 'value')} and y has {len(y):,}. Give one y for each x.")
    rows = np.flatnonzero(~(np.isnan(x) | np.isnan(y)))
    n_nearest = min(len(rows), math.floor(len(rows) * span + COUNT_SLACK))
    if n_nearest <= degree:
        raise InputError(
            f"A span of {span:g} covers {n_nearest} of {counted(len(rows), 'complete point')}, too few for "
            f"a polynomial of degree {degree}. Raise span or give more points."
        )

    points = Scatter.of(x.take(rows), y.take(rows))
    vertices = _vertices(points.ranked, math.floor(len(rows) * (span * CELL)))
    values, slopes = np.empty((2, len(vertices)))
    for i, vertex in enumerate(vertices.tolist()):
        bandwidth = points.reach(vertex, n_nearest) * math.sqrt(max(1.0, span))
        values[i], slopes[i], rank = points.fit_near(vertex, bandwidth, degree)
        if rank == 0:
            raise InputError(
                f"The {n_nearest:,} points nearest to x = {vertex:g} are all equally far from it, so no "
                "curve can be fitted there. Raise span or give more distinct values of x."
            )
    curve = HermiteCurve(vertices, values, slopes)
    fitted = np.full(len(x), np.nan)
    fitted[rows.take(points.order)] = np.repeat(curve(points.x), np.diff(points.starts, append=len(rows)))
    return Loess(fitted, y - fitted, curve, (points.x.item(0), points.x.item(-1)))


def _numbers(name: str, values: ArrayLike) -> np.ndarray:
    try:
        # Before version 3, pandas needs telling what its own missing value becomes.
        convert = getattr(values, "to_numpy", None)
        return convert(dtype=np.float64, na_value=np.nan) if convert else np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not numeric ({error}). Give numbers, with NaN where missing.") from None


def _vector(name: str, values: ArrayLike) -> np.ndarray:
    vector = _numbers(name, values)
    if vector.ndim != 1:
        raise InputError(f"{name} has shape {vector.shape}. Give a one-dimensional vector.")
    infinite = np.isinf(vector)
    if infinite.any():
        raise InputError(f"{name} is infinite at position {infinite.argmax()}. Drop it or set it to NaN.")
    return vector


def _vertices(ranked: np.ndarray, capacity: int) -> np.ndarray:
    """Split the sorted x at medians until no interval holds more than `capacity` points."""
    low, high = ranked[0], ranked[-1]
    margin = MARGIN * max(high - low, 1e-10 * max(abs(low), abs(high)) + 1e-30)  # R's guard for no range
    vertices = [low - margin, high + margin]
    cells = [(0, len(ranked) - 1, vertices[0], vertices[1])]
    while cells:
        first, last, left, right = cells.pop()
        if last - first < capacity:
            continue
        rank = _split_rank(ranked, first, last)
        cut = ranked[rank]
        if cut not in (left, right):
            vertices.append(cut)
            cells += [(first, rank, left, cut), (rank + 1, last, cut, right)]
    return np.sort(vertices)


def _split_rank(ranked: np.ndarray, first: int, last: int) -> int:
    """The nearer end of the run of ties at the middle rank, or the middle if the cell ends first."""
    middle = (first + last) // 2
    below = max(int(ranked.searchsorted(ranked[middle], "left")), first) - 1
    above = min(int(ranked.searchsorted(ranked[middle], "right")) - 1, last)
    nearer = above if above - middle <= middle - below else below
    return nearer if first <= nearer < last else middle
