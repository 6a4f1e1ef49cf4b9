"""The two C parsers for rows of text: NumPy's is several times faster, and pandas' takes anything."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import IO

import numpy as np
import pandas as pd

# These crash the usual float parser of pandas 2. A hash in an annotation may look like one.
_HUGE_EXPONENT = re.compile(rb"[eE][-+]?[0-9]{10}")
_CUTS_FRACTIONS = np.lib.NumpyVersion(np.__version__) < "2.3.0"  # It reads 2.5 as the integer 2.


def parse_regular(stream: IO[str], row: np.dtype, separator: str) -> np.ndarray | None:
    """Parse rows that all have the fields of `row`, or return None if they do not."""
    fields = {name: row[name] for name in row.names or ()}
    floated = [name for name, field in fields.items() if _CUTS_FRACTIONS and field.base.kind == "i"]
    fields |= {name: np.dtype((np.float64, row[name].shape)) for name in floated}
    try:
        rows = np.loadtxt(
            stream, [*fields.items()], comments=None, delimiter=separator, quotechar='"', ndmin=1
        )
    except ValueError:
        return None
    with np.errstate(invalid="ignore"):
        typed = rows.astype(row, copy=False)
    return typed if all((typed[name] == rows[name]).all() for name in floated) else None


def parse_irregular(
    stream: IO[str], data: bytes, width: int, text_columns: Collection[int], separator: str, decimal: str
) -> pd.DataFrame:
    """Parse `stream`, which decodes `data`, into `width` numbered columns.

    Short rows are filled with NaN. If the first row is too long, its first cells become the index.
    """
    would_crash = pd.__version__.startswith("2.") and _HUGE_EXPONENT.search(data)
    return pd.read_csv(
        stream,
        sep=r"\s+" if separator == " " else separator,
        names=range(width),
        dtype=dict.fromkeys(text_columns, object),
        decimal=decimal,
        keep_default_na=False,
        na_values=[""],
        skipinitialspace=True,
        low_memory=False,  # Read in blocks, a column with a slip among its numbers would bring a warning.
        **({"float_precision": "round_trip"} if would_crash else {}),
    )
