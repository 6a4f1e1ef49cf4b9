"""Line up cells that a model was not fitted to: their genes, their depth and their regressors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nbfast.cells.covariates import derive, side_by_side, unmarked
from nbfast.cells.source import Cells, default_names
from nbfast.core.errors import InputError, counted, listed
from nbfast.core.runner import Runner

if TYPE_CHECKING:
    from nbfast.cells.model import CellModel


def new_rows(model: CellModel, cells: Cells, chosen: np.ndarray) -> np.ndarray:
    """Find the chosen genes in the new counts, which need not have those that were not modelled."""
    genes, n_new = model._labels.genes, len(cells.labels.genes)
    if _go_by_position(genes, cells.labels.genes):
        if n_new > len(genes):
            raise InputError(
                f"The new counts have {n_new:,} genes and the fit {len(genes):,}, and one side has no gene "
                "names. Give the same genes in the same order, or names on both sides."
            )
        return cells.labels.match_genes(genes)[chosen]
    rows, is_modelled = np.zeros(len(chosen), np.intp), model.theta.notna().to_numpy()[chosen]
    rows[is_modelled] = cells.labels.match_genes(genes[chosen[is_modelled]])
    return rows


def new_regressors(
    model: CellModel, cells: Cells, regressors: Any, names: Sequence[str], runner: Runner
) -> pd.DataFrame:
    """Gather the named regressors from what is given, then from `obs`, and from the counts."""
    derived = [name for name in names if name in model._parameters.derived]
    needed = [name for name in names if name not in derived]
    given = cells.columns([] if regressors is None else regressors, "regressors")
    given = given.set_axis([unmarked(name)[0] for name in given], axis=1)
    # Bare values are taken in the model's order.
    if list(given) == default_names("regressors", len(needed)) and set(given) != set(needed):
        given = given.set_axis(needed, axis=1)
    obs = () if cells.counts.table is None else cells.counts.table.columns
    rest = [name for name in needed if name not in given]
    missing = [name for name in rest if name not in obs]
    if missing:
        raise InputError(
            f"The model needs {listed(missing)} for the new cells. Pass a DataFrame as regressors."
        )
    known = side_by_side(given, cells.columns(rest, "regressors"))[needed]
    return side_by_side(_from_counts(model, cells, derived, given, runner), known) if derived else known


def _from_counts(
    model: CellModel, cells: Cells, names: list[str], given: pd.DataFrame, runner: Runner
) -> pd.DataFrame:
    """Depth means the sum over the genes of the fit, no more and no fewer."""
    genes, new_genes = model._labels.genes, cells.labels.genes
    if _go_by_position(genes, new_genes):
        return derive(names, cells.totals(runner), given.index)
    lacking = genes[~genes.isin(new_genes) & (model._genes["n_cells"] > 0).to_numpy()]
    if len(lacking) and set(names) <= set(given):
        return given[names]
    totals = cells.of_genes(np.flatnonzero(new_genes.isin(genes))).totals(runner)
    if len(lacking) and not _are_fitted_depths(model, given.index, totals.cell_umis):
        raise InputError(
            f"The new counts lack {counted(len(lacking), 'gene')} of the fit: {listed(lacking)}. Depth is "
            "the sum over all of them, so it would be too low. Give counts of every gene, and choose among "
            f"them with genes=. Or pass the cells' {listed(names)}, as in model.regressors, as regressors."
        )
    return derive(names, totals, given.index)


def _are_fitted_depths(model: CellModel, cells: pd.Index, umis: np.ndarray) -> bool:
    """Whether these are fitted cells that have lost no count."""
    return cells.isin(model.depth.index).all() and np.array_equal(model.depth[cells], umis)


def _go_by_position(genes: pd.Index, new_genes: pd.Index) -> bool:
    return new_genes.equals(genes) or any(isinstance(names, pd.RangeIndex) for names in (genes, new_genes))
