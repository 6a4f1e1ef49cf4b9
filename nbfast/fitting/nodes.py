"""A few weighted cells that stand in for all of them in any sum of a smooth function of the regressors.

Most UMI counts are 0, and what a zero adds to a likelihood depends on its cell's regressors alone. So the
regressors' space is cut into boxes, and in each some cells are weighted to match all the box's moments up
to a degree (Tchakaloff 1957). A gene then costs its non-zeros and the nodes, not all cells.
"""

from __future__ import annotations

import heapq
import math
from dataclasses import dataclass
from itertools import count, product

import numpy as np

from nbfast.fitting.regressors import PAD, Regressors

# By the number of numeric regressors. With more, the moments outnumber the cells that they would save.
DEGREES = {1: 11, 2: 7, 3: 5, 4: 4}
# Each set of nodes serves genes whose slope, in ln mu per SD of the regressors, is up to one of these.
REACHES = (1.2, 2.5)
# Bounds the first term of exp's series that the nodes miss. Their real error is far smaller.
ERROR_BOUND = 1e-3
LEAST_SAVING = 2  # Nodes are used when they are this many times fewer than the next set.
LEAST_STRETCHES = 6  # With fewer, the nodes around a corner save under two thirds.
CANDIDATES_PER_MOMENT = 12
MOMENT_TOLERANCE = 1e-11
CELLS_PER_PIECE = 20_000


@dataclass(frozen=True, eq=False)
class Nodes:
    """Weighted points in order of stratum, each stratum padded with weights of 0."""

    weight: np.ndarray
    z: np.ndarray
    start: np.ndarray
    reach: float

    @classmethod
    def of(cls, stratum: np.ndarray, z: np.ndarray, weight: np.ndarray, n_strata: int, reach: float) -> Nodes:
        """Lay out points that are in order of stratum."""
        sizes = np.bincount(stratum, minlength=n_strata)
        padding = -sizes % PAD
        start = np.append(0, np.cumsum(sizes + padding)).astype(np.int32)
        places = np.arange(len(stratum)) + (np.cumsum(padding) - padding)[stratum]
        nodes = cls(np.zeros(start[-1]), np.zeros((len(z), start[-1])), start, reach)
        nodes.weight[places], nodes.z[:, places] = weight, z
        return nodes


def node_ladder(
    regressors: Regressors, reaches: tuple[float, ...] = REACHES, error: float = ERROR_BOUND
) -> list[Nodes]:
    """Return sets of nodes of rising size and reach. The last is exact: every distinct cell."""
    stratum, z, weight = _distinct_cells(regressors)
    n_strata, ladder = regressors.layout.n_strata, []
    if len(z) in DEGREES:
        boxes = _Boxes(stratum, z, weight, DEGREES[len(z)])
        for reach in reaches:
            if not boxes.refine(reach, len(stratum) // LEAST_SAVING, error):
                break
            cells, weights = boxes.nodes()
            ladder.append(Nodes.of(stratum[cells], z[:, cells], weights, n_strata, reach))
    return [*ladder, Nodes.of(stratum, z, weight, n_strata, math.inf)]


def corner_nodes(cells: Nodes) -> list[tuple[float, Nodes]]:
    """For one regressor and one stratum: sets that are each exact in one stretch of z, and where it ends.

    They sum a function that has a corner in that stretch and is smooth elsewhere.
    """
    z, weight = cells.z[:, cells.weight > 0], cells.weight[cells.weight > 0]
    n_stretches = math.isqrt(len(weight) // (DEGREES.get(1, len(weight)) + 1))
    if len(z) != 1 or len(cells.start) != 2 or n_stretches < LEAST_STRETCHES:
        return []
    stretch = np.arange(len(weight)) * n_stretches // len(weight)
    boxes = _Boxes(stretch, z, weight, DEGREES[1])
    boxes.refine(REACHES[-1], len(weight))
    chosen, weights = boxes.nodes()
    sets = []
    for exact in range(n_stretches):
        inside, outside = np.flatnonzero(stretch == exact), stretch[chosen] != exact
        points, amounts = np.append(inside, chosen[outside]), np.append(weight[inside], weights[outside])
        sets.append((z[0, inside[-1]], Nodes.of(0 * points, z[:, points], amounts, 1, REACHES[-1])))
    return sets


def _distinct_cells(regressors: Regressors) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sort the cells and merge equal ones, so that nothing after this depends on their order."""
    z = regressors.z[:, : len(regressors.stratum)]
    order = np.lexsort((*z[::-1], regressors.stratum))
    stratum, z = regressors.stratum[order], z[:, order]
    first = np.flatnonzero(
        np.append(True, (stratum[1:] != stratum[:-1]) | (z[:, 1:] != z[:, :-1]).any(axis=0))
    )
    return stratum[first], z[:, first], np.diff(first, append=len(stratum)).astype(np.float64)


class _Boxes:
    """Boxes of cells, the one with the largest share of the error first."""

    def __init__(self, stratum: np.ndarray, z: np.ndarray, weight: np.ndarray, degree: int) -> None:
        self.z, self.weight, self.degree = z, weight, degree
        self.powers = np.array([p for p in product(range(degree + 1), repeat=len(z)) if sum(p) <= degree])
        self.heap: list[tuple[float, int, np.ndarray]] = []
        self.serial, self.n_nodes = count(), 0
        self.solved: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        for cells in np.split(np.arange(len(stratum)), np.flatnonzero(np.diff(stratum)) + 1):
            self._add(cells)

    def _add(self, cells: np.ndarray) -> None:
        error = 0.0
        if len(cells) > len(self.powers):
            z = self.z[:, cells]
            z -= ((z.min(axis=1) + z.max(axis=1)) / 2)[:, None]
            error = float((self.weight[cells] * np.einsum("kn,kn->n", z, z) ** ((self.degree + 1) / 2)).sum())
        heapq.heappush(self.heap, (-error, next(self.serial), cells))
        self.n_nodes += min(len(cells), len(self.powers))

    def refine(self, reach: float, most_nodes: int, error: float = ERROR_BOUND) -> bool:
        """Halve boxes until the error at this slope is small. Give up if that takes too many nodes."""
        allowed = error * self.weight.sum() * math.factorial(self.degree + 1) / reach ** (self.degree + 1)
        while self.n_nodes <= most_nodes:
            if -math.fsum(box[0] for box in self.heap) <= allowed:
                return True
            cells = heapq.heappop(self.heap)[2]
            self.n_nodes -= len(self.powers)
            z = self.z[:, cells]
            low, high = z.min(axis=1), z.max(axis=1)
            side = (high - low).argmax()
            is_low = z[side] <= (low[side] + high[side]) / 2
            self._add(cells[is_low])
            self._add(cells[~is_low])
        return False

    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        for _, serial, cells in self.heap:
            if serial not in self.solved:
                self.solved[serial] = self._match_moments(cells)
        cells, weights = map(np.concatenate, zip(*(self.solved[box[1]] for box in self.heap), strict=True))
        order = np.argsort(cells)
        return cells[order], weights[order]

    def _match_moments(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Weight as few of a box's cells as it has moments, by non-negative least squares."""
        from scipy.optimize import nnls

        weight = self.weight[cells]
        if len(cells) <= len(self.powers):
            return cells, weight
        z = self.z[:, cells]
        low, high = z.min(axis=1, keepdims=True), z.max(axis=1, keepdims=True)
        z = (2 * z - low - high) / np.where(high > low, high - low, 1)
        pieces = [slice(first, first + CELLS_PER_PIECE) for first in range(0, len(cells), CELLS_PER_PIECE)]
        moments = sum(np.einsum("mn,n->m", self._basis(z[:, p]), weight[p]) for p in pieces) / weight.sum()

        # A box's outermost cells are rare, and its high moments cannot be matched without them.
        inward = np.argsort(-np.einsum("kn,kn->n", z - z.mean(axis=1, keepdims=True), z), kind="stable")
        n_candidates = CANDIDATES_PER_MOMENT * len(self.powers)
        while True:
            spaced = np.linspace(0, 1, n_candidates) ** 2 * (len(cells) - 1)
            chosen = inward[np.unique(spaced.astype(np.intp))] if n_candidates < len(cells) else inward
            basis = self._basis(z[:, chosen])
            shares = nnls(basis, moments, maxiter=100 * len(self.powers))[0]
            # SciPy 1.15 sometimes reports an error of 0 when there is one.
            if np.linalg.norm(basis @ shares - moments) < MOMENT_TOLERANCE:
                return cells[chosen[shares > 0]], shares[shares > 0] * weight.sum()
            if chosen is inward:
                return cells, weight
            n_candidates *= 4

    def _basis(self, z: np.ndarray) -> np.ndarray:
        """Products of Chebyshev polynomials, which are far better conditioned than powers."""
        values = np.polynomial.chebyshev.chebvander(z, self.degree).transpose(0, 2, 1)
        basis = values[0, self.powers[:, 0]]
        for k in range(1, len(z)):
            basis *= values[k, self.powers[:, k]]
        return basis
