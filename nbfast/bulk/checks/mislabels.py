"""Which samples look like another level of a factor than their own."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nbfast.bulk.checks.distances import Regression
from nbfast.design.design import Design
from nbfast.design.terms import fill_matrix
from nbfast.design.variables import Factor
from nbfast.fitting.strata import Basis

# A margin is the logarithm of the ratio of a sample's squared distances from two levels. These bounds find
# the swaps in pasilla, airway and yeast, and seldom take a batch that the design leaves out for one.
SUSPECT, CLEAR = 0.2, 0.4
RARE = 1e-3  # the chance that labels agree this well with clusters that have nothing to do with them
MOST_LEVELS = 24  # Each costs as much as a regression.


class Likeness(NamedTuple):
    """The level that each sample looks like, and whether the levels differ enough to tell."""

    codes: np.ndarray
    can_tell: bool


def find_mislabelled(
    values: np.ndarray, design: Design, basis: Basis, factor: Factor, clean: Regression, compared: list[int]
) -> Likeness:
    """A sample keeps its level unless another fits it better, and the new labels separate the two cleanly.

    Of a factor with very many levels, only those `compared` are tried.
    """
    own, matrix = factor.codes, basis.matrix
    levels = list(range(len(factor.levels))) if len(factor.levels) <= MOST_LEVELS else compared
    if not levels:
        return Likeness(own, False)

    def rows_at(codes: np.ndarray) -> np.ndarray:
        """Give the design as it would be if the samples had other levels."""
        given = {name: v.codes if isinstance(v, Factor) else v.values for name, v in design.variables.items()}
        return (fill_matrix(design.terms, len(own), {**given, factor.name: codes}) - basis.shift) / basis.unit

    def margins(fit: Regression, rows: np.ndarray, codes: np.ndarray, tried: list[int]) -> np.ndarray:
        """For samples × levels, by how much the sample's own level fits better."""
        found = [fit.misfit(rows, rows_at(np.full(len(own), level))) for level in tried]
        logs = np.log(np.maximum([fit.misfit(rows, rows), *found], np.finfo(float).tiny))
        return np.where(codes[:, None] == tried, np.inf, (logs[1:] - logs[0]).T)

    before = margins(clean, matrix, own, levels)
    nearest = before.min(axis=1)
    is_suspect = nearest < -SUSPECT
    codes = own.copy()
    if is_suspect.any():
        proposed = np.where(is_suspect, np.take(levels, before.argmin(axis=1)), own)
        rows = rows_at(proposed)
        fit = Regression.of(values, rows, clean.used | is_suspect)
        for pair in {tuple(sorted(each)) for each in zip(own[is_suspect], proposed[is_suspect], strict=True)}:
            after = margins(fit, rows, proposed, list(pair)).min(axis=1)
            members = np.isin(own, pair) & np.isin(proposed, pair) & fit.used & fit.is_estimable
            if _separates(after[members], is_suspect[members]):
                moved = members & is_suspect & (after > CLEAR)
                codes[moved] = proposed[moved]
    judged = nearest[clean.is_estimable]
    return Likeness(codes, bool((codes != own).any() or (len(judged) and np.median(judged) > CLEAR)))


def _separates(margins: np.ndarray, is_moved: np.ndarray) -> bool:
    """Among few samples, any clusters match the labels but for one or two, so every sample must be clear."""
    from scipy.special import bdtr

    n_moved = np.count_nonzero(is_moved)
    if not 0 < 3 * n_moved <= len(margins):
        return False
    is_rare = 2 * bdtr(n_moved, len(margins), 0.5) < RARE
    return bool((np.median(margins) if is_rare else margins.min()) > CLEAR)
