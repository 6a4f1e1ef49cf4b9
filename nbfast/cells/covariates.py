"""The table of regressors by cell: those the user gives, and those that come from the counts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nbfast.cells.source import Cells, column_names
from nbfast.core.errors import InputError, counted, listed
from nbfast.core.totals import Totals

DERIVED: dict[str, Callable[[Totals], np.ndarray]] = {
    "umis": lambda totals: totals.cell_umis.astype(np.float64),
    "log_umi": lambda totals: np.log10(totals.cell_umis),
    "genes": lambda totals: totals.cell_genes.astype(np.float64),
    "umis_per_gene": lambda totals: totals.cell_umis / totals.cell_genes,
}


def gather(cells: Cells, given: Any, argument: str) -> tuple[pd.DataFrame, list[str]]:
    """Return the regressors that are known now, and the names of those to be derived from the counts."""
    known = cells.counts.table
    if given is None:
        return pd.DataFrame(index=cells.labels.columns), []
    names = column_names(given, known, len(cells.labels.columns))
    if names is None:
        return cells.columns(given, argument), []
    derived = [name for name in names if name in DERIVED and (known is None or name not in known)]
    return cells.columns([name for name in names if name not in derived], argument), derived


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
