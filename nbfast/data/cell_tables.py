"""Arguments that give something for each cell: names of columns, a table, or a sequence."""

from __future__ import annotations

from typing import Any

import pandas as pd

from nbfast.core.errors import InputError, either, listed, named
from nbfast.data.join import join_rows


def column_names(given: Any, known: pd.DataFrame) -> list[str] | None:
    """Read an argument as the names of columns, unless it is a label for each cell."""
    if isinstance(given, str):
        return [given]
    if not isinstance(given, list | tuple) or not all(isinstance(item, str) for item in given):
        return None
    return list(given) if len(given) != len(known) or set(given) <= set(known) else None


def columns_for(known: pd.DataFrame, given: Any, argument: str) -> pd.DataFrame:
    """Take columns of a known table by name, or join a table, a Series or a sequence to the cells."""
    cells, names = known.index, column_names(given, known)
    if names is not None:
        missing = [name for name in names if name not in known]
        if missing:
            columns = listed(known.columns, 20) or "none"
            values = f"give a value for each of the {len(cells):,} cells"
            raise InputError(
                f"{named(argument)} names {listed(missing)}, but the cells' columns are: {columns}. Name one "
                f"of those, or {either(values, 'add a table of cells with --metrics')}."
            )
        return known[names]
    table = as_table(given, argument)
    if not isinstance(given, pd.DataFrame | pd.Series) and len(table) == len(cells):
        return table.set_axis(cells)
    joined = join_rows(table, cells, what=argument, unit="cell")
    # A column that held the cells' names has done its job.
    return joined.drop(columns=[name for name, column in joined.items() if _holds_names(column, cells)])


def as_table(given: Any, argument: str) -> pd.DataFrame:
    """Make a DataFrame whose columns have distinct text names."""
    try:
        table = pd.DataFrame(given)
    except (TypeError, ValueError):
        raise InputError(
            f"{argument} is {given!r:.60}. Give a DataFrame, a Series or column names."
        ) from None
    if isinstance(table.columns, pd.RangeIndex):
        names = default_names(argument, table.shape[1])
    else:
        names = [str(name) for name in table.columns]
    if len(set(names)) < len(names):
        raise InputError(f"{argument} has a column name twice: {listed(names, 20)}. Rename or drop one.")
    return table.set_axis(names, axis=1)


def default_names(argument: str, n_columns: int) -> list[str]:
    return [argument] if n_columns == 1 else [f"x{k + 1}" for k in range(n_columns)]


def _holds_names(column: pd.Series, cells: pd.Index) -> bool:
    return (
        column.dtype.kind == "O" and column.iloc[0] == cells[0] and bool((column.to_numpy() == cells).all())
    )
