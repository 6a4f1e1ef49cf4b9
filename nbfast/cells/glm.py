"""The building blocks of both normalizations, on their own: a log-link GLM, and theta.ml."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from nbfast.cells.covariates import read_regressors, side_by_side
from nbfast.cells.model import CellModel
from nbfast.cells.residuals import Recipe, dense_residuals
from nbfast.cells.theta import theta_by_gene
from nbfast.core.arguments import ByCell, CountsLike, Numbers
from nbfast.core.errors import InputError
from nbfast.core.resources import check_dense_size
from nbfast.core.runner import Runner
from nbfast.data.cell_tables import columns_for
from nbfast.data.counts import Counts
from nbfast.design.encoding import Encoding
from nbfast.fitting.nodes import Nodes
from nbfast.fitting.regression import Regression
from nbfast.fitting.regressors import Regressors, check_rank, encode
from nbfast.io.inputs import open_counts

_OFFSET = "(offset)"


@dataclass(frozen=True, eq=False, repr=False)
class GlmFit:
    """What `glm` returns. For one gene's counts the tables are Series and the Series are scalars."""

    _cells: Counts
    _recipe: Recipe
    _names: list[str]
    _converged: np.ndarray
    _is_vector: bool
    _threads: int

    @property
    def coefficients(self) -> Any:
        """By gene, on the natural log scale."""
        table = pd.DataFrame(self._recipe.beta, self._cells.labels.genes, self._names, copy=True)
        return table.iloc[0].rename(None) if self._is_vector else table

    @property
    def converged(self) -> Any:
        """By gene."""
        return self._by_gene(self._converged.copy())

    @property
    def fitted(self) -> Any:
        """The fitted means, oriented like the counts."""
        return self._like_counts(self._means())

    @property
    def residuals(self) -> Any:
        """The Pearson residuals, oriented like the counts."""
        check_dense_size(self._cells.values.shape, 8, "Fit fewer genes at a time.")
        return self._like_counts(
            dense_residuals(self._cells.values, self._recipe, np.dtype(float), Runner(self._threads))
        )

    @property
    def deviance(self) -> Any:
        """By gene, as R's glm defines it."""
        from scipy.special import xlogy

        mu, alpha = self._means(), np.maximum(self._recipe.alpha, 1e-30)[:, None]
        y = self._cells.values.to_scipy().toarray()
        terms = xlogy(y, y / mu) - (y + 1 / alpha) * (np.log1p(alpha * y) - np.log1p(alpha * mu))
        return self._by_gene(np.maximum(2 * terms.sum(axis=1), 0))

    def __repr__(self) -> str:
        return f"GLM with coefficients\n{self.coefficients}"

    def _means(self) -> np.ndarray:
        check_dense_size(self._cells.values.shape, 8, "Fit fewer genes at a time.")
        regressors = self._recipe.regressors
        terms = np.vstack([np.ones(regressors.z.shape[1]), regressors.z])[:, : len(regressors.stratum)]
        design = sum(
            term[:, None] * regressors.loadings[regressors.stratum, k] for k, term in enumerate(terms)
        )
        eta = self._recipe.beta @ np.transpose(design) + regressors.offset @ terms
        return np.maximum(np.exp(eta, out=eta), np.finfo(float).eps, out=eta)

    def _by_gene(self, values: np.ndarray) -> Any:
        return values[0].item() if self._is_vector else pd.Series(values, self._cells.labels.genes)

    def _like_counts(self, values: np.ndarray) -> Any:
        labels = self._cells.labels
        return pd.Series(values[0], labels.columns) if self._is_vector else labels.frame(values)


def glm(
    counts: CountsLike,
    regressors: ByCell | None = None,
    *,
    theta: CellModel | Numbers = math.inf,
    offset: ByCell | None = None,
    gene_axis: Literal[0, 1] | None = None,
    threads: int | None = None,
) -> GlmFit:
    """Fit a Poisson or negative binomial GLM with log link to each gene, to its maximum likelihood.

    Parameters
    ----------
    counts
        One gene's counts, or a table of them in memory, as for `regularized_nb`.
    regressors
        A DataFrame by observation, as in `sctransform`, or an array whose numbers are used as they are. An
        intercept is added, or is taken to be a column of ones.
    theta
        The variance is mu + mu² / theta. A number, or one for each gene. Infinity is Poisson.
    offset
        Added to each observation's log mean.
    gene_axis, threads
        As in `deseq`.

    Returns
    -------
    GlmFit
        With `coefficients`, `fitted`, `residuals`, `deviance` and `converged`.
    """
    runner, (cells, is_vector) = Runner.of(threads), _open(counts, regressors, gene_axis)
    table = _design_table(cells, regressors, offset)
    encoding = Encoding.of(table)
    encoded, names = encode(table, encoding), [name for name in encoding.names if name != _OFFSET]
    encoded = encoded if offset is None else encoded.with_fixed(1, 1.0)
    check_rank(encoded, names)
    regression, alpha = Regression.of(encoded), 1 / theta_by_gene(theta, cells.labels.genes)
    if np.isnan(alpha).any():
        raise InputError("theta is missing for some genes. Give a value for each, or leave those genes out.")
    with cells.by_gene(runner) as genes:
        start = regression.flat_start(genes.totals.mean, np.eye(len(names))[0])
        by_gene = np.ones(len(alpha), bool), alpha, start
        beta, converged = genes.map("fitting", regression.fit, regression.cost, by_gene)
    recipe = Recipe(
        np.arange(len(beta)), beta, alpha, np.full((len(beta), 2), np.nan), encoded, 0.0, math.inf
    )
    return GlmFit(cells, recipe, names, converged, is_vector, runner.threads)


def theta_ml(counts: CountsLike, mu: Numbers, *, gene_axis: Literal[0, 1] | None = None) -> Any:
    """Estimate theta at given means as R's ``MASS::theta.ml`` does, stopping after nine Newton steps.

    Parameters
    ----------
    counts
        One gene's counts, or a table of them in memory.
    mu
        The positive fitted means, shaped like the counts.
    gene_axis
        As in `deseq`.

    Returns
    -------
    float or pandas.Series
        NaN where a step is undefined, as for a gene without counts.
    """
    cells, is_vector = _open(counts, None, gene_axis)
    log_means = _log_means(mu, cells, is_vector)
    n_genes, n_cells = log_means.shape
    # Each gene has means of its own, so they enter as the one regressor, with a coefficient fixed at 1.
    table = pd.DataFrame({_OFFSET: np.zeros(n_cells)})
    blank = encode(table, Encoding.of(table)).with_fixed(1, 1.0)
    nodes = Nodes.of(blank.stratum, blank.z[:, :n_cells], np.ones(n_cells), 1, math.inf)
    regression = Regression(
        Regressors(nodes.z, blank.stratum, blank.loadings, blank.offset, blank.layout), [nodes]
    )
    theta, one, zero = np.full(n_genes, np.nan), np.ones(1, bool), np.zeros((1, 1))
    for gene in np.flatnonzero(np.diff(cells.values.indptr)):
        nodes.z[0, :n_cells] = log_means[gene]
        theta[gene] = regression.theta(cells.values[slice(gene, gene + 1)], one, zero, None, 1)[0, 0]
    return float(theta[0]) if is_vector else pd.Series(theta, cells.labels.genes, name="theta")


def _open(counts: Any, table: Any, gene_axis: int | None) -> tuple[Counts, bool]:
    is_vector = np.ndim(counts) == 1 if isinstance(counts, pd.Series | np.ndarray | list | tuple) else False
    if is_vector:
        counts, gene_axis = pd.DataFrame({"y": counts}), 1
    cells = open_counts(
        counts, "cell", table if hasattr(table, "shape") else None, None, gene_axis
    ).compressed()
    if cells.is_stored:
        raise InputError("glm and theta_ml take counts in memory. Load them with read_counts.")
    return cells, is_vector


def _design_table(cells: Counts, regressors: Any, offset: Any) -> pd.DataFrame:
    """The offset, if any, and then the regressors without a column of ones."""
    table = read_regressors(
        cells.obs, regressors, "regressors", checks=not isinstance(regressors, np.ndarray)
    )
    ones = [name for name, column in table.items() if column.dtype.kind in "iuf" and (column == 1).all()]
    table = table.drop(columns=ones)
    if offset is None:
        return table
    offsets = columns_for(cells.obs, offset, "offset")
    if [dtype.kind in "iuf" for dtype in offsets.dtypes] != [True]:
        raise InputError("offset is not one column of numbers. Give one number for each observation.")
    return side_by_side(offsets.set_axis([_OFFSET], axis=1), table)


def _log_means(mu: Any, cells: Counts, is_vector: bool) -> np.ndarray:
    labels = cells.labels
    shape = len(labels.genes), len(labels.columns)
    if isinstance(mu, pd.Series) and is_vector:
        mu = columns_for(cells.obs, mu, "mu").to_numpy()[:, 0]
    elif isinstance(mu, pd.DataFrame) and not isinstance(labels.genes, pd.RangeIndex):
        by_gene = mu if labels.genes_in_rows else mu.T
        if not (by_gene.index.equals(labels.genes) and by_gene.columns.equals(labels.columns)):
            raise InputError("mu and the counts differ in their names or their order. Label them alike.")
    try:
        means = np.asarray(mu, np.float64)
        means = np.broadcast_to(means if labels.genes_in_rows or is_vector else means.T, shape)
    except (TypeError, ValueError):
        raise InputError(f"mu has shape {np.shape(mu)}. Give numbers shaped like the counts.") from None
    if not 0 < means.min() <= means.max() < math.inf:
        raise InputError("mu must be positive and finite. Give the fitted means, not their logarithms.")
    return np.log(means)
