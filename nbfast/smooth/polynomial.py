"""Tricube-weighted polynomial fits around a point, shared by loess and local regression.

Long sums go through einsum, since BLAS rounds differently for each thread count.
"""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

# R's loess drops singular values below this fraction of the largest.
RANK_TOLERANCE = 100 * np.finfo(np.float64).eps
# With a unit diagonal and a determinant above this, the normal equations keep about 12 digits.
MIN_DETERMINANT = 1e-4


@dataclass(frozen=True, eq=False)
class Scatter:
    """Points sorted by x. Those with the same x are merged, as gene means are mostly ties."""

    order: np.ndarray  # sorts the input
    ranked: np.ndarray  # every x, ties included
    starts: np.ndarray  # where each distinct x begins in `ranked`
    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> Scatter:
        """Sort and merge finite points with positive weights."""
        order = np.argsort(x)
        ranked, y = x.take(order), y.take(order)
        weights = np.ones(len(x)) if weights is None else weights.take(order)
        starts = run_starts(ranked)
        if len(starts) == len(x):
            return cls(order, ranked, starts, ranked, y, weights)
        totals = np.add.reduceat(weights, starts)
        means = np.add.reduceat(weights * y, starts) / totals
        return cls(order, ranked, starts, ranked.take(starts), means, totals)

    def reach(self, centre: float, n_nearest: int) -> float:
        """The distance from the centre to the farthest of its nearest points."""
        x, last = self.ranked.item, n_nearest - 1
        windows = range(len(self.ranked) - last)
        crossing = bisect_left(windows, True, key=lambda i: x(i + last) - centre >= centre - x(i))
        return min(max(centre - x(i), x(i + last) - centre) for i in windows[max(crossing - 1, 0) :][:2])

    def fit_near(self, centre: float, bandwidth: float, degree: int) -> tuple[float, float, int]:
        """The value, slope and rank of the local polynomial. The rank is 0 if no point has weight."""
        if bandwidth == 0:
            return np.nan, np.nan, 0
        # The weights settle the points at the very edge, where these two sums may round either way.
        first, last = np.searchsorted(self.x, (centre - bandwidth, centre + bandwidth))
        inside = slice(first, last + 1)
        offsets = self.x[inside] - centre
        offsets /= bandwidth
        near = np.abs(offsets)
        near *= offsets * offsets
        np.subtract(1.0, near, out=near)
        np.maximum(near, 0.0, out=near)
        weights = near * near
        weights *= near
        weights *= self.weights[inside]
        coefficients, rank = fit_polynomial(offsets, self.y[inside], weights, degree)
        return coefficients[0], coefficients[1] / bandwidth, rank


def run_starts(ranked: np.ndarray) -> np.ndarray:
    """The index at which each run of equal values begins."""
    return np.flatnonzero(np.concatenate(([True], ranked[1:] != ranked[:-1])))


def fit_polynomial(x: np.ndarray, y: np.ndarray, weights: np.ndarray, degree: int) -> tuple[np.ndarray, int]:
    """Weighted least squares on the powers of x: coefficients, constant first, and the rank."""
    weighted = [weights]
    for _ in range(degree):
        weighted.append(weighted[-1] * x)
    moments = [np.einsum("i->", row) for row in weighted] + [np.einsum("i,i", weighted[-1], x)]
    if degree == 2:
        moments.append(np.einsum("i,i", weighted[-1], x * x))
    gram = np.array([moments[i : i + degree + 1] for i in range(degree + 1)])
    norms = np.sqrt(gram.diagonal())
    norms[norms == 0] = 1.0
    gram /= norms[:, None] * norms
    if np.linalg.det(gram) > MIN_DETERMINANT:
        products = np.array([np.einsum("i,i", row, y) for row in weighted])
        return np.linalg.solve(gram, products / norms) / norms, degree + 1
    roots = np.sqrt(weights)
    columns = [roots * x**power / norm for power, norm in enumerate(norms)]
    triangle = _triangular_factor([*columns, roots * y])
    coefficients, _, rank, _ = np.linalg.lstsq(triangle[:, :-1], triangle[:, -1], rcond=RANK_TOLERANCE)
    return coefficients / norms, int(rank)


def _triangular_factor(columns: list[np.ndarray]) -> np.ndarray:
    """R of the QR decomposition, less its last row, by modified Gram-Schmidt."""
    triangle = np.zeros((len(columns) - 1, len(columns)))
    for i, row in enumerate(triangle):
        row[i] = np.sqrt(np.sum(columns[i] ** 2))
        if row[i] == 0:
            continue
        direction = columns[i] / row[i]
        for j in range(i + 1, len(columns)):
            row[j] = np.sum(direction * columns[j])
            columns[j] = columns[j] - row[j] * direction
    return triangle
