"""One file of bulk counts: which rows are genes, and which columns are samples."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, counted, listed
from nbfast.core.headings import SUMMARY_ROWS, names_annotation, names_ids, names_total
from nbfast.io.delimited import TextTable, stripped
from nbfast.io.files import Notes
from nbfast.io.values import (
    MISSING_MARKS,
    as_numbers,
    cell_locator,
    check_ids,
    check_unique,
    is_number,
    whole_counts,
)

_CELLS_TO_JUDGE = 200  # Enough to tell a column of text from numbers with a few slips.
_FEWEST_ROWS_FOR_SUM = 10  # In a shorter table, a gene could be the sum of the others by chance.
_NFCORE_COLUMNS = {("gene_id", "gene_name"), ("gene_id", "transcript_id(s)"), ("tx", "gene_id")}
_NFCORE_FILE = re.compile(r"merged\.(gene|transcript)_counts")


@dataclass(frozen=True)
class Matrix:
    """The counts of one file."""

    path: Path
    genes: pd.Index
    samples: tuple[str, ...] | None  # None when the file has no header
    counts: np.ndarray
    annotations: pd.DataFrame


def read_matrix(table: TextTable, notes: Notes, *, round_counts: bool, n_described: int = 0) -> Matrix:
    """Split a table into ids, annotations and counts. `n_described` columns after the ids are annotations."""
    headerless = _is_headerless(table)
    names = [""] * len(table.header) if headerless else list(table.header)
    described = {i for i, name in enumerate(names) if i <= n_described or names_annotation(name)}
    lengths = {i for i in described if names[i].lower().endswith("length")}  # These stay numbers.
    frame = table.rows(described - lengths, headerless=headerless)
    frame = frame.drop(columns=[i for i in frame.columns[1:] if not names[i] and frame[i].isna().all()])
    id_column, frame = _find_ids(table, names, frame)
    ids = stripped(frame.pop(id_column))
    check_ids(ids, "id", table.path)
    genes, frame = _without_summary_rows(pd.Index(ids, name=names[id_column] or None), frame, table, notes)

    is_text = {
        i: dtype.kind not in "iuf" and _holds_text(frame[i])
        for i, dtype in zip(frame, frame.dtypes, strict=True)
    }
    annotation_columns = [i for i in frame if is_text[i] or (i and i in described)]
    total_columns = [i for i in frame if names_total(names[i]) and i not in annotation_columns]
    numeric = [names[i] for i in (*annotation_columns, *total_columns) if not is_text[i]]
    if numeric:
        notes.warn(f"These columns hold numbers but are not samples: {listed(numeric, most=8)}.")
    annotations = _annotations(frame[annotation_columns], names, genes)
    frame = frame.drop(columns=annotation_columns + total_columns)
    samples = None if headerless else _sample_names(table, list(frame))
    if frame.empty:
        raise InputError(
            f"{table.path} has no column of counts. Its columns are {listed(table.header)}. "
            "Give a table with ids in the first column and a column of numbers for each sample."
        )

    locate = cell_locator(table.path, genes, samples or [str(i + 1) for i in frame])
    values = as_numbers(frame, locate, table.decimal)
    counts = whole_counts(values, locate, round_counts=round_counts or _holds_estimates(table, values))
    if counts is not values and (counts != values).any():
        notes.inform("Rounded the estimated counts to whole numbers.")
    return _without_sum_row(Matrix(table.path, genes, samples, counts, annotations), notes)


def _is_headerless(table: TextTable) -> bool:
    """Whether the first line is already a gene. Samples may be named by numbers, under "gene" or no name."""
    if not table.header[0] or names_ids(table.header[0]):
        return False
    pairs = list(zip(table.header[1:], table.first_row[1:] or table.header[1:], strict=False))
    above_numbers = [name for name, cell in pairs if is_number(cell)]
    return bool(above_numbers) and all(map(is_number, above_numbers))


def _holds_text(column: pd.Series) -> bool:
    filled = column[column.notna() & ~column.isin(MISSING_MARKS)]
    cells = stripped(filled.iloc[:: 1 + len(filled) // _CELLS_TO_JUDGE])
    return 2 * sum(map(is_number, cells)) < len(cells)


def _find_ids(table: TextTable, names: list[str], frame: pd.DataFrame) -> tuple[int, pd.DataFrame]:
    """The column of ids is the first, unless that holds row numbers, coordinates or counts."""
    first = frame[0]
    is_described = names_annotation(names[0])
    if names_ids(names[0]) or frame.empty or (not is_described and _holds_text(first)):
        return 0, frame
    id_columns = [i for i in frame if names_ids(names[i])]
    if not names[0]:
        start = int(first.iloc[0] == "1")
        is_filler = first.isna().all() or all(cell == str(n) for n, cell in enumerate(first, start))
        return (id_columns[0], frame.drop(columns=0)) if id_columns and is_filler else (0, frame)
    named = next((i for i in id_columns if _holds_text(frame[i])), None)
    if named is None and not is_described and not first.is_unique:
        raise InputError(
            f"The first column of {table.path}, {names[0]!r}, looks like counts. "
            "Put the ids first, or name their column 'gene'."
        )
    return named or 0, frame


def _without_summary_rows(
    genes: pd.Index, frame: pd.DataFrame, table: TextTable, notes: Notes
) -> tuple[pd.Index, pd.DataFrame]:
    is_summary = genes.isin(SUMMARY_ROWS)
    if is_summary.all():
        raise InputError(f"{table.path} has only summary rows, and no genes. Check that it is complete.")
    if not is_summary.any():
        return genes, frame
    notes.warn(f"Dropped {counted(is_summary.sum(), 'summary row')}: {listed(genes[is_summary])}.")
    return genes[~is_summary], frame[~is_summary]


def _without_sum_row(matrix: Matrix, notes: Notes) -> Matrix:
    """Drop a last row that adds up the others, whatever it is called."""
    others, last = matrix.counts[:-1], matrix.counts[-1]
    if len(others) < _FEWEST_ROWS_FOR_SUM or not others[:, 0].sum() == last[0] > others[:, 0].max():
        return matrix
    if (others.sum(axis=0) != last).any():
        return matrix
    notes.warn(f"Dropped the last row, {matrix.genes[-1]!r}, which is the sum of the others.")
    return replace(matrix, genes=matrix.genes[:-1], counts=others, annotations=matrix.annotations.iloc[:-1])


def _annotations(columns: pd.DataFrame, names: list[str], genes: pd.Index) -> pd.DataFrame:
    annotations = {}
    for i, column in columns.items():
        cells = column.to_numpy()
        if column.dtype.kind not in "iuf":
            cells = stripped(column)
            cells[cells == ""] = None
        annotations[names[i] or f"annotation_{i}"] = cells
    return pd.DataFrame(annotations, index=genes)


def _sample_names(table: TextTable, columns: list[int]) -> tuple[str, ...]:
    samples = tuple(table.header[i] for i in columns)
    if "" in samples:
        raise InputError(
            f"Column {columns[samples.index('')] + 1} of {table.path} holds numbers but has no name. "
            "Name it, and check that the header has not slipped one column to the left."
        )
    check_unique(samples, "column name", table.path)
    return samples


def _holds_estimates(table: TextTable, values: np.ndarray) -> bool:
    """Whether this is one of nf-core's merged count tables. Its TPM tables have the same columns."""
    if values.dtype.kind != "f" or table.header[:2] not in _NFCORE_COLUMNS:
        return False
    if _NFCORE_FILE.search(table.path.name):
        return True
    # Renamed, it is known by its values. Most genes share no reads with another, so most estimates are whole,
    # as normalized values never are. With nothing above 999, the points may be separating thousands.
    positive = values[values > 0]
    return 2 * (positive == np.rint(positive)).sum() > positive.size and positive.max() > 999
