"""The design with a column for every level, under which a normal prior treats all levels alike."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nbfast.core.errors import InputError
from nbfast.design.design import Design
from nbfast.design.terms import MAX_ENTRIES, Block, Part, block_of, coefficient_names, fill_matrix

_REMEDY = "shrink='apeglm' and shrink='ashr' work with any design."


class PriorGroup(NamedTuple):
    """Expanded columns that share a prior variance: the mean of those matched to each standard contrast."""

    columns: np.ndarray
    contrasts: np.ndarray  # One per row.


@dataclass(frozen=True, eq=False)
class Expanded:
    """An expanded design. It is not of full rank, so it can only be fitted with a prior.

    Attributes
    ----------
    matrix
        The intercept, an indicator for every level of every factor, and the numeric columns.
    names
        The columns' names.
    to_standard
        Maps expanded coefficients to standard ones, so a standard contrast c becomes ``c @ to_standard``.
    prior_groups
        One for each factor and each numeric column.
    """

    matrix: np.ndarray
    names: tuple[str, ...]
    to_standard: np.ndarray
    prior_groups: tuple[PriorGroup, ...]


def expand_design(design: Design) -> Expanded:
    """Give the reference levels columns of their own."""
    _check_expandable(design)
    n_standard = len(design.names)
    to_standard = np.zeros((n_standard, n_standard + len(design.factors)))
    to_standard[0, 0] = 1
    blocks, groups = [design.blocks[0]], []
    for block in design.blocks[1:]:
        start = blocks[-1].stop
        stop = start + block.width + bool(block.main_factor)
        blocks.append(block_of(block.term, (Part(block.parts[0].variable, 0),), start))
        to_standard[block.start : block.stop, stop - block.width : stop] = np.eye(block.width)
        if block.main_factor:
            to_standard[0, start] = 1
            to_standard[block.start : block.stop, start] = -1
            groups.append(PriorGroup(np.arange(start, stop), _all_pairs(block, n_standard)))
        else:
            for i in range(block.width):
                groups.append(PriorGroup(np.array([start + i]), np.eye(1, n_standard, block.start + i)))
    matrix = fill_matrix(blocks, len(design.matrix))
    matrix.flags.writeable = to_standard.flags.writeable = False
    return Expanded(matrix, coefficient_names(blocks), to_standard, tuple(groups))


def _all_pairs(block: Block, n_standard: int) -> np.ndarray:
    """Make the standard contrast of each level of a factor against each earlier one."""
    n_pairs = block.width * (block.width + 1) // 2
    if n_pairs * n_standard > MAX_ENTRIES:
        raise InputError(
            f"The normal prior compares every pair of levels, and {block.term[0].name!r} has too many: "
            f"{n_pairs:,} pairs. {_REMEDY}"
        )
    earlier, later = np.triu_indices(block.width + 1, k=1)
    contrasts = np.zeros((n_pairs, n_standard))
    contrasts[np.arange(n_pairs), block.start + later - 1] = 1
    rows = np.flatnonzero(earlier)  # The reference level has no column.
    contrasts[rows, block.start + earlier[rows] - 1] = -1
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
