"""A fitted normalization of single cells, by either method."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from nbfast.cells.covariates import derive, side_by_side
from nbfast.cells.residuals import Recipe, corrected_counts, dense_residuals, lazy_residuals
from nbfast.cells.source import Cells, default_names
from nbfast.core.counts import Labels
from nbfast.core.errors import InputError, check_number, counted, listed
from nbfast.core.matrix import Compressed
from nbfast.core.regressors import Encoding, encode
from nbfast.core.resources import check_dense_size
from nbfast.core.runner import Runner

STATUSES = ("ok", "all_zero", "too_few_cells", "fit_failed")
WAYS_ROUND = (
    "Ask for fewer genes, such as genes=model.variable_genes(3000), or fit to an h5ad or zarr path, for "
    "which residuals are lazy."
)


@dataclass(frozen=True, eq=False)
class Parameters:
    """What a method has fitted. The arrays have a row for every gene."""

    encoding: Encoding
    derived: tuple[str, ...]  # the regressors that come from the counts
    beta: np.ndarray  # NaN for a gene without a fit
    log_moments: np.ndarray  # See residuals.Recipe.
    min_variance: float
    clip: float


@dataclass(frozen=True, eq=False, repr=False)
class CellModel:
    """What `regularized_nb` and `sctransform` return. It never changes.

    Attributes
    ----------
    method
        "mayer" or "sctransform".
    flavor
        "v1" or "v2" for sctransform, else None.
    """

    method: str
    flavor: str | None
    _parameters: Parameters
    _genes: pd.DataFrame
    _regressors: pd.DataFrame
    _depth: np.ndarray
    _labels: Labels
    _cells: Cells | None
    _threads: int | None = None

    @property
    def genes(self) -> pd.DataFrame:
        """A row for every gene.

        The columns are `mean`, `geometric_mean`, `n_cells` (with a count), `raw_theta` (the gene's own
        estimate), `theta`, `residual_mean`, `residual_variance`, `status`, and any gene symbols.
        """
        return self._genes.copy()

    @property
    def theta(self) -> pd.Series:
        """The regularized theta by gene: infinite for Poisson, and NaN for a gene that was not modelled."""
        return self._genes["theta"].copy()

    @property
    def coefficients(self) -> pd.DataFrame:
        """The coefficients by gene, on the natural log scale."""
        return pd.DataFrame(
            self._parameters.beta, self._labels.genes, self._parameters.encoding.names, copy=True
        )

    @property
    def regressors(self) -> pd.DataFrame:
        """The regressors of the fitted cells."""
        return self._regressors.copy()

    @property
    def batch(self) -> str | None:
        """The regressor whose levels each have their own coefficients, if there is one."""
        return self._parameters.encoding.batch

    @property
    def depth(self) -> pd.Series:
        """The fitted cells' total UMIs."""
        return pd.Series(self._depth, self._labels.columns, name="umis", copy=True)

    @property
    def clip(self) -> float:
        """The size at which residuals are clipped by default."""
        return self._parameters.clip

    @property
    def genes_in_rows(self) -> bool:
        """Whether tables of the fitted cells come back with genes in rows, as the counts came in."""
        return self._labels.genes_in_rows

    def residuals(
        self,
        counts: Any = None,
        regressors: Any = None,
        *,
        genes: Any = None,
        clip: float | None = None,
        dtype: Any = "float32",
        layer: str | None = None,
        threads: int | None = None,
    ) -> Any:
        """Compute Pearson residuals. A gene that was not modelled is 0.

        Parameters
        ----------
        counts
            New cells, with all their genes, since depth is taken from them. By default the fitted cells.
        regressors
            The new cells' regressors, apart from those that come from counts. The rest are taken from `obs`.
        genes
            Names or a mask. By default all.
        clip
            By default 30 for Mayer's method, and the root of the number of fitted cells for sctransform.
        dtype
            "float32" or "float64".
        layer
            The layer of the new cells' AnnData that holds the counts.
        threads
            By default as for the fit.

        Returns
        -------
        pandas.DataFrame or dask.array.Array
            Oriented like the counts. For counts on disk or in Dask, a lazy array of cells by genes.
        """
        if dtype not in ("float32", "float64", np.float32, np.float64, float):
            raise InputError(f"dtype is {dtype!r}. Use 'float32' or 'float64'.")
        dtype, runner = np.dtype(dtype), self._runner(threads)
        chosen = np.arange(len(self._genes)) if genes is None else self._labels.find_genes(genes, "genes")
        cells, recipe = self._recipe(counts, regressors, layer, chosen, clip, runner)
        if not isinstance(cells.matrix, Compressed):
            # Names slow each task, and only serve messages about bad counts, which the fit ruled out.
            labels = cells.labels.numbered() if counts is None else cells.labels
            return lazy_residuals(cells.matrix, recipe, dtype, labels)
        check_dense_size((len(chosen), cells.matrix.shape[1]), dtype.itemsize, WAYS_ROUND)
        return cells.labels.frame(
            dense_residuals(cells.matrix, recipe, dtype, runner), self._labels.genes[chosen]
        )

    def variable_genes(self, n: int | None = None) -> pd.Index:
        """Name the `n` genes of largest residual variance, the largest first.

        Without `n`, use the rule of Mayer et al.: the genes whose root sum of squared residuals is more than
        one SD above the mean.
        """
        return self._labels.genes[self._variable_rows(n)]

    def corrected_counts(
        self,
        counts: Any = None,
        regressors: Any = None,
        *,
        layer: str | None = None,
        threads: int | None = None,
    ) -> Any:
        """Give the counts that each cell would have at the median of every numeric regressor.

        The arguments are those of `residuals`. The result is a SciPy CSR matrix oriented like the counts,
        with every gene of the model in order. A gene that was not modelled is 0.
        """
        from scipy.sparse import csr_matrix, hstack, vstack

        runner, encoding = self._runner(threads), self._parameters.encoding
        cells, recipe = self._recipe(counts, regressors, layer, np.arange(len(self._genes)), None, runner)
        medians = np.array(
            [np.median(self._regressors[name].to_numpy(np.float64)) for name in encoding.numeric]
        )
        typical_z = encoding.whiten(medians[:, None]).ravel()
        parts = cells.map(runner, "correcting", corrected_counts, recipe, typical_z, runner.threads)
        if cells.labels.genes_in_rows:
            return csr_matrix(hstack([part.to_scipy() for part in parts], format="csr"))
        return csr_matrix(vstack([part.transposed().to_scipy() for part in parts], format="csr"))

    def counts(self, genes: Any) -> pd.DataFrame:
        """Give the fitted cells' raw counts of some genes, oriented as they came in."""
        chosen, cells = self._labels.find_genes(genes, "genes"), self._fitted_cells()
        check_dense_size((len(chosen), len(self._depth)), 4, "Ask for fewer genes.")
        values = np.hstack(list(cells.map(self._runner(None), "reading", _dense_rows, chosen)))
        return self._labels.frame(values, self._labels.genes[chosen])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to an h5ad file that `nbfast.load` reads.

        Counts that were in memory are saved with it. For counts in a file it records where they are.
        """
        from nbfast.cells.saving import save_model

        save_model(self, path)

    def __repr__(self) -> str:
        name = f"sctransform {self.flavor}" if self.flavor else "Regularized NB (Mayer et al. 2018)"
        statuses = self._genes["status"].value_counts()
        return (
            f"{name} model of {counted(len(self._genes), 'gene')} in {counted(len(self._depth), 'cell')}\n"
            f"  regressors  {listed(self._regressors.columns, 20) or 'none'}\n"
            f"  genes       {', '.join(f'{n:,} {status}' for status, n in statuses.items() if n)}"
        )

    def _runner(self, threads: int | None) -> Runner:
        return Runner.local(self._threads if threads is None else threads)

    def _fitted_cells(self) -> Cells:
        if self._cells is None:
            raise InputError("This model was saved without its counts, which were in Dask. Pass the counts.")
        return self._cells

    def _variable_rows(self, n: int | None) -> np.ndarray:
        check_n_variable(n)
        rows = np.flatnonzero(self._genes["status"].isin(["ok", "fit_failed"]))
        mean, variance = (
            self._genes[name].to_numpy()[rows] for name in ("residual_mean", "residual_variance")
        )
        if n is None:
            size = np.sqrt((len(self._depth) - 1) * variance + len(self._depth) * mean**2)
            n = int((size > size.mean() + size.std(ddof=1)).sum()) if len(rows) > 1 else 0
            return rows[np.argsort(-size, kind="stable")[:n]]
        return rows[np.argsort(-variance, kind="stable")[:n]]

    def _recipe(
        self,
        counts: Any,
        regressors: Any,
        layer: str | None,
        chosen: np.ndarray,
        clip: float | None,
        runner: Runner,
    ) -> tuple[Cells, Recipe]:
        parameters, rows = self._parameters, chosen
        if clip is not None and clip != math.inf:
            check_number("clip", clip, 0, open_ends=True)
        if counts is None:
            if regressors is not None or layer is not None:
                raise InputError("regressors and layer describe new cells. Pass their counts as well.")
            cells, table = self._fitted_cells(), self._regressors
        else:
            cells = Cells.open(counts, layer=layer, like=self._labels, threads=runner.threads)
            rows, table = self._new_rows(cells, chosen), self._new_regressors(cells, regressors, runner)
        theta = self._genes["theta"].to_numpy()[chosen]
        return cells, Recipe(
            rows,
            parameters.beta[chosen],
            1 / theta,
            parameters.log_moments[chosen],
            encode(table, parameters.encoding),
            parameters.min_variance,
            parameters.clip if clip is None else clip,
        )

    def _new_rows(self, cells: Cells, chosen: np.ndarray) -> np.ndarray:
        genes, new_genes = self._labels.genes, cells.labels.genes
        if new_genes.equals(genes) or any(isinstance(names, pd.RangeIndex) for names in (genes, new_genes)):
            return cells.labels.match_genes(genes)[chosen]
        # The new cells need not have the genes that were not modelled.
        rows, is_modelled = np.zeros(len(chosen), np.intp), self._genes["theta"].notna().to_numpy()[chosen]
        rows[is_modelled] = cells.labels.match_genes(genes[chosen[is_modelled]])
        return rows

    def _new_regressors(self, cells: Cells, regressors: Any, runner: Runner) -> pd.DataFrame:
        derived = self._parameters.derived
        needed = [name for name in self._parameters.encoding.levels if name not in derived]
        given = cells.columns([] if regressors is None else regressors, "regressors")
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
        return side_by_side(derive(derived, cells.totals(runner), known.index), known) if derived else known


def check_n_variable(n: Any) -> None:
    if n is not None and (not isinstance(n, Integral) or n < 1):
        raise InputError(f"The number of variable genes is {n!r}. Use a whole number from 1 up, or None.")


def _dense_rows(counts: Compressed, _first: int, rows: np.ndarray) -> np.ndarray:
    return counts[rows].to_scipy().toarray()
