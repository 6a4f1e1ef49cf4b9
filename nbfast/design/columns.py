"""Read a formula's variables from the sample sheet, refusing columns that look like mistakes."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from itertools import compress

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


def read_variables(
    formula: Formula, samples: pd.DataFrame, reference: Mapping[str, object]
) -> dict[str, Variable]:
    """Give each variable of the formula its values, by name."""
    columns = {name: _column(samples, name) for name in formula.columns}
    variables: dict[str, Variable] = {}
    for expression in formula.variables:
        name = expression.name
        if expression.arithmetic is not None:
            variables[name] = Covariate(name, covariate_values(expression, samples))
            continue
        _check_filled(columns[name], samples, keeps_text=expression.is_grouping)
        if name in reference:
            variables[name] = _factor(expression, columns[name], is_declared=True).relevel(reference[name])
        elif expression.is_grouping or not _is_numeric(columns[name]):
            variables[name] = _factor(expression, columns[name], is_declared=expression.is_grouping)
        else:
            variables[name] = _covariate(name, columns[name])
    return variables


def covariate_values(
    expression: Expression, samples: pd.DataFrame, at: Mapping[str, float] | None = None
) -> np.ndarray:
    """Compute a covariate's columns for the samples, or as one row `at` other values of what it reads."""
    fitted = {}
    for name in expression.columns:
        column = _column(samples, name)
        _check_filled(column, samples, keeps_text=False)
        fitted[name] = _numbers(name, column)
    x = own = expression.evaluate(fitted, fitted)
    _check_present(expression.text, ~np.isfinite(own), samples.index, "is not a finite number")
    if at is not None:
        x = expression.evaluate({name: np.array([at[name]], np.float64) for name in fitted}, fitted)
        if not np.isfinite(x).all():
            raise InputError(f"{expression.text} is not a finite number at {dict(at)}. Choose another value.")
    return expression.curve.columns(x, own) if expression.curve else x[:, None]


def _column(samples: pd.DataFrame, name: str) -> pd.Series:
    names = [str(name) for name in samples.columns.tolist()]
    if name not in names:
        if not names:
            raise InputError(
                f"The formula uses {name!r}, but there is no sample sheet with columns. Give one."
            )
        needs_quotes = any(name in other and quoted(other) != other for other in names)
        raise InputError(
            f"The formula uses {name!r}, which is not a column of the sample sheet. "
            + choices("columns", name, names)
            + (" A name with spaces or symbols goes in backticks." if needs_quotes else "")
        )
    if names.count(name) > 1:
        raise InputError(
            f"The sample sheet has {names.count(name)} columns named {name!r}. Rename all but one."
        )
    return samples[samples.columns[names.index(name)]]


def _check_present(subject: str, is_bad: np.ndarray, ids: pd.Index, fault: str) -> None:
    if is_bad.any():
        raise InputError(
            f"{subject} {fault} for {counted(int(is_bad.sum()), 'sample')}: {listed(ids[is_bad])}. Correct "
            "the sample sheet, or leave out those samples or that variable."
        )


def _check_filled(column: pd.Series, samples: pd.DataFrame, *, keeps_text: bool) -> None:
    """Refuse a missing value, and quote what stood for it. In C(x), "NA" may be North America."""
    is_missing, written = pd.isna(column.array), tuple[str, ...]()
    if is_missing.any():
        written = samples.attrs.get("missing_marks", {}).get(column.name, ())
    elif column.dtype.kind == "O":
        cells = [value.strip() if isinstance(value, str) else "-" for value in column.tolist()]
        is_missing = np.array([c in MISSING_MARKS and not (keeps_text and c == "NA") for c in cells])
        written = tuple(filter(None, dict.fromkeys(compress(cells, is_missing))))
    fault = f"has no value, only {listed(written)}," if written else "has no value"
    _check_present(f"Column {str(column.name)!r}", is_missing, column.index, fault)


def _is_numeric(column: pd.Series) -> bool:
    if column.dtype == object:
        return pd.api.types.infer_dtype(column) in _NUMERIC_KINDS
    return column.dtype.kind in "iuf"


def _numbers(name: str, column: pd.Series) -> np.ndarray:
    if column.dtype.kind not in "biuf":
        is_text = np.array([not (isinstance(v, bool) or reads_as_number(str(v))) for v in column.tolist()])
        _check_present(f"Column {name!r}", is_text, column.index, "is not a finite number")
    values = np.array(column.array, dtype=np.float64)
    _check_present(f"Column {name!r}", ~np.isfinite(values), column.index, "is not a finite number")
    return values


def _covariate(name: str, column: pd.Series) -> Covariate:
    values = _numbers(name, column)
    if could_be_groups(name, values):
        raise InputError(
            f"Column {name!r} holds the whole numbers {listed(map(label, np.unique(values)))}, which samples "
            f"share, so it could be groups or a quantity. In the formula, write C({quoted(name)}) for groups "
            f"or I({quoted(name)}) for a slope."
        )
    return Covariate(name, values[:, None])


def _factor(expression: Expression, column: pd.Series, *, is_declared: bool) -> Factor:
    """Make a factor. `is_declared` says that the user asked for groups, in the formula or by a reference."""
    name = expression.name
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if is_categorical:
        used, codes = np.unique(column.array.codes, return_inverse=True)
        categories = column.array.categories.tolist()
        levels, is_logical = [label(categories[i]) for i in used.tolist()], False
    else:
        is_numeric = _is_numeric(column)
        if is_numeric:
            _numbers(name, column)
        # NumPy's own scalars keep a float32 0.1 as written.
        values = list(column.to_numpy()) if is_numeric else column.tolist()
        labels = [value if type(value) is str else label(value) for value in values]
        value_of = dict(zip(labels, values, strict=True))
        by_value = is_numeric or column.dtype.kind == "m"
        levels = sorted(value_of, key=value_of.__getitem__) if by_value else sorted_levels(value_of)
        position = {level: i for i, level in enumerate(levels)}
        codes = np.array([position[text] for text in labels])
        is_logical = not expression.is_grouping and all(
            isinstance(v, bool | np.bool_) for v in value_of.values()
        )
    factor = Factor(name, tuple(levels), codes.astype(np.intp), is_logical)
    _check_spelling(factor, exactly=expression.is_grouping)
    if not is_declared:
        _check_not_measurement(factor, column.index, is_categorical)
    return factor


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
                f"Column {factor.name!r} holds numbers as text, most of them in one sample only. In the "
                f"formula, write I({name}) for a slope or C({name}) for groups."
            )
        return
    has_gaps = all(word.strip().casefold() in GAP_WORDS for word in words)
    if has_gaps or (is_number[factor.codes].mean() >= MOSTLY_NUMBERS and is_single.any()):
        raise InputError(
            f"Column {factor.name!r} holds numbers, except for {listed(words)} in "
            f"{listed(ids[~is_number[factor.codes]])}. Give those samples numbers or leave them out. If the "
            f"values are labels of groups, write C({name}) in the formula."
        )
