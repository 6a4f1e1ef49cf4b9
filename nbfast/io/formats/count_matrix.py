"""One table of bulk counts: its genes, its samples and what else it says."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, counted, listed
from nbfast.core.files import Notes
from nbfast.data.headings import may_name_normalized, names_ids, names_total, summary_rows
from nbfast.io.formats.nfcore import holds_estimates, read_lengths
from nbfast.io.formats.sample_columns import (
    described_columns,
    find_gene_ids,
    holds_text,
    named_columns,
    sample_columns,
)
from nbfast.io.text.dates import check_no_dates
from nbfast.io.text.delimited import TextTable, stripped
from nbfast.io.text.values import as_numbers, cell_locator, check_ids, check_unique, is_number, whole_counts

_FEWEST_ROWS_FOR_SUM = 10  # In a shorter table, a row or column could be the sum of the others by chance.
_HTSEQ_ENDING = b"alignment_not_unique"
_TAIL_BYTES = 2**12


@dataclass(frozen=True)
class Matrix:
    """The counts of one file."""

    path: Path
    genes: pd.Index
    samples: tuple[str, ...] | None  # None when the file has no header
    counts: np.ndarray
    annotations: pd.DataFrame
    lengths: np.ndarray | None = None


def read_matrix(
    table: TextTable,
    notes: Notes,
    *,
    round_counts: bool,
    sheet: pd.DataFrame | None = None,
    n_described: int = 0,
) -> Matrix:
    """Split a table into ids, annotations and counts. `n_described` columns after the ids are annotations."""
    headerless = _is_headerless(table)
    names = [""] * len(table.header) if headerless else list(table.header)
    described = described_columns(table, names) | set(range(1, n_described + 1))
    measures = {i for i in described if names[i].lower().endswith("length") or may_name_normalized(names[i])}
    frame = table.rows(described - measures, headerless=headerless)  # Measures stay numbers.
    frame = frame.drop(columns=[i for i in frame.columns[1:] if not names[i] and frame[i].isna().all()])
    id_column, frame = find_gene_ids(table, names, frame)
    ids = stripped(frame.pop(id_column))
    check_ids(ids, "id", table.path)
    check_no_dates(ids, table.path)
    genes = pd.Index(ids, name=names[id_column] or None)
    if (is_summary := summary_rows(ids)).any():
        # HTSeq gives its attributes and chromosomes no heading, and leaves them empty in its summary.
        unfilled = {i for i in frame.columns[:-1] if not names[i] and frame[i][is_summary].isna().all()}
        if unfilled - described:
            return read_matrix(
                table, notes, round_counts=round_counts, sheet=sheet, n_described=max(unfilled)
            )
        if is_summary.all():
            raise InputError(f"{table.path} has only summary rows, and no genes. Check that it is complete.")
        notes.warn(f"Dropped {counted(is_summary.sum(), 'summary row')}: {listed(genes[is_summary])}.")
        genes, frame = genes[~is_summary], frame[~is_summary]

    named = set() if sheet is None or headerless else named_columns(sheet, names, frame, genes)
    round_counts = round_counts or holds_estimates(table, frame)
    columns = sample_columns(frame, names, described, named, table.decimal, round_counts=round_counts)
    samples = _sample_names(table, columns, headerless)
    others = frame.drop(columns=columns)
    if numeric := [names[i] or f"column {i + 1}" for i in others if not holds_text(others[i])]:
        notes.warn(f"These columns hold numbers but are not samples: {listed(numeric, most=8)}.")
    locate = cell_locator(table.path, genes, samples or [str(i + 1) for i in columns])
    values = as_numbers(frame.drop(columns=others.columns), locate, table.decimal)
    matrix = Matrix(table.path, genes, samples, values, _annotations(others, names, genes))
    counts = whole_counts(values, locate, round_counts=round_counts)
    if counts is not values and (counts != values).any():
        notes.inform("Rounded the estimated counts to whole numbers.")
    rows, n_samples = _without_sums(matrix, notes, keep_last_column=columns[-1] in named)
    genes, samples = genes[rows], samples and samples[:n_samples]
    return replace(
        matrix,
        genes=genes,
        samples=samples,
        counts=counts[rows, :n_samples],
        annotations=matrix.annotations.iloc[rows],
        lengths=read_lengths(table, genes, samples or (), notes),
    )


def _is_headerless(table: TextTable) -> bool:
    """Whether the first line is already a gene. Samples may be named by numbers, under "gene" or no name."""
    if not table.header[0] or names_ids(table.header[0]):
        return False
    pairs = list(zip(table.header[1:], table.first_row[1:] or table.header[1:], strict=False))
    if _HTSEQ_ENDING in table.data[-_TAIL_BYTES:]:
        pairs = pairs[-1:]  # Among its attributes, chromosome X may come above chromosome 1.
    above_numbers = [name for name, cell in pairs if is_number(cell)]
    return bool(above_numbers) and all(map(is_number, above_numbers))


def _without_sums(matrix: Matrix, notes: Notes, *, keep_last_column: bool) -> tuple[slice, int]:
    """The rows and the number of columns that are left without those at an edge that add up the others."""
    values, rows = matrix.counts, slice(None)
    n_genes, n_samples = values.shape
    if n_genes <= _FEWEST_ROWS_FOR_SUM:
        return rows, n_samples
    for edge, rest in ((0, slice(1, None)), (-1, slice(-1))):
        if _is_sum(values[edge], values[rest]):
            place = "last" if edge else "first"
            notes.warn(f"Dropped the {place} row, {matrix.genes[edge]!r}, which is the sum of the others.")
            rows = rest
    if matrix.samples and n_samples > 3 and not keep_last_column and _is_sum(values[:, -1], values.T[:-1]):
        notes.warn(f"Dropped the last column, {matrix.samples[-1]!r}, which is the sum of the others.")
        n_samples -= 1
    return rows, n_samples


def _is_sum(total: np.ndarray, parts: np.ndarray) -> bool:
    """Whether `total` adds up the rows of `parts`, but for the rounding of estimates."""
    at = total.argmax()  # One entry settles it for nearly every table.
    if total[at] <= parts[:, at].max() or abs(parts[:, at].sum() - total[at]) >= 1:
        return False
    return bool((abs(parts.sum(axis=0) - total) < 1).all())


def _annotations(columns: pd.DataFrame, names: list[str], genes: pd.Index) -> pd.DataFrame:
    annotations = {}
    for i, column in columns.items():
        if names_total(names[i]) and not holds_text(column):
            continue
        cells = column.to_numpy()
        if column.dtype.kind not in "iuf":
            cells = stripped(column)
            cells[cells == ""] = None
        annotations[names[i] or f"annotation_{i}"] = cells
    return pd.DataFrame(annotations, index=genes)


def _sample_names(table: TextTable, columns: list[int], headerless: bool) -> tuple[str, ...] | None:
    if not columns:
        raise InputError(
            f"{table.path} has no column of counts. Its columns are {listed(table.header)}. Give a table "
            "with ids in the first column and raw counts for each sample: not TPM or other normalized values."
        )
    if headerless:
        return None
    samples = tuple(table.header[i] for i in columns)
    if "" in samples:
        raise InputError(
            f"Column {columns[samples.index('')] + 1} of {table.path} holds numbers but has no name. "
            "Name it, and check that the header has not slipped one column to the left."
        )
    check_unique(samples, "column name", table.path)
    return samples
