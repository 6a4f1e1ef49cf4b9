"""A design as the columns that a test is about and the null design, and which samples may trade places."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from nbfast.design.design import Design
from nbfast.design.rank import cholesky, orthonormal, outside_span, unit_columns, without


@dataclass(frozen=True, eq=False)
class Split:
    """`null` and `tested` together span the design. Samples of one stratum agree in every null factor."""

    null: np.ndarray
    tested: np.ndarray
    strata: np.ndarray

    @classmethod
    def of(cls, design: Design, contrast: np.ndarray, reduced: Design | None) -> Split:
        """Split off what the reduced design lacks, or else one column whose coefficient is the contrast."""
        if reduced is not None:
            outside = design.matrix[:, outside_span(design.matrix, reduced.matrix)]
            rest = unit_columns(without(outside, orthonormal(reduced.matrix)))
            is_new = ~cholesky(rest.T @ rest)[1]
            groups = reduced.matrix[:, _is_grouping(reduced.matrix)]
            return cls(reduced.matrix, outside[:, is_new], _strata(reduced, groups))
        pivot = len(contrast) - 1 - int(np.abs(contrast[::-1]).argmax())
        tested = design.matrix[:, [pivot]] / contrast[pivot]
        others, is_grouping = np.arange(len(contrast)) != pivot, _is_grouping(design.matrix)
        # For two levels of a factor, this adds their columns: the null design has them merged.
        null = design.matrix - tested * contrast
        groups = (null if is_grouping[pivot] else design.matrix)[:, others & is_grouping]
        return cls(np.ascontiguousarray(null[:, others]), tested, _strata(design, groups))

    def obstacle(self) -> str | None:
        """Say why the tested columns cannot be shuffled, if they cannot."""
        if not self.null.size:
            return "the design has nothing beside what is tested, not even an intercept"
        firsts = np.unique(self.strata, return_index=True)[1]
        within = unit_columns(self.tested - self.tested[firsts[self.strata]])
        if cholesky(within.T @ within)[1].any():
            return (
                "what is tested does not vary among samples that agree in the rest of the design, as with an "
                "interaction or an average of levels, so there are no labels to exchange"
            )
        return None

    def log_arrangements(self, kinds: np.ndarray | None = None) -> float:
        """Count the ways to arrange the kinds of sample within the strata. By default, the tested rows."""
        kinds = row_codes(self.tested) if kinds is None else kinds
        sizes = np.bincount(self.strata), np.unique(self.strata * len(kinds) + kinds, return_counts=True)[1]
        ways, repeats = (math.fsum(map(math.lgamma, (each + 1).tolist())) for each in sizes)
        return ways - repeats


def row_codes(matrix: np.ndarray) -> np.ndarray:
    """Number the distinct rows."""
    if not matrix.size:
        return np.zeros(len(matrix), np.intp)
    rows = np.ascontiguousarray(matrix + 0.0)  # The sum has no -0.0.
    return np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_inverse=True)[1]


def _is_grouping(matrix: np.ndarray) -> np.ndarray:
    """Mark the columns of two values, or of -1, 0 and 1. This also finds the factors of a bare matrix."""
    is_extreme = (matrix == matrix.min(axis=0)) | (matrix == matrix.max(axis=0))
    return is_extreme.all(axis=0) | (matrix == np.sign(matrix)).all(axis=0)


def _strata(design: Design, groups: np.ndarray) -> np.ndarray:
    """A factor whose levels have their own slopes is part of the null design too."""
    mixed = [term for term in design.terms if len(term.factors) < len(term.parts)]
    return row_codes(np.column_stack([groups, *(factor.codes for term in mixed for factor in term.factors)]))
