"""Write a table as tab-separated text that R, pandas and spreadsheets read back."""

from __future__ import annotations

import re
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

from nbfast._kernels import text
from nbfast.core.runner import split_evenly

VALUES_PER_PIECE = 500_000
_NEEDS_QUOTES = re.compile('[\t\r\n"]')


def write_tsv(table: pd.DataFrame, path: Path, index_name: str) -> None:
    """Write labels exactly as they are, numbers to 15 digits, and NA for what is missing."""
    is_number = [dtype.kind in "iuf" for dtype in table.dtypes]
    runs = [(numeric, list(run)) for numeric, run in groupby(range(len(is_number)), is_number.__getitem__)]
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write("\t".join(_fields(pd.Index([table.index.name or index_name, *table.columns]))) + "\n")
        for rows in split_evenly(len(table), VALUES_PER_PIECE // max(table.shape[1], 1)):
            piece = table.iloc[rows]
            parts = [_fields(piece.index)]
            for numeric, columns in runs:
                run = piece.iloc[:, columns[0] : columns[-1] + 1]
                parts += [_numbers(run)] if numeric else [_fields(column) for _, column in run.items()]
            file.write("\n".join(map("\t".join, zip(*parts, strict=True))) + "\n")


def _numbers(table: pd.DataFrame) -> list[str]:
    values = np.ascontiguousarray(table.to_numpy(np.float64, na_value=np.nan))
    buffer = np.empty(values.size * text.MOST_BYTES, np.uint8)
    return buffer[: text.format_rows(values, buffer)].tobytes().decode("ascii").splitlines()


def _fields(values: pd.Index | pd.Series) -> list[str]:
    fields = list(map(str, np.where(pd.isna(values), "NA", values.astype(object)).tolist()))
    if _NEEDS_QUOTES.search("".join(fields)):
        return [
            '"' + field.replace('"', '""') + '"' if _NEEDS_QUOTES.search(field) else field for field in fields
        ]
    return fields
