"""The design: a full-rank matrix, the names of its columns, and the variables they came from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, counted, either, listed
from nbfast.design.diagnosis import find_fault
from nbfast.design.formula import Formula, parse_formula
from nbfast.design.rank import first_dependence
from nbfast.design.terms import CodedTerm, code_terms, coefficient_names, fill_matrix, unique_names
from nbfast.design.variables import MOST_CHOICES, Factor, Variable, choices


@dataclass(frozen=True, eq=False)
class Design:
    """The model that is fitted to every gene.

    It has a read-only `matrix` of samples by coefficients, their `names`, and any `formula`.
    """

    matrix: np.ndarray = field(repr=False)
    names: tuple[str, ...]
    formula: str | None = None
    variables: Mapping[str, Variable] = field(default_factory=dict, repr=False)
    terms: tuple[CodedTerm, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        self.matrix.flags.writeable = False

    @property
    def has_intercept(self) -> bool:
        """Whether the first column is the intercept."""
        return not self.terms[0].expressions if self.terms else bool((self.matrix[:, 0] == 1).all())

    @property
    def has_interactions(self) -> bool:
        """Whether a term has more than one variable."""
        return any(len(term.expressions) > 1 for term in self.terms)

    @property
    def factors(self) -> dict[str, Factor]:
        """The variables that are groups, by column name."""
        return {name: variable for name, variable in self.variables.items() if isinstance(variable, Factor)}

    @property
    def is_two_groups(self) -> bool:
        """Whether the only variable is a factor with two levels."""
        return len(self.variables) == 1 and [len(f.levels) for f in self.factors.values()] == [2]

    def factor(self, name: object) -> Factor:
        """Look a factor up by its column, or as the formula writes it."""
        if self.formula is None:
            raise InputError(
                f"A design given as a matrix has no factors, so {str(name)!r} cannot be used as one. Use the "
                f"coefficients {listed(self.names, MOST_CHOICES)}."
            )
        written = {e.text: e.name for term in self.terms for e in term.expressions}
        variable = self.variables.get(str(name)) or self.variables.get(written.get(str(name), ""))
        if isinstance(variable, Factor):
            return variable
        if variable:
            raise InputError(
                f"{variable.name!r} is numeric in the design {self.formula!r}, so it has no levels. Test its "
                f"slope {either('by the name of its coefficient', 'with --coefficient')}, or make groups of "
                "a column x with C(x) in the formula."
            )
        known = choices("factors", str(name), self.factors)
        raise InputError(f"{str(name)!r} is not a factor of the design {self.formula!r}. {known}")

    def describe(self) -> list[str]:
        """Give a line for each variable: its type, and its levels and reference level or its range."""
        if self.formula is None:
            return [f"matrix with {counted(len(self.names), 'column')} ({listed(self.names)})"]
        return [variable.describe() for variable in self.variables.values()]

    def relevel(self, factor: str, level: object) -> Design:
        """Make the same design with another reference level for one factor."""
        changed = self.factor(factor).relevel(level)
        variables = {**self.variables, changed.name: changed}
        return from_formula(parse_formula(self.formula), variables, len(self.matrix))

    def for_samples(self, kept: np.ndarray) -> str | pd.DataFrame:
        """Give the design as `deseq` takes it, for some of its samples."""
        return self.formula or pd.DataFrame(self.matrix[kept], columns=list(self.names))


def from_formula(formula: Formula, variables: Mapping[str, Variable], n_samples: int) -> Design:
    terms = code_terms(formula, variables)
    # More columns than samples are bound to be dependent, so the terms far beyond that are never built.
    built = [term for term in terms if term.start <= n_samples]
    matrix = fill_matrix(built, n_samples)
    if fault := find_fault(built, matrix):
        raise InputError(f"The design {formula.text!r} cannot be fitted: {fault}")
    return Design(matrix, coefficient_names(terms), formula.text, variables, terms)


def from_matrix(matrix: np.ndarray, names: Sequence[str]) -> Design:
    """Take over a finite, C-contiguous float64 matrix."""
    names = unique_names(names)
    if columns := first_dependence(matrix):
        *others, culprit = (names[column] for column in columns)
        fault = f"a linear combination of {listed(others)}" if others else "all zero"
        raise InputError(f"The design matrix cannot be fitted: column {culprit!r} is {fault}. Remove it.")
    return Design(matrix, names)
