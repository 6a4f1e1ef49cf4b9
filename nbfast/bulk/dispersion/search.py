"""Gene-wise and posterior dispersions of a block of genes, by DESeq2's search and its rules."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nbfast._kernels import kernels
from nbfast.bulk.dispersion.objective import MAX_TRIALS, Objective
from nbfast.bulk.dispersion.prior import DispersionPrior
from nbfast.core.runner import Runner
from nbfast.fitting.block import MIN_MU, Block, BulkCounts
from nbfast.fitting.coefficients import fit_coefficients, main_method
from nbfast.fitting.strata import Strata

# All of these are DESeq2's values.
MIN_DISPERSION = 1e-8
MIN_RELATIVE_GAIN = 1e-6
MIN_WEIGHT = 1e-6
OUTLIER_SPREADS = 2


class GeneWise(NamedTuple):
    """Each gene's mean normalized count, its own dispersion, and the coefficients of the means behind it."""

    base_mean: np.ndarray
    alpha: np.ndarray
    beta: np.ndarray
    learnt: np.ndarray  # of the likelihood, by its search


def gene_wise_dispersions(data: BulkCounts, rows: np.ndarray, strata: Strata, runner: Runner) -> GeneWise:
    """Estimate the dispersions of genes that have counts."""
    if len(data.factors) == 1:
        factors = data.factors[0]
    else:
        factors = np.einsum(
            "g,gs->s", np.bincount(rows, minlength=len(data.factors)) / len(rows), data.factors
        )
    return data.map_distinct(
        runner, "gene-wise dispersions", _gene_wise, rows, (), strata, np.mean(1 / factors)
    )


def _gene_wise(block: Block, strata: Strata, mean_inverse_factor: float, threads: int) -> GeneWise:
    base_mean, start = np.empty((2, len(block)))
    has_group_means = strata.is_groups and block.weights is None
    beta = np.empty((len(block), strata.n_coefficients)) if has_group_means else None
    kernels.moment_estimates(block, strata, mean_inverse_factor, base_mean, start, beta, threads)
    start = _clip(start, strata)
    if beta is None:
        # DESeq2 keeps its default floor in this one fit.
        beta = fit_coefficients(block, start, strata, main_method(strata, MIN_MU), True, threads).beta
    block = block.with_relative_weights()
    if block.weights is not None:
        block = replace(block, weights=np.maximum(block.weights, MIN_WEIGHT))

    objective = Objective(block, strata, beta, np.zeros(len(block)), 0.0, threads, strata.layout.is_wide)
    (t, first, last, n_trials), learnt = objective.searched(np.log(start))
    alpha = np.where(last < first + MIN_RELATIVE_GAIN * np.abs(first), start, np.exp(t))
    is_unsettled = ((n_trials == 1) | (n_trials == MAX_TRIALS)) & (alpha > 10 * MIN_DISPERSION)
    if len(unsettled := np.flatnonzero(is_unsettled)):
        alpha[unsettled] = objective[unsettled].grid_maximum(MIN_DISPERSION, _largest(strata))
    return GeneWise(base_mean, _clip(alpha, strata), beta, learnt)


def final_dispersions(
    block: Block,
    gene_wise: np.ndarray,
    beta: np.ndarray,
    learnt: np.ndarray,
    trend: np.ndarray,
    strata: Strata,
    prior: DispersionPrior,
    threads: int,
) -> np.ndarray:
    """Find the posterior modes. Outliers keep their own estimates."""
    block, prior_mean, precision = block.with_relative_weights(), np.log(trend), 1 / prior.variance
    objective = Objective(block, strata, beta, prior_mean, precision, threads, strata.layout.is_wide)
    start = np.where(gene_wise > 0.1 * trend, np.log(gene_wise), prior_mean)
    # The first search raised the smallest weights, so with weights it learnt of another likelihood.
    (t, _, _, n_trials), _ = objective.searched(start, learnt if block.weights is None else None)
    alpha = np.exp(t)
    if len(unsettled := np.flatnonzero(n_trials == MAX_TRIALS)):
        alpha[unsettled] = objective[unsettled].grid_maximum(MIN_DISPERSION, _largest(strata))
    return np.where(is_outlier(gene_wise, trend, prior), gene_wise, _clip(alpha, strata))


def is_outlier(gene_wise: np.ndarray, trend: np.ndarray, prior: DispersionPrior) -> np.ndarray:
    return gene_wise > trend * math.exp(OUTLIER_SPREADS * prior.spread)


def _largest(strata: Strata) -> int:
    return max(10, len(strata.samples))


def _clip(alpha: np.ndarray, strata: Strata) -> np.ndarray:
    return np.clip(alpha, MIN_DISPERSION, _largest(strata))
