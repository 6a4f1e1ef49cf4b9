"""The two C parsers for rows of text: NumPy's is several times faster, and pandas' takes anything."""

from __future__ import annotations

import re
import warnings
from collections.abc import Collection
from typing import IO

import numpy as np
import pandas as pd

# These crash the usual float parser of pandas 2. A hash in an annotation may look like one.
_HUGE_EXPONENT = re.compile(rb"[eE][-+]?[0-9]{10}")


def parse_regular(stream: IO[str], row: np.dtype, separator: str) -> np.ndarray | None:
    """Parse rows that all have the fields of `row`, or return None if they do not."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # Older NumPy only warns as it cuts 2.5 down to an integer.
        try:
            return np.loadtxt(stream, row, comments=None, delimiter=separator, quotechar='"', ndmin=1)
        except (ValueError, Warning):
            return None


def parse_irregular(
    stream: IO[str], data: bytes, width: int, text_columns: Collection[int], separator: str, decimal: str
) -> pd.DataFrame:
    """Parse `stream`, which decodes `data`, into `width` numbered columns. Short rows are filled with NaN."""
    would_crash = pd.__version__.startswith("2.") and _HUGE_EXPONENT.search(data)
    with warnings.catch_warnings():
        # Callers refuse mixed columns and long rows, by name.
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        warnings.simplefilter("ignore", pd.errors.ParserWarning)
        return pd.read_csv(
            stream,
            sep=r"\s+" if separator == " " else separator,
            names=range(width),
            dtype=dict.fromkeys(text_columns, object),
            index_col=False,
            decimal=decimal,
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            **({"float_precision": "round_trip"} if would_crash else {}),
        )
