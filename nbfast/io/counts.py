"""Reading counts from whatever a counting tool wrote."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from nbfast.core.errors import InputError, check_choice, listed
from nbfast.core.table import CountTable
from nbfast.io.anndata_files import is_zarr, read_anndata
from nbfast.io.bulk import read_bulk
from nbfast.io.dropseq import is_dge, read_dge
from nbfast.io.files import Notes, PathLike, existing, plain_name, reading
from nbfast.io.inputs import open_table
from nbfast.io.sources import count_files, file_samples, files_within, visible
from nbfast.io.star import STRANDS
from nbfast.io.tenx import GENE_EXPRESSION, read_tenx
from nbfast.io.transcripts import GeneMap
from nbfast.io.values import check_unique

if TYPE_CHECKING:
    from anndata import AnnData

_CELL_SUFFIXES = (".h5ad", ".h5", ".mtx")


def read_counts(
    source: PathLike | Iterable[PathLike] | Mapping[str, PathLike],
    *,
    samples: pd.DataFrame | PathLike | None = None,
    tx2gene: GeneMap | None = None,
    strand: str | None = None,
    round_counts: bool = False,
    feature_type: str | None = GENE_EXPRESSION,
    genome: str | None = None,
) -> CountTable | AnnData:
    """Read bulk or single-cell counts, recognising the format.

    Parameters
    ----------
    source
        A file or folder, a list of them, or a mapping from sample name to file or folder. Bulk: tables
        (CSV, TSV, xlsx, GCT), featureCounts, HTSeq, STAR, salmon, kallisto, RSEM and nf-core. Cells: 10x
        folders and .h5, h5ad, zarr and Drop-seq DGE. Text may be gzipped.
    samples
        A sample sheet or its path, to tell a table's samples from its numeric annotations. A column that the
        sheet names is a sample, and any other that cannot be counts is an annotation.
    tx2gene
        For salmon and kallisto: a file or DataFrame with transcript ids and then gene ids, or a mapping.
        By default, a file named tx2gene in the folder given as `source`.
    strand
        For STAR: "unstranded", "forward" or "reverse". By default it is chosen from the counts.
    round_counts
        Round fractional values, which are otherwise refused because most are normalized values. Estimates
        from salmon, kallisto, RSEM and nf-core are always rounded.
    feature_type
        For 10x: the kind of feature to keep, or None for all.
    genome
        For 10x .h5 files: the genome to keep.

    Returns
    -------
    CountTable or anndata.AnnData
        Bulk counts are a DataFrame with genes in rows, and with `annotations`, `lengths` and `notes`. Cell
        counts are an AnnData with cells in rows; from several files, ``obs["sample"]`` says which.

    Raises
    ------
    InputError
        If a file is missing, damaged or does not hold counts.

    Examples
    --------
    >>> counts = nbfast.read_counts("featurecounts.txt")
    >>> counts = nbfast.read_counts("salmon/", tx2gene="tx2gene.csv")
    >>> cells = nbfast.read_counts("filtered_feature_bc_matrix/")
    """
    check_choice("strand", strand, (None, *STRANDS))
    notes = Notes()
    paths, names = _expand(source, notes)
    holds_cells = [_holds_cells(path) for path in paths]
    if not any(holds_cells):
        tx2gene = _gene_table_in(source, paths, notes) if tx2gene is None else tx2gene
        sheet = open_table(samples, "samples")
        return read_bulk(
            paths, names, notes, tx2gene=tx2gene, strand=strand, round_counts=round_counts, sheet=sheet
        )
    cell_file = paths[holds_cells.index(True)]
    if not all(holds_cells):
        other = paths[holds_cells.index(False)]
        raise InputError(f"{cell_file} holds cells, but {other} does not. Give only the files of counts.")
    if tx2gene is not None or strand is not None:
        raise InputError(
            f"tx2gene and strand are for bulk files, but {cell_file} holds cells. Leave them out."
        )
    parts = [_read_cells(path, notes, feature_type, genome, round_counts) for path in paths]
    return parts[0] if len(parts) == 1 and not names else _pool(parts, paths, names, notes)


def _expand(source: object, notes: Notes) -> tuple[list[Path], list[str] | None]:
    """The files to read, and their samples' names if the user gave them."""
    if isinstance(source, Mapping):
        given = list(source.values())
    else:
        given = list(source) if isinstance(source, Iterable) and not isinstance(source, str) else [source]
    if not given:
        raise InputError("No files of counts were given. If you used a pattern, check that it matches some.")
    groups = [_files_of(existing(path), notes) for path in given]
    paths = [path for group in groups for path in group]
    check_unique([str(path.resolve()) for path in paths], "file", "the list of samples")
    if not isinstance(source, Mapping):
        return paths, None
    for name, group in zip(source, groups, strict=True):
        if len(group) > 1:
            raise InputError(f"The folder for sample {name!r} holds several: {listed(group)}. Give one file.")
    return paths, [str(name) for name in source]


def _files_of(path: Path, notes: Notes) -> list[Path]:
    with reading(path):
        if not path.is_dir() or is_zarr(path):
            return [path]
        # Version 2 of Cell Ranger has a folder for the genome inside the folder for the matrix.
        for depth in range(3):
            matrices = [file for file in files_within(path, depth) if plain_name(file).endswith(".mtx")]
            if len(matrices) > 1:
                raise InputError(f"{path} holds several matrices: {listed(matrices)}. Give one, or a list.")
            if matrices:
                return matrices
        files = count_files(path, notes)
        return [file for file in files if _holds_cells(file)] or files  # A DGE lies among its metrics.


def _gene_table_in(source: object, paths: Sequence[Path], notes: Notes) -> Path | None:
    """The one tx2gene file in a folder of salmon's or kallisto's results, where nf-core leaves it."""
    if not isinstance(source, str | os.PathLike) or not (folder := existing(source)).is_dir():
        return None
    found = [path for path in visible(folder) if "tx2gene" in path.name.lower()]
    if len(found) != 1 or not plain_name(paths[0]).endswith(("quant.sf", "abundance.tsv")):
        return None
    notes.warn(f"Took the gene of each transcript from {found[0]}.")
    return found[0]


def _holds_cells(path: Path) -> bool:
    return path.is_dir() or plain_name(path).lower().endswith(_CELL_SUFFIXES) or is_dge(path)


def _read_cells(
    path: Path, notes: Notes, feature_type: str | None, genome: str | None, round_counts: bool
) -> AnnData:
    name = plain_name(path).lower()
    if name.endswith((".h5", ".h5ad")) and name != path.name.lower():
        raise InputError(f"{path} is compressed, and HDF5 cannot be read that way. Decompress it first.")
    if path.is_dir() or name.endswith(".h5ad"):
        return read_anndata(path, notes, round_counts=round_counts)
    if name.endswith(_CELL_SUFFIXES):
        return read_tenx(path, notes, feature_type=feature_type, genome=genome, round_counts=round_counts)
    return read_dge(path, notes, round_counts=round_counts)


def _pool(parts: list[AnnData], paths: list[Path], names: list[str] | None, notes: Notes) -> AnnData:
    """Stack the cells of several files. A gene that a file lacks has no counts there, as in a DGE."""
    import anndata

    names = names or file_samples(paths)
    check_unique(names, "sample name", listed(paths, most=3))
    for path, part in zip(paths, parts, strict=True):
        if not part.var_names.equals(parts[0].var_names):
            check_unique(part.var_names, "gene id", path)
            check_unique(parts[0].var_names, "gene id", paths[0])
            if not part.var_names.isin(parts[0].var_names).any():
                raise InputError(f"{path} and {paths[0]} have no gene id in common. Read them one by one.")
            notes.warn("The files list different genes. A gene that a file lacks counts as 0 in its cells.")
    barcodes = parts[0].obs_names.append([part.obs_names for part in parts[1:]])
    if not barcodes.is_unique:
        notes.warn("Some barcodes occur in several files, so every cell is named barcode_sample.")
    separator = None if barcodes.is_unique else "_"
    return anndata.concat(
        parts, join="outer", merge="first", fill_value=0, label="sample", keys=names, index_unique=separator
    )
