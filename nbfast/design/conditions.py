"""Under an interaction two levels differ by more than one number: their difference at chosen values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, named
from nbfast.design.columns import Sheet
from nbfast.design.design import Design
from nbfast.design.expression import Expression
from nbfast.design.terms import fill_matrix
from nbfast.design.variables import Factor, choices, label, reads_as_number

At = Mapping[str, object]


def level_difference(
    design: Design,
    factor: Factor,
    pair: tuple[Any, Any],
    at: At | None = None,
    samples: pd.DataFrame | None = None,
) -> tuple[np.ndarray, str]:
    """Return the weights of one level's design row less another's, and where that is, as " at stage = t1".

    A variable that `at` leaves out is at its reference level, or at 0.
    """
    terms = [term for term in design.terms if factor in term.factors]
    partners = {e.name: e for term in terms for e in term.expressions if e.name != factor.name}
    given = _checked({} if at is None else at, factor, partners, design)
    values = {
        name: np.zeros(2, np.intp)
        if isinstance(variable, Factor)
        else np.zeros((2, variable.values.shape[1]))
        for name, variable in design.variables.items()
    }
    values[factor.name][:], places = pair, {}
    for name, expression in partners.items():
        variable = design.variables[name]
        if isinstance(variable, Factor):
            values[name][:] = code = variable.find(given[name]) if name in given else 0
            places[name] = variable.levels[code]
        elif given.keys().isdisjoint(expression.columns):
            places[name] = "0"
        else:
            numbers = {column: _number(column, given, expression) for column in expression.columns}
            assert samples is not None
            values[name][:] = Sheet(samples).covariate(expression, numbers)
            places |= {column: label(number) for column, number in numbers.items()}
    where = " at " + ", ".join(f"{name} = {value}" for name, value in places.items()) if places else ""
    for term in terms:
        for side in 0, 1:
            if not np.all([f.codes == values[f.name][side] for f in term.factors], axis=0).any():
                raise InputError(
                    f"No sample has {factor.name} {factor.levels[pair[side]]!r}{where}. Compare the levels "
                    "where both have samples."
                )
    above, below = fill_matrix(design.terms, 2, values)
    if np.array_equal(above, below):
        raise InputError(
            f"In the design {design.formula!r} the levels do not differ{where}. Choose another value."
        )
    return above - below, where


def _checked(at: At, factor: Factor, partners: Mapping[str, Expression], design: Design) -> dict[str, object]:
    if not isinstance(at, Mapping):
        raise InputError(f"at is {at!r}. Map variables to values, as in {{'stage': 'late'}}.")
    columns = list(dict.fromkeys(column for expression in partners.values() for column in expression.columns))
    written = {e.text: e.name for e in partners.values() if e.is_grouping}
    given = {written.get(str(name), str(name)): value for name, value in at.items()}
    for name in given.keys() - set(columns):
        raise InputError(
            f"{named('at')} names {name!r}, on which the effect of {factor.name!r} does not depend in the "
            f"design {design.formula!r}. {choices('variables that it interacts with', name, columns)}"
        )
    return given


def _number(column: str, given: At, expression: Expression) -> float:
    text = str(given.get(column, ""))
    if not reads_as_number(text):
        raise InputError(
            f"{named('at')} needs a number for {column!r}, which {expression.text} reads, and has {text!r}."
        )
    return float(text)
