"""Joining files of bulk counts into one table."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, counted, listed, named
from nbfast.core.files import Notes, check_ending
from nbfast.data.count_table import CountTable
from nbfast.data.headings import may_name_normalized
from nbfast.data.sample_names import ALIGNMENT_ENDINGS, sample_names
from nbfast.io.formats.count_matrix import Matrix, read_matrix
from nbfast.io.formats.gct import read_gct
from nbfast.io.formats.gene_map import GeneMap
from nbfast.io.formats.star import is_star, keep_strand
from nbfast.io.formats.transcripts import Quantification, read_quantifications, sum_by_gene
from nbfast.io.sources import file_samples
from nbfast.io.text.tables_in_text import find_table, load_text
from nbfast.io.text.values import check_unique

_STAR, _TABLE = "STAR's output", "a table of counts"


def read_bulk(
    paths: Sequence[Path],
    names: Sequence[str] | None,
    notes: Notes,
    *,
    tx2gene: GeneMap | None,
    strand: str | None,
    round_counts: bool,
    sheet: pd.DataFrame | None,
) -> CountTable:
    """Read files of one kind. `names` has a sample name for each, if the user gave them."""
    kinds, contents = zip(*(_read_file(path, notes, round_counts, sheet) for path in paths), strict=True)
    files = [part for content in contents for part in content]
    for path, kind in zip(paths, kinds, strict=True):
        if kind != kinds[0]:
            raise InputError(f"{paths[0]} is {kinds[0]}, but {path} is {kind}. Give files of one kind.")
    by_transcript = isinstance(files[0], Quantification) and not files[0].is_by_gene
    if tx2gene is not None and not by_transcript:
        raise InputError(
            f"{named('tx2gene')} is for estimates by transcript, but {paths[0]} is {kinds[0]}. Leave it out."
        )
    if strand is not None and kinds[0] != _STAR:
        raise InputError(
            f"{named('strand')} is for STAR's files, but {paths[0]} is {kinds[0]}. Leave it out."
        )
    if isinstance(files[0], Quantification):
        table = _join_estimates(files, _estimate_names(files, names), tx2gene, notes)
    else:
        table = _join_matrices(keep_strand(files, strand, notes) if kinds[0] == _STAR else files, names)
    check_unique(table.columns, "sample name", listed(paths, most=3))
    table.notes = tuple(notes.sentences)
    return table


def _read_file(
    path: Path, notes: Notes, round_counts: bool, sheet: pd.DataFrame | None
) -> tuple[str, Sequence[Matrix | Quantification]]:
    """The kind of file, in words, and its contents."""
    data = load_text(path, notes)
    check_ending(data, path, notes)
    if matrix := read_gct(path, data, notes, round_counts=round_counts, sheet=sheet):
        return _TABLE, [matrix]
    table = find_table(path, data)
    if (table.header[0], *table.first_row[:1]) == ("Status", "Assigned"):
        raise InputError(f"{path} is featureCounts' summary. Give the file of counts that lies beside it.")
    if any(line.startswith("## METRICS CLASS") for line in table.preamble):
        raise InputError(f"{path} holds Picard or Drop-seq metrics, not counts. Give the table of counts.")
    if estimates := read_quantifications(table):
        return f"output of {estimates[0].tool}", estimates
    matrix = read_matrix(table, notes, round_counts=round_counts, sheet=sheet)
    return _STAR if is_star(table, matrix) else _TABLE, [matrix]


def _estimate_names(files: Sequence[Quantification], names: Sequence[str] | None) -> Sequence[str]:
    if names and len(names) < len(files):
        long = next(file.path for file in files if file.sample)
        raise InputError(f"{long} names its own samples. Give the files as a list.")
    by_file = iter(file_samples([file.path for file in files if not file.sample] or [files[0].path]))
    return names or [file.sample or next(by_file) for file in files]


def _join_estimates(
    files: Sequence[Quantification], names: Sequence[str], tx2gene: GeneMap | None, notes: Notes
) -> CountTable:
    first = files[0]
    places = [f"sample {file.sample!r} of {file.path}" if file.sample else file.path for file in files]
    orders = (
        _order(first.ids, places[0], file.ids, place) for file, place in zip(files, places, strict=True)
    )
    values = np.stack([file.values[order].T for file, order in zip(files, orders, strict=True)], 2)
    estimates = sum_by_gene(first, values, tx2gene, notes)
    notes.inform("Rounded the estimated counts to whole numbers. Their average lengths become offsets.")
    genes = pd.Index(estimates.genes.to_numpy(), name="gene_id")
    table = CountTable(np.rint(estimates.counts).astype(np.int64), index=genes, columns=names, copy=False)
    table.lengths = pd.DataFrame(estimates.lengths, index=genes, columns=names, copy=False)
    table.annotations = None if estimates.annotations is None else estimates.annotations.set_axis(genes)
    return table


def _join_matrices(matrices: Sequence[Matrix], names: Sequence[str] | None) -> CountTable:
    first = matrices[0]
    columns = _column_names(matrices, names)
    orders = [_order(first.genes, first.path, m.genes, m.path) for m in matrices]
    blocks = [m.counts[order] for m, order in zip(matrices, orders, strict=True)]
    counts = blocks[0] if len(blocks) == 1 else np.concatenate([block.T for block in blocks]).T
    table = CountTable(counts, index=first.genes, columns=columns, copy=False)
    # The first file's TPM says nothing of the other files' samples.
    shared = [name for name in first.annotations if len(matrices) == 1 or not may_name_normalized(name)]
    table.annotations = first.annotations[shared] if shared else None
    lengths = [m.lengths[order] for m, order in zip(matrices, orders, strict=True) if m.lengths is not None]
    if 0 < len(lengths) < len(matrices):
        raise InputError(
            f"There are no lengths beside {listed(m.path for m in matrices if m.lengths is None)}, as there "
            "are beside the other files. Put them there, or give the length-scaled counts of every run."
        )
    if lengths:
        table.lengths = pd.DataFrame(np.hstack(lengths), index=first.genes, columns=columns, copy=False)
    return table


def _column_names(matrices: Sequence[Matrix], names: Sequence[str] | None) -> Sequence[str]:
    for matrix in matrices:
        n_columns = matrix.counts.shape[1]
        if n_columns > 1 and matrix.samples is None:
            raise InputError(
                f"{matrix.path} has {n_columns:,} columns of counts, but no header to name them. Add one. "
                "If the samples are named by numbers, call the first column 'gene'."
            )
        if n_columns > 1 and names:
            raise InputError(f"{matrix.path} holds {n_columns:,} samples, not one. Give the files as a list.")
    if names:
        return names
    written = [name for matrix in matrices for name in matrix.samples or [""]]
    # With a file for each sample, a heading such as "count" is the same in all and names none.
    is_nameless = any(name.lower() in ("", "count", "counts") for name in written)
    if len(written) == len(matrices) and (is_nameless or len(set(written)) < len(written)):
        return file_samples([matrix.path for matrix in matrices])
    if "" in written:
        headerless = next(matrix.path for matrix in matrices if matrix.samples is None)
        raise InputError(f"{headerless} has no header, but other files have. Give files of one kind.")
    return sample_names(written) if all(name.endswith(ALIGNMENT_ENDINGS) for name in written) else written


def _order(wanted: pd.Index, wanted_path: object, ids: pd.Index, path: object) -> slice | np.ndarray:
    """The rows of one file in the order of another's."""
    if ids.equals(wanted):
        return slice(None)
    for present, present_path, other, other_path in (
        (wanted, wanted_path, ids, path),
        (ids, path, wanted, wanted_path),
    ):
        if len(lacking := present[~present.isin(other)]):
            raise InputError(
                f"{other_path} lacks {counted(len(lacking), 'id')} of {present_path}: "
                f"{listed(lacking, most=3)}. "
                "Check that it was not cut short, and that all were counted with one annotation."
            )
    if not (ids.is_unique and wanted.is_unique):
        raise InputError(
            f"{path} and {wanted_path} cannot be joined: they repeat an id and differ in their rows. "
            "Put the rows in the same order."
        )
    return ids.get_indexer(wanted)
