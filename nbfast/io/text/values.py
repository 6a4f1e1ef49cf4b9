"""Checking that the cells of a file are numbers, and that the numbers are counts."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, listed, named
from nbfast.design.levels import MISSING_MARKS
from nbfast.io.text.decimals import readings, respelled
from nbfast.io.text.delimited import stripped

# Says where a value is, from its position in the array: "row 'g1', column 's2' of counts.csv".
Locator = Callable[..., str]
Names: TypeAlias = Sequence[str] | np.ndarray | pd.Index

_LIKE_A_NUMBER = re.compile(r"[-+−(<>=\"'$€£\s]*[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?[-%)\"$€£\s]*")
_LARGEST_COUNT = 2**53  # Above this a float64 skips whole numbers.


def is_number(cell: str) -> bool:
    """Whether a cell is meant as a number, even one that cannot be used, such as "1,234" or "5%"."""
    return _LIKE_A_NUMBER.fullmatch(cell) is not None


def cell_locator(path: Path, rows: Names, columns: Names) -> Locator:
    """Name the cells of a table."""
    return lambda row, column: f"row {rows[row]!r}, column {columns[column]!r} of {path}"


def as_numbers(frame: pd.DataFrame, locate: Locator, decimal: str = ".") -> np.ndarray:
    """The columns as one array of numbers, with NaN for a missing value."""
    is_parsed = [dtype.kind in "iuf" for dtype in frame.dtypes]
    if all(is_parsed):
        return frame.to_numpy()
    texts = {i: pd.factorize(stripped(frame.iloc[:, i])) for i, parsed in enumerate(is_parsed) if not parsed}
    plain = respelled({cell for _, cells in texts.values() for cell in cells}, decimal)
    plain |= dict.fromkeys(MISSING_MARKS, "nan")
    numbers = np.empty(frame.shape, order="F")
    for position, (_, column) in enumerate(frame.items()):
        if is_parsed[position]:
            numbers[:, position] = column
            continue
        codes, cells = texts[position]
        for code, cell in enumerate(cells):
            if cell not in plain:
                meanings = " or ".join(readings(cell).values())
                raise InputError(
                    f"{cell!r:.60} in {locate(np.argmax(codes == code), position)} "
                    f"{f'could be {meanings}' if meanings else 'is not a number'}. "
                    f"Write it with no thousands separator or unit, and {decimal!r} as the decimal mark."
                )
        numbers[:, position] = np.array([float(plain[cell]) for cell in cells])[codes]
    return numbers


def check_amounts(values: np.ndarray, locate: Locator) -> None:
    """Refuse missing, negative and endless values."""
    if not values.size or (values.min() >= 0 and values.max() <= _LARGEST_COUNT):
        return
    if (missing := np.isnan(values)).any():
        raise InputError(
            f"There is no value in {locate(*_first(missing))}. If the file was cut short, copy it again. "
            "Otherwise write 0 where nothing was counted, and remove rows that are only remarks."
        )
    at = _first((values < 0) | (values > _LARGEST_COUNT))
    fault = "negative" if values[at] < 0 else "too large to be a count"
    raise InputError(
        f"{values[at]:g} in {locate(*at)} is {fault}. Give raw counts, not transformed or corrected values."
    )


def whole_counts(values: np.ndarray, locate: Locator, *, round_counts: bool) -> np.ndarray:
    """Check the values and make them integers. Halves round to the even number, as in DESeq2."""
    check_amounts(values, locate)
    if values.dtype.kind == "i":
        return values
    rounded = np.rint(values)
    if not round_counts and (fractional := rounded != values).any():
        at = _first(fractional)
        raise InputError(
            f"{values[at]} in {locate(*at)} is not a whole number. Give raw counts, with no thousands "
            "separator: not TPM, normalized or log values. If these are estimated counts, "
            f"pass {named('round_counts', True)}."
        )
    return rounded.astype(np.int64)


def check_unique(names: Iterable[str], what: str, place: object) -> None:
    """Refuse a name that occurs twice."""
    index = pd.Index(names, dtype=object)
    if not index.is_unique:
        repeated = listed(index[index.duplicated()].unique())
        raise InputError(f"The same {what} occurs more than once in {place}: {repeated}. Give each its own.")


def check_ids(ids: np.ndarray, what: str, path: Path) -> None:
    """Refuse a table with no rows, or with a row that has no id."""
    if not len(ids):
        raise InputError(f"{path} has no rows below its header. Check that it was written in full.")
    if (unnamed := np.flatnonzero(ids == "")).size:
        place = f"The row after {ids[unnamed[0] - 1]!r}" if unnamed[0] else "The first row"
        raise InputError(f"{place} in {path} has no {what}. Name it or remove it.")


def _first(mask: np.ndarray) -> tuple[np.intp, ...]:
    return np.unravel_index(mask.argmax(), mask.shape)
