"""sctransform (Hafemeister and Satija 2019; v2: Choudhary and Satija 2022), on every gene and cell."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from nbfast.cells.assemble import OwnFit, finished_model, genes_to_model, poisson_and_theta
from nbfast.cells.covariates import derive, gather, read_groups, side_by_side
from nbfast.cells.gamma_poisson import fit_gamma_poisson
from nbfast.cells.model import CellModel
from nbfast.cells.model_state import Parameters
from nbfast.cells.regress_out import RegressedOut, design_of, least_squares
from nbfast.cells.regularize import are_rare, regularize
from nbfast.cells.residuals import Recipe
from nbfast.core.arguments import ByCell, Cluster, CountsLike, Flavor
from nbfast.core.errors import InputError, check_choice
from nbfast.core.runner import Runner
from nbfast.data.by_gene import ByGene
from nbfast.data.compressed import Compressed
from nbfast.data.totals import Totals
from nbfast.design.encoding import Encoding
from nbfast.fitting.regression import Regression
from nbfast.fitting.regressors import check_rank, encode
from nbfast.io.inputs import open_counts

# All of these are sctransform's values.
DEPTH, DEPTH_COLUMN = "log_umi", 1
DEPTH_SLOPE = math.log(10)  # v2 takes a gene's mean to be proportional to depth.
MIN_OVERDISPERSED_MEAN = 0.001
SDS_PER_TYPICAL_COUNT = 5  # v2's floor on the variance keeps a typical count's residual under this.

# A normal prior of SD 1 on a level's log fold change: it holds an empty level, and yields to a few counts.
LEVEL_RIDGE = 1.0


def sctransform(
    counts: CountsLike,
    *,
    flavor: Flavor = "v2",
    regressors: ByCell | None = None,
    latent_var: ByCell | None = None,
    batch: ByCell | None = None,
    min_cells: float = 5,
    layer: str | None = None,
    gene_axis: Literal[0, 1] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    client: Cluster = None,
) -> CellModel:
    """Fit sctransform to UMI counts. Nothing is sampled, so no seed or order of cells matters.

    Parameters
    ----------
    counts
        Raw counts, as for `regularized_nb`.
    flavor
        "v2", as in Seurat 5, or "v1".
    regressors
        What to regress out, as Seurat's ``vars.to.regress`` does: each gene's clipped residuals lose their
        least-squares fit, and so their mean. A DataFrame by cell, names of `obs` columns, or a sum of them as
        a formula, such as ``"~ C(lane) + log(reads)"``. Columns are read by the rules of `deseq`'s formulas.
    latent_var
        The same, but to go in the model beside log10 of total UMIs, as in R's ``vst``. Their coefficients are
        shared among genes of similar mean, so a gene's own dependence on them stays in its residuals.
    batch
        A label for each cell, or the name of an `obs` column. Each batch gets its own coefficients.
    min_cells
        Genes with counts in fewer cells are not modelled.
    layer, gene_axis, threads, progress, client
        As in `deseq`.

    Examples
    --------
    >>> model = nbfast.sctransform(adata)
    >>> residuals = model.residuals(genes=model.variable_genes(3000))
    """
    check_choice("flavor", flavor, Flavor)
    by_cell = next((given for given in (regressors, latent_var, batch) if hasattr(given, "shape")), None)
    cells = open_counts(counts, "cell", by_cell, layer, gene_axis).compressed(threads)
    runner = Runner.of(threads, progress, client, cells.is_stored)
    known, derived = gather(cells, latent_var, "latent_var")
    unwanted, unwanted_derived = gather(cells, regressors, "regressors")
    batches = pd.DataFrame(index=known.index) if batch is None else read_groups(cells.obs, batch, "batch")
    derived = list(dict.fromkeys([DEPTH, *derived]))

    with cells.by_gene(runner) as genes:
        totals = genes.totals
        kept = genes_to_model(totals, min_cells)
        table = side_by_side(derive(derived, totals, known.index), known, batches)
        if np.ptp(totals.cell_umis) == 0 and (flavor == "v1" or batch is not None):
            raise InputError(
                f"Every cell has {totals.cell_umis[0]:,} UMIs, so no slope of depth can be fitted. Use "
                "flavor='v2' without batch, which fixes the slope, or regularized_nb."
            )
        encoding = Encoding.of(table, next(iter(batches), None))
        regression = Regression.of(encode(table, encoding))
        unwanted = side_by_side(derive(unwanted_derived, totals, known.index), unwanted)
        table, unwanted_encoding = _with_unwanted(table, unwanted, encoding.batch)

        if flavor == "v1":
            own, shared, poisson = _fit_v1(genes, kept, encoding, regression), kept, np.zeros(len(kept), bool)
        else:
            own, shared, poisson = _fit_v2(genes, kept, encoding, regression)
        beta, theta = _poisson_model(totals, kept, encoding)
        smoothed = kept & ~poisson
        means = totals.geometric_mean, _batch_means(genes, kept, table, encoding)
        drop_poisson = flavor == "v2" and encoding.batch is None
        smooth = regularize(own, shared, regression.is_unbounded(own.beta), smoothed, *means, drop_poisson)
        if smooth is not None:
            beta[smoothed] = np.where(np.isnan(smooth.beta), beta[smoothed], smooth.beta)
            theta[smoothed] = smooth.theta

        min_variance = (_median_count(genes, kept) / SDS_PER_TYPICAL_COUNT) ** 2 if flavor == "v2" else 0.0
        regression = regression.for_floored_variance() if min_variance else regression
        clip = math.sqrt(len(table))
        by_gene = kept, beta, 1 / theta
        sums = genes.map(
            "residual variance", regression.residual_sums, regression.cost, by_gene, min_variance, clip
        )
        log_moments, regressed_out = np.full((len(kept), 2), np.nan), None
        if unwanted_encoding is not None:
            rows = np.arange(len(kept))
            recipe = Recipe(rows, beta, 1 / theta, log_moments, regression.regressors, min_variance, clip)
            coefficients = least_squares(genes, recipe, design_of(table, unwanted_encoding))
            regressed_out = RegressedOut(unwanted_encoding, coefficients)

    derived = list(dict.fromkeys(derived + unwanted_derived))
    parameters = Parameters(encoding, tuple(derived), beta, log_moments, min_variance, clip, regressed_out)
    return finished_model(
        ("sctransform", flavor), cells, totals, table, parameters, (own.theta, theta), sums, threads
    )


def _with_unwanted(
    table: pd.DataFrame, unwanted: pd.DataFrame, batch: str | None
) -> tuple[pd.DataFrame, Encoding | None]:
    """Check what is to be regressed out, and add it to the model's regressors, which it may repeat."""
    if unwanted.columns.empty:
        return table, None
    encoding = Encoding.of(unwanted)
    check_rank(encode(unwanted, encoding), encoding.names)
    repeats = [name for name in unwanted if name in table and np.array_equal(table[name], unwanted[name])]
    table = side_by_side(table, unwanted.drop(columns=repeats))
    return table[sorted(table, key=lambda name: name == batch)], encoding


def _fit_v1(genes: ByGene, kept: np.ndarray, encoding: Encoding, regression: Regression) -> OwnFit:
    check_rank(regression.regressors, encoding.names)
    start = regression.flat_start(genes.totals.mean, encoding.intercepts)
    own = genes.map("Poisson fits", poisson_and_theta, regression.cost, (kept, start), regression)
    return _hold_empty_levels(genes, own, regression, encoding.intercepts, encoding.contrasts)


def _fit_v2(
    genes: ByGene, kept: np.ndarray, encoding: Encoding, regression: Regression
) -> tuple[OwnFit, np.ndarray, np.ndarray]:
    """Return the genes' own fits, those that have one, and those that are taken as Poisson."""
    totals, intercepts, contrasts = genes.totals, encoding.intercepts, encoding.contrasts
    overdispersed = kept & (totals.variance > totals.mean)
    if encoding.batch is not None:
        # With batches, sctransform frees the slope of depth and sets no gene aside as Poisson.
        check_rank(regression.regressors, encoding.names)
        own = fit_gamma_poisson(genes, overdispersed, regression, intercepts, 1.0)
        own = _hold_empty_levels(genes, own, regression, intercepts, contrasts)
        return own, overdispersed, np.zeros(len(kept), bool)
    fixed = replace(regression, regressors=regression.regressors.with_fixed(DEPTH_COLUMN, DEPTH_SLOPE))
    check_rank(fixed.regressors, [name for k, name in enumerate(encoding.names) if k != DEPTH_COLUMN])
    poisson = ~overdispersed | (totals.mean < MIN_OVERDISPERSED_MEAN)
    intercepts, contrasts = np.delete(intercepts, DEPTH_COLUMN), np.delete(contrasts, DEPTH_COLUMN)
    own = fit_gamma_poisson(genes, overdispersed, fixed, intercepts, totals.cell_umis.mean())
    own = _hold_empty_levels(genes, own, fixed, intercepts, contrasts)
    return own._replace(beta=np.insert(own.beta, DEPTH_COLUMN, DEPTH_SLOPE, axis=1)), overdispersed, poisson


def _hold_empty_levels(
    genes: ByGene, own: OwnFit, regression: Regression, intercepts: np.ndarray, contrasts: np.ndarray
) -> OwnFit:
    """Give finite coefficients to the genes without a count in some level of a factor, if they are many.

    Left as they are they would swamp the smoothing. Left out, one small level would remove all rare genes.
    """
    if not contrasts.any():
        return own
    unbounded, fitted = regression.is_unbounded(own.beta), ~np.isnan(own.theta)
    if are_rare(np.log10(genes.totals.geometric_mean[fitted]), unbounded[fitted]):
        return own
    chosen = unbounded.any(axis=1) & fitted
    held = replace(regression, ridge=LEVEL_RIDGE * contrasts)
    by_gene = chosen, np.zeros(len(chosen)), held.flat_start(genes.totals.mean, intercepts)
    beta, converged = genes.map("empty levels", held.fit, held.cost, by_gene)
    return own._replace(beta=np.where(converged[:, None], beta, own.beta))


def _poisson_model(totals: Totals, kept: np.ndarray, encoding: Encoding) -> tuple[np.ndarray, np.ndarray]:
    """Give each kept gene a fixed share of every cell's depth, and no overdispersion."""
    beta, intercepts = np.full((len(kept), len(encoding.names)), np.nan), np.flatnonzero(encoding.intercepts)
    shares, umis = np.zeros((kept.sum(), beta.shape[1])), totals.genes[kept, :1]
    shares[:, intercepts] = np.log(umis / umis.sum())
    shares[:, intercepts + DEPTH_COLUMN] = DEPTH_SLOPE
    beta[kept] = shares
    return beta, np.where(kept, np.inf, np.nan)


def _batch_means(
    genes: ByGene, kept: np.ndarray, table: pd.DataFrame, encoding: Encoding
) -> np.ndarray | None:
    """Find each gene's geometric mean within each batch."""
    if encoding.batch is None:
        return None
    codes = encoding.codes(encoding.batch, table)
    return np.expm1(genes.map("batch means", _log_sums, 0, (kept,), codes) / np.bincount(codes))


def _log_sums(counts: Compressed, _genes: np.ndarray, codes: np.ndarray, _threads: int) -> np.ndarray:
    from scipy.sparse import csr_array

    shape = counts.shape[0], codes.max() + 1
    return csr_array((np.log1p(counts.data), codes[counts.indices], counts.indptr), shape=shape).toarray()


def _median_count(genes: ByGene, kept: np.ndarray) -> float:
    """The median of the kept genes' non-zero counts."""
    n_counts = genes.totals.gene_cells[kept].sum()
    values, tallies = np.array([1, 2]), genes.totals.gene_ones_and_twos[kept].sum(axis=0)
    if 2 * tallies.sum() <= n_counts:
        values, tallies = genes.map("median count", _tally, 0, (kept,)).T
    order = np.argsort(values)
    middle = np.searchsorted(np.cumsum(tallies[order]), [(n_counts + 1) // 2, n_counts // 2 + 1])
    return float(values[order][middle].mean())


def _tally(counts: Compressed, genes: np.ndarray, _threads: int) -> np.ndarray:
    return np.column_stack(
        np.unique(counts.data[np.repeat(genes, np.diff(counts.indptr))], return_counts=True)
    )
