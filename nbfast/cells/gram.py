"""The covariance of genes' residuals, and their product with loadings, at about the cost of the non-zeros.

The residuals are VU' + S: a thin product for those that zeros would have, and a sparse matrix of what the
counts add. Where the zeros are not thin, a few cells' residuals at a time are multiplied as they are.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nbfast._kernels import kernels
from nbfast.cells.residuals import Recipe, dense_residuals
from nbfast.cells.zeros import Basis
from nbfast.core.blas import one_blas_thread
from nbfast.core.runner import Runner, split, split_evenly
from nbfast.data.compressed import Compressed
from nbfast.data.counts import Counts
from nbfast.data.stored import Chunk

CELLS_PER_PIECE = 1536  # A band of genes over this many cells stays in the cache.
# Each task of the covariance returns a whole matrix of genes by genes, so those tasks are few.
N_TASKS, FEWEST_CELLS, MOST_CELLS = 12, 6000, 60_000
ROWS_PER_BLOCK = 384  # of a lower triangle
FLOAT32 = np.dtype(np.float32)


class _Moments(NamedTuple):
    gram: np.ndarray  # SS', or without a basis that of the residuals
    strata: np.ndarray
    products: np.ndarray  # SU as genes by strata by functions, or without a basis the residuals' sums
    squares: np.ndarray  # U'U by stratum


@dataclass(frozen=True, eq=False)
class ResidualMatrix:
    """The residuals of some cells. `thin` is what `thin_zeros` gives for the recipe."""

    cells: Counts
    recipe: Recipe
    runner: Runner
    thin: tuple[Basis, np.ndarray] | None = None

    def covariance(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the means, and the covariance's lower triangle. The cells must be those of the fit."""
        (chunks, pearson), (basis, zeros) = self._chunks(), self.thin or (None, None)
        n_genes, n_cells = len(pearson.rows), len(pearson.regressors.stratum)
        most = min(max(n_cells / N_TASKS, FEWEST_CELLS), MOST_CELLS)
        runs = [chunks[run] for run in split(np.array([chunk.n_cells for chunk in chunks]), most)]
        tasks, gram = chunks if chunks[0].is_dask else runs, np.zeros((n_genes, n_genes))
        products = np.zeros((n_genes, 1, 1) if zeros is None else zeros.shape)
        squares = np.zeros(np.take(products.shape, [1, 2, 2]))
        with self.cells.naming_faults():
            for more in self.runner.map("covariance", _moments, tasks, len(tasks), pearson, basis):
                for rows in split_evenly(n_genes, ROWS_PER_BLOCK):
                    gram[rows, : rows.stop] += more.gram[rows, : rows.stop]
                products[:, more.strata] += more.products
                squares[more.strata] += more.squares
        sums = products[..., 0].sum(axis=1)
        for stratum, thin in enumerate(() if zeros is None else zeros.swapaxes(0, 1)):
            sums += thin @ squares[stratum, 0]
            half = products[:, stratum] + thin @ squares[stratum] / 2
            _add_product(gram, np.hstack([thin, half]), np.hstack([half, thin]))
        # Centring, and regressing out, take away the products of a least-squares fit.
        mean, part = sums / n_cells, self.recipe.linear_part
        if part is None:
            _add_product(gram, -sums[:, None], mean[:, None])
        else:
            _add_product(gram, -(part.coefficients @ (part.design.T @ part.design)), part.coefficients)
        gram /= n_cells - 1
        return mean if part is None else 0 * mean, gram

    def scores(self, mean: np.ndarray, loadings: np.ndarray) -> np.ndarray:
        """Centre the residuals and multiply them by the loadings."""
        (chunks, pearson), (basis, zeros) = self._chunks(), self.thin or (None, None)
        width, part = loadings.shape[1], self.recipe.linear_part
        scores = np.empty((len(pearson.regressors.stratum), width), FLOAT32)
        centre = (mean if part is None else part.coefficients.T) @ loadings
        padded = np.ascontiguousarray(np.pad(loadings, ((0, 0), (0, -width % kernels.float_pad))), FLOAT32)
        of_zeros = None if zeros is None else np.tensordot(zeros, padded, (0, 0))
        products = self.runner.map("scores", _product, chunks, len(chunks), pearson, padded, basis, of_zeros)
        with self.cells.naming_faults():
            for product, chunk in zip(products, chunks, strict=True):
                own = slice(chunk.first, chunk.first + chunk.n_cells)
                scores[own] = product[:, :width] - (centre if part is None else part.design[own] @ centre)
        return scores

    def _chunks(self) -> tuple[list[Chunk], Recipe]:
        rows = self.recipe.rows
        pearson = replace(self.recipe, rows=np.arange(len(rows)), linear_part=None)
        return self.cells.as_stored().of_genes(rows).chunks(CELLS_PER_PIECE), pearson


def _moments(task: Chunk | list[Chunk], recipe: Recipe, basis: Basis | None, threads: int) -> _Moments:
    pieces, n_genes = task.cut(CELLS_PER_PIECE) if isinstance(task, Chunk) else task, len(recipe.rows)
    gram = np.zeros((n_genes, n_genes + -n_genes % kernels.gram_band), FLOAT32)
    cells = slice(pieces[0].first, pieces[-1].first + pieces[-1].n_cells)
    strata = np.zeros(1, np.intp) if basis is None else np.unique(recipe.regressors.stratum[cells])
    width = 1 if basis is None else basis.mixing.shape[1]
    products, squares = np.zeros((n_genes, len(strata), width)), np.zeros((len(strata), width, width))
    with one_blas_thread():
        for piece in pieces:
            own = recipe.for_chunk(piece)
            if basis is None:
                values = dense_residuals(piece.load(threads), own, FLOAT32, Runner(threads))
                _add_product(gram, values, values)
                products[:, 0, 0] += values.sum(axis=1, dtype=np.float64)
                continue
            counts, added = _added_by_gene(piece.load_by_cell(threads), own, threads)
            functions = basis.at(own.regressors)
            group = np.searchsorted(strata, own.regressors.stratum)
            kernels.add_gram(counts, added, gram, threads)
            kernels.add_product(counts, added, functions, group, products, threads)
            for number in np.unique(group):
                rows = functions[group == number].astype(np.float64)
                squares[number] += rows.T @ rows
    return _Moments(gram, strata, products, squares)


def _added_by_gene(by_cell: Compressed, recipe: Recipe, threads: int) -> tuple[Compressed, np.ndarray]:
    # No count lowers a residual, so the bits of what it adds pass for a count.
    by_gene = replace(by_cell, data=recipe.added(by_cell, threads).view(np.int32)).transposed(threads)
    return by_gene, by_gene.data.view(FLOAT32)


def _add_product(gram: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    for rows in split_evenly(len(gram), ROWS_PER_BLOCK):
        # The copy keeps NumPy from ssyrk, which in OpenBLAS 0.3.31 gives NaN on ARM's matrix unit.
        gram[rows, : rows.stop] += left[rows].copy() @ right[: rows.stop].T


def _product(
    chunk: Chunk,
    recipe: Recipe,
    loadings: np.ndarray,
    basis: Basis | None,
    of_zeros: np.ndarray,
    threads: int,
) -> np.ndarray:
    parts = []
    with one_blas_thread():
        for piece in chunk.cut(CELLS_PER_PIECE):
            own = recipe.for_chunk(piece)
            if basis is None:
                parts.append(dense_residuals(piece.load(threads), own, FLOAT32, Runner(threads)).T @ loadings)
                continue
            functions, stratum = basis.at(own.regressors), own.regressors.stratum
            counts, sums = piece.load_by_cell(threads), np.empty((piece.n_cells, 1, loadings.shape[1]))
            for number in np.unique(stratum):
                sums[stratum == number, 0] = functions[stratum == number] @ of_zeros[number]
            one_group = np.zeros(len(loadings), np.intp)
            kernels.add_product(counts, own.added(counts, threads), loadings, one_group, sums, threads)
            parts.append(sums[:, 0].astype(FLOAT32))
    return np.concatenate(parts)
