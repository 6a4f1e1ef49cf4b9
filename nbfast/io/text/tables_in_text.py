"""Finding the table in a text file: its separator and its header."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from nbfast.core.errors import InputError
from nbfast.core.files import Notes, as_utf8, open_bytes, plain_name, reading
from nbfast.data.headings import names_ids
from nbfast.io.text.delimited import COMMENT_MARKS, TextTable, decoded
from nbfast.io.text.workbook import workbook_text

_HEAD_LINES = 40  # Enough for the rows of a table to outnumber the title lines above it.
_SEPARATORS = "\t;,|"  # Ties go to the first: a file with semicolons may have a decimal comma in every row.
_QUOTED = re.compile(r'"[^"]*"')


def load_table(path: Path, notes: Notes, wanted: str = "counts") -> TextTable:
    """Find the table in a text file or a workbook."""
    return find_table(path, load_text(path, notes, wanted))


def load_text(path: Path, notes: Notes, wanted: str = "counts") -> bytes:
    """Read a text file, or the sheet of a workbook that holds the `wanted` kind of table, as UTF-8."""
    with reading(path):
        if plain_name(path).lower().endswith((".xlsx", ".xlsm")):
            return workbook_text(path, notes, wanted)
        with open_bytes(path) as stream:
            return as_utf8(stream.read(), path, notes)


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


@dataclass(frozen=True)
class _Row:
    cells: tuple[str, ...]
    start: int  # A quoted cell may run over several lines.
    stop: int

    @property
    def extent(self) -> int:
        """The number of cells up to the last that is filled."""
        return next(n for n in range(len(self.cells), 0, -1) if self.cells[n - 1])


def _head(data: bytes) -> tuple[list[str], int]:
    """The first lines, and how many of them are leading comments or blank."""
    stream, lines = decoded(data), list[str]()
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
