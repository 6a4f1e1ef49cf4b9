"""The table of regressors by cell: those the user gives, and those that come from the counts."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nbfast.cells.source import Cells, column_names
from nbfast.core.errors import InputError, counted, listed
from nbfast.data.headings import folded, names_groups
from nbfast.data.totals import Totals
from nbfast.design.factors import as_factor
from nbfast.design.levels import FEW_GROUPS, could_be_groups

DERIVED: dict[str, Callable[[Totals], np.ndarray]] = {
    "umis": lambda totals: totals.cell_umis.astype(np.float64),
    "log_umi": lambda totals: np.log10(totals.cell_umis),
    "genes": lambda totals: totals.cell_genes.astype(np.float64),
    "umis_per_gene": lambda totals: totals.cell_umis / totals.cell_genes,
}
MANY_VALUES = 100  # More whole numbers, that do not start at 0 or 1, are a count for each cell.
_MARKED = re.compile(r"([CI])\((.+)\)")
_COUNTS = re.compile("genes|features?|umis?|reads|counts?|transcripts")


def gather(cells: Cells, given: Any, argument: str) -> tuple[pd.DataFrame, list[str]]:
    """Return the regressors that are known now, and the names of those to be derived from the counts."""
    known = cells.counts.table
    if given is None:
        return pd.DataFrame(index=cells.labels.columns), []
    names = column_names(given, known, len(cells.labels.columns))
    derived = [name for name in names or () if name in DERIVED and (known is None or name not in known)]
    rest = given if names is None else [name for name in names if name not in derived]
    return typed(marked_columns(cells, rest, argument)), derived


def marked_columns(cells: Cells, given: Any, argument: str) -> pd.DataFrame:
    """Take a table by cell, in which C(name) and I(name) are headed so and hold the column `name`."""
    names = column_names(given, cells.counts.table, len(cells.labels.columns))
    if names is None:
        return cells.columns(given, argument)
    obs = () if cells.counts.table is None else cells.counts.table.columns
    columns = [name if name in obs else unmarked(name)[0] for name in names]
    return cells.columns(columns, argument).set_axis(names, axis=1)


def unmarked(heading: str) -> tuple[str, str | None]:
    """Split "C(lane)" into "lane" and "C"."""
    match = _MARKED.fullmatch(heading)
    return (match[2].strip(), match[1]) if match else (heading, None)


def typed(table: pd.DataFrame) -> pd.DataFrame:
    """Make groups of the columns headed C(name), and numbers of I(name). Refuse one that may be either."""
    return side_by_side(table[[]], *(_typed(str(name), column).to_frame() for name, column in table.items()))


def _typed(heading: str, column: pd.Series) -> pd.Series:
    (name, mark), column = unmarked(heading), column.infer_objects()
    if mark == "C":
        return pd.Series(as_factor(column), column.index, name=name)
    if mark == "I":
        return as_numbers(column.rename(name))
    is_number = column.dtype.kind in "iuf"
    if is_number and not column.hasnans and _may_be_labels(name, column.to_numpy(np.float64)):
        doubt = f"holds {column.nunique():,} whole numbers that repeat, so it may number groups"
    elif not is_number and column.nunique() > max(len(column) / 2, FEW_GROUPS):
        doubt = f"is not numeric, and has {column.nunique():,} levels in {counted(len(column), 'cell')}"
    else:
        return column
    raise InputError(
        f"The regressor {name!r} {doubt}. Name it 'C({name})' for groups, or 'I({name})' for a quantity."
    )


def _may_be_labels(name: str, values: np.ndarray) -> bool:
    """In enough cells every count of genes or reads repeats, as the number of a group does."""
    if not could_be_groups(name, values) or _COUNTS.search(folded(name)):
        return False
    return bool(names_groups(name) or len(np.unique(values)) <= MANY_VALUES or values.min() in (0, 1))


def as_numbers(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column if column.dtype.kind != "O" else column.astype(object), errors="coerce")
    is_text = numbers.isna() & column.notna()
    if is_text.any():
        raise InputError(
            f"{column.name} is {column[is_text].iloc[0]!r} for cell {str(is_text.idxmax())!r}. "
            "Give plain numbers."
        )
    return numbers.astype(np.int64) if numbers.dtype.kind == "b" else numbers


def derive(names: Sequence[str], totals: Totals, cells: pd.Index) -> pd.DataFrame:
    """Compute regressors from the cells' totals over all genes."""
    if names and not totals.cell_umis.all():
        empty = cells[totals.cell_umis == 0]
        raise InputError(
            f"There are no counts in {counted(len(empty), 'cell')}: {listed(empty)}. Remove empty cells "
            "first, for instance by keeping those that pass cell_qc."
        )
    return pd.DataFrame({name: DERIVED[name](totals) for name in names}, cells)


def side_by_side(*tables: pd.DataFrame) -> pd.DataFrame:
    """Join tables of the same cells."""
    columns = [(str(name), column.array) for table in tables for name, column in table.items()]
    names = pd.Index([name for name, _ in columns])
    if not names.is_unique:
        raise InputError(
            f"The regressor {listed(names[names.duplicated()])} is given twice, or is one that the method "
            "already uses. Give it once."
        )
    return pd.DataFrame(dict(columns), tables[0].index)
