"""How far each sample is from what the design and the other samples predict."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nbfast.core.runner import split_evenly
from nbfast.design.rank import GRAM_TOLERANCE, NEGLIGIBLE_WEIGHT, NO_FREEDOM

LEAST_MEAN = 20  # Below this a gene's distance is mostly counting noise.
FEWEST_GENES = 200  # Shallow data give their best genes, whatever the mean.
USELESS_GENES = 30  # With fewer, chance alone would make outliers.
OUTLYING = 2  # times the median sample's distance
# A bad sample drags its group's mean along, and so gives the others up to 0.7 of its own distance.
NEAR_WORST = 0.8
FEWEST_RESIDUALS = 3  # With fewer degrees of freedom, no sample can be twice as far as the median.
ROUNDING = 1e-6  # A smaller distance is that of a sample from its own copy.
VALUES_PER_PIECE = 500_000


@dataclass(frozen=True, eq=False)
class Regression:
    """Least squares of each gene on a design, from the samples that are `used`."""

    used: np.ndarray
    inverse: np.ndarray  # of X'X
    leverage: np.ndarray  # x' inverse x, also for the samples that are not used
    is_estimable: np.ndarray
    squares: np.ndarray  # each sample's sum of squared residuals
    beta_beta: np.ndarray  # the cross-products over genes: coefficients × coefficients
    beta_residual: np.ndarray  # and coefficients × samples

    @classmethod
    def of(cls, values: np.ndarray, matrix: np.ndarray, used: np.ndarray) -> Regression:
        gram, norms = matrix[used].T @ matrix[used], np.linalg.norm(matrix, axis=0)
        norms[norms == 0] = 1
        units = np.outer(norms, norms)
        inverse = np.linalg.pinv(gram / units, GRAM_TOLERANCE, hermitian=True) / units
        solver, (n_samples, p) = matrix @ inverse, matrix.shape
        squares, beta_beta, beta_residual = np.zeros(n_samples), np.zeros((p, p)), np.zeros((p, n_samples))
        for piece in split_evenly(len(values), VALUES_PER_PIECE // n_samples):
            beta = values[piece] @ (solver * used[:, None])
            residuals = values[piece] - beta @ matrix.T
            squares += np.einsum("gs,gs->s", residuals, residuals)
            beta_beta += beta.T @ beta
            beta_residual += beta.T @ residuals
        leverage = np.einsum("sk,sk->s", solver, matrix)
        is_estimable = (np.abs(solver @ gram - matrix) < NEGLIGIBLE_WEIGHT * norms).all(axis=1)
        is_estimable &= ~used | (leverage < 1 - NO_FREEDOM)
        return cls(used, inverse, leverage, is_estimable, squares, beta_beta, beta_residual)

    def distances(self) -> np.ndarray:
        """Give the RMS of the standardized residuals, as a ratio to the median of the samples used."""
        variance = np.where(
            self.is_estimable, np.where(self.used, 1 - self.leverage, 1 + self.leverage), np.nan
        )
        sizes = np.sqrt(self.squares / variance)
        typical = np.median(sizes[self.used & self.is_estimable])
        return sizes / typical if typical > ROUNDING else np.full(len(sizes), np.nan)

    @property
    def residual_df(self) -> int:
        return round(float((1 - self.leverage[self.used]).sum()))

    def misfit(self, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Standardize each sample's squared distance from what the other samples predict for another row."""
        with np.errstate(divide="ignore", invalid="ignore"):
            own = np.where(self.is_estimable, self.used / (1 - self.leverage * self.used), np.nan)
        move, solved = rows - matrix, rows @ self.inverse
        shared = np.einsum("sk,sk->s", solved, matrix)
        stretch = 1 + own * shared
        squares = stretch**2 * self.squares + np.einsum(
            "sk,sk->s", move, move @ self.beta_beta - 2 * stretch[:, None] * self.beta_residual.T
        )
        return squares / (1 + np.einsum("sk,sk->s", solved, rows) + own * shared**2)


class Distances(NamedTuple):
    """NaN is for a sample that no other predicts. `clean` is without outliers, if the rest predict them."""

    distance: np.ndarray
    is_outlier: np.ndarray
    clean: Regression


def well_counted(means: np.ndarray) -> np.ndarray:
    next_best = np.sort(means)[-FEWEST_GENES - 1] if len(means) > FEWEST_GENES else 0
    return np.flatnonzero(means > min(LEAST_MEAN, next_best))


def find_distant(values: np.ndarray, matrix: np.ndarray) -> Distances:
    """Set the worst samples aside in turn, so that they neither hide others nor put the blame on them."""
    is_outlier, distance = np.zeros(len(matrix), bool), np.full(len(matrix), np.nan)
    fit = clean = Regression.of(values, matrix, ~is_outlier)
    if fit.residual_df < FEWEST_RESIDUALS:
        return Distances(distance, is_outlier, clean)
    while True:
        distance = np.where(is_outlier, distance, fit.distances())
        left = np.where(is_outlier, 0, np.nan_to_num(distance))
        if left.max() < OUTLYING or fit.residual_df < FEWEST_RESIDUALS:
            return Distances(distance, distance >= OUTLYING, clean)
        is_outlier = is_outlier | (left >= max(OUTLYING, NEAR_WORST * left.max()))
        fit = Regression.of(values, matrix, ~is_outlier)
        if fit.is_estimable[is_outlier].all():
            clean = fit
        if not fit.residual_df:
            return Distances(distance, is_outlier, clean)
