"""Read a formula's variables from a table of samples or cells, refusing columns that look like mistakes."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, counted, listed
from nbfast.design.expression import Expression, quoted
from nbfast.design.formula import Formula
from nbfast.design.levels import MIN_AMBIGUOUS_VALUES, MISSING_MARKS, could_be_groups, sorted_levels
from nbfast.design.variables import Covariate, Factor, Variable, choices, label, reads_as_number

# The share of samples that must be numbers for text to look like a measurement: one stray entry in four.
MOSTLY_NUMBERS = 0.75
# Among numbers these mean that there is none. Among words they may name a group.
GAP_WORDS = ("n.a.", "nd", "n.d.", "unknown", "missing", "not available", "?", "-", ".")
_COMMA_NUMBER = re.compile(r"-?[0-9]+([.,][0-9]{3})*,[0-9]+")
_NUMERIC_KINDS = ("integer", "floating", "mixed-integer-float", "decimal")


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table with a row for each sample or cell."""

    table: pd.DataFrame
    unit: str = "sample"

    def variables(self, formula: Formula, reference: Mapping[str, object]) -> dict[str, Variable]:
        """Give each variable of the formula its values, by name."""
        for name in formula.columns:
            self.column(name)
        found = {e.name: self.variable(e, is_groups=e.name in reference) for e in formula.variables}
        factors = [v for v in found.values() if isinstance(v, Factor) and v.name in reference]
        return found | {factor.name: factor.relevel(reference[factor.name]) for factor in factors}

    def variable(self, expression: Expression, *, is_groups: bool = False) -> Variable:
        """`is_groups` says that the user asked for groups otherwise than by C(), as by naming a reference."""
        name = expression.name
        if expression.arithmetic is not None:
            return Covariate(name, self.covariate(expression))
        column = self.filled(name, keeps_text=expression.is_grouping)
        is_groups |= expression.is_grouping
        if is_numeric(column):
            values = self.numbers(name)
            if not is_groups and could_be_groups(name, values, self.unit):
                raise InputError(
                    f"Column {name!r} holds the whole numbers {listed(map(label, np.unique(values)))}, which "
                    f"{self.unit}s share, so it could be groups or a quantity. Write C({quoted(name)}) for "
                    f"groups or I({quoted(name)}) for a slope."
                )
            if not is_groups:
                return Covariate(name, values[:, None])
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        is_logical = not expression.is_grouping and pd.api.types.infer_dtype(column) == "boolean"
        factor = Factor(name, *levels_and_codes(column), is_logical)
        _check_spelling(factor, exactly=expression.is_grouping)
        if not is_groups:
            _check_not_measurement(factor, column.index, is_categorical)
        return factor

    def covariate(self, expression: Expression, at: Mapping[str, float] | None = None) -> np.ndarray:
        """Compute a covariate's columns for the rows, or as one row `at` other values of what it reads."""
        fitted = {name: self.numbers(name) for name in expression.columns}
        x = own = expression.evaluate(fitted, fitted)
        self._refuse(expression.text, ~np.isfinite(own), "is not a finite number")
        if at is not None:
            x = expression.evaluate({name: np.array([at[name]], np.float64) for name in fitted}, fitted)
            if not np.isfinite(x).all():
                raise InputError(f"{expression.text} is not a finite number at {dict(at)}. Choose another.")
        return expression.curve.columns(x, own) if expression.curve else x[:, None]

    def column(self, name: str) -> pd.Series:
        names = [str(name) for name in self.table.columns.tolist()]
        if not names:
            raise InputError(f"{name!r} is used, but there is no sample sheet with columns. Give one.")
        if name not in names:
            needs_quotes = any(name in other and quoted(other) != other for other in names)
            raise InputError(
                f"The formula uses {name!r}, which is not a column of the {self.unit} sheet. "
                + choices("columns", name, names)
                + (" A name with spaces or symbols goes in backticks." if needs_quotes else "")
            )
        if names.count(name) > 1:
            raise InputError(f"The sheet has {names.count(name)} columns named {name!r}. Rename all but one.")
        return self.table[self.table.columns[names.index(name)]]

    def filled(self, name: str, *, keeps_text: bool = False) -> pd.Series:
        """Refuse a missing value, and quote what stood for it. In C(x), "NA" may be North America."""
        column = self.column(name)
        is_missing, written = pd.isna(column.array), tuple[str, ...]()
        if is_missing.any():
            written = self.table.attrs.get("missing_marks", {}).get(column.name, ())
        elif column.dtype.kind == "O":
            levels, codes = levels_and_codes(column)
            texts = [level.strip() for level in levels]
            is_mark = np.array([t in MISSING_MARKS and not (keeps_text and t == "NA") for t in texts], bool)
            is_missing, written = is_mark[codes], tuple(filter(None, dict.fromkeys(compress(texts, is_mark))))
        fault = f"has no value, only {listed(written)}," if written else "has no value"
        self._refuse(f"Column {name!r}", is_missing, fault)
        return column

    def numbers(self, name: str) -> np.ndarray:
        column = self.filled(name)
        if column.dtype.kind not in "biuf":
            is_number = [isinstance(value, bool) or reads_as_number(str(value)) for value in column.tolist()]
            self._refuse(f"Column {name!r}", ~np.array(is_number), "is not a finite number")
        values = np.array(column.array, dtype=np.float64)
        self._refuse(f"Column {name!r}", ~np.isfinite(values), "is not a finite number")
        return values

    def _refuse(self, subject: str, is_bad: np.ndarray, fault: str) -> None:
        if is_bad.any():
            raise InputError(
                f"{subject} {fault} for {counted(int(is_bad.sum()), self.unit)}: "
                f"{listed(self.table.index[is_bad])}. Correct the {self.unit} sheet, or leave out those "
                f"{self.unit}s or that variable."
            )


def levels_and_codes(
    column: pd.Series, spell: Callable[[Any], str] = label
) -> tuple[tuple[str, ...], np.ndarray]:
    """Levels are told apart by their text. They are in a Categorical's own order, or else sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, used = pd.factorize(column.array.codes, sort=True)
        return tuple(map(spell, column.array.categories.take(used).tolist())), codes
    if column.dtype.kind != "O" or is_numeric(column):
        codes, values = pd.factorize(column, sort=True)
        keeps_scalars = spell is label and is_numeric(column)  # NumPy's keep a float32 0.1 as written.
        return tuple(map(spell, values.to_numpy() if keeps_scalars else values.tolist())), codes
    texts = [value if type(value) is str else spell(value) for value in column.tolist()]
    position = {level: code for code, level in enumerate(sorted_levels(dict.fromkeys(texts)))}
    return tuple(position), np.fromiter(map(position.__getitem__, texts), np.intp, len(texts))


def is_numeric(column: pd.Series) -> bool:
    if column.dtype == object:
        return pd.api.types.infer_dtype(column) in _NUMERIC_KINDS
    return column.dtype.kind in "iuf"


def _check_spelling(factor: Factor, *, exactly: bool) -> None:
    seen: dict[str, str] = {}
    for level in factor.levels:
        key = level if exactly else "".join(unicodedata.normalize("NFKC", level).casefold().split())
        if key in seen:
            keep = "" if seen[key] == level else f", or write C({quoted(factor.name)}) to keep them apart"
            raise InputError(
                f"Column {factor.name!r} has the levels {seen[key]!r} and {level!r}, which are the same "
                f"but for letter case, Unicode form, spaces or type. Spell them alike{keep}."
            )
        seen[key] = level


def _check_not_measurement(factor: Factor, ids: pd.Index, is_categorical: bool) -> None:
    """Refuse numbers that became text. Replicated doses beside a "vehicle" are a real factor, and pass."""
    with_commas = [level for level in factor.levels if _COMMA_NUMBER.fullmatch(level.strip())]
    is_number = np.array([reads_as_number(level) or level in with_commas for level in factor.levels])
    if with_commas and is_number.all() and not is_categorical:
        raise InputError(
            f"Column {factor.name!r} holds numbers with commas, such as {with_commas[0]!r}, as text. Write "
            "them with a decimal point and no separator of thousands, or write "
            f"C({quoted(factor.name)}) for groups."
        )
    if is_number.sum() < MIN_AMBIGUOUS_VALUES:
        return
    name = quoted(factor.name)
    is_single = np.bincount(factor.codes) == 1
    words = [level for level, numeric in zip(factor.levels, is_number, strict=True) if not numeric]
    if not words:
        if not is_categorical and is_single.mean() > 0.5:
            raise InputError(
                f"Column {factor.name!r} holds numbers as text, most of them only once. In the "
                f"formula, write I({name}) for a slope or C({name}) for groups."
            )
        return
    has_gaps = all(word.strip().casefold() in GAP_WORDS for word in words)
    if has_gaps or (is_number[factor.codes].mean() >= MOSTLY_NUMBERS and is_single.any()):
        raise InputError(
            f"Column {factor.name!r} holds numbers, except for {listed(words)} in "
            f"{listed(ids[~is_number[factor.codes]])}. Give those rows numbers or leave them out. If the "
            f"values are labels of groups, write C({name}) in the formula."
        )
