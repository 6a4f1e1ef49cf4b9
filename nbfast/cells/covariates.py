"""The table of regressors by cell: those the user gives, and those that come from the counts."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, counted, either, listed, named
from nbfast.data.cell_tables import column_names, columns_for
from nbfast.data.counts import Counts
from nbfast.data.totals import Totals
from nbfast.design.columns import Sheet
from nbfast.design.expression import Expression, quoted
from nbfast.design.formula import parse_formula, sum_of
from nbfast.design.levels import FEW_GROUPS
from nbfast.design.variables import Factor

DERIVED: dict[str, Callable[[Totals], np.ndarray]] = {
    "umis": lambda totals: totals.cell_umis.astype(np.float64),
    "log_umi": lambda totals: np.log10(totals.cell_umis),
    "genes": lambda totals: totals.cell_genes.astype(np.float64),
    "umis_per_gene": lambda totals: totals.cell_umis / totals.cell_genes,
}


class Terms(list[str]):
    """Names of variables, which are never mistaken for a label for each cell."""


def gather(cells: Counts, given: Any, argument: str) -> tuple[pd.DataFrame, list[str]]:
    """Return the regressors that are known now, and the names of those to be derived from the counts."""
    if given is None:
        return pd.DataFrame(index=cells.labels.columns), []
    given, derived = terms_of(given, cells.obs), []
    if isinstance(given, Terms):
        derived = [name for name in given if name in DERIVED and name not in cells.obs]
        given = Terms(name for name in given if name not in derived)
    return read_regressors(cells.obs, given, argument), derived


def terms_of(given: Any, known: pd.DataFrame) -> Any:
    """Take a formula or names as `Terms`. Values stay as they are."""
    if not (isinstance(given, str) and given.lstrip().startswith("~")):
        names = [] if given is None else column_names(given, known)
        return given if names is None or isinstance(given, Terms) else Terms(names)
    formula = parse_formula(given)
    if formula.offsets or not formula.has_intercept or any(len(term) > 1 for term in formula.terms):
        raise InputError(
            f"For cells a formula is a sum of variables, with an intercept, unlike {formula.text!r}. Compute "
            "any product as a column."
        )
    return Terms(v.name if v.text == quoted(v.name) else v.text for v in formula.variables)


def read_regressors(
    known: pd.DataFrame, given: Any, argument: str, *, checks: bool = True, is_groups: bool = False
) -> pd.DataFrame:
    """Take a table by cell, or named variables of `known`, such as "donor", "C(lane)" or "log(reads)".

    Without `checks`, a plain column is taken for what its type says.
    """
    if isinstance(given := terms_of(given, known), Terms):
        variables = [variable_of(name, known.columns) for name in given]
        table = columns_for(known, list(dict.fromkeys(c for v in variables for c in v.columns)), argument)
    else:
        table = columns_for(known, given, argument)
        # A column that is headed "log(reads)" already holds the logarithm.
        literal = [heading for heading in table if name_of(variable_of(heading, ())) == heading]
        variables = [variable_of(heading, literal) for heading in table]
        table = table.set_axis([variable.columns[0] for variable in variables], axis=1)
    sheet = Sheet(table.infer_objects(), "cell")
    columns = (_read(sheet, v, checks, is_groups).to_frame(name_of(v)) for v in variables)
    return side_by_side(table[[]], *columns)


def variable_of(name: str, columns: Collection[str]) -> Expression:
    """Read a name as a formula would, unless it is a column's own or is no call."""
    if name not in columns and re.fullmatch(r"[\w.]+\(.+\)", name):
        with suppress(ValueError):
            (variable,) = parse_formula(name).variables
            return variable
    return sum_of([name]).variables[0]


def name_of(variable: Expression) -> str:
    """I(x) is the column x, as C(x) is."""
    return variable.columns[0] if variable.text == f"I({quoted(variable.columns[0])})" else variable.name


def _read(sheet: Sheet, expression: Expression, checks: bool, is_groups: bool) -> pd.Series:
    if expression.depends_on_all_rows:
        raise InputError(f"{expression.text} would differ for new cells. Compute it as a column.")
    if expression.arithmetic is not None:
        if is_groups:
            raise InputError(f"{expression.text} is a quantity, and groups are needed. Name a column.")
        return pd.Series(sheet.covariate(expression)[:, 0], sheet.table.index)
    column = sheet.column(expression.name)
    variable = sheet.variable(expression, is_groups=is_groups) if checks else None
    if expression.is_grouping:
        return column if column.dtype.kind == "O" else column.astype("category")
    n_levels = len(variable.levels) if isinstance(variable, Factor) and not is_groups else 0
    if n_levels > max(len(column) / 2, FEW_GROUPS):
        raise InputError(
            f"Column {expression.name!r} has {n_levels:,} levels in {counted(len(column), 'cell')}. Leave it "
            f"out, or write C({expression.text}) if they are meant as groups."
        )
    return column


def read_groups(known: pd.DataFrame, given: Any, argument: str) -> pd.DataFrame:
    """Take one label for each cell."""
    table = read_regressors(known, given, argument, is_groups=True)
    if table.shape[1] != 1:
        raise InputError(f"{named(argument)} has {table.shape[1]} columns. Give one label for each cell.")
    return table


def derive(names: Sequence[str], totals: Totals, cells: pd.Index) -> pd.DataFrame:
    """Compute regressors from the cells' totals over all genes."""
    if names and not totals.cell_umis.all():
        empty = cells[totals.cell_umis == 0]
        raise InputError(
            f"There are no counts in {counted(len(empty), 'cell')}: {listed(empty)}. Remove empty cells "
            f"first, {either('for instance by keeping those that pass cell_qc', 'with --qc')}."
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
