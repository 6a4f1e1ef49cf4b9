"""Seurat's vars.to.regress: take from each gene's clipped residuals their least-squares fit."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nbfast.cells.residuals import Recipe, cached_pieces
from nbfast.data.by_gene import ByGene
from nbfast.data.compressed import Compressed
from nbfast.design.encoding import Encoding
from nbfast.design.rank import cholesky

COST_PER_CELL = 0.1  # A residual is about ten times cheaper than fitting a non-zero count.


class RegressedOut(NamedTuple):
    """What a model keeps: every gene's coefficients at the default clip, for the columns of `design_of`."""

    encoding: Encoding
    coefficients: np.ndarray


def design_of(table: pd.DataFrame, encoding: Encoding) -> Any:
    """Give a row for each cell: 1, the whitened numbers, and a mark for each factor's level but the first.

    It is sparse, so that a level costs nothing, and so that products add up in one order, unlike BLAS's.
    """
    from scipy.sparse import csr_array, hstack, identity

    numbers = np.column_stack([np.ones(len(table)), encoding.z(table).T])
    marks = [
        identity(len(levels), format="csr")[:, 1:][encoding.codes(name, table)]
        for name, levels in encoding.factors.items()
    ]
    return csr_array(hstack([csr_array(numbers), *marks], format="csr"))


def least_squares(genes: ByGene, recipe: Recipe, design: Any) -> np.ndarray:
    """Fit the recipe's residuals, a few genes at a time. It has an entry for each of the genes."""
    by_gene = ~np.isnan(recipe.alpha), recipe.beta, recipe.alpha, recipe.log_moments
    sums = genes.map("regressing out", _products, COST_PER_CELL * design.shape[0], by_gene, recipe, design)
    factor, solved = cholesky((design.T @ design).toarray())[0], sums.T.copy()
    for triangle, rows in ((factor, solved), (factor.T[::-1, ::-1], solved[::-1])):
        for k, row in enumerate(rows):
            row /= triangle[k, k]
            rows[k + 1 :] -= triangle[k + 1 :, k, None] * row
    return np.ascontiguousarray(solved.T)


def _products(
    counts: Compressed,
    is_modelled: np.ndarray,
    beta: np.ndarray,
    alpha: np.ndarray,
    log_moments: np.ndarray,
    recipe: Recipe,
    design: Any,
    threads: int,
) -> np.ndarray:
    rows, sums = np.flatnonzero(is_modelled), np.zeros((len(beta), design.shape[1]))
    recipe = replace(recipe, rows=rows, beta=beta[rows], alpha=alpha[rows], log_moments=log_moments[rows])
    for piece in cached_pieces(len(rows), design.shape[0]):
        values = np.zeros((piece.stop - piece.start, design.shape[0]))
        recipe.write(counts, piece, values, None, threads)
        sums[rows[piece]] = (design.T @ values.T).T
    return sums
