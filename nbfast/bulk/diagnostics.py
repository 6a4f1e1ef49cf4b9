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
    own, method = gene_wise_dispersions(data, fit.rows, strata, runner), main_method(strata, data.min_mu)

    def distances(
        block: Block, mean: np.ndarray, alpha: np.ndarray, beta: np.ndarray, _: Strata, threads: int
    ) -> np.ndarray:
        alpha = final_dispersions(block, alpha, beta, fit.trend(mean), strata, fit.prior, threads)
        coefficients = fit_coefficients(block, alpha, strata, method, True, threads)
        return cooks_distances(block, alpha, coefficients, strata, method, threads).T

    values[fit.rows] = data.map(runner, "distances", distances, fit.rows, own, strata)
    return fit.experiment.labels.frame(values)
