"""Opening h5ad and zarr files, and an AnnData whose counts are not in memory."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nbfast.core.arguments import PathLike
from nbfast.core.errors import InputError, counted, listed, log, named
from nbfast.core.files import Notes, existing
from nbfast.data.compressed import is_sparse, turned
from nbfast.data.counts import POOLED, Counts
from nbfast.data.headings import summary_rows
from nbfast.data.labels import checked_labels
from nbfast.data.stored import Element, StoredCells, cell_spans, in_dask, is_dask, opened, rounded, stamp_of
from nbfast.data.views import anndata_matrix, is_anndata, symbols_in, view_anndata

if TYPE_CHECKING:
    from anndata import AnnData

_RAW_KEYS = ("raw/X", "raw.X")  # The second is from before anndata 0.7.


@dataclass(frozen=True)
class Rounding:
    """The path of an h5ad or zarr whose counts are to be rounded as they are streamed."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)


def is_zarr(path: Path) -> bool:
    """Whether a path is a zarr store of version 3 or 2."""
    return any((path / mark).exists() for mark in ("zarr.json", ".zgroup"))


def is_anndata_file(source: PathLike) -> bool:
    path = existing(source)
    return path.suffix.lower() == ".h5ad" or is_zarr(path)


def read_anndata(path: Path, notes: Notes, *, round_counts: bool) -> AnnData:
    """Read a whole h5ad or zarr file into memory."""
    import anndata

    with opened(path) as root:
        cells = anndata.read_zarr(root) if path.is_dir() else anndata.read_h5ad(path)
        matrices = {"X": cells.X, "raw/X": None if cells.raw is None else cells.raw.X}
        matrices |= {f"layers/{name}": matrix for name, matrix in cells.layers.items() if name is not None}
        for key in (key for key, matrix in matrices.items() if is_sparse(matrix)):
            matrices[key].check_format()  # An index out of range would crash whatever used it.
            if path.is_dir():
                _check_files(root[key])
    if round_counts and (names := [name for name, matrix in matrices.items() if _round_in_place(matrix)]):
        notes.warn(f"Rounded the fractional values in {listed(names, 20)} of {path}.")
    genes = _real_genes(cells.var_names, notes)
    return cells if genes is None else cells[:, genes].copy()


def _round_in_place(matrix: Any) -> bool:
    """Round a matrix, unless it has negative values and so cannot be counts. Tell whether it changed."""
    values = matrix.data if is_sparse(matrix) else np.asarray(matrix)
    if values.dtype.kind != "f" or values.min(initial=0) < 0:
        return False
    is_fractional = bool((np.floor(values) < values).any())
    if is_sparse(rounded(matrix)):
        matrix.eliminate_zeros()
    return is_fractional


def _real_genes(names: pd.Index, notes: Notes) -> np.ndarray | None:
    """The positions of the genes, if there are tallies such as HTSeq's __no_feature among them."""
    is_summary = summary_rows(names.astype(str))
    if not is_summary.any():
        return None
    notes.warn(f"Dropped {counted(is_summary.sum(), 'summary row')}: {listed(names[is_summary])}.")
    return np.flatnonzero(~is_summary)


def open_stored(source: Any, unit: str, layer: str | None) -> Counts | None:
    """Open an h5ad or zarr path, a backed or Dask AnnData, or a `raw`. Return None for anything else."""
    if is_anndata(source):
        return _open_anndata(source, unit, layer)
    if not isinstance(source, str | os.PathLike) or not is_anndata_file(source):
        return None
    path = existing(source).resolve()
    counts = _open_file(path, unit, layer, rounds=isinstance(source, Rounding))
    genes = _real_genes(counts.labels.genes, Notes())
    if genes is None:
        return counts
    checked_labels(counts.labels.genes[genes], counts.labels.columns, unit, genes_in_rows=False)
    return counts.of_genes(genes)


def read_annotations(path: Path, of_raw: bool = False) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read a file's `obs`, and its `var` or that of its `raw`."""
    import anndata

    with opened(path) as root:
        if "obs" not in root or "var" not in root:
            raise InputError(f"{path} has no obs and var, so it is not an AnnData. Give an h5ad or its zarr.")
        if not hasattr(root["obs"], "shape"):
            return anndata.io.read_elem(root["obs"]), anndata.io.read_elem(
                root["raw/var" if of_raw else "var"]
            )
        # Before anndata 0.7 a table was an array of records, with its categories elsewhere in the file.
        old = anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path, backed="r")
        old.file.close()
        return old.obs, (old.raw if of_raw else old).var


def _open_file(path: Path, unit: str, layer: str | None, rounds: bool = False) -> Counts:
    with opened(path) as root:
        keys = {name: f"layers/{name}" for name in root.get("layers", ())}
        for raw_key in filter(root.__contains__, _RAW_KEYS):
            keys.setdefault("raw", raw_key)
        key = "X" if layer is None else keys.get(layer)
        obs, var = read_annotations(path, of_raw=key in _RAW_KEYS)
        if key is None or key not in root:
            raise InputError(
                f"{path} has no {key or f'layers/{layer}'}. Its layers are: {listed(keys, 20) or 'none'}."
            )
        labels = checked_labels(var.index, obs.index, unit, genes_in_rows=False)
        layers = {named("layer", name): _head(root[other], len(var)) for name, other in keys.items()}
        element = Element(path, key, (len(obs), len(var)), stamp_of(path, key), rounds)
        values, is_pooled = _stored_matrix(root[key], element), POOLED in root.get("uns", ())
    return Counts(values, labels, obs, symbols_in(var), layers=layers, gene_table=var, is_pooled=is_pooled)


def _head(matrix: Any, n_genes: int) -> np.ndarray:
    """A few of a matrix's values, as one row."""
    return matrix[:1] if hasattr(matrix, "shape") else matrix["data"][:n_genes][None]


def _stored_matrix(matrix: Any, element: Element) -> Any:
    from anndata.io import sparse_dataset

    n_cells, n_genes = element.shape
    sparse = None if hasattr(matrix, "shape") else sparse_dataset(matrix)
    if tuple((matrix if sparse is None else sparse).shape) != element.shape:
        raise ValueError(f"{element.key} does not have the shape of obs and var")
    if sparse is None:
        return StoredCells(element, cell_spans(np.full(n_cells, n_genes)))
    if element.path.is_dir():
        _check_files(matrix)
    if sparse.format != "csr":
        log.info(f"{element.path} is stored by gene (CSC), so it is read whole.")
        whole = sparse.to_memory()
        whole.check_format()
        return turned(rounded(whole) if element.rounds else whole)
    indptr = matrix["indptr"][:].astype(np.int64)
    sizes, n_entries = np.diff(indptr), min(matrix[name].shape[0] for name in ("data", "indices"))
    if len(sizes) != n_cells or (sizes < 0).any() or indptr[0] != 0 or indptr[-1] > n_entries:
        raise ValueError("its indptr does not fit its entries")
    return StoredCells(element, cell_spans(sizes))


def _check_files(matrix: Any) -> None:
    """zarr reads a missing chunk as zeros, which in a sparse matrix only a last chunk of one entry can be."""
    if matrix["data"].shape[0] > 0 and any(
        part.nchunks_initialized < math.ceil((part.shape[0] - 1) / part.chunks[0])
        for part in (matrix[name] for name in ("data", "indices", "indptr"))
    ):
        raise ValueError(f"some files of {matrix.path} are missing")


def _open_anndata(adata: Any, unit: str, layer: str | None) -> Counts | None:
    is_raw = layer == "raw" and layer not in adata.layers and adata.raw is not None
    if adata.isbacked and (layer is None or is_raw):
        return _open_backed(adata, unit, is_raw)
    matrix = adata.raw.X if is_raw else anndata_matrix(adata, layer)
    if is_dask(matrix):
        return view_anndata(adata, unit, in_dask(matrix), is_raw)
    return view_anndata(adata, unit, turned(matrix), is_raw) if is_raw else None


def _is_replaced(adata: Any, path: Path) -> bool:
    """Whether a backed AnnData has another file open than the one that now has its name."""
    if os.name != "posix" or not adata.file.is_open:  # Windows does not replace an open file.
        return False
    return not os.path.samestat(os.fstat(adata.file["obs"].file.id.get_vfd_handle()), path.stat())


def _open_backed(adata: Any, unit: str, is_raw: bool) -> Counts:
    path, parent = existing(adata.filename).resolve(), adata._adata_ref if adata.is_view else adata
    whole, shape = _open_file(path, unit, "raw" if is_raw else None), (parent.raw if is_raw else parent).shape
    if _is_replaced(parent, path) or (len(whole.labels.columns), len(whole.labels.genes)) != shape:
        raise InputError(f"{path} has changed since it was opened. Open it again.")
    stored = whole.values
    if adata.is_view:
        # A view does not say in public which rows and columns it shows. Its raw keeps every gene.
        cells, genes = np.arange(shape[0])[adata._oidx], np.arange(shape[1])
        genes = genes if is_raw else genes[adata._vidx]
        if not whole.is_stored:
            stored = stored[genes][:, cells]
        elif (np.diff(cells) <= 0).any():
            raise InputError(
                "This view of a backed AnnData reorders its cells. Select them with a mask instead."
            )
        else:
            stored = replace(stored, cells=cells, genes=genes)
    counts = view_anndata(adata, unit, stored, is_raw)
    return replace(counts, layers={**whole.layers, **counts.layers})
