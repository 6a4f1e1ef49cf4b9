"""A fitted normalization of single cells, by either method."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from nbfast.cells.new_cells import new_regressors, new_rows
from nbfast.cells.regress_out import LinearPart, RegressedOut, design_of, least_squares
from nbfast.cells.residuals import Recipe, corrected_counts, dense_residuals, lazy_residuals
from nbfast.cells.source import Cells
from nbfast.core.errors import InputError, check_number, counted, listed
from nbfast.core.resources import check_dense_size
from nbfast.core.runner import Runner
from nbfast.data.compressed import Compressed
from nbfast.data.counts import Labels
from nbfast.data.symbols import symbol_headings
from nbfast.fitting.regressors import Encoding, encode

STATUSES = ("ok", "all_zero", "too_few_cells", "fit_failed")
SCTRANSFORM_GENES = 3000  # Seurat's number of variable genes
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
    regressed_out: RegressedOut | None = None
    n_theta_given: int = 0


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
        estimate), `theta`, `residual_mean`, `residual_variance`, `status`, and any gene symbols. The
        residuals' moments are those before anything is regressed out.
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
        """The regressors of the fitted cells: those in the model, and those that are regressed out."""
        return self._regressors.copy()

    @property
    def regressed_out(self) -> list[str]:
        """The regressors whose least-squares fit is taken from the residuals."""
        regressed_out = self._parameters.regressed_out
        return [] if regressed_out is None else list(regressed_out.encoding.levels)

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
        """Compute Pearson residuals, clip them, and regress out. A gene that was not modelled is 0.

        Parameters
        ----------
        counts
            New cells, with all the genes of the fit, since depth is their sum. By default the fitted cells.
        regressors
            The new cells' regressors and latent variables, apart from those that come from counts. The rest
            are taken from `obs`. New cells are adjusted by the coefficients of the fitted cells.
        genes
            Ids, symbols or a mask. By default all.
        clip
            By default 30 for Mayer's method, and the root of the number of fitted cells for sctransform.
            With another clip, anything that is regressed out is fitted again, which reads the fitted cells.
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
        chosen = np.arange(len(self._genes)) if genes is None else self._find_genes(genes)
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
        one SD above the mean. As in Seurat, they are chosen before anything is regressed out.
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
        """Give the counts that each cell would have at the median of every numeric regressor in the model.

        The arguments are those of `residuals`. The result is a SciPy CSR matrix oriented like the counts,
        with every gene of the model in order. A gene that was not modelled is 0. As in Seurat, nothing is
        regressed out of them.
        """
        from scipy.sparse import csr_matrix, hstack, vstack

        runner, encoding = self._runner(threads), self._parameters.encoding
        every = np.arange(len(self._genes))
        cells, rows, table = self._inputs(counts, regressors, layer, every, list(encoding.levels), runner)
        recipe = self._pearson(every, table, None, rows)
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
        chosen, cells = self._find_genes(genes), self._fitted_cells()
        check_dense_size((len(chosen), len(self._depth)), 4, "Ask for fewer genes.")
        values = np.hstack(list(cells.map(self._runner(None), "reading", _dense_rows, chosen)))
        return self._labels.frame(values, self._labels.genes[chosen])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to an h5ad file that `nbfast.load` reads.

        Counts that were in memory are saved with it. For counts in a file it records where they are.
        """
        from nbfast.cells.saved_model import save_model

        save_model(self, path)

    def __repr__(self) -> str:
        name = f"sctransform {self.flavor}" if self.flavor else "Regularized NB (Mayer et al. 2018)"
        statuses = self._genes["status"].value_counts()
        removed = f", then regressing out {listed(self.regressed_out, 20)}" if self.regressed_out else ""
        return (
            f"{name} model of {counted(len(self._genes), 'gene')} in {counted(len(self._depth), 'cell')}\n"
            f"  regressors  {listed(self._parameters.encoding.levels, 20) or 'none'}{removed}\n"
            f"  genes       {', '.join(f'{n:,} {status}' for status, n in statuses.items() if n)}"
        )

    def _runner(self, threads: int | None) -> Runner:
        return Runner.local(self._threads if threads is None else threads)

    def _fitted_cells(self) -> Cells:
        if self._cells is None:
            raise InputError(
                "This model was saved without its counts, which were in Dask. Pass the counts, and if it "
                "regresses anything out, leave clip at its default."
            )
        return self._cells

    def _find_genes(self, wanted: Any) -> np.ndarray:
        """Find rows by a mask, or by ids, for which symbols may stand."""
        names, ids = pd.Index([wanted] if np.isscalar(wanted) else wanted), self._labels.genes
        if names.dtype.kind != "O":
            return self._labels.find_genes(wanted, "genes")
        for heading in symbol_headings(self._genes.columns):
            symbols = self._genes[heading][self._genes[heading].isin(names[~names.isin(ids)])].dropna()
            if not symbols.is_unique:
                shared = symbols[symbols == symbols[symbols.duplicated()].iloc[0]]
                raise InputError(
                    f"{shared.iloc[0]!r} names several genes: {listed(shared.index)}. Use an id."
                )
            id_of = dict(zip(symbols, symbols.index, strict=True))
            names = pd.Index([id_of.get(name, name) for name in names]) if id_of else names
        return self._labels.find_genes(names, "genes")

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
        if clip is not None and clip != math.inf:
            check_number("clip", clip, 0, open_ends=True)
        cells, rows, table = self._inputs(counts, regressors, layer, chosen, list(self._regressors), runner)
        recipe, regressed_out = self._pearson(chosen, table, clip, rows), self._parameters.regressed_out
        if regressed_out is None or not len(chosen):
            return cells, recipe
        encoding, coefficients = regressed_out.encoding, regressed_out.coefficients[chosen]
        if recipe.clip != self.clip:
            fitted = self._pearson(chosen, self._regressors, clip, chosen)
            with self._fitted_cells().of_genes(chosen).by_gene(runner) as genes:
                coefficients = least_squares(genes, fitted, design_of(self._regressors, encoding))
        return cells, replace(recipe, linear_part=LinearPart(design_of(table, encoding), coefficients))

    def _inputs(
        self,
        counts: Any,
        regressors: Any,
        layer: str | None,
        chosen: np.ndarray,
        names: list[str],
        runner: Runner,
    ) -> tuple[Cells, np.ndarray, pd.DataFrame]:
        """Return the cells, the chosen genes' rows in their counts, and at least the named regressors."""
        if counts is None:
            if regressors is not None or layer is not None:
                raise InputError("regressors and layer describe new cells. Pass their counts as well.")
            return self._fitted_cells(), chosen, self._regressors
        cells = Cells.open(counts, layer=layer, like=self._labels, threads=runner.threads)
        return cells, new_rows(self, cells, chosen), new_regressors(self, cells, regressors, names, runner)

    def _pearson(
        self, chosen: np.ndarray, table: pd.DataFrame, clip: float | None, rows: np.ndarray
    ) -> Recipe:
        parameters = self._parameters
        return Recipe(
            rows,
            parameters.beta[chosen],
            1 / self._genes["theta"].to_numpy()[chosen],
            parameters.log_moments[chosen],
            encode(table, parameters.encoding),
            parameters.min_variance,
            parameters.clip if clip is None else clip,
        )


def check_n_variable(n: Any) -> None:
    if n is not None and (not isinstance(n, Integral) or n < 1):
        raise InputError(f"The number of variable genes is {n!r}. Use a whole number from 1 up, or None.")


def _dense_rows(counts: Compressed, _first: int, rows: np.ndarray) -> np.ndarray:
    return counts[rows].to_scipy().toarray()
