"""An Excel workbook as delimited text, so that one reader serves both."""

from __future__ import annotations

import csv
import datetime
import io
import warnings
from contextlib import closing
from pathlib import Path

from nbfast.core.errors import InputError, listed
from nbfast.io.files import Notes, open_bytes


def workbook_text(path: Path, notes: Notes) -> bytes:
    """Write the first visible sheet that holds a table as tab-separated UTF-8."""
    import openpyxl

    with open_bytes(path) as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # openpyxl reports the styles that it does not support.
        with closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as book:
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            for sheet in sheets:
                sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the table.
                rows = list(sheet.values)
                if any(len(row) > 1 for row in rows):
                    break
            else:
                raise InputError(f"{path} has no sheet with two or more columns. Check the file.")
    if len(sheets) > 1:
        notes.warn(f"Read the sheet {sheet.title!r} of {path}, which has {listed(s.title for s in sheets)}.")
    dates = [_spelled(row[0]) for row in rows if row and isinstance(row[0], datetime.date)]
    if dates:
        notes.warn(
            f"The first column of {path} holds dates: {listed(dates)}. "
            "Excel makes dates of names such as SEPT2; if it did, restore them and format the column as text."
        )
    width = max(map(len, rows))
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(
        [*map(_spelled, row), *[None] * (width - len(row))] for row in rows
    )
    return text.getvalue().encode()


def _spelled(value: object) -> object:
    """Spell a cell as Excel shows it, where Python's spelling differs."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date()
    return value
