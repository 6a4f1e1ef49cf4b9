"""Line up cells that a model was not fitted to: their genes, their depth and their regressors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nbfast.cells.covariates import Terms, derive, read_regressors, side_by_side, variable_of
from nbfast.cells.model_state import ModelState
from nbfast.core.errors import InputError, counted, listed
from nbfast.core.runner import Runner
from nbfast.data.cell_tables import default_names
from nbfast.data.counts import Counts
from nbfast.io.inputs import open_counts


def cells_to_use(
    model: ModelState,
    counts: Any,
    regressors: Any,
    layer: str | None,
    chosen: np.ndarray,
    names: list[str] | None,
    runner: Runner,
) -> tuple[Counts, np.ndarray, pd.DataFrame]:
    """Return the new or the fitted cells, the chosen genes' rows there, and the named or all regressors."""
    if counts is None:
        if regressors is not None or layer is not None:
            raise InputError("regressors and layer describe new cells. Pass their counts as well.")
        return model.fitted_cells(), chosen, model.regressors
    cells = open_counts(counts, "cell", layer=layer, like=model.labels).compressed(runner.threads)
    names = list(model.regressors) if names is None else names
    return cells, _new_rows(model, cells, chosen), _new_regressors(model, cells, regressors, names, runner)


def _new_rows(model: ModelState, cells: Counts, chosen: np.ndarray) -> np.ndarray:
    """Find the chosen genes in the new counts, which need not have those that were not modelled."""
    genes, n_new = model.labels.genes, len(cells.labels.genes)
    if _go_by_position(genes, cells.labels.genes):
        if n_new > len(genes):
            raise InputError(
                f"The new counts have {n_new:,} genes and the fit {len(genes):,}, and one side has no gene "
                "names. Give the same genes in the same order, or names on both sides."
            )
        return cells.labels.match_genes(genes)[chosen]
    rows, is_modelled = np.zeros(len(chosen), np.intp), model.genes["theta"].notna().to_numpy()[chosen]
    rows[is_modelled] = cells.labels.match_genes(genes[chosen[is_modelled]])
    return rows


def _new_regressors(
    model: ModelState, cells: Counts, regressors: Any, names: Sequence[str], runner: Runner
) -> pd.DataFrame:
    """Gather the named regressors from what is given, then from `obs`, and from the counts."""
    derived = [name for name in names if name in model.parameters.derived]
    needed = [name for name in names if name not in derived]
    given = read_regressors(cells.obs, regressors, "regressors", checks=False)
    # Bare values are taken in the model's order.
    if list(given) == default_names("regressors", len(needed)) and set(given) != set(needed):
        given = given.set_axis(needed, axis=1)
    # What is given outranks `obs`.
    table = cells.with_columns(given).obs
    if missing := [c for name in needed for c in variable_of(name, table).columns if c not in table]:
        raise InputError(f"The model needs {listed(missing)} for the new cells. Pass them as regressors.")
    known = read_regressors(table, Terms(needed), "regressors", checks=False)
    return side_by_side(_from_counts(model, cells, derived, given, runner), known) if derived else known


def _from_counts(
    model: ModelState, cells: Counts, names: list[str], given: pd.DataFrame, runner: Runner
) -> pd.DataFrame:
    """Depth means the sum over the genes of the fit, no more and no fewer."""
    genes, new_genes = model.labels.genes, cells.labels.genes
    if _go_by_position(genes, new_genes):
        return derive(names, cells.totals(runner), given.index)
    lacking = genes[~genes.isin(new_genes) & (model.genes["n_cells"] > 0).to_numpy()]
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


def _are_fitted_depths(model: ModelState, cells: pd.Index, umis: np.ndarray) -> bool:
    """Whether these are fitted cells that have lost no count."""
    fitted = model.labels.columns
    return cells.isin(fitted).all() and np.array_equal(model.depth[fitted.get_indexer_for(cells)], umis)


def _go_by_position(genes: pd.Index, new_genes: pd.Index) -> bool:
    return new_genes.equals(genes) or any(isinstance(names, pd.RangeIndex) for names in (genes, new_genes))
