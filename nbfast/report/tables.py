"""Tables for a page: a small one to read, and a large one to sort and search."""

from __future__ import annotations

import base64
import gzip
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nbfast.data.headings import symbols

PAGE_SIZE = 15
COMPRESSION_LEVEL = 4  # Higher levels take several times as long, for a tenth less.


@dataclass(frozen=True)
class Column:
    """A heading, what it means, and the cells as they are shown. `kind` is "text", "number" or "choice"."""

    heading: str
    hint: str
    kind: str
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """Columns of equal length. The reader can search the "text" ones, and filter by a "choice"."""

    columns: Sequence[Column]

    def __len__(self) -> int:
        return len(self.columns[0].cells)

    def rows(self, most: int | None = None) -> list[tuple[str, ...]]:
        return list(zip(*(column.cells[:most] for column in self.columns), strict=True))

    def of_rows(self, rows: np.ndarray) -> Table:
        return Table([replace(each, cells=[each.cells[row] for row in rows]) for each in self.columns])

    def packed(self) -> str:
        return packed([column.cells for column in self.columns])


def packed(value: Any) -> str:
    """Write JSON, gzipped and in base64, which is small and can hold no markup."""
    return packed_bytes(json.dumps(value, separators=(",", ":")).encode())


def packed_bytes(data: bytes) -> str:
    return base64.b64encode(gzip.compress(data, COMPRESSION_LEVEL, mtime=0)).decode()


def texts(heading: str, values: Any, hint: str = "", kind: str = "text") -> Column:
    cells = np.asarray(values, object)
    return Column(heading, hint, kind, list(map(str, np.where(pd.isna(cells), "", cells).tolist())))


def numbers(heading: str, values: Any, form: str, hint: str = "") -> Column:
    """Write numbers in a format such as ".3g", and leave missing ones empty."""
    values = np.asarray(values, np.float64)
    cells = np.full(len(values), "", object)
    cells[values == 0] = format(0, form)
    others = ~np.isnan(values) & (values != 0)
    cells[others] = [format(value, form) for value in values[others].tolist()]
    cells[values == np.inf] = "∞"
    return Column(heading, hint, "number", cells.tolist())


def gene_columns(table: pd.DataFrame) -> list[Column]:
    """Make the columns that name genes: ids, and symbols if there are any."""
    found = symbols(table)
    return [texts("Gene", table.index), *([] if found is None else [texts("Symbol", found)])]
