"""The per-gene fit of sctransform v2, after glmGamPoi (Ahlmann-Eltze and Huber 2020)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nbfast._kernels import kernels
from nbfast.cells.assemble import OwnFit
from nbfast.data.by_gene import ByGene
from nbfast.data.compressed import Compressed
from nbfast.fitting.regression import Regression
from nbfast.fitting.regressors import PAD
from nbfast.smooth.order import stable_order

# All of these are glmGamPoi's and sctransform's values.
LEAST_WINDOW, WINDOW_SHARE = 100, 0.1
WINDOW_SDS = 3
POISSON_RATIO = 1e-3  # A theta this many times the moment estimate's inverse is taken as infinite.


class _Rough(NamedTuple):
    beta: np.ndarray
    theta: np.ndarray
    fitted_mean: np.ndarray


def fit_gamma_poisson(
    genes: ByGene, chosen: np.ndarray, regression: Regression, intercepts: np.ndarray, mean_exposure: float
) -> OwnFit:
    """Fit overdispersed genes: theta by Cox-Reid, and coefficients at the trend of theta over all of them."""
    mean, variance = np.where(chosen, genes.totals.mean, 1), genes.totals.variance
    rough_alpha, moment_alpha = (
        np.maximum(variance - mean / unit, 0) / mean**2 for unit in (mean_exposure, 1)
    )
    by_gene = chosen, regression.flat_start(mean, intercepts), rough_alpha, moment_alpha
    rough = genes.map("dispersions", _fit_rough, regression.cost, by_gene, regression)

    fitted = np.flatnonzero(~np.isnan(rough.theta))
    fitted = fitted[stable_order(rough.fitted_mean[fitted])]
    trend = np.full(len(chosen), np.nan)
    trend[fitted] = running_median(1 / rough.theta[fitted])
    final = genes.map("NB fits", regression.fit, regression.cost, (~np.isnan(trend), trend, rough.beta))

    theta = np.where(POISSON_RATIO * rough.theta * np.where(chosen, moment_alpha, 1) > 1, np.inf, rough.theta)
    return OwnFit(final.beta, np.where(final.converged, theta, np.nan))


def _fit_rough(
    counts: Compressed,
    genes: np.ndarray,
    start: np.ndarray,
    rough_alpha: np.ndarray,
    moment_alpha: np.ndarray,
    regression: Regression,
    threads: int,
) -> _Rough:
    beta, converged = regression.fit(counts, genes, rough_alpha, start, threads)
    return _Rough(beta, *regression.theta(counts, converged, beta, moment_alpha, threads))


def running_median(values: np.ndarray) -> np.ndarray:
    """Take each value's median with its neighbours, under normal weights. The ends copy the last window."""
    n = len(values)
    half = int(min(n, max(LEAST_WINDOW, WINDOW_SHARE * n)) / 2)
    width = min(2 * half + 1, n)
    if n < 2:
        return values
    weights = np.exp(-(np.linspace(-WINDOW_SDS, WINDOW_SDS, width) ** 2) / 2)
    weights /= weights.sum()
    by_rank = np.argsort(values)
    if width == 2 * half:
        # An even number of values that fit in one window have no middle, so the median is interpolated.
        ranked = weights[by_rank]
        return np.full(n, np.interp(0.5, np.cumsum(ranked) - ranked / 2, values[by_rank]))
    ranks, medians = np.zeros(n + PAD), np.empty(n - 2 * half, np.intp)
    ranks[by_rank] = np.arange(n)
    kernels.running_median(ranks, by_rank, np.pad(weights, (0, PAD)), width, medians)
    return np.pad(values[medians], half, "edge")
