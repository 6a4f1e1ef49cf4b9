"""Adaptive shrinkage (Stephens 2017): a prior that mixes centred normals, as DESeq2 asks it of ashr.

Long sums go through einsum, since BLAS rounds differently for each thread count.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from nbfast.core.errors import log

# ashr's grid falls from twice the largest plausible effect to this fraction of the least error.
LEAST_SD_FRACTION = 0.1
NULL_GRID_RANGE = 8  # its width when no estimate exceeds its error

# The first, rough fit pools the genes that agree to about this fraction in error and in z-score.
POOLING = 0.2
START_STRIDE = 3  # it starts from every third component
# The mean log likelihood is within this of its maximum when no component's slope is larger.
TOLERANCE = 1e-10
MAX_STEPS = 200  # about 15 are usual
# Neighbouring components are nearly collinear. This damps the step and does not move the optimum.
DAMPING = 1e-11
# Newton's method only doubles a likelihood that is too small, so one step may not cut any by more than this.
MAX_LOSS = 0.9
SUFFICIENT_GAIN = 0.01  # Armijo's rule
MAX_HALVINGS = 30


@dataclass(frozen=True, eq=False)
class Posterior:
    """Each gene's posterior `mean` and `sd`, and the chance that its sign is wrong or its size is small."""

    mean: np.ndarray
    sd: np.ndarray
    error_rate: np.ndarray


def ashr(
    estimate: np.ndarray,
    error: np.ndarray,
    threshold: float = 0.0,
    fitted_to: tuple[np.ndarray, np.ndarray] | None = None,
) -> Posterior:
    """Shrink estimates with normal errors under the mixture prior that best fits them, or `fitted_to`.

    `error_rate` is the chance that the effect does not exceed `threshold` in the estimate's direction: the
    local false sign rate when that is 0. A gene without a finite estimate and a finite, positive error takes
    no part and gets NaN.
    """
    posterior = np.full((3, len(estimate)), np.nan)
    genes = _informative(estimate, error)
    if len(genes):
        variances, weights = _fit_prior(*(fitted_to or (estimate, error)))
        estimate, error = estimate.take(genes), error.take(genes)
        joint = _likelihoods(estimate**2, error**2, variances) * weights[:, None]
        # An estimate that the prior was not fitted to may lie beyond every component. The widest takes it.
        joint[0] += np.finfo(np.float64).tiny
        posterior[:, genes] = _summarize(estimate, error, variances, joint / joint.sum(axis=0), threshold)
    return Posterior(*posterior)


def _informative(estimate: np.ndarray, error: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.isfinite(estimate) & (error > 0) & (error < np.inf))


def _fit_prior(estimate: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variances and weights of the components in use."""
    genes = _informative(estimate, error)
    squares, noise = estimate.take(genes) ** 2, error.take(genes) ** 2
    grid = _grid(squares, noise)
    shares = np.full(len(genes), 1 / len(genes))
    weights = _mixture_weights(
        _likelihoods(squares, noise, grid), shares, _rough_weights(squares, noise, grid)
    )
    return grid[weights > 0], weights[weights > 0]


def _grid(squares: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The variances of the components, each half of the last."""
    least = LEAST_SD_FRACTION * math.sqrt(noise.min())
    excess = (squares - noise).max()
    most = 2 * math.sqrt(excess) if excess > 0 else NULL_GRID_RANGE * least
    n_halvings = max(0, math.ceil(2 * math.log2(most / least)))
    return most**2 * 0.5 ** np.arange(n_halvings + 1)


def _likelihoods(squares: np.ndarray, noise: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Components × genes, less a constant factor. The widest covers every gene, so no column underflows."""
    likelihoods = np.empty((len(grid), len(squares)))
    exponents = -0.5 * squares
    for row, variance in zip(likelihoods, grid, strict=True):
        precisions = 1 / (noise + variance)
        np.exp(exponents * precisions, out=row)
        row *= np.sqrt(precisions)
    return likelihoods


def _rough_weights(squares: np.ndarray, noise: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The mixture for a few hundred pools of similar genes. Unlike a sample, it misses no outlier."""
    by_error = (np.log(noise / noise.min()) / (2 * POOLING)).astype(np.intp)
    by_score = (np.log(1 + squares / noise) / (2 * POOLING)).astype(np.intp)
    pools = by_error * (by_score.max() + 1) + by_score
    sizes = np.bincount(pools)
    filled = np.flatnonzero(sizes)
    mean_squares, mean_noise = (np.bincount(pools, v)[filled] / sizes[filled] for v in (squares, noise))
    start = (np.arange(len(grid)) % START_STRIDE == 0).astype(np.float64)
    return _mixture_weights(_likelihoods(mean_squares, mean_noise, grid), sizes[filled] / len(pools), start)


def _mixture_weights(likelihoods: np.ndarray, shares: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Maximize the log likelihood, averaged with `shares`, by sequential quadratic programming.

    Subtracting the sum of the weights from it leaves only the bounds at 0 (Kim, Carbonetto, Stephens and
    Anitescu 2020). Each step involves only the components that are in use or would help.
    """
    weights, target = start.copy(), start.copy()
    roots = np.sqrt(shares)
    for _ in range(MAX_STEPS):
        weights /= weights.sum()
        mixture = sum(weights[k] * likelihoods[k] for k in np.flatnonzero(weights))
        slopes = np.einsum("kn,n->k", likelihoods, shares / mixture) - 1
        if slopes.max() < TOLERANCE:
            return weights
        working = np.flatnonzero((weights > 0) | (slopes > 0))
        scaled = likelihoods[working]
        scaled *= roots / mixture
        curvature = np.empty((len(working), len(working)))
        for k, row in enumerate(scaled):
            curvature[k, k:] = curvature[k:, k] = np.einsum("kn,n->k", scaled[k:], row)
        target[working] = _bounded_newton(curvature, slopes[working], weights[working], target[working])
        step = target[working] - weights[working]
        change = np.einsum("kn,k->n", scaled, step) / roots
        weights[working] += _step_length(change, shares, step.sum()) * step
    log.warning("The fit of ashr's prior stopped early, so the shrunken fold changes are approximate.")
    return weights


def _step_length(change: np.ndarray, shares: np.ndarray, added_weight: float) -> float:
    """Backtrack along a step that would multiply each gene's likelihood by 1 + change."""
    length = MAX_LOSS / max(-change.min(), MAX_LOSS)
    slope = np.einsum("n,n", shares, change) - added_weight
    for _ in range(MAX_HALVINGS):
        gain = np.einsum("n,n", shares, np.log1p(length * change)) - length * added_weight
        if gain >= SUFFICIENT_GAIN * length * slope:
            break
        length /= 2
    return length


def _bounded_newton(
    curvature: np.ndarray, slopes: np.ndarray, at: np.ndarray, guess: np.ndarray
) -> np.ndarray:
    """The non-negative maximum of the quadratic model around `at`, by Lawson and Hanson's active sets."""
    curvature = curvature + np.diag(DAMPING * (curvature.diagonal() + 1))
    point, free = guess.copy(), guess > 0
    for _ in range(MAX_STEPS):
        inside = np.flatnonzero(free)
        pull = slopes - np.einsum("ij,j->i", curvature, point - at)
        move = np.linalg.solve(curvature[inside[:, None], inside], pull[inside])
        blocked = point[inside] + move < 0
        if blocked.any():
            room = point[inside[blocked]] / -move[blocked]
            first = inside[blocked][room.argmin()]
            point[inside] = np.maximum(point[inside] + room.min() * move, 0)
            point[first], free[first] = 0, False
            continue
        point[inside] += move
        pull = np.where(free, 0, slopes - np.einsum("ij,j->i", curvature, point - at))
        if pull.max() < TOLERANCE / 2:
            break
        free[pull.argmax()] = True
    return point


def _summarize(
    estimate: np.ndarray, error: np.ndarray, grid: np.ndarray, membership: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, SD and error rate, given each component's posterior probability (components × genes)."""
    from scipy.special import ndtr

    noise, sizes = error**2, np.abs(estimate)
    kept = grid[:, None] / (grid[:, None] + noise)  # the fraction of the estimate that a component keeps
    mean_kept = np.einsum("kn,kn->n", membership, kept)
    variance, error_rate = noise * mean_kept, np.zeros(len(estimate))
    for probability, fraction in zip(membership, kept, strict=True):
        variance += probability * (sizes * (fraction - mean_kept)) ** 2
        error_rate += probability * ndtr((threshold - sizes * fraction) / (error * np.sqrt(fraction)))
    return estimate * mean_kept, np.sqrt(variance), error_rate
