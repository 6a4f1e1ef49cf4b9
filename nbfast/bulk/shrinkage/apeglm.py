"""Shrinkage under a Cauchy prior (Zhu, Ibrahim and Love 2019), for any contrast."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from nbfast.bulk.estimates import Effects, Estimates
from nbfast.core.errors import InputError
from nbfast.core.runner import Runner
from nbfast.design.contrast import Contrast, resolve_contrast
from nbfast.design.design import Design
from nbfast.fitting.block import Block, BulkCounts
from nbfast.fitting.coefficients import LN2, infer, run_irls
from nbfast.fitting.irls import Method
from nbfast.fitting.strata import Basis, Strata
from nbfast.smooth.roots import zeroin

# All of these are apeglm's values, on the natural log scale.
OTHER_PRIOR_SD = 15
LEAST_VARIANCE, MOST_VARIANCE = 1e-6, 400
ROOT_TOLERANCE = 2.0**-13
LARGEST_SCALE = 1.0


def prior_scale(estimate: np.ndarray, error: np.ndarray) -> float:
    """Estimate the spread of the true effects behind noisy ones (Efron and Morris 1975)."""
    variance, excess = error**2, estimate**2 - error**2

    def gap(prior_variance: float) -> float:
        weights = (prior_variance + variance) ** -2.0
        return float(np.einsum("i,i", excess, weights) / weights.sum()) - prior_variance

    if gap(LEAST_VARIANCE) < 0:
        return math.sqrt(LEAST_VARIANCE)
    if gap(MOST_VARIANCE) > 0:
        return LARGEST_SCALE
    return min(math.sqrt(zeroin(gap, LEAST_VARIANCE, MOST_VARIANCE, ROOT_TOLERANCE)), LARGEST_SCALE)


def apeglm(
    data: BulkCounts,
    rows: np.ndarray,
    estimates: Estimates,
    plain: Effects,
    design: Design,
    contrast: Contrast,
    runner: Runner,
) -> Effects:
    """Find each gene's posterior mode and SD, in a design that has the contrast as a coefficient."""
    fitted = Basis.of(design.matrix).matrix
    matrix, column, unit = _with_coefficient(design, contrast)
    start = estimates.beta
    if not np.array_equal(matrix, fitted):
        start = start @ np.linalg.lstsq(matrix, fitted, rcond=None)[0].T
    has_counts = estimates.base_mean > 0
    scale = prior_scale(*(array[has_counts] * (LN2 * unit) for array in (plain.estimate, plain.error)))
    ridge = np.where(np.arange(matrix.shape[1]) == column, 0, OTHER_PRIOR_SD**-2.0)
    method = Method(ridge, cauchy_column=column, cauchy_scale=scale)
    strata = Strata.of(matrix, last=column)
    mode = data.map_distinct(runner, "shrinking", _posterior, rows, (start, estimates.alpha), strata, method)
    return Effects(mode.estimate / (LN2 * unit), mode.error / (LN2 * unit), mode.converged)


def _with_coefficient(design: Design, contrast: Contrast) -> tuple[np.ndarray, int, float]:
    """Return an equivalent design matrix, and the column whose coefficient is unit × the contrast."""
    if contrast.levels and contrast.coefficient is None:
        # As R's users would, make the baseline the reference, if that is possible and is the same comparison.
        with suppress(InputError):
            if resolve_contrast(design, contrast.levels).label == contrast.label:
                other = design.relevel(contrast.levels[0], contrast.levels[2])
                design, contrast = other, resolve_contrast(other, contrast.levels)
    sizes = np.abs(contrast.vector)
    sizes[0] *= not design.has_intercept
    if not sizes.any():
        raise InputError("The intercept is not a fold change, so it cannot be shrunk. Name another contrast.")
    basis, column = Basis.of(design.matrix), int(sizes.argmax())
    unit = float(basis.unit[column])
    weights = basis.contrast(contrast.vector) * unit
    pivot = basis.matrix[:, column] / weights[column]
    matrix = basis.matrix - np.outer(pivot, weights)
    matrix[:, column] = pivot
    return matrix, column, unit


def _posterior(
    block: Block, start: np.ndarray, alpha: np.ndarray, strata: Strata, method: Method, threads: int
) -> Effects:
    column, scale = method.cauchy_column, method.cauchy_scale
    beta = start.copy()
    converged, objective = run_irls(block, alpha, beta, strata, method, threads)

    # Coming from the plain estimate, the search stops at the outer of two modes. There may be one near 0.
    outer = np.flatnonzero(np.abs(beta[:, column]) > scale)
    if len(outer):
        inner = beta[outer]
        inner[:, column] = 0
        settled, inner_objective = run_irls(block[outer], alpha[outer], inner, strata, method, threads)
        better = settled & (inner_objective > objective[outer] + method.tolerance)
        beta[outer[better]], converged[outer[better]] = inner[better], True

    mode = beta[:, column]
    coefficient = (np.arange(strata.n_coefficients) == column).astype(np.float64)
    precision = 1 / infer(block, beta, alpha, strata, method, coefficient, threads).inverse
    precision += 2 * (scale**2 - mode**2) / (scale**2 + mode**2) ** 2
    return Effects(mode, np.where(precision > 0, precision, np.nan) ** -0.5, converged & (precision > 0))
