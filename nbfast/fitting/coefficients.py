"""Fit the coefficients of a block of genes at given dispersions, as DESeq2 does."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nbfast._kernels import kernels
from nbfast.fitting.block import Block
from nbfast.fitting.irls import NO_FLOOR, Method
from nbfast.fitting.strata import Strata

LN2 = math.log(2)

# All of these are DESeq2's values.
WIDE_PRIOR_VARIANCE = 1e6  # of a log2 coefficient
TOLERANCE = 1e-8
MAX_STEPS = 100
BOUND = 30.0  # The main fit reads it on the natural scale, and the fallback as log2.
# An intercept of 2^30 is too small for counts above this, so their fallback gets the main fit's bound.
LARGE_COUNT = 2**26
FALLBACK_BOUNDS = (BOUND * LN2, BOUND)


class Coefficients(NamedTuple):
    """Fitted coefficients on the natural log scale."""

    beta: np.ndarray
    fell_back: np.ndarray
    converged: np.ndarray
    abandoned: np.ndarray  # Where the main fit stopped, for the genes that fell back.


class Inference(NamedTuple):
    """With A the information and H = (A + ridge)^-1: a contrast's c'Hc, and its variance c'HAHc."""

    likelihood: np.ndarray
    inverse: np.ndarray
    variance: np.ndarray


def main_method(strata: Strata, min_mu: float, prior_variance: np.ndarray | None = None) -> Method:
    """The settings of the main fit, under normal priors on the log2 coefficients."""
    if prior_variance is None:
        if strata.is_intercept_only:
            return Method(np.zeros(1), exact=False)
        prior_variance = np.full(strata.n_coefficients, WIDE_PRIOR_VARIANCE)
    return Method(1 / (prior_variance * LN2**2), False, min_mu, TOLERANCE, MAX_STEPS, BOUND)


def mean_counts(block: Block, strata: Strata, threads: int) -> np.ndarray:
    """Find each gene's mean of weight × normalized count."""
    mean = np.empty(len(block))
    kernels.moment_estimates(block, strata, 0.0, mean, np.empty(len(block)), None, threads)
    return mean


def run_irls(
    block: Block,
    alpha: np.ndarray,
    beta: np.ndarray,
    strata: Strata,
    method: Method,
    threads: int,
    constant: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Move beta to the fit in place. Return whether each gene converged, and an exact fit's objective."""
    objective, converged = np.empty((2, len(block)))
    if constant is None and not method.exact:
        constant = np.empty(len(block))
        kernels.start_fit(block, strata, alpha, None, constant, threads)
    kernels.fit_coefficients(block, strata, method, alpha, constant, beta, objective, converged, threads)
    return converged != 0, objective


def least_squares_start(
    block: Block, alpha: np.ndarray, strata: Strata, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return starting coefficients for a design of full rank, and the likelihood's constant part."""
    beta, constant = np.empty((len(block), strata.n_coefficients)), np.empty(len(block))
    kernels.start_fit(block, strata, alpha, beta, constant, threads)
    return beta, constant


def intercept_start(block: Block, strata: Strata, threads: int) -> np.ndarray:
    """Start with the first coefficient at the log of the mean normalized count, and the others at 0."""
    beta = np.zeros((len(block), strata.n_coefficients))
    beta[:, 0] = np.log(mean_counts(block, strata, threads))
    return beta


def fit_coefficients(
    block: Block, alpha: np.ndarray, strata: Strata, method: Method, full_rank: bool, threads: int
) -> Coefficients:
    """Take DESeq2's steps, and solve exactly the genes for which they do not settle."""
    block = block.with_relative_weights()
    if not method.ridge.any():
        return _fit_mean(block, strata, threads)
    if full_rank:
        start, constant = least_squares_start(block, alpha, strata, threads)
    else:
        start, constant = intercept_start(replace(block, weights=None), strata, threads), None
    beta = start.copy()
    converged, _ = run_irls(block, alpha, beta, strata, method, threads, constant)
    fell_back = ~converged
    abandoned = beta[fell_back]
    genes = np.flatnonzero(fell_back)
    is_large = block.counts[genes].max(axis=1) > LARGE_COUNT
    for chosen, bound in zip((genes[~is_large], genes[is_large]), FALLBACK_BOUNDS, strict=True):
        if len(chosen):
            exact, solved = Method(method.ridge, bound=bound), np.clip(start[chosen], -bound, bound)
            converged[chosen], _ = run_irls(block[chosen], alpha[chosen], solved, strata, exact, threads)
            beta[chosen] = solved
    return Coefficients(beta, fell_back, converged, abandoned)


def _fit_mean(block: Block, strata: Strata, threads: int) -> Coefficients:
    """DESeq2 does not iterate for an intercept alone: it takes the weighted mean normalized count."""
    beta = intercept_start(block, strata, threads)
    if block.weights is not None:
        beta[:, 0] -= np.log(block.weights.mean(axis=1))
    return Coefficients(beta, np.zeros(len(block), bool), np.ones(len(block), bool), beta[:0])


def infer(
    block: Block,
    beta: np.ndarray,
    alpha: np.ndarray,
    strata: Strata,
    method: Method,
    contrast: np.ndarray,
    threads: int,
) -> Inference:
    """Evaluate a fit, with the weights as they are given. Several contrasts, as rows, get a column each."""
    likelihood, contrasts = np.empty(len(block)), np.atleast_2d(contrast)
    inverse, variance = np.empty((2, len(contrasts), len(block)))
    kernels.infer(block, strata, method, beta, alpha, contrasts, likelihood, inverse, variance, threads)
    return Inference(likelihood, *(each.T if contrast.ndim == 2 else each[0] for each in (inverse, variance)))


def log_likelihood(
    block: Block, alpha: np.ndarray, fit: Coefficients, strata: Strata, method: Method, threads: int
) -> np.ndarray:
    """Leave out the part that is free of the means. As in DESeq2, only a fallback fit's are floored."""
    block, unused = block.with_relative_weights(), np.zeros(strata.n_coefficients)
    unfloored = replace(method, min_mu=NO_FLOOR)
    likelihood = infer(block, fit.beta, alpha, strata, unfloored, unused, threads).likelihood
    if fit.fell_back.any():
        genes = fit.fell_back
        likelihood[genes] = infer(
            block[genes], fit.beta[genes], alpha[genes], strata, method, unused, threads
        )[0]
    return likelihood
