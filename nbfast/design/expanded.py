"""The design with a column for every level, under which a normal prior treats all levels alike."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nbfast.core.errors import InputError
from nbfast.design.design import Design
from nbfast.design.terms import MAX_ENTRIES, CodedTerm, Part, coded_term, coefficient_names, fill_matrix

_REMEDY = "shrink='apeglm' and shrink='ashr' work with any design."


class PriorGroup(NamedTuple):
    """Expanded columns that share a prior variance: the mean of those matched to each standard contrast."""

    columns: np.ndarray
    contrasts: np.ndarray  # One per row.


@dataclass(frozen=True, eq=False)
class Expanded:
    """An expanded design. It is not of full rank, so it can only be fitted with a prior."""

    matrix: np.ndarray  # the intercept, an indicator for every level of every factor, and the numbers
    names: tuple[str, ...]
    to_standard: np.ndarray  # A standard contrast c becomes c @ to_standard.
    prior_groups: tuple[PriorGroup, ...]  # one for each factor and each numeric column


def expand_design(design: Design) -> Expanded:
    """Give the reference levels columns of their own."""
    _check_expandable(design)
    n_standard = len(design.names)
    to_standard = np.zeros((n_standard, n_standard + len(design.factors)))
    to_standard[0, 0] = 1
    terms, groups = [design.terms[0]], []
    for term in design.terms[1:]:
        start = terms[-1].stop
        stop = start + term.width + bool(term.main_factor)
        terms.append(coded_term(term.expressions, (Part(term.parts[0].variable, 0),), start))
        to_standard[term.start : term.stop, stop - term.width : stop] = np.eye(term.width)
        if term.main_factor:
            to_standard[0, start] = 1
            to_standard[term.start : term.stop, start] = -1
            groups.append(PriorGroup(np.arange(start, stop), _all_pairs(term, n_standard)))
        else:
            for i in range(term.width):
                groups.append(PriorGroup(np.array([start + i]), np.eye(1, n_standard, term.start + i)))
    matrix = fill_matrix(terms, len(design.matrix))
    matrix.flags.writeable = to_standard.flags.writeable = False
    return Expanded(matrix, coefficient_names(terms), to_standard, tuple(groups))


def _all_pairs(term: CodedTerm, n_standard: int) -> np.ndarray:
    """Make the standard contrast of each level of a factor against each earlier one."""
    n_pairs = term.width * (term.width + 1) // 2
    if n_pairs * n_standard > MAX_ENTRIES:
        raise InputError(
            f"The normal prior compares every pair of levels, and {term.expressions[0].name!r} has too many: "
            f"{n_pairs:,} pairs. {_REMEDY}"
        )
    earlier, later = np.triu_indices(term.width + 1, k=1)
    contrasts = np.zeros((n_pairs, n_standard))
    contrasts[np.arange(n_pairs), term.start + later - 1] = 1
    rows = np.flatnonzero(earlier)  # The reference level has no column.
    contrasts[rows, term.start + earlier[rows] - 1] = -1
    return contrasts


def _check_expandable(design: Design) -> None:
    if design.formula is None:
        need = "a formula, since a design matrix does not say which columns are levels of one factor"
    elif design.has_interactions:
        need = f"a design without interactions, unlike {design.formula!r}. Join the factors into one column"
    elif not design.has_intercept:
        need = f"an intercept, which {design.formula!r} lacks. Remove the 0 or -1 from the formula"
    else:
        return
    raise InputError(f"The normal prior needs {need}. {_REMEDY}")
