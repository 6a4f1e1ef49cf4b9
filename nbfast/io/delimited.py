"""Finding the table in a text file: its separator, its header and its rows."""

from __future__ import annotations

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError
from nbfast.io.files import ENCODING, Notes, check_text, open_bytes, plain_name, reading
from nbfast.io.headings import names_ids
from nbfast.io.workbook import workbook_text

COMMENT_MARKS = ("#", "!")  # GEO starts its comments with "!".
_HEAD_LINES = 40  # Enough for the rows of a table to outnumber the title lines above it.
_SEPARATORS = "\t;,|"  # Ties go to the first: a file with semicolons may have a decimal comma in every row.
_QUOTED = re.compile(r'"[^"]*"')


@dataclass(frozen=True)
class TextTable:
    """A table that has been found but not yet parsed."""

    path: Path
    data: bytes
    separator: str
    preamble: tuple[str, ...]  # the lines above the header
    header: tuple[str, ...]  # the first row, one name for every column; "" where there is none
    first_row: tuple[str, ...]  # the row after the header
    body_start: int  # the number of lines up to the end of the header

    @property
    def decimal(self) -> str:
        return "," if self.separator == ";" else "."

    def rows(self, text_columns: Iterable[int], *, headerless: bool = False) -> pd.DataFrame:
        """Parse the rows that are not blank or comments. Columns are numbered; empty cells are NaN."""
        n_skipped = len(self.preamble) if headerless else self.body_start
        width = len(self.header)
        stream = _decoded(self.data)
        with reading(self.path), warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # Callers name the cell at fault.
            list(islice(stream, n_skipped))
            try:
                frame = pd.read_csv(
                    stream,
                    sep=r"\s+" if self.separator == " " else self.separator,
                    names=range(width + 1),  # pandas misses a long row at the start of one of its blocks.
                    dtype=dict.fromkeys([0, *text_columns], object),
                    decimal=self.decimal,
                    keep_default_na=False,
                    na_values=[""],
                    skipinitialspace=True,
                )
            except pd.errors.ParserError as error:
                if line := re.search(r"fields in line (\d+)", str(error)):
                    raise self._long_row(f"Line {int(line[1]) + n_skipped:,}") from error
                raise
        too_long = frame.pop(width).notna()
        if too_long.any():
            raise self._long_row(f"The row {frame[0][too_long].iloc[0]!r}")
        self._check_quotes(frame)
        return _without_blank_rows(frame)

    def _long_row(self, place: str) -> InputError:
        return InputError(
            f"{place} of {self.path} has more than the table's {len(self.header):,} columns. "
            f"Look for a stray {self.separator!r} or a lost line break."
        )

    def _check_quotes(self, frame: pd.DataFrame) -> None:
        """Refuse a cell that has swallowed the rows between two stray quotation marks."""
        if b'"' not in self.data or self.data.count(b"\n") == self.body_start + len(frame):
            return
        for _, column in frame.select_dtypes(exclude=["number", "bool"]).items():
            for cell in column[column.astype(str).str.contains("\n", regex=False, na=False)]:
                if cell.count(self.separator) >= len(self.header) - 1:
                    raise InputError(
                        f"In {self.path}, the quotation mark before {cell[:30]!r} is not closed on its line. "
                        "Remove or close it."
                    )


def load_table(path: Path, notes: Notes) -> TextTable:
    """Find the table in a text file or a workbook."""
    return find_table(path, load_text(path, notes))


def load_text(path: Path, notes: Notes) -> bytes:
    """Read a text file or a workbook as undecoded text."""
    with reading(path):
        if plain_name(path).lower().endswith((".xlsx", ".xlsm")):
            return workbook_text(path, notes)
        with open_bytes(path) as stream:
            data = stream.read()
    check_text(data, path)
    return data


def find_table(path: Path, data: bytes) -> TextTable:
    """Work out the layout from the first lines."""
    with reading(path):
        lines, start = _head(data)
        separator = _separator(lines[start:])
        rows = _split(lines, start, separator)
        if not rows:
            raise InputError(f"{path} is empty. Check that it was written and copied in full.")
        rows = _commented_header(lines, start, separator, rows) + rows
    header, *body = rows[_header_position(rows) :]
    names = header.cells
    if _has_row_names(header, body):
        names = ("", *names)
    width = max(len(names), *(len(row.cells) for row in (header, *body)))
    return TextTable(
        path=path,
        data=data,
        separator=separator,
        preamble=tuple(line.strip() for line in lines[: header.start]),
        header=names + ("",) * (width - len(names)),
        first_row=body[0].cells if body else (),
        body_start=header.stop,
    )


def stripped(column: pd.Series) -> np.ndarray:
    """A column as text without stray spaces. Empty cells are ""."""
    cells = column.to_numpy(dtype=object, na_value="")
    return np.fromiter(map(str.strip, map(str, cells)), dtype=object, count=len(cells))


@dataclass(frozen=True)
class _Row:
    cells: tuple[str, ...]
    start: int  # A quoted cell may run over several lines.
    stop: int

    @property
    def extent(self) -> int:
        """The number of cells up to the last that is filled."""
        return next(n for n in range(len(self.cells), 0, -1) if self.cells[n - 1])


def _decoded(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), encoding=ENCODING)


def _head(data: bytes) -> tuple[list[str], int]:
    """The first lines, and how many of them are leading comments or blank."""
    stream, lines = _decoded(data), list[str]()
    for line in stream:
        if line.strip() and not line.startswith(COMMENT_MARKS):
            return [*lines, line, *islice(stream, _HEAD_LINES)], len(lines)
        lines.append(line)
    return lines, len(lines)


def _separator(lines: Sequence[str]) -> str:
    """The character that splits the most lines into equally many cells, or else spaces."""
    bare = [_QUOTED.sub("q", line).strip(" \n") for line in lines if line.strip()]

    def agreement(separator: str) -> int:
        tally = Counter(line.count(separator) for line in bare)
        # One fewer also agrees: R writes no name above the row names.
        return max((tally[n] + (tally[n - 1] if n > 1 else 0) for n in tally if n), default=0)

    best = max(_SEPARATORS, key=agreement)
    if 2 * agreement(best) >= len(bare) or 2 * sum(" " in line for line in bare) < len(bare):
        return best
    return " "


def _split(lines: Sequence[str], start: int, separator: str) -> list[_Row]:
    """Split the lines from `start` on into cells, leaving out blank rows."""
    remaining = [" ".join(line.split()) for line in lines[start:]] if separator == " " else lines[start:]
    reader = csv.reader(remaining, delimiter=separator, skipinitialspace=True)
    rows, position = [], start
    for cells in reader:
        row = _Row(tuple(map(str.strip, cells)), position, start + reader.line_num)
        position = row.stop
        if any(row.cells):
            rows.append(row)
    return rows


def _commented_header(lines: Sequence[str], start: int, separator: str, rows: list[_Row]) -> list[_Row]:
    """A header such as "#SampleID,group", if the last comment is one."""
    if not start or not lines[start - 1].startswith("#") or _starts_like_header(rows[0]):
        return []
    uncommented = [*lines[: start - 1], lines[start - 1][1:].lstrip(" ")]
    return [
        row
        for row in _split(uncommented, start - 1, separator)
        if names_ids(row.cells[0]) and len(row.cells) == len(rows[0].cells)
    ]


def _starts_like_header(row: _Row) -> bool:
    return not row.cells[0] or names_ids(row.cells[0])


def _header_position(rows: Sequence[_Row]) -> int:
    """Pass over title lines, which fill fewer cells than the table does."""
    tally = Counter(row.extent for row in rows)
    usual = max(tally, key=lambda extent: (tally[extent], extent))
    for position, (row, following) in enumerate(pairwise(rows)):
        n_filled = sum(map(bool, row.cells))
        is_apart = following.start > row.stop or _starts_like_header(following)
        is_r_header = len(row.cells) + 1 == len(following.cells) == usual and " " not in row.cells[0]
        if row.extent >= usual or (not is_apart and (2 * n_filled > usual or is_r_header)):
            return position
    return len(rows) - 1


def _has_row_names(header: _Row, body: Sequence[_Row]) -> bool:
    """Whether R wrote the table, with no name above the first column."""
    one_longer = len(header.cells) + 1
    is_longer = [len(row.cells) == one_longer for row in body]
    return 2 * sum(is_longer) > len(body) and any(row.extent == one_longer for row in body)


def _without_blank_rows(frame: pd.DataFrame) -> pd.DataFrame:
    # Only a row that lacks its second cell can be blank, which spares a look at every cell.
    suspects = frame[frame.iloc[:, :2].iloc[:, -1].isna()]
    if suspects.empty:
        return frame
    no_text = [not cell or cell.startswith(COMMENT_MARKS) for cell in stripped(suspects[0])]
    blank = suspects.iloc[:, 1:].isna().all(axis=1) & np.array(no_text)
    return frame.drop(index=suspects.index[blank]).reset_index(drop=True)
