"""R's treatment coding: which columns each term gets, their names and their values."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from nbfast.core.errors import InputError, listed
from nbfast.design.formula import Formula, Term, term_text
from nbfast.design.variables import Covariate, Factor, Variable

INTERCEPT = "Intercept"
R_INTERCEPT = "(Intercept)"
# 2 GB of float64: far beyond any design that can be fitted to every gene.
MAX_ENTRIES = 2**28
MAX_COLUMNS = 2**14  # With as many samples, these fill it.


@dataclass(frozen=True, eq=False)
class Part:
    """A variable within a term. A factor has columns for its levels from `first_level` on."""

    variable: Variable
    first_level: int

    def suffix(self, choice: int) -> str:
        if isinstance(self.variable, Factor):
            return self.variable.levels[choice]
        return str(choice + 1) if self.variable.values.shape[1] > 1 else ""


@dataclass(frozen=True, eq=False)
class CodedTerm:
    """The columns start:stop of one term. The intercept is the term with no variables.

    `choices` has a row for each column: the level of each factor, and the column of each covariate.
    """

    expressions: Term
    parts: tuple[Part, ...]
    start: int
    choices: np.ndarray

    @property
    def width(self) -> int:
        return len(self.choices)

    @property
    def stop(self) -> int:
        return self.start + self.width

    @property
    def factors(self) -> list[Factor]:
        return [part.variable for part in self.parts if isinstance(part.variable, Factor)]

    @property
    def main_factor(self) -> Factor | None:
        """The factor, if this term is one factor's main effect."""
        return self.factors[0] if len(self.parts) == len(self.factors) == 1 else None


def code_terms(formula: Formula, variables: Mapping[str, Variable]) -> tuple[CodedTerm, ...]:
    """Give each term its columns, without making them."""
    terms = [coded_term((), (), 0)] if formula.has_intercept else []
    has_baseline = formula.has_intercept
    earlier: list[set[str]] = [set()]
    for term in formula.terms:
        names = {expression.name for expression in term}
        parts = []
        for expression in term:
            variable, first_level = variables[expression.name], 0
            if isinstance(variable, Factor):
                # The reference level is left out when an earlier term covers the rest of this one.
                rest = names - {variable.name}
                first_level = int(has_baseline and any(rest <= other for other in earlier))
                has_baseline = True  # Without an intercept, the first factor stands in for it.
            parts.append(Part(variable, first_level))
        earlier.append(names)
        terms.append(coded_term(term, tuple(parts), terms[-1].stop if terms else 0))
    return tuple(terms)


def coded_term(term: Term, parts: tuple[Part, ...], start: int) -> CodedTerm:
    """Make a column for each combination of levels that occurs. The first part varies fastest."""
    cells = _coded_cells([part for part in parts if isinstance(part.variable, Factor)])
    widths = [part.variable.values.shape[1] for part in parts if isinstance(part.variable, Covariate)]
    if len(cells) * math.prod(widths) > MAX_COLUMNS:
        raise InputError(
            f"{term_text(term)!r} needs {len(cells) * math.prod(widths):,} coefficients, which is too many "
            "to fit. Leave out the variables with the most levels."
        )
    combined = np.array([(*cell, *columns) for cell in cells for columns in np.ndindex(*widths)], np.intp)
    places = np.argsort([isinstance(part.variable, Covariate) for part in parts], kind="stable")
    choices = combined.reshape(len(combined), len(parts))[:, np.argsort(places)]
    return CodedTerm(term, parts, start, choices[np.lexsort(choices.T)] if len(parts) > 1 else choices)


def _coded_cells(parts: Sequence[Any]) -> list[tuple[int, ...]]:
    """List the combinations of some factors' levels that get a column."""
    if len(parts) < 2:
        return list(product(*(range(part.first_level, len(part.variable.levels)) for part in parts)))
    cells = sorted(set(zip(*(part.variable.codes.tolist() for part in parts), strict=True)))
    relative = [k for k, part in enumerate(parts) if part.first_level]
    if len(relative) != 1:
        return [cell for cell in cells if all(cell[k] for k in relative)]
    # A factor within others, such as the patients of each arm, is measured against its first level there.
    (k,) = relative
    references = {(*cell[:k], *cell[k + 1 :]): cell for cell in reversed(cells)}
    return sorted(set(cells) - set(references.values()))


def fill_matrix(
    terms: Sequence[CodedTerm], n_samples: int, values: Mapping[str, np.ndarray] | None = None
) -> np.ndarray:
    """Make the samples' rows, or those of other `values`: by variable, codes of levels or rows of numbers."""
    if n_samples * terms[-1].stop > MAX_ENTRIES:
        raise InputError(
            f"The design has {terms[-1].stop:,} coefficients for {n_samples:,} samples, which is too "
            "large to fit. Leave out the variables with the most levels."
        )
    matrix = np.ones((n_samples, terms[-1].stop))
    for term in terms:
        columns = matrix[:, term.start : term.stop]
        for part, choices in zip(term.parts, term.choices.T, strict=True):
            variable = part.variable
            own = variable.codes if isinstance(variable, Factor) else variable.values
            given = own if values is None else values[variable.name]
            if isinstance(variable, Factor):
                columns[given[:, None] != choices] = 0
            else:
                with np.errstate(all="ignore"):  # The check of the whole matrix reports an overflow.
                    np.multiply(columns, given[:, choices], out=columns, where=columns != 0)
    return matrix


def coefficient_names(terms: Sequence[CodedTerm]) -> tuple[str, ...]:
    """Name the columns as DESeq2 does, but with labels as written."""
    has_intercept = not terms[0].expressions
    names: list[str] = []
    for term in terms:
        factor = term.main_factor
        if factor and has_intercept and term.parts[0].first_level and not factor.is_logical:
            names += (f"{factor.name}_{level}_vs_{factor.levels[0]}" for level in factor.levels[1:])
        else:
            for row in term.choices.tolist():
                pieces = (p.variable.name + p.suffix(i) for p, i in zip(term.parts, row, strict=True))
                names.append(".".join(pieces) or INTERCEPT)
    return unique_names(names)


def unique_names(names: Sequence[str]) -> tuple[str, ...]:
    if len(set(names)) < len(names):
        repeated = (name for name, n in Counter(names).items() if n > 1)
        raise InputError(
            f"More than one coefficient would be named {listed(repeated)}. Rename a column or a level."
        )
    return tuple(names)
