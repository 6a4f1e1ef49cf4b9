"""Find each gene's variances, how uncertain they are, and how the fixed effects' covariance follows them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nbfast.core.blas import one_blas_thread
from nbfast.effects.criterion import Criterion, Point
from nbfast.effects.priors import HIGHEST, LOWEST, Priors, modes, refit_priors

N_ROUNDS = 3  # of evaluating every gene and fitting the priors again
# Twice the gain that a further step may promise: in the coefficients, and in the variances.
FIRST_TOLERANCE, TOLERANCE, OWN_TOLERANCE = 1e-5, 3e-3, 1e-9
GAIN, OWN_GAIN = 0.05, 1e-4
RUNAWAY = 100  # A mean variance of the fitted log means above this shows a group without counts.
MOST_STEPS, LONGEST_STEP, SHORTEST_STEP = 40, 2.0, 1e-3
PROBE, OWN_PROBE, LONGEST_LAST_STEP = 0.05, 0.01, 0.3  # in log variance

# Runs function(block, *by_gene, *shared, threads) over blocks of all the genes.
MapGenes = Callable[..., Any]


class Estimates(NamedTuple):
    """By gene. The variances are those of the random terms, in their own units, and then the dispersion."""

    coefficients: np.ndarray  # the fixed ones, on the natural log scale
    covariance: np.ndarray
    covariance_slopes: np.ndarray  # by each log variance
    logs: np.ndarray  # of the variances
    log_covariance: np.ndarray
    is_held: np.ndarray
    converged: np.ndarray


def fit_genes(
    map_genes: MapGenes, criterion: Criterion, base_mean: np.ndarray, moderate: bool
) -> tuple[Estimates, Priors | None]:
    """Fit the genes that have counts. The first rounds both find the priors and bring the genes near."""
    is_fitted, n_variances = base_mean > 0, 1 + len(criterion.crowding)
    means, priors = base_mean[is_fitted], Priors.first(int(is_fitted.sum()), n_variances)

    def run(label: str, function: Callable[..., Any], by_gene: tuple[np.ndarray, ...], *shared: Any) -> Any:
        spread = [np.zeros((len(is_fitted), *array.shape[1:]), array.dtype) for array in by_gene]
        for whole, array in zip(spread, by_gene, strict=True):
            whole[is_fitted] = array
        return map_genes(label, _on_block, (is_fitted, *spread), function, criterion, *shared)

    point = run("first fits", _first_fit, (means, priors.mean))
    for number in range(N_ROUNDS):
        with one_blas_thread():
            priors = refit_priors(point, means, priors) if moderate else priors
        if number < N_ROUNDS - 1:
            start = np.where(np.isfinite(point.value)[:, None], point.coefficients, criterion.start(means))
            point = run("variances", _fit, (modes(point, priors), start, point.is_held))
    precision = 1 / priors.variance if moderate else np.zeros(n_variances)
    return run("final fits", _finish, (priors.mean, *point), precision), priors if moderate else None


def _on_block(block: Any, is_fitted: np.ndarray, *arguments: Any) -> Any:
    """Give a function just the genes that have counts, and a way to evaluate them."""
    place = next(k for k, argument in enumerate(arguments) if callable(argument))
    by_gene, (function, criterion, *shared, threads) = arguments[:place], arguments[place:]
    rows = np.flatnonzero(is_fitted)

    def evaluate(
        genes: Any, logs: np.ndarray, start: np.ndarray, is_held: np.ndarray, tolerance: float
    ) -> Point:
        return criterion.at(block, rows[genes], logs, start, is_held, tolerance, threads)

    return function(evaluate, criterion, *(array[rows] for array in by_gene), *shared)


def _first_fit(
    evaluate: Callable[..., Point], criterion: Criterion, mean: np.ndarray, logs: np.ndarray
) -> Point:
    start, is_held = criterion.start(mean), np.zeros(len(mean), bool)
    point = evaluate(slice(None), logs, start, is_held, FIRST_TOLERANCE)
    is_held = ~(np.einsum("gab,ab->g", point.covariance, criterion.moments) < RUNAWAY) | np.isnan(point.value)
    point.put(is_held, evaluate(is_held, logs[is_held], start[is_held], is_held[is_held], TOLERANCE))
    return point


def _fit(evaluate: Callable[..., Point], _criterion: Criterion, *by_gene: np.ndarray) -> Point:
    return evaluate(slice(None), *by_gene, TOLERANCE)


def _finish(
    evaluate: Callable[..., Point], criterion: Criterion, mean: np.ndarray, *arguments: np.ndarray
) -> Estimates:
    point, precision = Point(*arguments[:-1]), arguments[-1]
    tolerance, gain = (TOLERANCE, GAIN) if precision.any() else (OWN_TOLERANCE, OWN_GAIN)

    def posterior(genes: Any, at: Point) -> Point:
        gap = at.logs - mean[genes]
        return at._replace(
            value=at.value - 0.5 * (precision * gap**2).sum(axis=1), slope=at.slope - precision * gap
        )

    def moved(genes: Any, logs: np.ndarray) -> Point:
        return posterior(
            genes, evaluate(genes, logs, point.coefficients[genes], point.is_held[genes], tolerance)
        )

    point = posterior(slice(None), point) if precision.any() else moved(slice(None), point.logs)
    converged = _climb(point, moved, precision, gain)

    # Steps up in each variance give the curvature, and what a last small step would change.
    (n, d), p = point.logs.shape, len(criterion.flat)
    probe = PROBE if precision.any() else OWN_PROBE
    curvature, drifts, slopes = np.empty((n, d, d)), np.empty((n, d, p)), np.empty((n, d, p, p))
    for k in range(d):
        near = moved(slice(None), point.logs + probe * np.eye(d)[k])
        curvature[:, k] = (point.slope - near.slope) / probe
        drifts[:, k] = (near.coefficients - point.coefficients)[:, :p] / probe
        slopes[:, k] = (near.covariance - point.covariance) / probe
        converged &= np.isfinite(near.value)
    sizes, axes = np.linalg.eigh(np.nan_to_num(curvature + curvature.swapaxes(1, 2)) / 2)
    spread = np.einsum("gak,gk,gbk->gab", axes, 1 / np.maximum(sizes, max(precision.min() / 2, 0.01)), axes)
    step = (
        np.clip(np.einsum("gab,gb->ga", spread, _free_slope(point)), -LONGEST_LAST_STEP, LONGEST_LAST_STEP)
        * converged[:, None]
    )
    return Estimates(
        point.coefficients[:, :p] + np.einsum("gk,gka->ga", step, drifts),
        point.covariance + np.einsum("gk,gkab->gab", step, slopes) + drifts.swapaxes(1, 2) @ spread @ drifts,
        slopes,
        point.logs + step,
        spread,
        point.is_held,
        converged,
    )


def _climb(point: Point, moved: Callable[..., Point], precision: np.ndarray, gain: float) -> np.ndarray:
    """Move the point in place, by BFGS within a trust region. Return who got there."""
    n, d = point.logs.shape
    diagonal = point.freedom * point.share**2 / 2 + np.abs(point.slope) / 2 + precision + 1e-12
    curvature, reach = diagonal[:, :, None] * np.eye(d), np.full(n, LONGEST_STEP)
    genes, converged = np.flatnonzero(np.isfinite(point.value)), np.zeros(n, bool)
    for _ in range(MOST_STEPS):
        slope = _free_slope(point)[genes]
        step = np.linalg.solve(curvature[genes], slope[..., None])[..., 0]
        is_done = ((step * slope).sum(axis=1) < gain) | (reach[genes] < SHORTEST_STEP)
        converged[genes[is_done]] = True
        genes, step = genes[~is_done], step[~is_done]
        if not len(genes):
            break
        step *= np.minimum(reach[genes] / np.abs(step).max(axis=1), 1)[:, None]
        trial = moved(genes, np.clip(point.logs[genes] + step, LOWEST, HIGHEST))
        step, change = trial.logs - point.logs[genes], point.slope[genes] - trial.slope
        curvature[genes] = _updated(curvature[genes], step, np.nan_to_num(change))
        is_better = trial.value > point.value[genes] - gain / 10
        reach[genes] = np.minimum(
            np.where(is_better, 2 * reach[genes], np.abs(step).max(axis=1) / 3), LONGEST_STEP
        )
        point.put(genes[is_better], trial.of(is_better))
    return converged


def _free_slope(point: Point) -> np.ndarray:
    is_bound = np.where(point.slope < 0, point.logs <= LOWEST, point.logs >= HIGHEST)
    return np.where(is_bound, 0, point.slope)


def _updated(curvature: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """BFGS's update, damped as Powell does to stay positive."""
    expected = np.einsum("gab,gb->ga", curvature, step)
    old, new = (
        np.maximum((step * each).sum(axis=1), low) for each, low in ((expected, 1e-300), (change, -np.inf))
    )
    weight = np.where(new >= 0.2 * old, 1, 0.8 * old / np.maximum(old - new, 0.8 * old))[:, None]
    change = weight * change + (1 - weight) * expected
    new = np.maximum((step * change).sum(axis=1), 1e-300)
    updated = curvature + np.einsum("ga,gb->gab", change, change / new[:, None])
    return updated - np.einsum("ga,gb->gab", expected, expected * ((1 - 1e-9) / old[:, None]))
