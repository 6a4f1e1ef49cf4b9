"""Say why a design cannot be fitted, and find one that can."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product, takewhile

import numpy as np

from nbfast.bulk.design.formula import Formula, Term, parse_formula, term_text, write_formula
from nbfast.bulk.design.matrix import Block, fill_matrix, lay_out
from nbfast.bulk.design.rank import first_dependence
from nbfast.bulk.design.variables import Factor, Variable
from nbfast.core.errors import InputError, counted, listed

# Each try builds and factors a matrix, and an error should not keep the user waiting.
MAX_REPAIRS = 20


@dataclass(frozen=True)
class Fault:
    """What is wrong, and the terms of which one has to go."""

    reason: str
    suspects: Sequence[Block]


def matrix_or_fault(blocks: Sequence[Block], n_samples: int) -> np.ndarray | Fault:
    """Build the design matrix if it has full rank."""
    for block in blocks:
        for expression, part in zip(block.term, block.parts, strict=True):
            if isinstance(part.variable, Factor) and len(part.variable.levels) == 1:
                reason = f"{expression.name!r} is {part.variable.levels[0]!r} in every sample."
                return Fault(reason, [Block((expression,), (part,), 0, 0)])
    # More columns than samples are bound to be dependent, so a term far beyond that is never built.
    built = list(takewhile(lambda block: max(block.start, block.width) <= n_samples, blocks))
    if built:
        matrix = fill_matrix(built, n_samples)
        for block in built:
            if len(block.term) > 1 and not np.isfinite(matrix[:, block.start : block.stop]).all():
                return Fault(f"{_name(block)!r} overflows. Rescale its columns.", [block])
        if columns := first_dependence(matrix):
            involved = [block for block in built if any(block.start <= c < block.stop for c in columns)]
            return _dependence(involved, matrix[:, columns[-1]])
        if len(built) == len(blocks):
            return matrix
    block = blocks[len(built)]
    too_wide = f"{_name(block)!r} needs {block.width:,} coefficients, for {counted(n_samples, 'sample')}."
    return Fault(_empty_cell(block) or too_wide, [block])


def no_replicates(blocks: Sequence[Block]) -> Fault:
    """Blame a term for a design with as many coefficients as samples."""
    block = max(reversed(blocks), key=lambda block: (len(block.term), block.width))
    return Fault(
        f"{_name(block)!r} uses up the samples, with {counted(block.width, 'coefficient')}.", [block]
    )


def suggestion(formula: Formula, variables: Mapping[str, Variable], n_samples: int, fault: Fault) -> str:
    """Simplify the formula until it has full rank and replicates, and offer it in a sentence."""
    wanted = formula.variables[-1].name if formula.variables else ""
    for _ in range(MAX_REPAIRS):
        if not formula.terms:
            break
        try:
            formula = parse_formula(_repaired(formula, fault, wanted))
        except InputError:  # Written out term by term, it is too long.
            break
        blocks = lay_out(formula, variables)
        outcome = matrix_or_fault(blocks, n_samples)
        if not isinstance(outcome, Fault) and blocks[-1].stop < n_samples:
            return f"A design that works is {formula.text!r}" + (
                "." if formula.terms else ", which compares nothing."
            )
        fault = outcome if isinstance(outcome, Fault) else no_replicates(blocks)
    return "Use fewer terms, or more samples."


def _repaired(formula: Formula, fault: Fault, wanted: str) -> str:
    """Drop the term that costs least. By convention the last variable is the one of interest, so it stays."""
    suspects = [block for block in fault.suspects if block.term]
    if len(suspects) == 1 < len(fault.suspects) and _codes_every_cell(suspects[0]):
        return write_formula(formula.terms, has_intercept=False)
    dropped = min(
        reversed(suspects), key=lambda block: (-len(block.term), block.term[0].name == wanted, block.width)
    ).term
    terms: list[Term] = []
    for term in formula.terms:
        if not set(dropped) <= set(term):
            terms.append(term)
        else:  # The other variables of a lost interaction stay, as main effects.
            terms += ((variable,) for variable in term if (variable,) != dropped)
    return write_formula(list(dict.fromkeys(terms)), formula.has_intercept or not terms)


def _codes_every_cell(block: Block) -> bool:
    return all(isinstance(part.variable, Factor) and part.first_level == 0 for part in block.parts)


def _dependence(involved: Sequence[Block], column: np.ndarray) -> Fault:
    *earlier, block = involved
    if empty := _empty_cell(block):
        return Fault(empty, [block])
    others = [other for other in earlier if other.term]
    if not others:
        if _codes_every_cell(block):
            return Fault(f"the columns of {_name(block)!r} add up to the intercept.", involved)
        if block.width == 1 and column.min() == column.max():
            return Fault(f"{_name(block)!r} is {column[0]:g} in every sample.", [block])
        return Fault(
            f"{_name(block)!r} varies too little, overall or within a group, to have a slope.", [block]
        )
    for other in others:
        if nesting := _nesting(other.main_factor, block.main_factor):
            return Fault(f"{nesting}, so their effects cannot be told apart.", [other, block])
    reason = f"the effect of {_name(block)!r} cannot be told apart from that of {listed(map(_name, others))}"
    return Fault(f"{reason}, since their columns are linearly dependent.", involved)


def _nesting(first: Factor | None, second: Factor | None) -> str | None:
    if first is None or second is None:
        return None
    outer, inner = sorted([first, second], key=lambda factor: len(factor.levels))
    n_pairs = len(np.unique(inner.codes * len(outer.levels) + outer.codes))
    if n_pairs == len(outer.levels):
        return f"{first.name!r} and {second.name!r} split the samples into the same groups"
    if n_pairs == len(inner.levels):
        return (
            f"{inner.name!r} is nested in {outer.name!r} (each of its levels lies within one level of that)"
        )
    return None


def _empty_cell(block: Block) -> str | None:
    factors = [part.variable for part in block.parts if isinstance(part.variable, Factor)]
    if len(factors) < 2:
        return None
    present = set(zip(*(factor.codes.tolist() for factor in factors), strict=True))
    cells = product(*(range(len(factor.levels)) for factor in factors))
    empty = next((cell for cell in cells if cell not in present), None)
    if empty is None:
        return None
    where = " and ".join(f"{f.name} {f.levels[code]!r}" for f, code in zip(factors, empty, strict=True))
    return (
        f"{_name(block)!r} needs samples in every combination of levels, and none has {where}. To compare "
        "the combinations that exist, join these columns into one factor."
    )


def _name(block: Block) -> str:
    return term_text(block.term) or "the intercept"
