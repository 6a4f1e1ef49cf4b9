"""Each gene's REML criterion at given variances, for samples or sparse cells. See _kernels/mixed.pxi."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nbfast._kernels import kernels
from nbfast.design.design import Design
from nbfast.design.random_terms import RandomTerm
from nbfast.design.rank import cholesky
from nbfast.fitting.irls import Method
from nbfast.fitting.regression import Regression
from nbfast.fitting.strata import Strata

# The variance of a prior on each fixed effect over its column's range. The first is all but flat. The second
# is for a gene with no count in some group, whose effect would otherwise be infinite and never significant.
FLAT, HOLDING = 1e6, 3.0**2
MOST_STEPS = 100


class Point(NamedTuple):
    """Genes at some variances. Those are the random terms', and then the dispersion."""

    logs: np.ndarray  # of the variances
    coefficients: np.ndarray  # the fixed, and then the random
    is_held: np.ndarray
    value: np.ndarray  # the criterion, or NaN where the coefficients did not settle
    slope: np.ndarray
    # Each variance acts as one that is added to a known one, on some degrees of freedom.
    freedom: np.ndarray
    share: np.ndarray  # its part of that sum
    covariance: np.ndarray  # of the fixed effects

    def of(self, genes: np.ndarray) -> Point:
        return Point(*(array[genes] for array in self))

    def put(self, genes: np.ndarray, other: Point) -> None:
        for array, values in zip(self, other, strict=True):
            array[genes] = values


@dataclass(frozen=True, eq=False)
class Criterion:
    """All that genes share."""

    fitter: Strata | Regression
    component: np.ndarray  # for each coefficient, 0 if it is fixed, or else its random term from 1
    ridge: np.ndarray  # times the component's precision
    moments: np.ndarray  # the mean of xx' over the fixed design's rows
    flat: np.ndarray  # the fixed effects that come nearest to raising every log mean by 1
    crowding: np.ndarray  # each random term's groups over its degrees of freedom

    @classmethod
    def of(cls, fitter: Strata | Regression, design: Design, terms: Sequence[RandomTerm]) -> Criterion:
        matrix, sizes = design.matrix, [term.n_levels for term in terms]
        moments = np.einsum("ia,ib->ab", matrix, matrix) / len(matrix)
        factor = cholesky(moments)[0]
        flat = np.linalg.solve(factor.T, np.linalg.solve(factor, matrix.mean(axis=0)))
        component = np.repeat(np.arange(1 + len(terms), dtype=np.int32), [len(flat), *sizes])
        crowding = np.array([term.n_levels / term.freedom(design) for term in terms])
        return cls(
            fitter,
            component,
            np.append(np.ptp(matrix, axis=0) ** 2, np.ones(sum(sizes))),
            moments,
            flat,
            crowding,
        )

    def start(self, mean: np.ndarray) -> np.ndarray:
        coefficients = np.zeros((len(mean), len(self.component)))
        coefficients[:, : len(self.flat)] = np.outer(np.log(mean), self.flat)
        return coefficients

    def at(
        self,
        block: Any,
        genes: np.ndarray,
        logs: np.ndarray,
        start: np.ndarray,
        is_held: np.ndarray,
        tolerance: float,
        threads: int,
    ) -> Point:
        """Fit the coefficients of some genes of a block, until a step promises under half the tolerance."""
        (n, d), p = logs.shape, len(self.flat)
        variances = np.column_stack([np.where(is_held, HOLDING, FLAT), np.exp(logs)])
        arrays = [variances, start.copy(), np.empty((n, 1 + 3 * d)), np.empty((n, p, p))]
        method = Method(self.ridge, tolerance=tolerance, max_steps=MOST_STEPS)
        if isinstance(self.fitter, Regression):
            self._on_nodes(self.fitter, block, genes, method, arrays, threads)
        elif n:
            chosen = block if n == len(block) else block[genes]
            kernels.mixed_in_lanes(chosen, self.fitter, method, [self.component, *arrays], threads)
        _, coefficients, summary, covariance = arrays
        slope, shares, squares = (summary[:, 1 + k * d : 1 + (k + 1) * d] for k in range(3))
        shares = np.maximum(shares, 1e-300)
        share = np.clip(squares / shares * np.append(self.crowding, 1), 1e-12, 1)
        # Low counts tell less of the dispersion than normal values would.
        share[:, -1] /= 1 + variances[:, -1] * (1 - share[:, -1])
        return Point(
            logs.copy(), coefficients, is_held.copy(), summary[:, 0], slope, shares / share, share, covariance
        )

    def _on_nodes(
        self,
        fitter: Regression,
        counts: Any,
        genes: np.ndarray,
        method: Method,
        arrays: list[np.ndarray],
        threads: int,
    ) -> None:
        """Use the fewest nodes that suit a gene, and more if its fit ends too steep for them."""
        start, is_waiting = arrays[1].copy(), np.ones(len(genes), bool)
        steepness = fitter.slopes(start)
        for nodes in fitter.ladder:
            chosen = np.flatnonzero(is_waiting & ~(steepness > nodes.reach))
            if len(chosen):
                own = [array[chosen] for array in (arrays[0], start, *arrays[2:])]
                kernels.mixed_on_points(
                    counts, fitter.regressors, nodes, genes[chosen], method, [self.component, *own], threads
                )
                for array, values in zip(arrays, own, strict=True):
                    array[chosen] = values
                steepness[chosen] = np.where(np.isnan(own[2][:, 0]), np.inf, fitter.slopes(own[1]))
                is_waiting &= steepness > nodes.reach
