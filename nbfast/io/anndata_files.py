"""Opening h5ad and zarr files, and an AnnData whose counts are not in memory."""

from __future__ import annotations

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nbfast.core.counts import Counts, anndata_matrix, checked_labels, is_anndata, symbols_in, view_anndata
from nbfast.core.errors import InputError, listed, log
from nbfast.core.matrix import turned
from nbfast.core.runner import split
from nbfast.io import chunks
from nbfast.io.chunks import Element, StoredCells, in_dask, is_dask, is_stored, opened, stamp_of
from nbfast.io.files import Notes, PathLike, existing, reading

if TYPE_CHECKING:
    from anndata import AnnData


def read_anndata(path: Path, notes: Notes, *, round_counts: bool) -> AnnData:
    """Read a whole h5ad or zarr file into memory."""
    import anndata
    from scipy.sparse import issparse

    with reading(path):
        cells = anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path)
        for matrix in filter(issparse, (cells.X, *cells.layers.values())):
            matrix.check_format()  # An index out of range would crash whatever used it.
    return cells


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


def read_annotations(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read a file's `obs` and `var`."""
    from anndata.io import read_elem

    with opened(path) as root:
        return read_elem(root["obs"]), read_elem(root["var"])


def _open_file(path: Path, unit: str, layer: str | None) -> Counts:
    obs, var = read_annotations(path)
    labels = checked_labels(var.index, obs.index, unit, genes_in_rows=False)
    shape, key = (len(obs), len(var)), "X" if layer is None else f"layers/{layer}"
    with opened(path) as root:
        names = list(root["layers"]) if "layers" in root else []
        if key not in root or (layer is not None and layer not in names):
            raise InputError(f"{path} has no {key}. Its layers are: {listed(names, 20) or 'none'}.")
        layers = {f"layer={name!r}": _head(root["layers"][name], len(var)) for name in names}
        values = _stored_matrix(root[key], Element(path, key, shape, stamp_of(path, key)))
    return Counts(values, labels, obs, symbols_in(var), layers=layers, gene_table=var)


def _head(matrix: Any, n_genes: int) -> np.ndarray:
    """A few of a matrix's values, as one row."""
    return matrix[:1] if hasattr(matrix, "shape") else matrix["data"][:n_genes][None]


def _stored_matrix(matrix: Any, element: Element) -> Any:
    n_cells, n_genes = element.shape
    if tuple(matrix.shape if hasattr(matrix, "shape") else matrix.attrs["shape"]) != element.shape:
        raise ValueError(f"{element.key} does not have the shape of obs and var")
    if hasattr(matrix, "shape"):
        return StoredCells(element, split(np.full(n_cells, n_genes), chunks.ENTRIES_PER_CHUNK))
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
    return StoredCells(element, split(sizes, chunks.ENTRIES_PER_CHUNK))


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
