"""Put a model's results as scanpy has them, and stream those or counts to an h5ad or zarr file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nbfast import __version__
from nbfast.cells.components import most_components
from nbfast.cells.model import CellModel
from nbfast.cells.model_state import ModelState
from nbfast.cells.residuals import Recipe, corrected_counts, dense_residuals, residual_chunks
from nbfast.core.arguments import Clip
from nbfast.core.runner import Runner
from nbfast.data.components import Components
from nbfast.data.counts import Counts
from nbfast.data.stored import Chunk
from nbfast.io.output.stream import write_cells

COUNTS_LAYER, LOG_CORRECTED = "counts", "log_corrected"


def variable_gene_columns(model: CellModel, n_top_genes: int | None) -> pd.DataFrame:
    """Describe the genes under the names that scanpy gives such columns."""
    rows, genes = model.state.variable_rows(n_top_genes), model.genes
    rank = np.full(len(genes), np.nan)
    rank[rows] = np.arange(len(rows))
    return genes[["theta", "residual_variance"]].assign(
        model_status=genes["status"], highly_variable=~np.isnan(rank), highly_variable_rank=rank
    )


def components_of(
    model: CellModel, is_variable: np.ndarray, n_pcs: int | None, clip: Clip, **running: Any
) -> Components | None:
    """Find as many of the components as there are."""
    n = min(n_pcs or 0, most_components(int(is_variable.sum()), len(model.state.depth)))
    return model.pca(n, genes=is_variable, clip=clip, **running) if n else None


def as_in_scanpy(components: Components, is_variable: np.ndarray) -> dict[str, dict[str, Any]]:
    """Give the entries of `obsm`, `varm` and `uns`, for genes of which the marked ones were used."""
    loadings = np.zeros((len(is_variable), len(components.variance)), np.float32)
    loadings[is_variable] = components.loadings
    record = {
        "nbfast": __version__,
        "params": {"zero_center": True, "mask_var": "highly_variable"},
        "variance": np.array(components.variance),
        "variance_ratio": np.array(components.variance_ratio),
    }
    return {"obsm": {"X_pca": np.array(components.scores)}, "varm": {"PCs": loadings}, "uns": {"pca": record}}


def write_counts(
    cells: Counts, path: Path, obs: pd.DataFrame, var: pd.DataFrame, uns: dict[str, Any], runner: Runner
) -> None:
    chunks = cells.as_stored().chunks()
    with cells.naming_faults():
        write_cells(path, obs, var, uns, runner.map("writing", _counts_by_cell, chunks, len(chunks)))


def write_residuals(
    model: ModelState,
    rows: np.ndarray,
    clip: Clip,
    corrected: bool,
    path: Path,
    elements: dict[str, Any],
    runner: Runner,
) -> None:
    """Write the residuals of some genes as X, and their counts as a layer. `elements` are the rest."""
    recipe = model.recipe(rows, rows, model.regressors, clip, runner)
    chunks, recipe = residual_chunks(model.fitted_cells().as_stored(), recipe)
    typical_z = model.typical_z() if corrected else None
    write_cells(
        path, chunks=runner.map("writing", _by_cell, chunks, len(chunks), recipe, typical_z), **elements
    )


def _counts_by_cell(chunk: Chunk, threads: int) -> dict[str, Any]:
    return {"X": chunk.load(threads).transposed().to_scipy()}


def _by_cell(chunk: Chunk, recipe: Recipe, typical_z: np.ndarray | None, threads: int) -> dict[str, Any]:
    counts = chunk.load(threads)
    by_gene = dense_residuals(counts, recipe.for_chunk(chunk), np.dtype(np.float32), Runner(threads))
    matrices = {"X": np.ascontiguousarray(by_gene.T), COUNTS_LAYER: counts.transposed().to_scipy()}
    if typical_z is not None:
        found = corrected_counts(counts, chunk.first, recipe, typical_z, threads)
        matrices[LOG_CORRECTED] = found.transposed().to_scipy().astype(np.float32).log1p()
    return matrices
