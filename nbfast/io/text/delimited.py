"""A table of delimited text, and the parsing of its rows."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError
from nbfast.core.files import ENCODING, reading
from nbfast.io.text.parsers import parse_irregular, parse_regular

COMMENT_MARKS = ("#", "!")  # GEO starts its comments with "!".
_NUMBER = re.compile(r"[-+]?[0-9.]+([eE][-+]?[0-9]+)?")
_THOUSANDS_POINT = re.compile(rb';[ "]*[1-9][0-9]{0,2}\.[0-9]{3}(?![0-9])')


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
        text = {0, *text_columns}
        if self.decimal == "," and _THOUSANDS_POINT.search(self.data):  # The parsers would lose the spelling.
            text = set(range(len(self.header)))
        with reading(self.path):
            frame = self._regular_rows(n_skipped, text, self.header if headerless else self.first_row)
            if frame is None:
                frame = self._irregular_rows(n_skipped, text)
        self._check_quotes(frame)
        return _without_blank_rows(frame)

    def _after(self, n_lines: int) -> io.TextIOWrapper:
        stream = decoded(self.data)
        for _ in range(n_lines):
            stream.readline()
        return stream

    def _regular_rows(self, n_skipped: int, text: set[int], example: tuple[str, ...]) -> pd.DataFrame | None:
        """Parse rows that are all like the example, as they are when a program wrote them."""
        if len(example) != len(self.header) or self.separator == " " or self._has_loose_quotes():
            return None
        numbers = {i: cell for i, cell in enumerate(example) if i not in text and _NUMBER.fullmatch(cell)}
        number = np.int64 if all(map(str.isdigit, numbers.values())) else np.float64
        row = np.dtype([(str(i), number if i in numbers else object) for i in range(len(example))])
        rows = parse_regular(self._after(n_skipped), row, self.separator) if numbers else None
        if rows is None:
            return None
        columns = {i: rows[str(i)] for i in range(len(example))}
        for i in columns.keys() - numbers.keys():
            columns[i][columns[i] == ""] = np.nan
        return pd.DataFrame(columns, copy=False)

    def _has_loose_quotes(self) -> bool:
        """Whether a quotation mark is unpaired or follows a stray space, which NumPy's parser lets pass."""
        if b'"' not in self.data:
            return False
        return self.data.count(b'"') % 2 == 1 or f'{self.separator} "'.encode() in self.data

    def _irregular_rows(self, n_skipped: int, text: set[int]) -> pd.DataFrame:
        width = len(self.header)
        try:
            # One column to spare, for a separator at the end of a row.
            frame = parse_irregular(
                self._after(n_skipped), self.data, width + 1, text, self.separator, self.decimal
            )
        except pd.errors.ParserError as error:
            if line := re.search(r"fields in line (\d+)", str(error)):
                row = self._after(n_skipped + int(line[1]) - 1).readline()
                raise self._long_row(row.split(self.separator)[0]) from error
            raise
        if not isinstance(frame.index, pd.RangeIndex):
            raise self._long_row(str(frame.index.get_level_values(0)[0]))
        too_long = frame.pop(width).notna()
        if too_long.any():
            raise self._long_row(frame[0][too_long].iloc[0])
        return frame

    def _long_row(self, first_cell: str) -> InputError:
        return InputError(
            f"The row {first_cell!r:.60} of {self.path} has more than the table's {len(self.header):,} "
            f"columns. Look for a stray {self.separator!r} or a lost line break."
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


def stripped(column: pd.Series) -> np.ndarray:
    """A column as text without stray spaces. Empty cells are ""."""
    cells = column.to_numpy(dtype=object, na_value="")
    return np.fromiter(map(str.strip, map(str, cells)), dtype=object, count=len(cells))


def decoded(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), encoding=ENCODING)


def _without_blank_rows(frame: pd.DataFrame) -> pd.DataFrame:
    # Only a row that lacks its second cell can be blank, which spares a look at every cell.
    suspects = frame[frame.iloc[:, :2].iloc[:, -1].isna()]
    if suspects.empty:
        return frame
    no_text = [not cell or cell.startswith(COMMENT_MARKS) for cell in stripped(suspects[0])]
    blank = suspects.iloc[:, 1:].isna().all(axis=1) & np.array(no_text)
    return frame.drop(index=suspects.index[blank]).reset_index(drop=True)
