"""Stream cells' counts, and a model's residuals, to an h5ad or zarr file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nbfast.cells.model import CellModel
from nbfast.cells.residuals import Recipe, dense_residuals, residual_chunks
from nbfast.core.runner import Runner
from nbfast.data.counts import Counts
from nbfast.data.stored import Chunk
from nbfast.io.output.stream import write_cells


def variable_gene_columns(model: CellModel, n_top_genes: int | None) -> pd.DataFrame:
    """Describe the genes under the names that scanpy gives such columns."""
    rows, genes = model.state.variable_rows(n_top_genes), model.genes
    rank = np.full(len(genes), np.nan)
    rank[rows] = np.arange(len(rows))
    return genes[["theta", "residual_variance"]].assign(
        model_status=genes["status"], highly_variable=~np.isnan(rank), highly_variable_rank=rank
    )


def write_counts(
    cells: Counts, path: Path, obs: pd.DataFrame, var: pd.DataFrame, uns: dict[str, Any], runner: Runner
) -> None:
    chunks = cells.as_stored().chunks()
    with cells.naming_faults():
        write_cells(path, obs, var, uns, runner.map("writing", _by_cell, chunks, len(chunks), None))


def write_residuals(
    model: CellModel,
    rows: np.ndarray,
    path: Path,
    obs: pd.DataFrame,
    var: pd.DataFrame,
    uns: dict[str, Any],
    runner: Runner,
) -> None:
    """Write the residuals of some genes as X, and their counts as a layer."""
    state = model.state
    cells, recipe = state.fitted_cells(), state.recipe(rows, rows, state.regressors, None, runner)
    chunks, recipe = residual_chunks(cells.as_stored(), recipe)
    write_cells(path, obs, var.iloc[rows], uns, runner.map("writing", _by_cell, chunks, len(chunks), recipe))


def _by_cell(chunk: Chunk, recipe: Recipe | None, threads: int) -> tuple[Any, np.ndarray | None]:
    counts, values = chunk.load(), None
    if recipe is not None:
        by_gene = dense_residuals(counts, recipe.for_chunk(chunk), np.dtype(np.float32), Runner(threads))
        values = np.ascontiguousarray(by_gene.T)
    return counts.transposed().to_scipy(), values
