"""R's treatment coding: which columns each term gets, their names and their values."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from nbfast.bulk.design.formula import Formula, Term
from nbfast.bulk.design.variables import Covariate, Factor, Variable
from nbfast.core.errors import InputError, listed

INTERCEPT = "Intercept"
R_INTERCEPT = "(Intercept)"
# 2 GB of float64: far beyond any design that can be fitted to every gene.
MAX_ENTRIES = 2**28


@dataclass(frozen=True, eq=False)
class Part:
    """A variable within a term. A factor has a column for each level from `first_level` on."""

    variable: Variable
    first_level: int

    @property
    def suffixes(self) -> Sequence[str]:
        if isinstance(self.variable, Factor):
            return self.variable.levels[self.first_level :]
        n_columns = self.variable.values.shape[1]
        return [str(i + 1) for i in range(n_columns)] if n_columns > 1 else [""]


@dataclass(frozen=True, eq=False)
class Block:
    """The columns start:stop of one term. The intercept is the term with no variables."""

    term: Term
    parts: tuple[Part, ...]
    start: int
    stop: int

    @property
    def width(self) -> int:
        return self.stop - self.start

    @property
    def main_factor(self) -> Factor | None:
        """The factor, if this term is one factor's main effect."""
        variable = self.parts[0].variable if len(self.parts) == 1 else None
        return variable if isinstance(variable, Factor) else None


def lay_out(formula: Formula, variables: Mapping[str, Variable]) -> tuple[Block, ...]:
    """Give each term its columns, without making them."""
    blocks = [Block((), (), 0, 1)] if formula.has_intercept else []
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
        start = blocks[-1].stop if blocks else 0
        blocks.append(Block(term, tuple(parts), start, start + math.prod(len(p.suffixes) for p in parts)))
    return tuple(blocks)


def fill_matrix(blocks: Sequence[Block], n_samples: int) -> np.ndarray:
    if n_samples * blocks[-1].stop > MAX_ENTRIES:
        raise InputError(
            f"The design has {blocks[-1].stop:,} coefficients for {n_samples:,} samples, which is too "
            "large to fit. Leave out the variables with the most levels."
        )
    matrix = np.zeros((n_samples, blocks[-1].stop))
    for block in blocks:
        # A sample's levels pick a column; covariates spread it over theirs. The first part varies fastest.
        is_coded = np.ones(n_samples, dtype=bool)
        column = np.full(n_samples, block.start)
        spread = [(0, np.ones(n_samples))]
        stride = 1
        for part in block.parts:
            if isinstance(part.variable, Covariate):
                with np.errstate(all="ignore"):  # The check of the whole matrix reports an overflow.
                    spread = [
                        (shift + i * stride, values * more)
                        for i, more in enumerate(part.variable.values.T)
                        for shift, values in spread
                    ]
            else:
                is_coded &= part.variable.codes >= part.first_level
                column += (part.variable.codes - part.first_level) * stride
            stride *= len(part.suffixes)
        rows = is_coded.nonzero()[0]
        for shift, values in spread:
            matrix[rows, column[rows] + shift] = values[rows]
    return matrix


def coefficient_names(blocks: Sequence[Block]) -> tuple[str, ...]:
    """Name the columns as DESeq2 does, but with labels as written."""
    has_intercept = not blocks[0].term
    names: list[str] = []
    for block in blocks:
        factor = block.main_factor
        if factor and has_intercept and block.parts[0].first_level and not factor.is_logical:
            names += (f"{factor.name}_{level}_vs_{factor.levels[0]}" for level in factor.levels[1:])
        else:
            pieces = [[part.variable.name + suffix for suffix in part.suffixes] for part in block.parts]
            names += (".".join(chosen[::-1]) or INTERCEPT for chosen in product(*pieces[::-1]))
    return unique_names(names)


def unique_names(names: Sequence[str]) -> tuple[str, ...]:
    if len(set(names)) < len(names):
        repeated = (name for name, n in Counter(names).items() if n > 1)
        raise InputError(
            f"More than one coefficient would be named {listed(repeated)}. Rename a column or a level."
        )
    return tuple(names)
