"""Principal components of a model's residuals."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from nbfast.cells.gram import ResidualMatrix
from nbfast.cells.model_state import ModelState
from nbfast.cells.new_cells import cells_to_use
from nbfast.cells.zeros import thin_zeros
from nbfast.core.arguments import ByCell, Clip, CountsLike
from nbfast.core.blas import one_blas_thread
from nbfast.core.errors import InputError, check_count, counted, named
from nbfast.core.resources import check_dense_size
from nbfast.core.runner import Runner, split_evenly
from nbfast.data.components import Components, component_names
from nbfast.data.counts import Counts

DEFAULT_COMPONENTS = 50
BYTES_PER_PAIR = 24  # of genes: the covariance, and the tasks' own
SPARE = 10  # Further components, with which the last ones could be mixed.
CELLS_PER_SUM = 20_000
LANCZOS_FROM = 10  # With this many genes and cells for each component, Lanczos's method beats LAPACK.


@dataclass(frozen=True, eq=False, repr=False)
class CellComponents(Components):
    """What `CellModel.pca` returns: `Components` that can also place new cells."""

    _axes: _Axes = field(kw_only=True)

    def project(
        self,
        counts: CountsLike,
        regressors: ByCell | None = None,
        *,
        layer: str | None = None,
        threads: int | None = None,
    ) -> pd.DataFrame:
        """Give new cells' scores. The arguments are those of `CellModel.residuals`."""
        axes = self._axes
        runner, model = Runner.of(threads or axes.threads), axes.model
        cells, rows, table = cells_to_use(model, counts, regressors, layer, axes.rows, None, runner)
        recipe = model.recipe(axes.rows, rows, table, axes.clip, runner)
        with one_blas_thread():
            return _labelled(ResidualMatrix(cells, recipe, runner).scores(axes.mean, axes.vectors), cells)


@dataclass(frozen=True, eq=False)
class _Axes:
    """What turns a cell's counts into scores."""

    model: ModelState
    rows: np.ndarray
    clip: float
    mean: np.ndarray
    vectors: np.ndarray
    threads: int


def most_components(n_genes: int, n_cells: int) -> int:
    return min(n_genes, n_cells - 1)


def principal_components(
    model: ModelState, chosen: np.ndarray, n_comps: int, clip: Clip, runner: Runner
) -> CellComponents:
    cells, n_cells = model.fitted_cells(), len(model.depth)
    check_count("n_comps", n_comps, 1)
    if len(np.unique(chosen)) < len(chosen):
        raise InputError("genes names a gene twice, which would count it double. Name each once.")
    if n_comps > (most := most_components(len(chosen), n_cells)):
        raise InputError(
            f"{counted(len(chosen), 'gene')} in {counted(n_cells, 'cell')} have only "
            f"{counted(most, 'component')}. Lower {named('n_comps')}, or give more genes."
        )
    check_dense_size((len(chosen), len(chosen)), BYTES_PER_PAIR, "Find the components of fewer genes.")
    order = np.argsort(-model.genes["n_cells"].to_numpy()[chosen], kind="stable")
    rows = chosen[order]
    recipe = model.recipe(rows, np.arange(len(rows)), model.regressors, clip, runner)
    cells = cells.of_genes(rows)
    cells = replace(cells, values=cells.as_stored())
    with one_blas_thread():
        residuals = ResidualMatrix(cells, recipe, runner, thin_zeros(recipe))
        mean, lower = residuals.covariance()
        total, vectors = np.trace(lower), _leading_vectors(lower, min(int(n_comps) + SPARE, most), n_cells)
        del lower
        rough = residuals.scores(mean, vectors)
        # The scores' own components undo what the rounding of the covariance has mixed.
        pieces = split_evenly(n_cells, CELLS_PER_SUM)
        squares = sum(part.T @ part for part in (rough[piece].astype(np.float64) for piece in pieces))
        values, turn = (each[..., ::-1][..., : int(n_comps)] for each in np.linalg.eigh(squares))
        vectors = vectors @ turn
        signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))])
        scores = _labelled(rough @ (turn * signs).astype(np.float32), cells)
    vectors, variance = vectors * signs, np.maximum(values, 0) / (n_cells - 1)
    return CellComponents(
        scores,
        pd.DataFrame(vectors[np.argsort(order)], model.labels.genes[chosen], scores.columns),
        pd.Series(variance, scores.columns, name="variance"),
        pd.Series(variance / (total or 1), scores.columns, name="variance_ratio"),
        _axes=_Axes(model, rows, recipe.clip, mean, vectors, runner.threads),
    )


def _leading_vectors(lower: np.ndarray, n: int, n_cells: int) -> np.ndarray:
    from scipy.linalg import blas, eigh
    from scipy.sparse.linalg import LinearOperator, eigsh

    size = len(lower)
    if min(int(np.count_nonzero(lower.diagonal())), n_cells) < LANCZOS_FROM * n:
        return eigh(lower, subset_by_index=(size - n, size - 1))[1]
    upper = lower.T.astype(np.float32)
    product = LinearOperator(lower.shape, lambda x: blas.ssymv(1, upper, x), dtype=np.float64)
    return eigsh(product, n, which="LA", v0=np.random.default_rng(0).normal(size=size), tol=1e-5)[1]


def _labelled(scores: np.ndarray, cells: Counts) -> pd.DataFrame:
    return pd.DataFrame(scores, cells.labels.columns, component_names(scores.shape[1]), copy=False)
