"""An Excel workbook as delimited text, so that one reader serves both."""

from __future__ import annotations

import csv
import datetime
import io
import re
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from nbfast.core.errors import InputError, listed
from nbfast.core.files import Notes, open_bytes
from nbfast.data.headings import names_ids
from nbfast.io.text.values import is_number

# The words that mark each kind of table, in the name of a sheet or in its header.
_WORDS = {
    "counts": "count|raw|gene",
    "samples": "sample|meta|design|coldata|pheno",
    "metrics": "metric|barcode|cell|reads",
    "transcripts": "tx|transcript",
}
_LEGEND = re.compile(
    "legend|read ?me|note|about|description|content|cover|instruction|dictionary|^key$", re.I
)
_ROWS_TO_JUDGE = 500
_WORDS_IN_PROSE = 3


@dataclass(frozen=True)
class _Glimpse:
    """The first rows of a sheet that fill two cells or more."""

    title: str
    rows: list[list[Any]]

    def numbers(self) -> list[Any]:
        return [cell for row in self.rows for cell in row if is_number(str(cell))]

    def is_legend(self) -> bool:
        n_prose = sum(len(row) < 4 and len(str(row[-1]).split()) >= _WORDS_IN_PROSE for row in self.rows)
        return bool(_LEGEND.search(self.title)) or 2 * n_prose >= len(self.rows)

    def is_numeric(self) -> bool:
        return 2 * len(self.numbers()) >= sum(len(row) - 1 for row in self.rows[1:])

    def is_whole(self) -> bool:
        return all(cell.is_integer() for cell in self.numbers() if isinstance(cell, float))


def workbook_text(path: Path, notes: Notes, wanted: str) -> bytes:
    """Write the sheet that holds the `wanted` kind of table as tab-separated UTF-8."""
    import openpyxl

    with open_bytes(path) as stream, closing(openpyxl.load_workbook(stream, True, data_only=True)) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets if sheet.sheet_state == "visible"}
        for sheet in sheets.values():
            sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the table.
        title = _choose([_glimpse(title, sheet.values) for title, sheet in sheets.items()], wanted, path)
        rows = list(sheets[title].values)
    if len(sheets) > 1:
        notes.warn(f"Read the sheet {title!r} of {path}, which has {listed(sheets)}.")
    width = max(map(len, rows))
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(
        [*map(_spelled, row), *[None] * (width - len(row))] for row in rows
    )
    return text.getvalue().encode()


def _glimpse(title: str, rows: Iterable[tuple[Any, ...]]) -> _Glimpse:
    filled = ([cell for cell in row if cell is not None] for row in islice(rows, _ROWS_TO_JUDGE))
    return _Glimpse(title, [row for row in filled if len(row) > 1])


def _choose(glimpses: list[_Glimpse], wanted: str, path: Path) -> str:
    """Narrow the sheets down by one sign after another, the surest first. A sign that none has is passed."""
    tables = [glimpse for glimpse in glimpses if glimpse.rows]
    if not tables:
        raise InputError(f"{path} has no sheet with two or more columns. Check the file.")
    words, most = re.compile(_WORDS[wanted], re.I), max(len(table.numbers()) for table in tables)
    signs: list[Callable[[_Glimpse], object]] = [
        lambda table: not table.is_legend(),
        lambda table: words.search(table.title),
        lambda table: any(names_ids(str(cell)) and words.search(str(cell)) for cell in table.rows[0]),
        lambda table: table.is_numeric() == (wanted in ("counts", "metrics")),
    ]
    if wanted == "counts":
        signs[:0] = [lambda table: 10 * len(table.numbers()) >= most]
        signs[2:2] = [_Glimpse.is_numeric, _Glimpse.is_whole]
    for sign in signs:
        tables = list(filter(sign, tables)) or tables
    if len(tables) > 1:
        raise InputError(
            f"The {wanted} could be in several sheets of {path}: {listed(table.title for table in tables)}. "
            "Save the right one as a file of its own, or hide the others."
        )
    return tables[0].title


def _spelled(value: object) -> object:
    """Spell a cell as Excel shows it, where Python's spelling differs."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date()
    return value
