"""The steps that both normalizations share: the gene filter, the design, and the finished model."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from nbfast.cells.model import CellModel
from nbfast.cells.model_state import STATUSES, ModelState, Parameters
from nbfast.core.errors import InputError, check_number, counted, either
from nbfast.data.compressed import Compressed
from nbfast.data.counts import Counts
from nbfast.data.totals import Totals
from nbfast.fitting.regression import Regression


class OwnFit(NamedTuple):
    """Each gene's own estimates, before any sharing among genes."""

    beta: np.ndarray
    theta: np.ndarray


def genes_to_model(totals: Totals, min_cells: float) -> np.ndarray:
    check_number("min_cells", min_cells, 0)
    kept = totals.gene_cells >= max(min_cells, 1)
    if not kept.any() or len(totals.cells) < 2:
        raise InputError(
            f"No gene can be modelled: there {'is' if len(totals.cells) == 1 else 'are'} "
            f"{counted(len(totals.cells), 'cell')}, and the most widespread gene has counts in "
            f"{totals.gene_cells.max():,}. Check that genes and cells are not swapped"
            f"{either(', or lower min_cells')}."
        )
    return kept


def poisson_and_theta(
    counts: Compressed, genes: np.ndarray, start: np.ndarray, regression: Regression, threads: int
) -> OwnFit:
    """Fit a Poisson GLM, and estimate theta by theta.ml at its means."""
    beta, converged = regression.fit(counts, genes, np.zeros(len(start)), start, threads)
    theta = regression.theta(counts, genes & converged, beta, None, threads)[0]
    return OwnFit(np.where(converged[:, None], beta, start), theta)


def finished_model(
    name: tuple[str, str | None],
    cells: Counts,
    totals: Totals,
    table: pd.DataFrame,
    parameters: Parameters,
    thetas: tuple[np.ndarray, np.ndarray],
    residual_sums: np.ndarray,
    threads: int | None,
) -> CellModel:
    """Label what was fitted. `thetas` are the genes' own and the regularized, NaN where not modelled."""
    n_cells, (raw_theta, theta) = len(totals.cells), thetas
    conditions = [totals.gene_cells == 0, np.isnan(theta), np.isnan(parameters.beta[:, 0])]
    residual_mean = residual_sums[:, 0] / n_cells
    columns = {
        "mean": totals.mean,
        "geometric_mean": totals.geometric_mean,
        "n_cells": totals.gene_cells,
        "raw_theta": raw_theta,
        "theta": theta,
        "residual_mean": residual_mean,
        "residual_variance": np.maximum(residual_sums[:, 1] - n_cells * residual_mean**2, 0) / (n_cells - 1),
        "status": pd.Categorical.from_codes(np.select(conditions, [1, 2, 3]), STATUSES),
    }
    annotations = cells.annotations
    if annotations is not None and annotations.index.equals(cells.labels.genes):
        columns |= {name: column.array for name, column in annotations.items() if name not in columns}
    genes = pd.DataFrame(columns, cells.labels.genes)
    # The model keeps its own counts, and lets go of the user's.
    own = Counts(cells.values, cells.labels)
    state = ModelState(*name, parameters, genes, table.copy(), totals.cell_umis.copy(), cells.labels, own)
    return CellModel(state, threads)
