"""Poisson and negative binomial regression of sparse counts, each gene on the fewest nodes that suit it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nbfast._kernels import kernels
from nbfast.core.runner import split_evenly
from nbfast.data.compressed import Compressed
from nbfast.fitting.irls import Fitted, Method
from nbfast.fitting.nodes import Nodes, corner_nodes, node_ladder
from nbfast.fitting.regressors import Regressors

# A fit on nodes that ends steeper than this has probably run away, and is no start for the next set.
RUNAWAY_SLOPE = 10
VANISHED = -18  # As a log mean: under one count in 60 million cells.
TERMS_PER_PIECE = 1_000_000


@dataclass(frozen=True, eq=False)
class Regression:
    """The regressors and their nodes. Each method takes a block of genes, and a mask of those to work on."""

    regressors: Regressors
    ladder: list[Nodes]
    ridge: np.ndarray | float = 0.0  # The precision of a normal prior at 0, by coefficient.
    corners: Sequence[tuple[float, Nodes]] = ()  # See corner_nodes.

    @classmethod
    def of(cls, regressors: Regressors) -> Regression:
        return cls(regressors, node_ladder(regressors))

    @property
    def cost(self) -> float:
        """What a gene's zeros cost, in non-zeros, allowing for the genes that need every cell."""
        layout = self.regressors.layout
        n_points = len(self.ladder[0].weight) + len(self.ladder[-1].weight) / 10
        return n_points * (1 + layout.n_terms**2 / 20) + layout.cost

    def for_floored_variance(self) -> Regression:
        """Add the nodes with which residuals under a floor on the variance are summed quickly."""
        return replace(self, corners=corner_nodes(self.ladder[-1]))

    def flat_start(self, mean: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        """Start every slope at 0, and the intercepts where the fitted means average to each gene's mean."""
        cells, offset = self.ladder[-1], self.regressors.offset
        log_exposure = offset[0] + np.einsum("k,kn->n", offset[1:], cells.z)
        exposure = np.average(np.exp(log_exposure), weights=cells.weight)
        return np.outer(np.log(np.where(mean > 0, mean, 1) / exposure), intercepts)

    def fit(
        self, counts: Compressed, genes: np.ndarray, alpha: np.ndarray, start: np.ndarray, threads: int
    ) -> Fitted:
        """Maximise the likelihood at given dispersions. An alpha of 0 is Poisson."""
        beta, converged = start.copy(), np.zeros(len(start), np.uint8)
        method, waiting = Method(np.zeros(start.shape[1]) + self.ridge), genes.copy()
        slope = self.slopes(beta)
        for nodes in self.ladder:
            chosen = np.flatnonzero(waiting & ~(slope > nodes.reach))
            kernels.fit_regressions(
                counts, self.regressors, nodes, chosen, method, alpha, beta, converged, threads
            )
            if nodes.reach < math.inf:
                slope[chosen] = self.slopes(beta[chosen])
                failed = chosen[~(slope[chosen] < RUNAWAY_SLOPE) | (converged[chosen] == 0)]
                beta[failed], slope[failed] = start[failed], math.inf
                waiting &= slope > nodes.reach
        return Fitted(beta, (converged != 0) & np.isfinite(beta).all(axis=1))

    def theta(
        self, counts: Compressed, genes: np.ndarray, beta: np.ndarray, start: np.ndarray | None, threads: int
    ) -> np.ndarray:
        """Return two rows: theta, by theta.ml or by Cox-Reid from a given alpha, and the mean fitted mean."""
        results = np.full((2, len(beta)), np.nan)
        for nodes, chosen in self._assign(genes, self.slopes(beta)):
            kernels.estimate_theta(counts, self.regressors, nodes, chosen, beta, start, results, threads)
        return results

    def residual_sums(
        self,
        counts: Compressed,
        genes: np.ndarray,
        beta: np.ndarray,
        alpha: np.ndarray,
        min_variance: float,
        clip: float,
        threads: int,
    ) -> np.ndarray:
        """Sum each gene's clipped Pearson residuals and their squares, without forming them."""
        # Nodes cannot follow the corner where the floor or the clip takes hold of the zeros.
        least, most = self._mean_range(beta)
        has_corner = (least + alpha * least**2 < min_variance) & (most + alpha * most**2 > min_variance)
        is_clipped, slope = most > clip**2 * (1 + alpha * most), self.slopes(beta)
        sums, work = np.zeros((len(beta), 2)), []
        if self.corners:
            served = genes & has_corner & ~is_clipped & (slope <= self.corners[0][1].reach)
            work, genes = (
                list(self._by_corner(np.flatnonzero(served), beta, alpha, min_variance)),
                genes & ~served,
            )
        for nodes, chosen in (
            *work,
            *self._assign(genes, np.where(has_corner | is_clipped, math.inf, slope)),
        ):
            kernels.sum_residuals(
                counts, self.regressors, nodes, chosen, beta, alpha, min_variance, clip, sums, threads
            )
        return sums

    def is_unbounded(self, beta: np.ndarray) -> np.ndarray:
        """Mark the coefficients that bear on a stratum whose means have run to 0, for want of any count."""
        pieces = split_evenly(len(beta), TERMS_PER_PIECE // self.regressors.loadings[..., 0].size)
        bears_on = self.regressors.loadings.any(axis=1).astype(np.float32)
        return np.concatenate(
            [(self.regressors.terms(beta[p])[:, 0].T < VANISHED) @ bears_on > 0 for p in pieces]
        )

    def _assign(self, genes: np.ndarray, slope: np.ndarray) -> Iterator[tuple[Nodes, np.ndarray]]:
        for nodes in self.ladder:
            yield nodes, np.flatnonzero(genes & ~(slope > nodes.reach))
            genes = genes & (slope > nodes.reach)

    def _by_corner(
        self, genes: np.ndarray, beta: np.ndarray, alpha: np.ndarray, min_variance: float
    ) -> Iterator[tuple[Nodes, np.ndarray]]:
        """Give each gene the nodes that are exact where its variance reaches the floor."""
        intercept, slope = self.regressors.terms(beta)[0][:, genes]
        mu = 2 * min_variance / (1 + np.sqrt(1 + 4 * alpha[genes] * min_variance))
        stretch = np.searchsorted([end for end, _ in self.corners[:-1]], (np.log(mu) - intercept) / slope)
        for number, (_, nodes) in enumerate(self.corners):
            yield nodes, genes[stretch == number]

    def slopes(self, beta: np.ndarray) -> np.ndarray:
        return (
            np.sqrt((self.regressors.terms(beta)[:, 1:] ** 2).sum(axis=1).max(axis=0))
            if len(beta)
            else np.empty(0)
        )

    def _mean_range(self, beta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        terms, z = self.regressors.terms(beta), self.ladder[-1].z
        ends = terms[:, 1:] * z.min(axis=1, keepdims=True), terms[:, 1:] * z.max(axis=1, keepdims=True)
        lowest = (terms[:, 0] + np.minimum(*ends).sum(axis=1)).min(axis=0)
        highest = (terms[:, 0] + np.maximum(*ends).sum(axis=1)).max(axis=0)
        return np.exp(np.minimum(lowest, 100)), np.exp(np.minimum(highest, 100))
