"""Stacking the cells of several files."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from nbfast.core.errors import InputError, counted, listed
from nbfast.core.files import Notes
from nbfast.data.counts import POOLED, SAMPLE
from nbfast.io.text.values import check_unique

if TYPE_CHECKING:
    from anndata import AnnData


def pool(
    parts: Sequence[AnnData],
    paths: Sequence[Path],
    names: Sequence[str],
    are_dge: Sequence[bool],
    notes: Notes,
) -> AnnData:
    """Stack the cells, with `names` in obs["sample"]."""
    import anndata

    check_unique(names, "sample name", listed(paths, most=3))
    if not all(part.var_names.equals(parts[0].var_names) for part in parts):
        known = _known_genes(parts, paths, are_dge, notes)
        parts = [part[:, part.var_names.isin(known)] for part in parts]
    barcodes = parts[0].obs_names.append([part.obs_names for part in parts[1:]])
    if not barcodes.is_unique:
        notes.warn("Some barcodes occur in several files, so every cell is named barcode_sample.")
    separator = None if barcodes.is_unique else "_"
    cells = anndata.concat(
        parts, join="outer", merge="first", fill_value=0, keys=names, index_unique=separator
    )
    if SAMPLE in cells.obs:
        notes.warn("The files' own column 'sample' is now 'original_sample'.")
        cells.obs["original_sample"] = cells.obs[SAMPLE]
    codes = pd.RangeIndex(len(parts)).repeat([part.n_obs for part in parts])
    cells.obs[SAMPLE] = pd.Categorical.from_codes(codes, pd.Index(names, dtype=object))
    cells.uns[POOLED] = True
    return cells


def _known_genes(
    parts: Sequence[AnnData], paths: Sequence[Path], are_dge: Sequence[bool], notes: Notes
) -> pd.Index:
    """The genes whose counts are known in every file.

    A DGE omits the genes that have no counts. Any other file may have lost a gene to a filter.
    """
    known = listed_anywhere = parts[0].var_names.append([part.var_names for part in parts[1:]]).unique()
    for path, part, is_dge in zip(paths, parts, are_dge, strict=True):
        check_unique(part.var_names, "gene id", path)
        known = known if is_dge else known[known.isin(part.var_names)]
        if not part.var_names.isin(parts[0].var_names).any() or known.empty:
            raise InputError(
                f"{path} has no gene id in common with the files before it. Read them one by one."
            )
    if len(dropped := listed_anywhere[~listed_anywhere.isin(known)]):
        notes.warn(
            f"Kept the {counted(len(known), 'gene')} that all files share, and dropped {len(dropped):,}: "
            f"{listed(dropped, most=3)}."
        )
    if any(
        is_dge and not known.isin(part.var_names).all() for part, is_dge in zip(parts, are_dge, strict=True)
    ):
        notes.warn("A DGE omits genes without counts, so a gene that one lacks counts as 0 in its cells.")
    return known
