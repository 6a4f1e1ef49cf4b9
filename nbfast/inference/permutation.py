"""P-values from shuffled statistics, pooled over genes of like mean (Tusher, Tibshirani and Chu 2001)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nbfast._kernels import kernels
from nbfast.core.arguments import Alternative

N_POOLS = 5
# Pooling makes 200 arrangements enough. Few genes get more, as they cost little.
N_STATISTICS, FEWEST_ARRANGEMENTS, MOST_ARRANGEMENTS = 4_000_000, 200, 1000
# The real arrangement is in the pool, so padj is at least about 1 / arrangements: keep that far below alpha.
ARRANGEMENTS_PER_ALPHA = 10
SMALLEST_ALPHA = 1e-4
# Statistics are counted on this many levels each side of 0, and those on one level are ties. The last level
# is a correlation of 1 or, in a large study, this many standard errors.
N_LEVELS, FARTHEST = 8192, 16
OFF_ROUND = 0.9999137  # keeps the correlations of simple patterns, such as 1/2, from the edge of a level


class Tallied(NamedTuple):
    """Some genes' statistics for the first arrangement, and 1 × pools × levels counts for all of them."""

    statistic: np.ndarray
    tallies: np.ndarray


@dataclass(frozen=True, eq=False)
class Arranged:
    """A batch of arrangements as the kernel reads them."""

    strips: np.ndarray
    n: int

    @classmethod
    def of(cls, bases: np.ndarray) -> Arranged:
        n, n_samples, n_columns = bases.shape
        padded = np.pad(bases, ((0, -n % kernels.strip_width), (0, 0), (0, 0)))
        strips = padded.reshape(-1, kernels.strip_width, n_samples, n_columns).transpose(0, 3, 2, 1)
        return cls(np.ascontiguousarray(strips), n)

    @property
    def scale(self) -> float:
        n_columns, n_samples = self.strips.shape[1:3]
        return OFF_ROUND * N_LEVELS / min(1, FARTHEST * math.sqrt(n_columns / n_samples))

    def tally(self, residuals: np.ndarray, pools: np.ndarray, threads: int) -> Tallied:
        statistic, tallies = np.empty(len(pools)), np.zeros((threads, N_POOLS, 2 * N_LEVELS + 1), np.int32)
        kernels.tally_statistics(
            residuals, pools, self.strips, self.n, self.scale, statistic, tallies, threads
        )
        return Tallied(statistic, tallies.sum(axis=0, keepdims=True, dtype=np.int32))


def n_arrangements(n_genes: int, n_columns: int, alpha: float) -> int:
    usual = min(max(N_STATISTICS // (n_genes * n_columns), FEWEST_ARRANGEMENTS), MOST_ARRANGEMENTS)
    return max(usual, math.ceil(ARRANGEMENTS_PER_ALPHA / alpha))


def pools_by_mean(means: np.ndarray) -> np.ndarray:
    """Number equal shares of the genes. Equal means are in one pool, whatever their last bits."""
    rounded = means.astype(np.float32)
    edges = np.sort(rounded)[np.arange(1, N_POOLS) * len(means) // N_POOLS]
    return np.searchsorted(edges, rounded, "right").astype(np.int32)


def pooled_p(
    statistic: np.ndarray, pools: np.ndarray, tallies: np.ndarray, scale: float, alternative: Alternative
) -> np.ndarray:
    """Give the share of each gene's pool that is at least as extreme."""
    levels = np.clip(statistic * scale, -N_LEVELS, N_LEVELS).astype(np.intp)
    if alternative == "less":
        levels, tallies = -levels, tallies[:, ::-1]
    elif alternative != "greater":
        levels, tallies = np.abs(levels), tallies + tallies[:, ::-1]
        tallies[:, N_LEVELS] //= 2
        tallies[:, :N_LEVELS] = 0
    at_least = tallies[:, ::-1].cumsum(axis=1)[:, ::-1]
    return at_least[pools, levels + N_LEVELS] / at_least[pools, 0]
