"""The steps after the trend: final dispersions, coefficients, and the refit of genes with outliers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nbfast.bulk.dispersion.prior import DispersionPrior
from nbfast.bulk.dispersion.search import GeneWise, final_dispersions, gene_wise_dispersions
from nbfast.bulk.dispersion.trend import Trend
from nbfast.bulk.outliers import OutlierRules, Outliers, find_outliers
from nbfast.core.runner import Runner
from nbfast.fitting.block import Block, BulkCounts, Replacements
from nbfast.fitting.coefficients import fit_coefficients, log_likelihood, main_method
from nbfast.fitting.strata import Strata


@dataclass(frozen=True, eq=False)
class Problem:
    """The design, the reduced design of a likelihood ratio test, and the prior of the dispersions."""

    full: Strata
    reduced: Strata | None
    prior: DispersionPrior


class Estimates(NamedTuple):
    """An entry for each fitted gene. One that replacement left with only zeros has a base mean of 0."""

    base_mean: np.ndarray
    gene_wise: np.ndarray
    trend: np.ndarray
    alpha: np.ndarray
    beta: np.ndarray
    fell_back: np.ndarray
    converged: np.ndarray
    likelihood_ratio: np.ndarray
    max_cooks: np.ndarray  # NaN where it cannot flag the gene


class Effects(NamedTuple):
    """Log2 fold changes and their standard errors."""

    estimate: np.ndarray
    error: np.ndarray
    converged: np.ndarray

    def without(self, genes: np.ndarray) -> Effects:
        """Set some genes' fold changes to 0."""
        return self._replace(estimate=np.where(genes, 0.0, self.estimate))


class _Fitted(NamedTuple):
    estimates: Estimates
    outliers: Outliers


def fit_genes(
    data: BulkCounts,
    rows: np.ndarray,
    gene_wise: GeneWise,
    trend: np.ndarray,
    problem: Problem,
    rules: OutlierRules | None,
    runner: Runner,
) -> _Fitted:
    """Fit the genes whose own dispersions are known, and look for outliers if there are rules."""
    # Replacements are listed by count, not by gene, so they cannot be copied to equal genes.
    run = data.map if rules is not None and rules.replaceable.any() else data.map_distinct
    return run(runner, "fitting", _fit_block, rows, (*gene_wise, trend), problem.full, problem, rules)


def _fit_block(
    block: Block,
    base_mean: np.ndarray,
    gene_wise: np.ndarray,
    rough_beta: np.ndarray,
    learnt: np.ndarray,
    trend: np.ndarray,
    strata: Strata,
    problem: Problem,
    rules: OutlierRules | None,
    threads: int,
) -> _Fitted:
    alpha = final_dispersions(block, gene_wise, rough_beta, learnt, trend, strata, problem.prior, threads)
    method = main_method(strata, block.min_mu)
    fit = fit_coefficients(block, alpha, strata, method, True, threads)
    ratio, converged = np.full(len(block), np.nan), fit.converged
    if problem.reduced is not None:
        null_method = main_method(problem.reduced, block.min_mu)
        null = fit_coefficients(block, alpha, problem.reduced, null_method, True, threads)
        ratio = 2 * (
            log_likelihood(block, alpha, fit, strata, method, threads)
            - log_likelihood(block, alpha, null, problem.reduced, null_method, threads)
        )
        converged = converged & null.converged
    outliers = find_outliers(block, alpha, fit, strata, method, rules, threads)
    return _Fitted(
        Estimates(
            base_mean, gene_wise, trend, alpha, fit.beta, fit.fell_back, converged, ratio, outliers.largest
        ),
        outliers,
    )


def refit_outliers(
    data: BulkCounts,
    rows: np.ndarray,
    first: Estimates,
    outliers: Outliers,
    rules: OutlierRules,
    trend: Trend,
    problem: Problem,
    runner: Runner,
) -> tuple[Estimates, BulkCounts]:
    """Replace outlying counts and fit their genes again, under the same trend and prior."""
    if not outliers.marked.any():
        return first, data
    replacements = Replacements(np.repeat(rows, outliers.n_replaced), outliers.sample, outliers.value)
    data = replace(data, replacements=replacements)
    estimates = Estimates(*(array.copy() for array in first))
    estimates.base_mean[outliers.emptied] = 0
    genes = np.flatnonzero(outliers.marked & ~outliers.emptied)
    if len(genes):
        gene_wise = gene_wise_dispersions(data, rows[genes], problem.full, runner)
        again, _ = fit_genes(data, rows[genes], gene_wise, trend(gene_wise.base_mean), problem, None, runner)
        for array, values in zip(estimates, again, strict=True):
            array[genes] = values
        estimates.max_cooks[:] = np.nan if rules.replaceable.all() else outliers.largest_kept
    return estimates, data
