"""Reading a sample sheet without losing the spelling of its ids and labels."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nbfast.core.arguments import PathLike
from nbfast.core.errors import InputError, listed
from nbfast.core.files import ENCODING, Notes, existing, plain_name, reading
from nbfast.data.compressed import is_sparse
from nbfast.data.headings import names_ids, names_total
from nbfast.design.levels import MISSING_MARKS
from nbfast.io.text.decimals import respelled
from nbfast.io.text.delimited import TextTable, stripped
from nbfast.io.text.tables_in_text import load_table, load_text
from nbfast.io.text.values import check_unique, is_number

_INTEGER = re.compile("0|-?[1-9][0-9]{0,17}")  # No leading zero, and few enough digits for an int64.
# Programs write an exponent with a sign or after decimals. A bare "1e5" is more likely a well or a clone.
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]{1,2})?|-?[1-9][eE][-+][0-9]{1,2}")


def read_samples(path: PathLike) -> pd.DataFrame:
    """Read a sample sheet.

    Parameters
    ----------
    path
        A table separated by commas, semicolons, tabs or spaces, gzipped or not; an .xlsx workbook; or a
        GenePattern .cls file. Title lines, blank rows and stray spaces are ignored.

    Returns
    -------
    pandas.DataFrame
        Every column of the sheet, with numbered rows. R's row names, or a first column without a name, are
        called "sample". A column is numeric only if no spelling is lost, so "007" stays text. An empty cell,
        NA, #N/A and the like are missing, and ``attrs["missing_marks"]`` has each column's spellings of them.

    Raises
    ------
    InputError
        If the file is missing, damaged or empty, or has two columns of the same name.
    """
    found, notes = existing(path), Notes()
    if plain_name(found).lower().endswith(".cls"):
        return _read_classes(found, notes)
    table = load_table(found, notes, "samples")
    text = {i: stripped(column) for i, column in table.rows(range(len(table.header))).items()}
    text = {i: cells for i, cells in text.items() if table.header[i] or any(cells)}
    names = column_names(table, list(text))
    cells = np.column_stack(list(text.values()))
    is_header = (cells == np.array([table.header[i] for i in text], dtype=object)).all(axis=1)
    cells = cells[(cells != "").any(axis=1) & ~is_header]  # Sheets pasted together repeat the header.
    cells = _without_remarks(cells, found, notes)
    if not len(cells):
        raise InputError(f"{found} has no rows below its header. Add a row for each sample.")
    columns, marks = {}, {}
    for i, name in enumerate(names):
        holds_ids = i == 0 or names_ids(name)
        columns[name] = typed(cells[:, i], table.decimal, holds_ids=holds_ids)
        if written := tuple(cell for cell in dict.fromkeys(cells[:, i]) if cell and cell in MISSING_MARKS):
            marks[name] = written
        if not holds_ids and (slips := _slips(cells[:, i])):
            notes.warn(
                f"Column {name!r} of {found} is read as labels, not numbers, because of {listed(slips)}. "
                "If it holds numbers, correct that; a missing value is an empty cell or NA."
            )
    sheet = pd.DataFrame(columns)
    sheet.attrs["missing_marks"] = marks
    return sheet


def _without_remarks(cells: np.ndarray, path: Path, notes: Notes) -> np.ndarray:
    """Drop a first row of units and a last row of totals, which would spoil the columns of numbers."""
    if len(cells) < 2:
        return cells
    first, last = cells[0], cells[-1]
    has_units = first[0] in ("", "-") and first[0] not in cells[1:, 0] and not any(map(is_number, first))
    has_units = has_units and all(map(is_number, cells[1][~np.isin(first, ("", "-"))]))
    has_totals = names_total(last[0]) and all(map(is_number, filter(None, last[1:])))
    has_totals = has_totals and ((last == "") & (cells[-2] != "")).any()
    if has_units:
        notes.warn(f"Dropped the first row of {path}, which holds units: {listed(filter(None, first))}.")
    if has_totals:
        notes.warn(f"Dropped the last row of {path}, {last[0]!r}, which is not a sample.")
    return cells[int(has_units) : len(cells) - int(has_totals)]


def _slips(cells: np.ndarray) -> list[str]:
    """The few values that are not numbers, in a column where most are."""
    spellings = [cell for cell in dict.fromkeys(cells) if cell not in MISSING_MARKS]
    others = [cell for cell in spellings if not (cell.isascii() and is_number(cell))]
    return others if 2 * len(others) < len(spellings) else []


def column_names(table: TextTable, columns: list[int]) -> list[str]:
    """The names of some columns, with one made up for each that has none."""
    names = [table.header[i] or f"column_{i + 1}" for i in columns]
    if not table.header[columns[0]]:
        names[0] = next((name for name in ("sample", "row_name") if name not in names), names[0])
    check_unique(names, "column name", table.path)
    return names


def typed(cells: np.ndarray, decimal: str, *, holds_ids: bool = False) -> pd.Series:
    """A column of text as integers or floats, if that loses nothing."""
    text = pd.Series(cells).mask(pd.Index(cells).isin(MISSING_MARKS))
    spellings = text.dropna().unique()
    if not len(spellings) or not all(map(is_number, spellings)):
        return text
    plain = respelled(spellings, decimal)
    decimals = [number for number in plain.values() if not _INTEGER.fullmatch(number)]
    if len(plain) < len(spellings) or not all(map(_DECIMAL.fullmatch, decimals)):
        return text
    number = float if decimals else int
    pointed = {spelling for spelling in decimals if "." in spelling}
    merges_labels = len(set(map(float, pointed))) < len(pointed)  # as with 1.1 and 1.10
    if merges_labels or (holds_ids and any(str(number(plain[name])) != name for name in spellings)):
        return text
    if decimals:
        return text.map(plain).astype(float)
    integers = pd.array([None if pd.isna(cell) else int(plain[cell]) for cell in text], dtype="Int64")
    return pd.Series(integers, dtype="Int64" if text.hasnans else "int64")


def _read_classes(path: Path, notes: Notes) -> pd.DataFrame:
    """GenePattern's three lines: sizes, class names, and each sample's class by number or name."""
    with reading(path):
        lines = [line for line in load_text(path, notes).decode(ENCODING).splitlines() if line.strip()]
    if len(lines) != 3 or not lines[1].startswith("#") or lines[0].split()[0] != str(len(lines[2].split())):
        raise InputError(
            f"{path} is not a categorical .cls file of three lines with as many labels as it declares. "
            "Check it, or give a table with a row for each sample."
        )
    classes, labels = lines[1][1:].split(), lines[2].split()
    used = list(dict.fromkeys(labels))
    numbers = [str(number) for number in range(len(classes))]
    if set(used) <= set(classes):
        used = classes
    elif set(used) <= set(numbers):
        used = numbers
    if len(used) != len(classes):
        raise InputError(
            f"{path} names {len(classes)} classes but uses {len(used)}. Correct its second line."
        )
    notes.warn(f"{path} names no samples, so its labels must be in the order of the counts' columns.")
    return pd.DataFrame({"condition": [classes[used.index(label)] for label in labels]})


def open_table(table: Any, argument: str) -> pd.DataFrame | None:
    """Read a table by sample or cell from a file, or take a DataFrame, a Series or a mapping of columns."""
    if table is None or isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, str | os.PathLike):
        return read_samples(table)
    try:
        return pd.DataFrame(table.toarray() if is_sparse(table) else table)
    except (TypeError, ValueError) as error:
        raise InputError(f"{argument} must be a DataFrame or the path of a table: {error}") from None
