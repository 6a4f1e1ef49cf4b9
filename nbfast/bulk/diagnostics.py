"""Each count's fitted mean and Cook's distance."""

from __future__ import annotations

import numpy as np
import pandas as pd

from nbfast.bulk.dispersion.search import final_dispersions, gene_wise_dispersions
from nbfast.bulk.fit_state import FitState
from nbfast.bulk.outliers import cooks_distances
from nbfast.core.runner import Runner
from nbfast.fitting.block import Block
from nbfast.fitting.coefficients import fit_coefficients, main_method
from nbfast.fitting.strata import Strata


def fitted_means(fit: FitState) -> pd.DataFrame:
    values, rows = fit.experiment.new_matrix(np.nan), fit.rows
    for piece in fit.replaced.pieces(len(rows)):
        log_means = np.einsum("gk,sk->gs", fit.estimates.beta[piece], fit.basis.matrix)
        values[rows[piece]] = np.exp(log_means) * fit.replaced.block(rows[piece]).factors
    values[rows[fit.estimates.base_mean == 0]] = 0
    return fit.experiment.labels.frame(values)


def original_distances(fit: FitState, runner: Runner) -> pd.DataFrame:
    """A fit keeps only its last estimates, so those that found the outliers are made again."""
    data, strata, values = fit.experiment.data, fit.strata, fit.experiment.new_matrix(np.nan)
    alpha = fit.estimates.alpha
    if fit.replaced.replacements is not None:
        own = gene_wise_dispersions(data, fit.rows, strata, runner)
        by_gene = own.alpha, own.beta, own.learnt, fit.trend(own.base_mean)
        alpha = data.map(runner, "dispersions", final_dispersions, fit.rows, by_gene, strata, fit.prior)
    values[fit.rows] = data.map_distinct(runner, "distances", _distances, fit.rows, (alpha,), strata)
    return fit.experiment.labels.frame(values)


def _distances(block: Block, alpha: np.ndarray, strata: Strata, threads: int) -> np.ndarray:
    method = main_method(strata, block.min_mu)
    coefficients = fit_coefficients(block, alpha, strata, method, True, threads)
    return cooks_distances(block, alpha, coefficients, strata, method, threads).T
