"""The one holder of counts, in memory or on disk: genes by columns, where a column is a sample or a cell."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError
from nbfast.core.resources import resolve_threads
from nbfast.core.runner import Result, Runner
from nbfast.data.by_gene import ByGene, by_gene
from nbfast.data.compressed import Compressed, NotACountError, is_sparse, to_bulk, to_compressed
from nbfast.data.headings import symbol_headings
from nbfast.data.labels import Labels
from nbfast.data.stored import Chunk, StoredCells, cell_spans
from nbfast.data.totals import Totals, add_up, totals_of

N_CELLS = "n_cells"  # The column by which a sheet says that its samples are sums of cells.
SAMPLE, POOLED = "sample", "nbfast_pooled"  # The column that names each cell's file, and its mark in `uns`.
N_PEEKED = 50  # Rows of a layer that are looked at to see whether it holds counts.


@dataclass(frozen=True, eq=False)
class Counts:
    """Counts, and what came with them.

    `values` is an unchecked view of the user's array, a checked `Compressed` copy, or `StoredCells`, which
    are checked as they are read.
    """

    values: Any
    labels: Labels
    table: pd.DataFrame | None = None  # an AnnData's obs
    annotations: pd.DataFrame | None = None  # what a reader found about the genes
    lengths: pd.DataFrame | None = None
    layers: Mapping[str, Any] = field(default_factory=dict)  # other matrices, which a refusal may point to
    gene_table: pd.DataFrame | None = None  # an AnnData's var
    is_pooled: bool = False  # whether the cells are of several files, which `SAMPLE` names

    @property
    def is_stored(self) -> bool:
        return isinstance(self.values, StoredCells)

    @property
    def obs(self) -> pd.DataFrame:
        return pd.DataFrame(index=self.labels.columns) if self.table is None else self.table

    @property
    def symbols(self) -> pd.DataFrame:
        """Any columns of gene symbols, the surest first."""
        table = pd.DataFrame(index=self.labels.genes) if self.annotations is None else self.annotations
        return table[symbol_headings(table.columns)]

    def with_columns(self, columns: pd.DataFrame) -> Counts:
        return replace(
            self, table=self.obs.assign(**{str(name): each.array for name, each in columns.items()})
        )

    def compressed(self, threads: int | None = 1) -> Counts:
        """Check counts that are in memory, and copy them to compressed rows."""
        if isinstance(self.values, Compressed | StoredCells):
            return self
        with self.naming_faults():
            return replace(self, values=to_compressed(self.values, threads=resolve_threads(threads)))

    def for_bulk(self, threads: int = 1) -> np.ndarray | Compressed:
        """Check and copy counts that are in memory. Sparse ones stay sparse."""
        if isinstance(self.values, Compressed):
            return self.values
        with self.naming_faults():
            return to_bulk(self.values, threads)

    def in_memory(self) -> Counts:
        """Read any stored values as they are, dense or sparse."""
        return replace(self, values=self.values.read(len(self.labels.columns))) if self.is_stored else self

    def as_stored(self) -> StoredCells:
        """See checked counts as chunks of cells, wherever they are."""
        if self.is_stored:
            return self.values
        by_cell = self.values.transposed()
        return StoredCells(by_cell.to_scipy(), cell_spans(np.diff(by_cell.indptr)))

    def of_genes(self, rows: np.ndarray) -> Counts:
        annotations, var = (None if t is None else t.iloc[rows] for t in (self.annotations, self.gene_table))
        if self.is_stored:
            values = self.values.of_genes(rows)
        else:
            values = (self.values.tocsr() if is_sparse(self.values) else self.values)[rows]
        labels = replace(self.labels, genes=self.labels.genes[rows])
        return replace(self, values=values, labels=labels, annotations=annotations, gene_table=var)

    def of_columns(self, kept: np.ndarray) -> Counts:
        """Keep some samples or cells, given in rising order."""
        if self.is_stored:
            values = self.values.of_cells(kept)
        elif isinstance(self.values, Compressed):
            values = to_compressed(self.values.to_scipy(), columns=kept)
        else:
            values = (self.values.tocsc() if is_sparse(self.values) else self.values)[:, kept]
        labels, table = replace(self.labels, columns=self.labels.columns[kept]), self.table
        return replace(self, values=values, labels=labels, table=None if table is None else table.iloc[kept])

    def map_cells(
        self, runner: Runner, label: str, function: Callable[..., Result], *shared: Any
    ) -> Iterator[Result]:
        """Yield function(counts, first cell, *shared, threads) for consecutive chunks of checked counts."""
        if not self.is_stored:
            yield function(self.values, 0, *shared, runner.threads)
            return
        chunks = self.values.chunks()
        with self.naming_faults():
            yield from runner.map(label, _on_chunk, chunks, len(chunks), function, *shared)

    def totals(self, runner: Runner) -> Totals:
        return add_up(self.map_cells(runner, "reading", _totals))

    @contextmanager
    def by_gene(self, runner: Runner) -> Iterator[ByGene]:
        with self.naming_faults(), by_gene(self.values, runner) as genes:
            yield genes

    @contextmanager
    def naming_faults(self) -> Iterator[None]:
        """Put names to a complaint about a value that is not a count."""
        try:
            yield
        except NotACountError as error:
            whole = [name for name, layer in self.layers.items() if _holds_counts(layer)]
            hint = f"For whole numbers, use {' or '.join(whole)}." if whole else ""
            raise self.labels.not_a_count(error, hint) from None


def _holds_counts(layer: Any) -> bool:
    try:
        head = layer[:N_PEEKED]
        to_compressed(head.compute() if hasattr(head, "compute") else head)
    except (NotACountError, InputError):
        return False
    return True


def _on_chunk(chunk: Chunk, function: Callable[..., Result], *shared: Any) -> Result:
    return function(chunk.load(), chunk.first, *shared)


def _totals(counts: Compressed, _first: int, threads: int) -> Totals:
    return totals_of(counts, threads)
