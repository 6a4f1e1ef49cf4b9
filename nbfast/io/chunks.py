"""Counts that stay in an h5ad or zarr file, or in Dask, and are read a chunk of cells at a time."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nbfast.core.counts import Counts, anndata_matrix, checked_labels, is_anndata, symbols_in, view_anndata
from nbfast.core.errors import InputError, listed, log
from nbfast.core.matrix import Compressed, NotACountError, to_compressed, turned
from nbfast.core.runner import split
from nbfast.io.files import PathLike, existing, reading

ENTRIES_PER_CHUNK = 4_000_000  # About 0.1 s of work and 100 MB at its peak.
MOST_CELLS = 2**16  # A position in a chunk then takes two bytes in a scratch file.


@dataclass(frozen=True)
class Element:
    """A matrix of cells by genes in a file. `stamp` tells whether the file has changed since."""

    path: Path
    key: str
    shape: tuple[int, int]
    stamp: tuple[int, int]

    def read(self, start: int, stop: int) -> Any:
        try:
            return self._read(start, stop)
        finally:
            # Looking afterwards also catches a change during the read, and explains a read that failed.
            if _stamp(self.path, self.key) != self.stamp:
                raise InputError(
                    f"{self.path} has changed or gone since it was opened. Pass the counts again."
                )

    def _read(self, start: int, stop: int) -> Any:
        from scipy.sparse import csr_array

        with _opened(self.path) as root:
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

    def load(self, threads: int = 1) -> Compressed:
        """Read and check the counts, as genes by cells."""
        matrix = self.source
        if isinstance(matrix, Element):
            matrix = matrix.read(self.span.start, self.span.stop)
        elif self.is_dask:
            matrix = matrix.compute(scheduler="synchronous")
        try:
            return to_compressed(turned(matrix), self.genes, self.cells, threads)
        except NotACountError as error:
            raise NotACountError(error.value, error.row, error.column + self.first) from None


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

    def in_memory(self, counts: Counts) -> Counts:
        """Read everything, for the bulk analysis. A dense matrix stays dense."""
        from scipy.sparse import hstack

        with counts.naming_faults():
            parts = [chunk.load().to_scipy() for chunk in self.chunks()]
        n_genes, n_columns = len(counts.labels.genes), len(counts.labels.columns)
        if 2 * sum(part.nnz for part in parts) < n_genes * n_columns:
            return replace(counts, values=hstack(parts, format="csr"))
        values, stop = np.empty((n_genes, n_columns), np.int32), n_columns
        while parts:
            part = parts.pop()
            values[:, stop - part.shape[1] : stop] = part.toarray()
            stop -= part.shape[1]
        return replace(counts, values=values)


def is_stored(counts: Counts) -> bool:
    return isinstance(counts.values, StoredCells)


def is_dask(values: Any) -> bool:
    return "dask.array" in sys.modules and isinstance(values, sys.modules["dask.array"].Array)


def open_stored(source: Any, unit: str, layer: str | None) -> Counts | None:
    """Open an h5ad or zarr path, or a backed or Dask AnnData. Return None for anything else."""
    if is_anndata(source):
        if source.isbacked and layer is None:
            return _open_backed(source, unit)
        matrix = anndata_matrix(source, layer)
        return view_anndata(source, unit, in_dask(matrix)) if is_dask(matrix) else None
    if not isinstance(source, str | os.PathLike):
        return None
    return _open_file(existing(source).resolve(), unit, layer) if is_anndata_file(source) else None


def is_zarr(path: Path) -> bool:
    """Whether a path is a zarr store of version 3 or 2."""
    return any((path / mark).exists() for mark in ("zarr.json", ".zgroup"))


def is_anndata_file(source: PathLike) -> bool:
    path = existing(source)
    return path.suffix.lower() == ".h5ad" or is_zarr(path)


def in_dask(matrix: Any) -> StoredCells:
    """Take a Dask array of cells by genes in its own chunks of cells."""
    if np.isnan(matrix.shape).any():
        raise InputError("The Dask array's chunk sizes are unknown. Call compute_chunk_sizes() on it first.")
    ends = np.cumsum(matrix.chunks[0]).tolist()
    return StoredCells(matrix, [slice(end - n, end) for end, n in zip(ends, matrix.chunks[0], strict=True)])


def _stamp(path: Path, key: str) -> tuple[int, int]:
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
def _opened(path: Path) -> Iterator[Any]:
    with reading(path):
        if path.is_dir():
            import zarr

            yield zarr.open_group(str(path), mode="r")
        else:
            import h5py

            with h5py.File(path, "r") as file:
                yield file


def read_annotations(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read a file's `obs` and `var`."""
    from anndata.io import read_elem

    with _opened(path) as root:
        return read_elem(root["obs"]), read_elem(root["var"])


def _open_file(path: Path, unit: str, layer: str | None) -> Counts:
    obs, var = read_annotations(path)
    labels = checked_labels(var.index, obs.index, unit, genes_in_rows=False)
    shape, key = (len(obs), len(var)), "X" if layer is None else f"layers/{layer}"
    with _opened(path) as root:
        names = list(root["layers"]) if "layers" in root else []
        if key not in root or (layer is not None and layer not in names):
            raise InputError(f"{path} has no {key}. Its layers are: {listed(names, 20) or 'none'}.")
        layers = {f"layer={name!r}": _head(root["layers"][name], len(var)) for name in names}
        values = _stored_matrix(root[key], Element(path, key, shape, _stamp(path, key)))
    return Counts(values, labels, obs, symbols_in(var), layers=layers, gene_table=var)


def _head(matrix: Any, n_genes: int) -> np.ndarray:
    """A few of a matrix's values, as one row."""
    return matrix[:1] if hasattr(matrix, "shape") else matrix["data"][:n_genes][None]


def _stored_matrix(matrix: Any, element: Element) -> Any:
    n_cells, n_genes = element.shape
    if tuple(matrix.shape if hasattr(matrix, "shape") else matrix.attrs["shape"]) != element.shape:
        raise ValueError(f"{element.key} does not have the shape of obs and var")
    if hasattr(matrix, "shape"):
        return StoredCells(element, split(np.full(n_cells, n_genes), ENTRIES_PER_CHUNK))
    if element.path.is_dir() and _lacks_files(matrix):
        raise ValueError(f"some files of {element.key} are missing")
    if matrix.attrs["encoding-type"] != "csr_matrix":
        from anndata.io import read_elem

        log.info(f"{element.path} is stored by gene (CSC), so it is read whole.")
        return turned(read_elem(matrix))
    indptr = matrix["indptr"][:].astype(np.int64)
    sizes, n_entries = np.diff(indptr), min(matrix[name].shape[0] for name in ("data", "indices"))
    if len(sizes) != n_cells or (sizes < 0).any() or indptr[0] != 0 or indptr[-1] > n_entries:
        raise ValueError("its indptr does not fit its entries")
    return StoredCells(element, split(sizes, ENTRIES_PER_CHUNK))


def _lacks_files(matrix: Any) -> bool:
    """zarr reads a missing chunk as zeros, which in a sparse matrix only a last chunk of one entry can be."""
    return matrix["data"].shape[0] > 0 and any(
        part.nchunks_initialized < math.ceil((part.shape[0] - 1) / part.chunks[0])
        for part in (matrix[name] for name in ("data", "indices", "indptr"))
    )


def _is_replaced(adata: Any, path: Path) -> bool:
    """Whether a backed AnnData has another file open than the one that now has its name."""
    if os.name != "posix" or not adata.file.is_open:  # Windows does not replace an open file.
        return False
    return not os.path.samestat(os.fstat(adata.file["obs"].file.id.get_vfd_handle()), path.stat())


def _open_backed(adata: Any, unit: str) -> Counts | None:
    path, parent = existing(adata.filename).resolve(), adata._adata_ref if adata.is_view else adata
    whole = _open_file(path, unit, None)
    if _is_replaced(parent, path) or (len(whole.labels.columns), len(whole.labels.genes)) != parent.shape:
        raise InputError(f"{path} has changed since it was opened. Open it again.")
    stored = whole.values
    if adata.is_view:
        # A view does not say in public which rows and columns it shows.
        cells, genes = (
            np.arange(n)[i] for n, i in zip(parent.shape, (adata._oidx, adata._vidx), strict=True)
        )
        if not is_stored(whole):
            return view_anndata(adata, unit, stored[genes][:, cells])
        if (np.diff(cells) <= 0).any():
            raise InputError(
                "This view of a backed AnnData reorders its cells. Select them with a mask instead."
            )
        stored = replace(stored, cells=cells, genes=genes)
    return view_anndata(adata, unit, stored)
