"""Write tables as the sheets of a workbook, in which text stays text."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from nbfast.core.errors import InputError

MOST_ROWS, LONGEST_NAME = 1_048_575, 31  # Excel's limits
SMALLEST = 2.3e-308  # Excel cannot hold less.


def write_workbook(tables: Mapping[str, pd.DataFrame], path: Path, index_name: str) -> None:
    """The first sheet, "Contents", has the whole titles, which a sheet's name may not have room for."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    for title, table in tables.items():
        if len(table) > MOST_ROWS:
            raise InputError(
                f"{title!r} has {len(table):,} rows, and a sheet holds {MOST_ROWS:,}. Use the text files."
            )
    names = _sheet_names(list(tables))
    book = Workbook(path, {"constant_memory": True, "tmpdir": path.parent})
    # With this format, a name also stays text when its cell is edited.
    text, bold = book.add_format({"num_format": "@"}), book.add_format({"num_format": "@", "bold": True})
    contents = pd.DataFrame({"comparison": list(tables)}, pd.Index(names, name="sheet"))
    for name, table in zip(["Contents", *names], [contents, *tables.values()], strict=True):
        _fill(book.add_worksheet(name), table.rename_axis(table.index.name or index_name), text, bold)
    try:
        book.close()
    except FileCreateError as error:
        raise error.args[0] from None


def _sheet_names(titles: list[str]) -> list[str]:
    names = [
        " ".join(re.sub(r"[\[\]:*?/\\'\x00-\x1f]", " ", title).split())[:LONGEST_NAME].strip()
        for title in titles
    ]
    if len({name.casefold() for name in [*names, "", "Contents", "History"]}) < len(names) + 3:
        return [f"{number} {name}"[:LONGEST_NAME].strip() for number, name in enumerate(names, 1)]
    return names


def _fill(sheet: Any, table: pd.DataFrame, text: Any, bold: Any) -> None:
    headings = [str(name) for name in (table.index.name, *table.columns)]
    columns = [table.index.to_series().astype(object), *(column for _, column in table.items())]
    is_number = [column.dtype.kind in "iuf" for column in columns]
    for place, heading in enumerate(headings):
        sheet.set_column(place, place, max(len(heading) + 4, 12 if is_number[place] else 20))
        sheet.write_string(0, place, heading, bold)
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, len(table), len(headings) - 1)
    cells = [column.astype(object).where(column.notna(), None).tolist() for column in columns]
    for row, values in enumerate(zip(*cells, strict=True), 1):
        for place, value in enumerate(values):
            if value is None:
                continue
            if is_number[place] and math.isfinite(value):
                sheet.write_number(row, place, value if abs(value) >= SMALLEST else 0)
            else:
                sheet.write_string(row, place, str(value), text)
