"""The 2014 paper's shrinkage of fold changes: a normal prior matched to the tail of the plain estimates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nbfast.bulk.estimates import Estimates
from nbfast.bulk.shrinkage.quantile_match import matched_variance
from nbfast.core.runner import Runner
from nbfast.design.expanded import Expanded
from nbfast.fitting.block import Block, BulkCounts
from nbfast.fitting.coefficients import LN2, WIDE_PRIOR_VARIANCE, fit_coefficients, main_method
from nbfast.fitting.irls import Fitted
from nbfast.fitting.strata import Strata

LARGEST_MATCHED = 10  # Larger log2 estimates are taken as infinite.


@dataclass(frozen=True, eq=False)
class NormalPrior:
    """A design with a prior variance for each log2 coefficient, and the map to the standard coefficients."""

    strata: Strata
    variance: np.ndarray
    to_standard: np.ndarray


@dataclass(frozen=True, eq=False)
class Shrunken:
    """Coefficients fitted under a normal prior."""

    prior: NormalPrior
    beta: np.ndarray
    converged: np.ndarray


def match_prior(estimates: Estimates, matrix: np.ndarray, expanded: Expanded | None) -> NormalPrior:
    """Give each column of the design its own variance or, if expanded, each factor."""
    has_counts = estimates.base_mean > 0
    weights = 1 / (1 / estimates.base_mean[has_counts] + estimates.trend[has_counts])
    log2 = np.ascontiguousarray(estimates.beta[has_counts].T) / LN2

    def match(contrast: np.ndarray) -> float:
        values = sum(contrast[k] * log2[k] for k in np.flatnonzero(contrast))
        finite = np.abs(values) < LARGEST_MATCHED
        return matched_variance(np.asarray(values)[finite], weights[finite])

    to_standard = np.eye(matrix.shape[1]) if expanded is None else expanded.to_standard
    variance = np.full(to_standard.shape[1], WIDE_PRIOR_VARIANCE)
    if expanded is None:
        first = int((matrix[:, 0] == 1).all())
        variance[first:] = [match(contrast) for contrast in to_standard[first:]]
    else:
        for columns, contrasts in expanded.prior_groups:
            variance[columns] = np.mean([match(contrast) for contrast in contrasts])
    # Identical groups give estimates of exactly 0, and a prior needs some width.
    return NormalPrior(Strata.of(matrix @ to_standard), np.maximum(variance, 1e-12), to_standard)


def fit_with_prior(
    data: BulkCounts, rows: np.ndarray, estimates: Estimates, prior: NormalPrior, runner: Runner
) -> Shrunken:
    """Fit the coefficients again, at unchanged dispersions."""
    genes = np.flatnonzero(estimates.base_mean > 0)
    by_gene = (estimates.alpha[genes],)
    fit = data.map_distinct(runner, "shrinking", _fit_block, rows[genes], by_gene, prior.strata, prior)
    beta, converged = np.zeros((len(rows), len(prior.variance))), np.ones(len(rows), bool)
    beta[genes], converged[genes] = fit
    return Shrunken(prior, beta, converged)


def _fit_block(block: Block, alpha: np.ndarray, strata: Strata, prior: NormalPrior, threads: int) -> Fitted:
    full_rank = len(prior.to_standard) == len(prior.variance)
    fit = fit_coefficients(
        block, alpha, strata, main_method(strata, block.min_mu, prior.variance), full_rank, threads
    )
    return Fitted(fit.beta, fit.converged)
