"""Say why a design cannot be fitted, and what can be done without changing the question."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import numpy as np

from nbfast.core.errors import counted, listed
from nbfast.design.expression import quoted
from nbfast.design.formula import term_text
from nbfast.design.rank import first_dependence
from nbfast.design.terms import CodedTerm
from nbfast.design.variables import Factor


def find_fault(terms: Sequence[CodedTerm], matrix: np.ndarray) -> str | None:
    """Give the cause and the remedy, unless the matrix of the first terms has full rank."""
    for term in terms:
        for factor in term.factors:
            if len(factor.levels) == 1:
                return f"{factor.name!r} is {factor.levels[0]!r} in every sample. Leave it out."
        if term.expressions and not term.width:
            return f"{_name(term)!r} has nothing to compare, as {_first_empty(term)}. Leave that term out."
        if len(term.expressions) > 1 and not np.isfinite(matrix[:, term.start : term.stop]).all():
            return f"{_name(term)!r} overflows. Rescale its columns."
    if columns := first_dependence(matrix):
        involved = [term for term in terms if any(term.start <= c < term.stop for c in columns)]
        return _dependence(involved, matrix[:, columns[-1]])
    return None


def empty_cells(terms: Sequence[CodedTerm]) -> Iterator[str]:
    """Name the terms that lack a combination of levels, and so its coefficient."""
    for term in terms:
        if len(term.factors) > 1 and (empty := _first_empty(term)):
            yield f"{_name(term)!r} has coefficients only for the combinations that occur: {empty}, for one."


def no_replicates(terms: Sequence[CodedTerm]) -> str:
    """Blame a term for a design with as many coefficients as samples."""
    term = max(reversed(terms), key=lambda term: (len(term.expressions), term.width))
    return f"{_name(term)!r} uses up the samples, with {counted(term.width, 'coefficient')}."


def _dependence(involved: Sequence[CodedTerm], column: np.ndarray) -> str:
    *earlier, term = involved
    factors = {factor.name: factor for each in involved for factor in each.factors}
    for pair in combinations(factors.values(), 2):
        if not set(pair) <= set(term.factors) and (nesting := _nesting(*pair)):
            return nesting
    others = [other for other in earlier if other.expressions]
    if not others and all(isinstance(part.variable, Factor) and not part.first_level for part in term.parts):
        return f"the columns of {_name(term)!r} add up to the intercept. Start the formula with '0 +'."
    if empty := _first_empty(term, at_reference=True):  # Any other only loses its own column.
        return (
            f"{_name(term)!r} is measured against the reference levels, and {empty}. Choose reference "
            "levels that occur with every level of the other factor, or join these columns into one."
        )
    if others:
        return (
            f"the effect of {_name(term)!r} cannot be told apart from that of {listed(map(_name, others))}, "
            "since their columns are linearly dependent. Leave out one that is not the effect to be tested, "
            "which the others then allow for."
        )
    if term.width == 1 and column.min() == column.max():
        return f"{_name(term)!r} is {column[0]:g} in every sample. Leave it out."
    return f"{_name(term)!r} varies too little, overall or within a group, to have a slope. Leave it out."


def _nesting(first: Factor, second: Factor) -> str | None:
    outer, inner = sorted([first, second], key=lambda factor: len(factor.levels))
    n_pairs = len(np.unique(inner.codes * len(outer.levels) + outer.codes))
    if n_pairs == len(outer.levels):
        return (
            f"{first.name!r} and {second.name!r} split the samples into the same groups, so no design can "
            "tell their effects apart. With one left out, the other's coefficients hold both effects."
        )
    if len(inner.levels) == len(inner.codes):
        return f"{inner.name!r} is different in every sample, which leaves nothing to compare. Leave it out."
    if n_pairs == len(inner.levels):
        group, unit = quoted(outer.name), quoted(inner.name)
        return (
            f"{inner.name!r} is nested in {outer.name!r} (each of its levels lies within one level of that). "
            f"To test a variable x that changes within each {inner.name}, write "
            f"'~ {group} + {group}:{unit} + {group}:x', or '~ {unit} + x' for one effect in all. To test "
            f"{outer.name} itself, first add up the samples of each {inner.name} with pseudobulk."
        )
    return None


def _first_empty(term: CodedTerm, *, at_reference: bool = False) -> str | None:
    factors = term.factors
    present = set(zip(*(factor.codes.tolist() for factor in factors), strict=True))
    for cell in product(*(range(len(factor.levels)) for factor in factors)):
        if factors and cell not in present and (0 in cell or not at_reference):
            levels = (f"{f.name} {f.levels[code]!r}" for f, code in zip(factors, cell, strict=True))
            return f"no sample has {' and '.join(levels)}"
    return None


def _name(term: CodedTerm) -> str:
    return term_text(term.expressions) or "the intercept"
