"""Counts in any container, seen as genes by columns without a copy."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, check_choice, counted, either, listed, log, named
from nbfast.data.compressed import is_sparse, turned
from nbfast.data.count_table import CountTable, aligned
from nbfast.data.counts import POOLED, Counts
from nbfast.data.headings import names_annotation, symbol_headings
from nbfast.data.ids import find_ids
from nbfast.data.join import named_in
from nbfast.data.labels import checked_labels


def is_anndata(counts: Any) -> bool:
    return "anndata" in sys.modules and isinstance(counts, sys.modules["anndata"].AnnData)


def view_counts(
    counts: Any, unit: str, table: Any = None, layer: str | None = None, gene_axis: int | None = None
) -> Counts:
    """Look at a DataFrame, an AnnData or an array in memory. `table`, by column, may tell the axes apart."""
    check_choice("gene_axis", gene_axis, (None, 0, 1))
    if is_anndata(counts):
        return view_anndata(counts, unit, turned(anndata_matrix(counts, layer)))
    if layer is not None:
        raise InputError(
            f"{named('layer')} is {layer!r}, but only {either('an AnnData', 'an h5ad or zarr')} has layers. "
            "Leave it out."
        )
    if isinstance(counts, pd.DataFrame):
        return _view_frame(counts, unit, table, gene_axis)
    values = _array_values(counts)
    gene_axis = _gene_axis_by_length(values.shape, table, unit) if gene_axis is None else gene_axis
    n_genes, n_columns = values.shape[:: -1 if gene_axis else 1]
    labels = checked_labels(pd.RangeIndex(n_genes), pd.RangeIndex(n_columns), unit, gene_axis == 0)
    return Counts(turned(values) if gene_axis else values, labels)


def _view_frame(frame: pd.DataFrame, unit: str, table: Any, gene_axis: int | None) -> Counts:
    read = frame if isinstance(frame, CountTable) else CountTable()
    if gene_axis is None:
        gene_axis = _gene_axis_by_names(frame, table, read._gene_axis)
    annotations = None if read.annotations is None else aligned(read.annotations, frame.axes[gene_axis])
    if unit == "sample" and gene_axis == 0 and (described := _describing_columns(frame, table)).any():
        log.warning(
            f"These columns describe the genes, and are not samples: {listed(frame.columns[described])}."
        )
        found, frame = pd.DataFrame(frame).loc[:, described], frame.loc[:, ~described]
        annotations = found if annotations is None else annotations.assign(**found.rename(columns=str))
    labels = checked_labels(frame.axes[gene_axis], frame.axes[1 - gene_axis], unit, gene_axis == 0)
    values = _frame_values(frame)
    return Counts(turned(values) if gene_axis else values, labels, None, annotations, read.lengths)


def _describing_columns(frame: pd.DataFrame, sheet: Any) -> np.ndarray:
    """Mark the columns that a sheet with ids does not list, and that cannot be a sample's counts."""
    described = np.zeros(frame.shape[1], bool)
    if isinstance(sheet, pd.DataFrame) and not isinstance(frame.columns, pd.RangeIndex):
        is_named = named_in(sheet, frame.columns)
        for place in np.flatnonzero(~is_named) if is_named.any() else ():
            column = frame.iloc[:, place]
            is_whole = column.dtype.kind in "iuf" and bool(((column >= 0) & (column % 1 == 0)).all())
            described[place] = not is_whole or names_annotation(str(column.name))
    return described


def anndata_matrix(adata: Any, layer: str | None) -> Any:
    """Take X or a layer. `raw` has genes of its own, and io/formats/anndata_files.py opens it."""
    names = listed([*adata.layers, *([] if adata.raw is None else ["raw"])], 20)
    if layer is not None and layer not in adata.layers:
        raise InputError(f"There is no layer {layer!r}. The layers are: {names or 'none'}.")
    matrix = adata.X if layer is None else adata.layers[layer]
    if matrix is None:
        raise InputError(f"The AnnData has no X. Name a layer: {names or 'it has none'}.")
    return np.asarray(matrix) if isinstance(matrix, np.ndarray) else matrix


def view_anndata(adata: Any, unit: str, values: Any, is_raw: bool = False) -> Counts:
    layers = {named("layer", name): matrix for name, matrix in adata.layers.items() if name is not None}
    if adata.raw is not None and not adata.isbacked:
        layers.setdefault(named("layer", "raw"), adata.raw.X)
    var = adata.raw.var if is_raw else adata.var
    labels = checked_labels(var.index, adata.obs_names, unit, genes_in_rows=False)
    return Counts(
        values,
        labels,
        adata.obs,
        symbols_in(var),
        layers=layers,
        gene_table=var,
        is_pooled=POOLED in adata.uns,
    )


def symbols_in(var: pd.DataFrame) -> pd.DataFrame | None:
    """Pick the columns of gene symbols, under the names that common tools give them."""
    columns = symbol_headings(var.columns)
    return var[columns] if columns else None


def _frame_values(frame: pd.DataFrame) -> Any:
    dtypes = set(frame.dtypes.to_numpy())
    if dtypes and all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes):
        return frame.sparse.to_coo()
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iufb" for dtype in dtypes) and len(dtypes) == 1:
        return frame.to_numpy()
    for name, column in frame.items():
        if column.dtype.kind not in "iufb":
            is_text = pd.to_numeric(column.astype(object), errors="coerce").isna() & column.notna()
            if is_text.any():
                raise InputError(
                    f"Column {str(name)!r} of the counts holds text: {str(column[is_text].iloc[0])!r} in row "
                    f"{str(is_text.idxmax())!r}. Make gene ids the index, and drop columns that are not "
                    "counts."
                )
    return frame.to_numpy(dtype=np.float64, na_value=np.nan)


def _array_values(counts: Any) -> Any:
    if isinstance(counts, np.ma.MaskedArray):
        counts = np.ma.filled(counts.astype(np.float64), np.nan)
    try:
        values = counts if is_sparse(counts) else np.asarray(counts)
    except ValueError:
        values = np.asarray(None)
    if values.ndim != 2 or values.dtype.kind not in "iufb":
        raise InputError(
            f"The counts are a {type(counts).__name__} of shape {values.shape} and type {values.dtype}. "
            "Give a table of numbers: a DataFrame, an AnnData, a dense or sparse matrix, or a path."
        )
    return values


def _gene_axis_by_names(counts: pd.DataFrame, table: Any, usual: int) -> int:
    """Find the axis whose names the table does not hold."""
    if isinstance(table, pd.Series):
        table = table.to_frame()[[]]
    if not isinstance(table, pd.DataFrame):
        return usual
    if isinstance(counts.columns, pd.RangeIndex) and len(table) == counts.shape[1]:
        return 0
    # Looking for ids among genes is slow, and other spellings of theirs match by chance.
    shorter = int(counts.shape[1] <= counts.shape[0])
    for axis, exactly in ((1, True), (0, True), (shorter, False)):
        if not isinstance(counts.axes[axis], pd.RangeIndex) and find_ids(
            table, counts.axes[axis], exactly=exactly
        ):
            return 1 - axis
    return int(
        usual or (isinstance(counts.index, pd.RangeIndex) and len(table) == len(counts) != counts.shape[1])
    )


def _gene_axis_by_length(shape: tuple[int, int], table: Any, unit: str) -> int:
    fits = [axis for axis in (0, 1) if table is not None and len(table) == shape[1 - axis]]
    if len(fits) == 1:
        return fits[0]
    unmatched = f", and the table has {counted(len(table), 'row')}" if table is not None and not fits else ""
    raise InputError(
        f"The counts are a bare {shape[0]:,} × {shape[1]:,} array{unmatched}, so it is unclear which axis is "
        f"genes. Pass gene_axis=0 if genes are rows, or gene_axis=1 if {unit}s are."
    )
