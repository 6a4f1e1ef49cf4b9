"""Which columns of a table are samples, and which describe the genes."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError
from nbfast.data.headings import may_name_normalized, names_annotation, names_ids, names_total, sample_of
from nbfast.data.join import named_in
from nbfast.data.sample_names import ALIGNMENT_ENDINGS, sample_names
from nbfast.design.levels import MISSING_MARKS
from nbfast.io.text.delimited import TextTable, stripped
from nbfast.io.text.values import as_numbers, is_number, whole_counts

_CELLS_TO_JUDGE = 200  # Enough to tell a column of text from numbers with a few slips.
_DIGITS = re.compile("[0-9]+")
_EXTRA_ATTRIBUTES = re.compile(r'--extraAttributes[" =]+([^"\s]+)')
_FEATURECOUNTS_COLUMNS = ("Geneid", "Chr", "Start", "End", "Strand", "Length")


def described_columns(table: TextTable, names: Sequence[str]) -> set[int]:
    """The columns that describe genes, to judge by the headings."""
    extra = {
        name for found in _EXTRA_ATTRIBUTES.findall(" ".join(table.preamble)) for name in found.split(",")
    }
    if table.header[: len(_FEATURECOUNTS_COLUMNS)] == _FEATURECOUNTS_COLUMNS:
        # Its extra attributes come before the first alignment file.
        extra.update(
            names[: next((i for i, name in enumerate(names) if name.endswith(ALIGNMENT_ENDINGS)), 0)]
        )
    return {i for i, name in enumerate(names) if name in extra or names_annotation(name)}


def named_columns(sheet: pd.DataFrame, names: Sequence[str], frame: pd.DataFrame, ids: pd.Index) -> set[int]:
    """The columns that a sample sheet names. If it names the rows instead, every column of numbers counts."""
    written = pd.Index([names[i] for i in frame if names[i]], dtype=object).unique()
    named = set(written[named_in(sheet, written)])
    files = written[[name.endswith(ALIGNMENT_ENDINGS) for name in written]]
    if len(files):
        named.update(files[named_in(sheet, pd.Index(sample_names(list(files)), dtype=object))])
    if not named and names_ids(str(ids.name or "id")) and 2 * named_in(sheet, ids.unique()).sum() > len(ids):
        return {i for i in frame if not holds_text(frame[i])}
    return {i for i in frame if names[i] in named}


def sample_columns(
    frame: pd.DataFrame,
    names: Sequence[str],
    described: Collection[int],
    named: Collection[int],
    decimal: str,
    *,
    round_counts: bool,
) -> list[int]:
    """The columns that a sheet has `named`, and the others that nothing shows to be about genes."""

    def is_sample(i: int, dtype: np.dtype) -> bool:
        if i in named:
            return True
        if i in described or names_total(names[i]) or (dtype.kind not in "iuf" and holds_text(frame[i])):
            return False
        # Among estimates, fractions tell nothing unless the same sample has another column.
        if may_name_normalized(names[i]) and (not round_counts or _has_raw_counterpart(names[i], names)):
            return _could_be_counts(frame[[i]], decimal, round_counts=False)
        return not named or _could_be_counts(frame[[i]], decimal, round_counts=round_counts)

    return [i for i, dtype in frame.dtypes.items() if is_sample(i, dtype)]


def _has_raw_counterpart(name: str, names: Sequence[str]) -> bool:
    return any(sample_of(other) == sample_of(name) and not may_name_normalized(other) for other in names)


def _could_be_counts(column: pd.DataFrame, decimal: str, *, round_counts: bool) -> bool:
    def nowhere(*_: int) -> str:
        return ""

    try:
        whole_counts(as_numbers(column, nowhere, decimal), nowhere, round_counts=round_counts)
    except InputError:
        return False
    return True


def holds_text(column: pd.Series) -> bool:
    """Whether a column is words rather than numbers. A dash among numbers is a gap, and not a word."""
    if column.dtype.kind in "iuf":
        return False
    filled = column[column.notna() & ~column.isin(MISSING_MARKS)]
    cells = stripped(filled.iloc[:: 1 + len(filled) // _CELLS_TO_JUDGE])
    worded = [cell for cell in cells if any(map(str.isalnum, cell))] or list(cells)
    return 2 * sum(map(is_number, worded)) < len(worded)


def find_gene_ids(table: TextTable, names: Sequence[str], frame: pd.DataFrame) -> tuple[int, pd.DataFrame]:
    """The column of ids is the first, unless that holds row numbers, coordinates or counts."""
    first = frame[0]
    is_described = names_annotation(names[0])
    if names_ids(names[0]) or frame.empty or (not is_described and holds_text(first)):
        return 0, frame
    id_columns = [i for i in frame if names_ids(names[i])]
    if not names[0]:
        start = int(first.iloc[0] == "1")
        is_filler = first.isna().all() or all(cell == str(n) for n, cell in enumerate(first, start))
        return (id_columns[0], frame.drop(columns=0)) if id_columns and is_filler else (0, frame)
    named = next((i for i in id_columns if holds_text(frame[i])), None)
    is_like_others = _DIGITS.sub("0", names[0]) in (_DIGITS.sub("0", name) for name in names[1:])
    if named is None and not is_described and (is_like_others or not first.is_unique):
        raise InputError(
            f"The first column of {table.path}, {names[0]!r}, looks like counts. "
            "Put the ids first, or name their column 'gene'."
        )
    return named or 0, frame
