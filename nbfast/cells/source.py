"""Cells' counts in memory or in storage, behind one way to visit them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, listed
from nbfast.core.runner import Runner, split
from nbfast.data.by_gene import ByGene, by_gene
from nbfast.data.compressed import Compressed, to_compressed
from nbfast.data.counts import Counts, Labels
from nbfast.data.join import join_rows
from nbfast.data.stored import ENTRIES_PER_CHUNK, Chunk, StoredCells, is_stored
from nbfast.data.symbols import symbol_headings
from nbfast.data.totals import Totals, add_up, totals_of
from nbfast.io.inputs import open_counts

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Cells:
    """Counts that are checked and compressed by gene, or stored and checked as they are read."""

    matrix: Compressed | StoredCells
    counts: Counts

    @classmethod
    def open(
        cls,
        counts: Any,
        table: Any = None,
        layer: str | None = None,
        gene_axis: int | None = None,
        like: Labels | None = None,
        threads: int = 1,
    ) -> Cells:
        if isinstance(counts, Cells):
            return counts
        return cls.of(open_counts(counts, "cell", table, layer, gene_axis, like=like, lazy=True), threads)

    @classmethod
    def of(cls, view: Counts, threads: int = 1) -> Cells:
        if is_stored(view):
            return cls(view.values, view)
        with view.naming_faults():
            return cls(to_compressed(view.values, threads=threads), view)

    @property
    def labels(self) -> Labels:
        return self.counts.labels

    @property
    def symbols(self) -> pd.DataFrame:
        """Any columns of gene symbols, the surest first."""
        table = self.counts.annotations
        return (
            pd.DataFrame(index=self.labels.genes) if table is None else table[symbol_headings(table.columns)]
        )

    def of_genes(self, rows: np.ndarray) -> Cells:
        """Keep some genes."""
        labels = replace(self.labels, genes=self.labels.genes[rows])
        counts = Counts(None, labels, self.counts.table, self.symbols.iloc[rows], layers=self.counts.layers)
        if isinstance(self.matrix, Compressed):
            return Cells(self.matrix[rows], counts)
        return Cells(self.matrix.of_genes(rows), counts)

    def subset(self, cells: np.ndarray) -> Cells:
        """Keep some cells, given in rising order."""
        labels, table = replace(self.labels, columns=self.labels.columns[cells]), self.counts.table
        counts = replace(
            self.counts, values=None, labels=labels, table=None if table is None else table.iloc[cells]
        )
        if isinstance(self.matrix, Compressed):
            return Cells(to_compressed(self.matrix.to_scipy(), columns=cells), counts)
        return Cells(self.matrix.of_cells(cells), counts)

    def as_stored(self) -> StoredCells:
        """See the counts as chunks of cells, wherever they are."""
        if isinstance(self.matrix, StoredCells):
            return self.matrix
        by_cell = self.matrix.transposed()
        return StoredCells(by_cell.to_scipy(), split(np.diff(by_cell.indptr), ENTRIES_PER_CHUNK))

    def map(
        self, runner: Runner, label: str, function: Callable[..., Result], *shared: Any
    ) -> Iterator[Result]:
        """Yield function(counts, first cell, *shared) for consecutive chunks of cells."""
        if isinstance(self.matrix, Compressed):
            yield function(self.matrix, 0, *shared)
            return
        chunks = self.matrix.chunks()
        with self.counts.naming_faults():
            yield from runner.map(label, _on_chunk, chunks, len(chunks), function, shared)

    def totals(self, runner: Runner) -> Totals:
        return add_up(self.map(runner, "reading", _totals))

    @contextmanager
    def by_gene(self, runner: Runner) -> Iterator[ByGene]:
        with self.counts.naming_faults(), by_gene(self.matrix, runner) as genes:
            yield genes

    def columns(self, given: Any, argument: str) -> pd.DataFrame:
        """Take a table by cell: columns of `obs` by name, or values joined to the cells by their names."""
        return columns_for(self.labels.columns, self.counts.table, given, argument)


def _on_chunk(chunk: Chunk, function: Callable[..., Result], shared: tuple, _threads: int) -> Result:
    return function(chunk.load(), chunk.first, *shared)


def _totals(counts: Compressed, _first: int) -> Totals:
    return totals_of(counts)


def column_names(given: Any, known: pd.DataFrame | None, n_cells: int) -> list[str] | None:
    """Read an argument as the names of columns, unless it is a label for each cell."""
    if isinstance(given, str):
        return [given]
    if not isinstance(given, list | tuple) or not all(isinstance(item, str) for item in given):
        return None
    return list(given) if len(given) != n_cells or (known is not None and set(given) <= set(known)) else None


def columns_for(cells: pd.Index, known: pd.DataFrame | None, given: Any, argument: str) -> pd.DataFrame:
    """Take columns of a known table by name, or join a table, a Series or a sequence to the cells."""
    names = column_names(given, known, len(cells))
    if names is not None:
        missing = [name for name in names if known is None or name not in known]
        if missing:
            columns = "none" if known is None else listed(known.columns, 20) or "none"
            raise InputError(
                f"{argument} names {listed(missing)}, but the cells' columns are: {columns}. Name one of "
                f"those, or give a value for each of the {len(cells):,} cells."
            )
        return pd.DataFrame(index=cells) if known is None else known[names].set_axis(cells)
    table = as_table(given, argument)
    if not isinstance(given, pd.DataFrame | pd.Series) and len(table) == len(cells):
        return table.set_axis(cells)
    joined = join_rows(table, cells, what=argument, unit="cell")
    # A column that held the cells' names has done its job.
    return joined.drop(columns=[name for name, column in joined.items() if _holds_names(column, cells)])


def as_table(given: Any, argument: str) -> pd.DataFrame:
    """Make a DataFrame whose columns have distinct text names."""
    try:
        table = pd.DataFrame(given)
    except (TypeError, ValueError):
        raise InputError(
            f"{argument} is {given!r:.60}. Give a DataFrame, a Series or column names."
        ) from None
    if isinstance(table.columns, pd.RangeIndex):
        names = default_names(argument, table.shape[1])
    else:
        names = [str(name) for name in table.columns]
    if len(set(names)) < len(names):
        raise InputError(f"{argument} has a column name twice: {listed(names, 20)}. Rename or drop one.")
    return table.set_axis(names, axis=1)


def default_names(argument: str, n_columns: int) -> list[str]:
    return [argument] if n_columns == 1 else [f"x{k + 1}" for k in range(n_columns)]


def _holds_names(column: pd.Series, cells: pd.Index) -> bool:
    return (
        column.dtype.kind == "O" and column.iloc[0] == cells[0] and bool((column.to_numpy() == cells).all())
    )
