"""Counts that stay in an h5ad or zarr file, or in Dask, and are read a chunk of cells at a time."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nbfast.core.arguments import PathLike
from nbfast.core.errors import InputError
from nbfast.core.files import reading
from nbfast.core.runner import split
from nbfast.data.compressed import (
    Compressed,
    NotACountError,
    is_sparse,
    selected_columns,
    to_compressed,
    turned,
)

ENTRIES_PER_CHUNK = 4_000_000  # About 0.1 s of work and 100 MB at its peak.
MOST_CELLS = 2**16  # A position in a chunk then takes two bytes in a scratch file.


@dataclass(frozen=True)
class Element:
    """A matrix of cells by genes in a file. `stamp` tells whether the file has changed since."""

    path: Path
    key: str
    shape: tuple[int, int]
    stamp: tuple[int, int]
    rounds: bool = True  # A saved model's counts were whole or rounded, so it need not record which.

    def read(self, start: int, stop: int) -> Any:
        try:
            matrix = self._read(start, stop)
            return rounded(matrix) if self.rounds else matrix
        finally:
            # Looking afterwards also catches a change during the read, and explains a read that failed.
            if stamp_of(self.path, self.key) != self.stamp:
                raise InputError(
                    f"{self.path} has changed or gone since it was opened. Pass the counts again."
                )

    def _read(self, start: int, stop: int) -> Any:
        from scipy.sparse import csr_array

        with opened(self.path) as root:
            matrix = root[self.key]
            if hasattr(matrix, "shape"):
                return matrix[start:stop]
            indptr = matrix["indptr"][start : stop + 1]
            parts = (matrix[name][indptr[0] : indptr[-1]] for name in ("data", "indices"))
            narrow = np.int32 if indptr[-1] - indptr[0] < 2**31 else np.int64
            return csr_array(
                (*parts, (indptr - indptr[0]).astype(narrow)), shape=(stop - start, self.shape[1])
            )


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive stored cells, of which `cells` and `genes` are wanted. It is small enough to send."""

    source: Any  # an Element, a Dask array of these cells, or their matrix
    span: slice
    cells: np.ndarray | None
    genes: np.ndarray | None
    first: int  # the position of its first wanted cell among all that are wanted

    @property
    def n_cells(self) -> int:
        return self.span.stop - self.span.start if self.cells is None else len(self.cells)

    @property
    def is_dask(self) -> bool:
        return is_dask(self.source)

    def with_source(self, source: Any) -> Chunk:
        return replace(self, source=source)

    def cut(self, most_cells: int) -> list[Chunk]:
        """Split a long chunk of Dask's, which has to be read whole first."""
        if self.n_cells <= most_cells:
            return [self]
        matrix = self.read()
        matrix, span = matrix.tocsr() if is_sparse(matrix) else matrix, slice(0, matrix.shape[0])
        pieces = StoredCells(matrix, [span], self.cells, self.genes).chunks(most_cells)
        return [replace(piece, first=self.first + piece.first) for piece in pieces]

    def read(self) -> Any:
        """Read every stored value of these cells, unchecked, as cells by genes."""
        if isinstance(self.source, Element):
            return self.source.read(self.span.start, self.span.stop)
        return self.source.compute(scheduler="synchronous") if self.is_dask else self.source

    def load(self, threads: int = 1) -> Compressed:
        """Read and check the counts, as genes by cells."""
        try:
            return to_compressed(turned(self.read()), self.genes, self.cells, threads)
        except NotACountError as error:
            raise NotACountError(error.value, error.row, error.column + self.first) from None

    def load_by_cell(self, threads: int = 1) -> Compressed:
        """Do the same as cells by genes. A cell's genes may be in any order, and its counts 0."""
        matrix, counts = self.read(), None
        if self.cells is None and self.genes is not None:
            counts = selected_columns(matrix, self.genes)
        return counts or self.with_source(matrix).load(threads).transposed()


@dataclass(frozen=True, eq=False)
class StoredCells:
    """A stored matrix, where its chunks end, and the rising `cells` and any `genes` that are wanted."""

    source: Any  # an Element, a Dask array or a CSR matrix
    spans: list[slice]
    cells: np.ndarray | None = None
    genes: np.ndarray | None = None

    def chunks(self, most_cells: int = MOST_CELLS) -> list[Chunk]:
        chunks, first = [], 0
        for whole in self.spans:
            # Cutting a Dask chunk would compute it once for each piece.
            step = whole.stop - whole.start if is_dask(self.source) else most_cells
            for start in range(whole.start, whole.stop, max(step, 1)):
                span, cells = slice(start, min(start + step, whole.stop)), None
                if self.cells is not None:
                    cells = self.cells[slice(*np.searchsorted(self.cells, [span.start, span.stop]))] - start
                source = self.source if isinstance(self.source, Element) else self.source[span]
                chunks.append(Chunk(source, span, cells, self.genes, first))
                first += chunks[-1].n_cells
        return [chunk for chunk in chunks if chunk.n_cells]

    def of_cells(self, cells: np.ndarray) -> StoredCells:
        return replace(self, cells=cells if self.cells is None else self.cells[cells])

    def of_genes(self, genes: np.ndarray) -> StoredCells:
        return replace(self, genes=genes if self.genes is None else self.genes[genes])

    def read(self, n_cells: int) -> Any:
        """Read all the values, unchecked and as they are stored, as genes by cells."""
        from scipy.sparse import vstack

        parts, dense = [], None
        for chunk in self.chunks():
            part = _wanted(chunk)
            if is_sparse(part):
                parts.append(part)
                continue
            if dense is None:
                dense = np.empty((n_cells, part.shape[1]), part.dtype)
            dense[chunk.first : chunk.first + chunk.n_cells] = part
        return (vstack(parts, format="csr") if dense is None else dense).T


def _wanted(chunk: Chunk) -> Any:
    part = chunk.read()
    if is_sparse(part):
        try:
            if part.format in ("csr", "csc"):
                part.check_format()  # SciPy trusts the indices when it converts or selects.
        except ValueError as error:
            raise InputError(f"The stored sparse matrix is damaged: {error}. Make it again.") from None
        part = part.tocsr()
    part = part if chunk.cells is None else part[chunk.cells]
    return part if chunk.genes is None else part[:, chunk.genes]


def rounded(matrix: Any) -> Any:
    """Round a matrix that was just read, in place, with halves to even. A negative value stays a fault."""
    values = matrix.data if is_sparse(matrix) else matrix
    if values.dtype.kind == "f":
        np.rint(values, out=values, where=values > 0)
    return matrix


def cell_spans(n_entries: np.ndarray) -> list[slice]:
    """Cut cells into chunks, given how many entries each has."""
    return split(n_entries, ENTRIES_PER_CHUNK)


def is_dask(values: Any) -> bool:
    return "dask.array" in sys.modules and isinstance(values, sys.modules["dask.array"].Array)


def in_dask(matrix: Any) -> StoredCells:
    """Take a Dask array of cells by genes in its own chunks of cells."""
    if np.isnan(matrix.shape).any():
        raise InputError("The Dask array's chunk sizes are unknown. Call compute_chunk_sizes() on it first.")
    ends = np.cumsum(matrix.chunks[0]).tolist()
    return StoredCells(matrix, [slice(end - n, end) for end, n in zip(ends, matrix.chunks[0], strict=True)])


def stamp_of(path: Path, key: str) -> tuple[int, int]:
    """The size and the latest change of the files that hold a matrix. Both are 0 if it is gone."""
    try:
        statuses = list(_statuses_within(path / key)) if path.is_dir() else [path.stat()]
    except OSError:
        return 0, 0
    return sum(s.st_size for s in statuses), max((s.st_mtime_ns for s in statuses), default=0)


def _statuses_within(folder: PathLike) -> Iterator[os.stat_result]:
    with os.scandir(folder) as entries:
        for entry in entries:
            yield from _statuses_within(entry) if entry.is_dir() else [entry.stat()]


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    with reading(path):
        if path.is_dir():
            import zarr

            yield zarr.open_group(str(path), mode="r")
        else:
            import h5py

            # Nothing is read twice, and without the cache a read goes straight into its array.
            with h5py.File(path, "r", rdcc_nbytes=0) as file:
                yield file
