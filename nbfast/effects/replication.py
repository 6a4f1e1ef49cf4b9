"""Refuse a test that would count a group's many rows as replicates of its effect."""

from __future__ import annotations

import numpy as np

from nbfast.core.errors import InputError, listed, log
from nbfast.data.groups import crossed
from nbfast.design.expression import Expression
from nbfast.design.formula import term_text
from nbfast.design.random_terms import MOST_TERMS, RandomTerm, Written
from nbfast.design.variables import Factor, Variable
from nbfast.effects.fit_state import Model

MANY_ROWS = 5  # at each level within a group, for the typical row
MANY_FOR_A_SLOPE = 30


def check_replication(model: Model, weights: np.ndarray) -> None:
    """`weights` has a row for each contrast that is tested."""
    for coded in model.design.terms:
        if not weights[:, coded.start : coded.stop].any():
            continue
        variables = {e: part.variable for e, part in zip(coded.expressions, coded.parts, strict=True)}
        levels = {expression: _levels(variable) for expression, variable in variables.items()}
        for term in model.terms:
            within = [e for e, codes in levels.items() if not _is_constant(codes, term.codes)]
            if not within:
                continue
            tested = crossed(*(levels[expression] for expression in within))
            if any(_covers(other, term, within, tested) for other in model.terms):
                continue
            cells = crossed(term.codes, tested)
            n_rows, name = np.median(np.bincount(cells)[cells]), term_text(term.written.groups)
            is_slope = len(within) == 1 and not isinstance(variables[within[0]], Factor)
            groups = (*term.written.groups, *within)
            needed = Written(term.written.groups, within[0]) if is_slope else Written(groups, None)
            remedy = _formula_with(model, term, needed)
            if n_rows >= MANY_ROWS:
                raise InputError(
                    f"{listed(e.name for e in within)} varies within each {name}, with about {n_rows:,.0f} "
                    f"rows at each level. Those rows share more than their {name}, so the test would count "
                    f"them as replicates and call far too many genes. {remedy}"
                )
            if is_slope and np.median(np.bincount(term.codes)) >= MANY_FOR_A_SLOPE:
                log.warning(
                    f"The test takes the slope of {within[0].name!r} to be the same in every {name}. To let "
                    f"it differ: {remedy}"
                )


def _levels(variable: Variable) -> np.ndarray:
    return (
        variable.codes
        if isinstance(variable, Factor)
        else np.unique(variable.values[:, 0], return_inverse=True)[1]
    )


def _is_constant(codes: np.ndarray, groups: np.ndarray) -> bool:
    return bool(crossed(groups, codes).max() == groups.max())


def _covers(other: RandomTerm, term: RandomTerm, within: list[Expression], tested: np.ndarray) -> bool:
    """Whether the effect is replicated over another term's groups, which are no fewer."""
    if other.n_levels < term.n_levels:
        return False
    if other.written.slope is None:
        return _is_constant(tested, other.codes)
    return {column for each in within for column in each.columns} == set(other.written.slope.columns)


def _formula_with(model: Model, term: RandomTerm, needed: Written) -> str:
    formula = model.formula
    if len(formula.random) < MOST_TERMS:
        return f"Write {formula._replace(random=(*formula.random, needed)).text!r}."
    return (
        f"Write {formula._replace(random=(term.written, needed)).text!r}, with any other grouping as a fixed "
        "term, since a model has two random terms at most."
    )
