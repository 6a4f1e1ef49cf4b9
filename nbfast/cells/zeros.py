"""The residuals that zeros would have, as a thin product.

In each stratum, a gene's are a smooth function of the numeric regressors. Those functions are so alike that
a few of them span all the others.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from nbfast._kernels import kernels
from nbfast.cells.residuals import Recipe
from nbfast.data.compressed import Compressed
from nbfast.fitting.regressors import Regressors

TOLERANCE = 1e-4  # the RMS error of the thin product
CELLS_PER_REGRESSOR, MOST_SAMPLED = 320, 1280
CELLS_PER_FUNCTION = 4  # With fewer, a basis would not hold between the sampled cells.
# With fewer cells in all, or for each function of each stratum, dense products are as fast.
FEWEST_CELLS, FEWEST_CELLS_EACH = 5000, 8
MOST_COEFFICIENTS = 25_000_000  # 200 MB


@dataclass(frozen=True, eq=False)
class Basis:
    """A constant and some genes' zeros, mixed to be about orthonormal, and padded for the kernels."""

    genes: Recipe
    mixing: np.ndarray

    def at(self, regressors: Regressors) -> np.ndarray:
        """Give cells by functions."""
        values = _zeros(replace(self.genes, regressors=regressors.without_levels()))
        return (self.mixing[0] + values.T @ self.mixing[1:]).astype(np.float32)


def thin_zeros(recipe: Recipe) -> tuple[Basis, np.ndarray] | None:
    """Return a basis, and its coefficients as genes by strata by functions. None means that none is thin."""
    regressors, n_genes = recipe.regressors, len(recipe.rows)
    n_cells, n_strata = len(regressors.stratum), regressors.layout.n_strata
    if n_cells < FEWEST_CELLS:
        return None
    cells, n_fitted = _sampled_cells(regressors.z[:, :n_cells])
    most = min(
        n_fitted / CELLS_PER_FUNCTION,
        n_cells / (FEWEST_CELLS_EACH * n_strata),
        MOST_COEFFICIENTS / (n_genes * n_strata),
    )
    plain = regressors.without_levels(cells)
    strata = [
        replace(recipe, beta=terms.T.copy(), regressors=plain, linear_part=None)
        for terms in regressors.terms(recipe.beta)
    ]
    # Each row is a function at the sampled cells. Those that are held out only tell the error.
    functions, chosen = np.ones((1, len(cells))), []
    for stratum in strata:
        left = _zeros(stratum)
        left -= left[:, :n_fitted] @ functions[:, :n_fitted].T / n_fitted @ functions
        while max(np.mean(left[:, part] ** 2) for part in np.s_[:n_fitted, n_fitted:]) > TOLERANCE**2:
            sizes = np.einsum("gc,gc->g", left[:, :n_fitted], left[:, :n_fitted]) / n_fitted
            if len(functions) >= most or sizes.max() < (TOLERANCE / 100) ** 2:
                return None
            chosen.append((stratum, worst := sizes.argmax()))
            functions = np.vstack([functions, left[worst] / np.sqrt(sizes[worst])])
            left -= np.outer(left[:, :n_fitted] @ functions[-1, :n_fitted] / n_fitted, functions[-1])
    rows = np.array([gene for _, gene in chosen], np.intp)
    beta = np.reshape([stratum.beta[gene] for stratum, gene in chosen], (len(rows), len(plain.offset)))
    genes = replace(
        strata[0],
        rows=np.arange(len(rows)),
        beta=beta,
        alpha=recipe.alpha[rows],
        log_moments=recipe.log_moments[rows],
    )
    spanning = np.vstack([np.ones(len(cells)), _zeros(genes)])
    mixing = np.linalg.lstsq(spanning.T, functions.T, rcond=None)[0]
    mixing[:, 0] = np.eye(len(mixing))[0]
    padding = ((0, 0), (0, -len(mixing) % kernels.float_pad))
    solver = np.pad(np.linalg.pinv(functions), padding)
    return Basis(genes, np.pad(mixing, padding)), np.stack([_zeros(each) @ solver for each in strata], axis=1)


def _zeros(recipe: Recipe) -> np.ndarray:
    n_genes, n_cells = len(recipe.rows), len(recipe.regressors.stratum)
    values, nothing = np.zeros((n_genes, n_cells)), np.empty(0, np.int32)
    if n_genes:
        recipe.write(
            Compressed(np.zeros(n_genes + 1, np.int32), nothing, nothing, n_cells),
            slice(None),
            values,
            None,
            1,
        )
    return values


def _sampled_cells(z: np.ndarray) -> tuple[np.ndarray, int]:
    """Choose typical cells, one in each box of a grid, and some to hold out, whatever their order."""
    size = min(CELLS_PER_REGRESSOR * max(len(z), 1), MOST_SAMPLED) // 2
    order = np.lexsort(z) if len(z) else np.arange(z.shape[1])
    typical = order[np.linspace(0, len(order) - 1, 2 * size).astype(np.intp)]
    spread, step = order, np.ptp(z, axis=1).max(initial=0) / size
    while len(spread) > size:
        boxes = np.floor((z[:, spread] - z.min(axis=1, keepdims=True)) / (step or 1)).astype(np.int64)
        keys = np.einsum("kn,k->n", boxes, (size + 1) ** np.arange(len(z)))
        spread, step = spread[np.sort(np.unique(keys, return_index=True)[1])], 1.3 * step
    fitted = np.concatenate([typical[::2], spread, *z.argmax(axis=1)[None], *z.argmin(axis=1)[None]])
    return np.append(fitted, typical[1::4]), len(fitted)
