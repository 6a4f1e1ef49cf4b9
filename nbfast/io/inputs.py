"""Take a path wherever counts or a table are taken."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import pandas as pd

from nbfast.data.counts import Counts
from nbfast.data.labels import Labels
from nbfast.data.views import is_anndata, view_counts
from nbfast.io.formats.anndata_files import open_stored


def is_path(source: Any) -> bool:
    """Whether an argument is a path, or a list or mapping of them."""
    if isinstance(source, Mapping):
        source = list(source.values())
    several = isinstance(source, list | tuple) and len(source) > 0
    return all(isinstance(item, str | os.PathLike) for item in (source if several else [source]))


def open_counts(
    counts: Any,
    unit: str,
    table: Any = None,
    layer: str | None = None,
    gene_axis: int | None = None,
    *,
    like: Labels | None = None,
) -> Counts:
    """Look at counts wherever they are.

    Cells' counts in an h5ad or zarr file or in Dask stay there. New counts for a fit are turned `like`
    the fitted ones, unless their names say otherwise.
    """
    if isinstance(counts, Counts):
        return counts
    if is_path(counts) or is_anndata(counts):
        stored = open_stored(counts, unit, layer)
        if stored is not None:
            return stored if unit == "cell" else stored.in_memory()
    if is_path(counts):
        from nbfast.io.read_counts import read_counts

        counts = read_counts(counts, samples=table if isinstance(table, pd.DataFrame) else None)
    if like is not None and gene_axis is None and not is_anndata(counts):
        gene_axis = _gene_axis_like(counts, like)
    return view_counts(counts, unit, table, layer, gene_axis)


def _gene_axis_like(counts: Any, like: Labels) -> int:
    if isinstance(counts, pd.DataFrame) and not isinstance(like.genes, pd.RangeIndex):
        return int(like.genes.isin(counts.columns).sum() > like.genes.isin(counts.index).sum())
    return int(not like.genes_in_rows)
