"""Linear dependence among the columns of a design."""

from __future__ import annotations

import numpy as np

# R's test: a column is dependent if removing the earlier ones leaves less than this share of its norm.
RANK_TOLERANCE = 1e-7
# Cells' designs are never formed, so their test is on sums of squares, which have fewer digits.
GRAM_TOLERANCE = 1e-12
# Cholesky is faster than QR but works with squares, so it is trusted only far above the tolerance.
CLEARLY_INDEPENDENT = 1e-3
# In a dependence among unit columns, a smaller weight than this share of the largest is rounding.
NEGLIGIBLE_WEIGHT = 1e-6
# A sample whose leverage is within this of 1 has a coefficient to itself, and no residual.
NO_FREEDOM = 1e-8


def first_dependence(matrix: np.ndarray) -> list[int]:
    """Find the first column that earlier ones determine. List those, then it; nothing at full rank."""
    unit = unit_columns(matrix[:, : len(matrix) + 1])
    try:
        if np.linalg.cholesky(unit.T @ unit).diagonal().min() > CLEARLY_INDEPENDENT:
            return []
    except np.linalg.LinAlgError:
        pass  # Singular, or nearly so: QR decides.
    r = np.asarray(np.linalg.qr(unit, mode="r"))
    small = np.flatnonzero(np.abs(r.diagonal()) < RANK_TOLERANCE)
    column = int(small[0]) if len(small) else len(r)
    if column == unit.shape[1]:
        return []
    weights = np.abs(np.linalg.solve(r[:column, :column], r[:column, column]))
    return [*np.flatnonzero(weights > NEGLIGIBLE_WEIGHT * weights.max(initial=0)).tolist(), column]


def outside_span(columns: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Mark the columns that are not combinations of those of a full-rank matrix."""
    return np.linalg.norm(without(unit_columns(columns), orthonormal(matrix)), axis=0) >= RANK_TOLERANCE


def orthonormal(matrix: np.ndarray) -> np.ndarray:
    """Give an orthonormal basis for the columns of a full-rank matrix."""
    return np.linalg.qr(unit_columns(matrix))[0]


def without(columns: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Remove an orthonormal basis from some columns, by least squares."""
    return columns - basis @ (basis.T @ columns)


def unit_columns(matrix: np.ndarray) -> np.ndarray:
    # Dividing by the largest entry first keeps the squares in range, whatever a covariate's units.
    largest = np.maximum(matrix.max(axis=0), -matrix.min(axis=0))
    unit = matrix / np.where(largest > 0, largest, 1)
    unit /= np.maximum(np.sqrt(np.einsum("ij,ij->j", unit, unit)), 1)
    return unit


def cholesky(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the Cholesky factor, with 1 on the diagonal of the dependent columns, and mark those."""
    factor, is_dependent = np.zeros_like(gram), np.zeros(len(gram), bool)
    for k in range(len(gram)):
        left = gram[k:, k] - np.einsum("ij,j->i", factor[k:, :k], factor[k, :k])
        is_dependent[k] = not left[0] > GRAM_TOLERANCE * gram[k, k]
        if is_dependent[k]:
            factor[k, k] = 1
        else:
            factor[k:, k] = left / np.sqrt(left[0])
    return factor, is_dependent
