"""A fitted normalization of single cells, by either method."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from nbfast.cells.components import DEFAULT_COMPONENTS, CellComponents, principal_components
from nbfast.cells.model_state import ModelState
from nbfast.cells.new_cells import cells_to_use
from nbfast.cells.residuals import corrected_counts, dense_residuals, lazy_residuals
from nbfast.core.arguments import ByCell, Clip, Cluster, CountsLike, Genes, PathLike
from nbfast.core.errors import InputError, counted, listed
from nbfast.core.resources import check_dense_size
from nbfast.core.runner import Runner
from nbfast.data.compressed import Compressed
from nbfast.data.labels import find_genes

SCTRANSFORM_GENES = 3000  # Seurat's number of variable genes
WAYS_ROUND = (
    "Ask for fewer genes, such as genes=model.variable_genes(3000), or fit to an h5ad or zarr path, for "
    "which residuals are lazy."
)


@dataclass(frozen=True, eq=False, repr=False)
class CellModel:
    """What `regularized_nb` and `sctransform` return. It never changes."""

    state: ModelState
    _threads: int | None = None

    @property
    def method(self) -> str:
        """Either "mayer" or "sctransform"."""
        return self.state.method

    @property
    def flavor(self) -> str | None:
        """For sctransform "v1" or "v2", else None."""
        return self.state.flavor

    @property
    def genes(self) -> pd.DataFrame:
        """A row for every gene.

        The columns are `mean`, `geometric_mean`, `n_cells` (with a count), `raw_theta` (the gene's own
        estimate), `theta`, `residual_mean`, `residual_variance`, `status`, and any gene symbols. The
        residuals' moments are those before anything is regressed out.
        """
        return self.state.genes.copy()

    @property
    def theta(self) -> pd.Series:
        """The regularized theta by gene: infinite for Poisson, and NaN for a gene that was not modelled."""
        return self.state.genes["theta"].copy()

    @property
    def coefficients(self) -> pd.DataFrame:
        """The coefficients by gene, on the natural log scale."""
        return pd.DataFrame(
            self.state.parameters.beta,
            self.state.labels.genes,
            self.state.parameters.encoding.names,
            copy=True,
        )

    @property
    def regressors(self) -> pd.DataFrame:
        """The regressors of the fitted cells: those in the model, and those that are regressed out."""
        return self.state.regressors.copy()

    @property
    def regressed_out(self) -> list[str]:
        """The regressors whose least-squares fit is taken from the residuals."""
        regressed_out = self.state.parameters.regressed_out
        return [] if regressed_out is None else list(regressed_out.encoding.levels)

    @property
    def batch(self) -> str | None:
        """The regressor whose levels each have their own coefficients, if there is one."""
        return self.state.parameters.encoding.batch

    @property
    def depth(self) -> pd.Series:
        """The fitted cells' total UMIs."""
        return pd.Series(self.state.depth, self.state.labels.columns, name="umis", copy=True)

    @property
    def clip(self) -> float:
        """The size at which residuals are clipped by default."""
        return self.state.parameters.clip

    @property
    def genes_in_rows(self) -> bool:
        """Whether tables of the fitted cells come back with genes in rows, as the counts came in."""
        return self.state.labels.genes_in_rows

    def residuals(
        self,
        counts: CountsLike | None = None,
        regressors: ByCell | None = None,
        *,
        genes: Genes | None = None,
        clip: Clip = None,
        dtype: DTypeLike = "float32",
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
            By default 30 for Mayer's method, and for sctransform the root of n, the number of fitted cells.
            "seurat" is the root of n / 30. With another clip than the default, anything that is regressed
            out is fitted again, which reads the fitted cells.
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
        chosen = np.arange(len(self.state.genes)) if genes is None else find_genes(self.state.genes, genes)
        cells, rows, table = cells_to_use(self.state, counts, regressors, layer, chosen, None, runner)
        recipe = self.state.recipe(chosen, rows, table, clip, runner)
        if cells.is_stored:
            # Names slow each task, and only serve messages about bad counts, which the fit ruled out.
            labels = cells.labels.numbered() if counts is None else cells.labels
            return lazy_residuals(cells.values, recipe, dtype, labels)
        check_dense_size((len(chosen), cells.values.shape[1]), dtype.itemsize, WAYS_ROUND)
        return cells.labels.frame(
            dense_residuals(cells.values, recipe, dtype, runner), self.state.labels.genes[chosen]
        )

    def pca(
        self,
        n_comps: int = DEFAULT_COMPONENTS,
        *,
        genes: Genes | None = None,
        clip: Clip = None,
        threads: int | None = None,
        progress: bool | None = None,
        client: Cluster = None,
    ) -> CellComponents:
        """Find the principal components of the centred residuals, without ever holding those in memory.

        Parameters
        ----------
        n_comps
            How many components to find.
        genes
            Ids, symbols or a mask. By default the 3,000 most variable. Time and memory grow as the square
            of their number.
        clip
            As for `residuals`.
        threads, progress, client
            As for the fit.

        Examples
        --------
        >>> components = nbfast.sctransform("atlas.h5ad").pca(50)
        >>> components.scores.shape, components.project(new_cells).shape
        """
        state = self.state
        chosen = state.variable_rows(SCTRANSFORM_GENES) if genes is None else find_genes(state.genes, genes)
        threads = self._threads if threads is None else threads
        runner = Runner.of(threads, progress, client, state.fitted_cells().is_stored)
        return principal_components(state, chosen, n_comps, clip, runner)

    def variable_genes(self, n: int | None = None) -> pd.Index:
        """Name the `n` genes of largest residual variance, the largest first.

        Without `n`, use the rule of Mayer et al.: the genes whose root sum of squared residuals is more than
        one SD above the mean. As in Seurat, they are chosen before anything is regressed out.
        """
        return self.state.labels.genes[self.state.variable_rows(n)]

    def corrected_counts(
        self,
        counts: CountsLike | None = None,
        regressors: ByCell | None = None,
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

        runner, encoding = self._runner(threads), self.state.parameters.encoding
        every = np.arange(len(self.state.genes))
        cells, rows, table = cells_to_use(
            self.state, counts, regressors, layer, every, list(encoding.levels), runner
        )
        recipe = self.state.pearson(every, table, None, rows)
        parts = cells.map_cells(runner, "correcting", corrected_counts, recipe, self.state.typical_z())
        if cells.labels.genes_in_rows:
            return csr_matrix(hstack([part.to_scipy() for part in parts], format="csr"))
        return csr_matrix(vstack([part.transposed().to_scipy() for part in parts], format="csr"))

    def counts(self, genes: Genes) -> pd.DataFrame:
        """Give the fitted cells' raw counts of some genes, oriented as they came in."""
        chosen, cells = find_genes(self.state.genes, genes), self.state.fitted_cells()
        check_dense_size((len(chosen), len(self.state.depth)), 4, "Ask for fewer genes.")
        values = np.hstack(list(cells.map_cells(self._runner(None), "reading", _dense_rows, chosen)))
        return self.state.labels.frame(values, self.state.labels.genes[chosen])

    def save(self, path: PathLike) -> None:
        """Write the model to an h5ad file that `nbfast.load` reads.

        Counts that were in memory are saved with it. For counts in a file it records where they are.
        """
        from nbfast.cells.saved_model import save_model

        save_model(self.state, path)

    def __repr__(self) -> str:
        name = f"sctransform {self.flavor}" if self.flavor else "Regularized NB (Mayer et al. 2018)"
        statuses = self.state.genes["status"].value_counts()
        removed = f", then regressing out {listed(self.regressed_out, 20)}" if self.regressed_out else ""
        return (
            f"{name} model of {counted(len(self.theta), 'gene')} in {counted(len(self.depth), 'cell')}\n"
            f"  regressors  {listed(self.state.parameters.encoding.levels, 20) or 'none'}{removed}\n"
            f"  genes       {', '.join(f'{n:,} {status}' for status, n in statuses.items() if n)}"
        )

    def _runner(self, threads: int | None) -> Runner:
        return Runner.of(self._threads if threads is None else threads)


def _dense_rows(counts: Compressed, _first: int, rows: np.ndarray, _threads: int) -> np.ndarray:
    return counts[rows].to_scipy().toarray()
