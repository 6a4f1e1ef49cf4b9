"""Reading counts from whatever a counting tool wrote."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from nbfast.core.arguments import PathLike, Paths, Strand
from nbfast.core.errors import InputError, check_choice, listed, named
from nbfast.core.files import Notes, existing, plain_name, reading
from nbfast.data.count_table import CountTable
from nbfast.io.formats.anndata_files import is_zarr, read_anndata
from nbfast.io.formats.cell_matrix import GENE_EXPRESSION, cell_counts
from nbfast.io.formats.dropseq import is_dge, read_dge
from nbfast.io.formats.gene_map import GeneMap
from nbfast.io.formats.market import is_market, read_market
from nbfast.io.formats.star import STRANDS
from nbfast.io.formats.tenx import read_h5
from nbfast.io.merging import read_bulk
from nbfast.io.pooling import pool
from nbfast.io.sample_sheet import open_table
from nbfast.io.sources import count_files, file_samples, files_within, visible
from nbfast.io.text.values import check_unique

if TYPE_CHECKING:
    from anndata import AnnData

_HDF5_SUFFIXES = (".h5ad", ".h5")


def read_counts(
    source: Paths,
    *,
    samples: pd.DataFrame | PathLike | None = None,
    tx2gene: GeneMap | None = None,
    strand: Strand | None = None,
    round_counts: bool = False,
    feature_type: str | None = GENE_EXPRESSION,
    genome: str | None = None,
) -> CountTable | AnnData:
    """Read bulk or single-cell counts, recognising the format.

    Parameters
    ----------
    source
        A file or folder, a list of them, or a mapping from sample name to file or folder. Bulk: tables
        (CSV, TSV, xlsx, GCT), featureCounts, HTSeq, STAR, GDC, salmon, kallisto, RSEM and nf-core. Cells:
        10x folders and .h5, STARsolo, alevin-fry, h5ad, zarr and Drop-seq DGE. Text may be gzipped.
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
        from salmon, kallisto, RSEM, nf-core, STARsolo and alevin-fry are always rounded.
    feature_type
        For 10x: the kind of feature to keep, or None for all.
    genome
        For 10x .h5 files: the genome to keep.

    Returns
    -------
    CountTable or anndata.AnnData
        Bulk counts are a DataFrame with genes in rows, and with `annotations`, `lengths` and `notes`. Cell
        counts are an AnnData with cells in rows; from several files, ``obs["sample"]`` says which,
        and the genes are those that all share.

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
            f"{named('tx2gene')} and {named('strand')} are for bulk files, but {cell_file} holds cells. "
            "Leave them out."
        )
    read = (_read_cells(path, notes, feature_type, genome, round_counts) for path in paths)
    parts, are_dge = zip(*read, strict=True)
    if len(parts) == 1 and not names:
        return parts[0]
    return pool(parts, paths, names or file_samples(paths), are_dge, notes)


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
            shared_out = [file for file in matrices if "UniqueAndMult-" in file.name]
            if shared_out and len(matrices) == len(shared_out) + 1:
                matrices = [file for file in matrices if file not in shared_out]
                notes.warn(f"Read STARsolo's unique counts, {matrices[0]}, and not {listed(shared_out)}.")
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
    return (
        path.is_dir() or plain_name(path).lower().endswith(_HDF5_SUFFIXES) or is_market(path) or is_dge(path)
    )


def _read_cells(
    path: Path, notes: Notes, feature_type: str | None, genome: str | None, round_counts: bool
) -> tuple[AnnData, bool]:
    """The cells, and whether the format omits genes that have no counts."""
    name = plain_name(path).lower()
    if name.endswith(_HDF5_SUFFIXES) and name != path.name.lower():
        raise InputError(f"{path} is compressed, and HDF5 cannot be read that way. Decompress it first.")
    if path.is_dir() or name.endswith(".h5ad"):
        return read_anndata(path, notes, round_counts=round_counts), False
    with reading(path):
        if name.endswith(".h5"):
            contents = read_h5(path, genome)
        else:
            contents = read_market(path, notes) if is_market(path) else read_dge(path, notes)
    cells = cell_counts(
        path, contents, notes, feature_type=feature_type, genome=genome, round_counts=round_counts
    )
    return cells, contents.omits_empty_genes
