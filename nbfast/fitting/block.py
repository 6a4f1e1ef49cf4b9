"""Bulk counts with their size factors and weights, handed to the kernels a block of genes at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nbfast._kernels import matrices
from nbfast.core.runner import Result, Runner, split_evenly
from nbfast.data.compressed import Compressed
from nbfast.fitting.strata import Strata

MIN_MU = 0.5  # DESeq2's default
# A block takes about 0.05 s through a stage. It is still several genes for each of a few threads' lanes
# at the limit on samples.
COUNTS_PER_BLOCK = 2_000_000
FEWEST_GENES, GENES_PER_THREAD = 16, 32
SERIAL = Runner()
MOST_SAMPLES_FOR_KEYS = 31  # Beyond this a count has under two bits of a key.
LEAST_DUPLICATE_SHARE = 0.05  # Fewer do not repay the copying.
OPERATIONS_PER_COUNT = 30  # A count's logarithms take as long as this many steps of linear algebra.


@dataclass(frozen=True, eq=False)
class Block:
    """Dense counts of some genes, int32 or int64. `factors` has one row, or one for each gene."""

    counts: np.ndarray
    factors: np.ndarray
    log_factors: np.ndarray
    weights: np.ndarray | None
    min_mu: float = MIN_MU  # the floor under fitted means

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, genes: np.ndarray) -> Block:
        return Block(
            self.counts[genes],
            _rows(self.factors, genes),
            _rows(self.log_factors, genes),
            None if self.weights is None else self.weights[genes],
            self.min_mu,
        )

    def with_relative_weights(self) -> Block:
        """Scale each gene's weights to a maximum of 1, as DESeq2's fits do. Only zeros become ones."""
        if self.weights is None:
            return self
        largest = self.weights.max(axis=1, keepdims=True)
        return replace(
            self, weights=np.divide(self.weights, largest, out=np.ones_like(self.weights), where=largest > 0)
        )


class Replacements(NamedTuple):
    """Counts that stand in for outliers."""

    row: np.ndarray
    sample: np.ndarray
    value: np.ndarray


@dataclass(frozen=True, eq=False)
class BulkCounts:
    """All the counts, dense or compressed by gene, with factors as in `Block` and raw weights."""

    counts: np.ndarray | Compressed
    factors: np.ndarray
    weights: np.ndarray | None = None
    replacements: Replacements | None = None  # sorted by row
    min_mu: float = MIN_MU

    @property
    def shape(self) -> tuple[int, int]:
        return self.counts.shape[0], self.counts.shape[1]

    def block(self, rows: np.ndarray) -> Block:
        """Copy out some rows, given in rising order."""
        counts = dense_rows(self.counts, rows)
        if self.replacements is not None:
            near = slice(*np.searchsorted(self.replacements.row, [rows[0], rows[-1] + 1]))
            row, sample, value = (part[near] for part in self.replacements)
            place = np.searchsorted(rows, row)
            found = rows[place] == row
            counts[place[found], sample[found]] = value[found]
        factors = _rows(self.factors, rows)
        weights = None if self.weights is None else self.weights[rows]
        return Block(counts, factors, np.log(factors), weights, self.min_mu)

    def _distinct(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Find one of each set of genes with equal counts, and for every gene the number of its set.

        With few samples many low genes are equal, and they take the most steps. None if too few are.
        """
        is_plain = len(self.factors) == 1 and self.weights is None and self.replacements is None
        is_packable = isinstance(self.counts, np.ndarray) and self.counts.dtype == np.int32
        if not (is_plain and is_packable) or self.shape[1] > MOST_SAMPLES_FOR_KEYS:
            return None
        keys = np.empty(len(rows), np.int64)
        matrices.pack_rows(np.asarray(self.counts), rows, keys)
        small = np.flatnonzero(keys >= 0)
        small = small[np.argsort(keys[small])]
        is_first = np.diff(keys[small], prepend=-1) != 0
        if len(small) - is_first.sum() < LEAST_DUPLICATE_SHARE * len(rows):
            return None
        original = np.arange(len(rows))
        original[small] = small[is_first][np.cumsum(is_first) - 1]
        is_own = original == np.arange(len(rows))
        return np.flatnonzero(is_own), (np.cumsum(is_own) - 1)[original]

    def cost(self, strata: Strata | None) -> int:
        """A gene's work, in counts. It is more than its samples if the design has many numeric columns."""
        return self.shape[1] + (strata.layout.cost // OPERATIONS_PER_COUNT if strata else 0)

    def pieces(self, n_rows: int, strata: Strata | None = None, runner: Runner = SERIAL) -> list[slice]:
        """However wide the design, a block has enough genes for the lanes of all its threads."""
        enough = min(
            GENES_PER_THREAD * runner.threads // runner.fewest_blocks, COUNTS_PER_BLOCK // self.shape[1]
        )
        most = runner.block_size(n_rows, max(COUNTS_PER_BLOCK // self.cost(strata), enough, 1))
        return split_evenly(n_rows, max(most, FEWEST_GENES))

    def map(
        self,
        runner: Runner,
        label: str,
        function: Callable[..., Result],
        rows: np.ndarray,
        by_gene: tuple[np.ndarray, ...],
        *shared: Any,
        strata: Strata | None = None,
    ) -> Result:
        """See `Runner.map_genes`. `by_gene` is for each of `rows`. `strata` defaults to the first shared."""
        pieces = self.pieces(len(rows), strata or shared[0], runner)
        return runner.map_genes(label, function, pieces, lambda p: self.block(rows[p]), by_gene, *shared)

    def map_distinct(
        self,
        runner: Runner,
        label: str,
        function: Callable[..., Result],
        rows: np.ndarray,
        by_gene: tuple[np.ndarray, ...],
        *shared: Any,
    ) -> Result:
        """Like `map`, for a function that gives equal genes equal results, which it computes once."""
        distinct = self._distinct(rows)
        if distinct is None:
            return self.map(runner, label, function, rows, by_gene, *shared)
        own, sets = distinct
        by_gene = tuple(array.take(own, axis=0) for array in by_gene)
        return _spread_out(self.map(runner, label, function, rows[own], by_gene, *shared), sets)


def _spread_out(result: Any, sets: np.ndarray) -> Any:
    if isinstance(result, tuple):
        return type(result)(*(_spread_out(part, sets) for part in result))
    return result.take(sets, axis=0) if len(result) else result


def dense_rows(counts: np.ndarray | Compressed, rows: np.ndarray) -> np.ndarray:
    """Copy rows, given in rising order, into a dense array."""
    if isinstance(counts, Compressed):
        return counts.to_scipy()[rows].toarray()
    return counts.take(rows, axis=0)


def _rows(factors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return factors if len(factors) == 1 else factors[rows]
