"""Sums by gene and by cell. They are exact, so they do not depend on the order or the chunks of cells."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from nbfast._kernels import matrices
from nbfast.core.runner import Runner, split
from nbfast.data.compressed import Compressed

ENTRIES_PER_PIECE = 2_000_000


@dataclass(frozen=True, eq=False)
class Totals:
    """`genes` has the sums of y, y > 0, y = 1, y = 2 and ln(1 + y) as columns, and `cells` the first two."""

    genes: np.ndarray
    gene_squares: np.ndarray
    cells: np.ndarray

    @property
    def gene_cells(self) -> np.ndarray:
        return self.genes[:, 1]

    @property
    def gene_ones_and_twos(self) -> np.ndarray:
        return self.genes[:, 2:4]

    @property
    def cell_umis(self) -> np.ndarray:
        return self.cells[:, 0]

    @property
    def cell_genes(self) -> np.ndarray:
        return self.cells[:, 1]

    @property
    def mean(self) -> np.ndarray:
        return self.genes[:, 0] / len(self.cells)

    @property
    def variance(self) -> np.ndarray:
        return (self.gene_squares - self.genes[:, 0] * self.mean) / max(len(self.cells) - 1, 1)

    @property
    def geometric_mean(self) -> np.ndarray:
        return np.expm1(self.genes[:, 4] * matrices.LOG_UNIT / len(self.cells))


def totals_of(counts: Compressed, threads: int = 1) -> Totals:
    n_genes, n_cells = counts.shape
    genes, squares = np.empty((n_genes, 5), np.int64), np.empty(n_genes)

    def summarize(rows: slice, _threads: int) -> np.ndarray:
        piece, cells = counts[rows], np.zeros((n_cells, 2), np.int64)
        matrices.summarize(piece.indptr, piece.indices, piece.data, genes[rows], squares[rows], cells)
        return cells

    pieces = split(np.diff(counts.indptr) + 1, max(ENTRIES_PER_PIECE, 20 * n_cells))
    return Totals(
        genes, squares, reduce(np.add, Runner(threads).map("totals", summarize, pieces, len(pieces)))
    )


def add_up(chunks: Iterable[Totals]) -> Totals:
    """Combine the totals of consecutive chunks of cells."""
    genes, squares, cells = np.int64(0), np.float64(0), []
    for chunk in chunks:
        genes, squares = genes + chunk.genes, squares + chunk.gene_squares
        cells.append(chunk.cells)
    return Totals(np.asarray(genes), np.asarray(squares), np.concatenate(cells))
