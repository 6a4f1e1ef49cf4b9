"""The regularized negative binomial regression of Mayer et al. (2018), step by step."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from nbfast.cells.assemble import OwnFit, finished_model, genes_to_model, poisson_and_theta
from nbfast.cells.covariates import derive, gather, side_by_side
from nbfast.cells.model import CellModel
from nbfast.cells.model_state import Parameters
from nbfast.cells.residuals import scaled_logs
from nbfast.cells.theta import theta_by_gene
from nbfast.core.arguments import ByCell, Cluster, CountsLike, Numbers
from nbfast.core.errors import InputError, check_number, counted, log, named
from nbfast.core.runner import Runner
from nbfast.data.cell_tables import columns_for
from nbfast.data.compressed import Compressed
from nbfast.data.counts import Counts
from nbfast.design.encoding import Encoding
from nbfast.fitting.regression import Regression
from nbfast.fitting.regressors import check_rank, encode
from nbfast.io.inputs import open_counts
from nbfast.smooth.loess import loess

# All of these are the authors' values.
SPAN = 0.33
CLIP = 30.0
MIN_CELLS, MIN_SHARE = 3, 0.005

WIDEST_SPAN = 2.0  # Every gene has weight everywhere.
MAX_LOG_VARIANCE = 100  # Wild counts can collapse theta.ml, and the curve would then overflow.


class _Final(NamedTuple):
    beta: np.ndarray
    residual_sums: np.ndarray
    log_moments: np.ndarray


def regularized_nb(
    counts: CountsLike,
    regressors: ByCell | None = None,
    *,
    extra_regressors: ByCell | None = None,
    theta: CellModel | Numbers | None = None,
    min_theta: float = 0.01,
    min_cells: float | None = None,
    layer: str | None = None,
    gene_axis: Literal[0, 1] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    client: Cluster = None,
) -> CellModel:
    """Fit the regularized negative binomial regression of Mayer et al. (2018) to UMI counts.

    Parameters
    ----------
    counts
        Raw counts: an AnnData, a DataFrame with genes in rows, a dense or sparse array, or a path. An h5ad
        or zarr path, and a backed or Dask AnnData, are never loaded whole.
    regressors
        A DataFrame by cell, used as given, or names of `obs` columns. The names "umis", "log_umi", "genes"
        and "umis_per_gene" are computed from the counts if `obs` lacks them. By default the paper's:
        ``obs["reads"]`` or else total UMIs, and UMIs per detected gene. A formula is as in
        `sctransform`. Each gene has its own coefficients, so these are regressed out by the model itself.
    extra_regressors
        More of the same, such as a cell-cycle score or the run, to add to the default.
    theta
        A model, or a Series by gene, whose theta is reused. Genes that it lacks get a new estimate.
    min_theta
        The floor under a regularized theta.
    min_cells
        Genes with counts in fewer cells are not modelled. By default 3 cells or 0.5%, whichever is more.
    layer, gene_axis, threads, progress, client
        As in `deseq`.

    Examples
    --------
    >>> model = nbfast.regularized_nb(adata, extra_regressors=nbfast.cell_cycle(adata)["score"])
    >>> residuals = model.residuals(genes=model.variable_genes())
    """
    check_number("min_theta", min_theta, 0)
    by_cell = regressors if hasattr(regressors, "shape") else None
    cells = open_counts(counts, "cell", by_cell, layer, gene_axis).compressed(threads)
    runner = Runner.of(threads, progress, client, cells.is_stored)
    known, derived = _requested(cells, regressors, extra_regressors)
    given_theta = theta_by_gene(theta, cells.labels.genes)

    with cells.by_gene(runner) as genes:
        totals = genes.totals
        kept = genes_to_model(
            totals, max(MIN_CELLS, MIN_SHARE * len(known)) if min_cells is None else min_cells
        )
        table = side_by_side(derive(derived, totals, known.index), known)
        if regressors is None:
            table, derived = _without_constant_defaults(table, derived)
        encoding = Encoding.of(table)
        encoded = encode(table, encoding)
        check_rank(encoded, encoding.names)
        regression = Regression.of(encoded)

        own = OwnFit(regression.flat_start(totals.mean, encoding.intercepts), np.full(len(kept), np.nan))
        final_theta = np.where(kept, given_theta, np.nan)
        lacking = kept & np.isnan(given_theta)
        if lacking.any():
            if theta is not None:
                log.warning(
                    f"{named('theta')} has no value for {counted(int(lacking.sum()), 'gene')}, so theirs is "
                    "estimated."
                )
            own = genes.map("Poisson fits", poisson_and_theta, regression.cost, (kept, own.beta), regression)
            estimated = regularized_theta(totals.mean[kept], own.theta[kept], min_theta)
            final_theta[lacking] = estimated[lacking[kept]]
        final = genes.map("NB fits", _fit_nb, regression.cost, (kept, own.beta, 1 / final_theta), regression)

    n_given = int((kept & ~lacking).sum())
    parameters = Parameters(encoding, tuple(derived), final.beta, final.log_moments, 0.0, CLIP, None, n_given)
    thetas = own.theta, final_theta
    return finished_model(
        ("mayer", None), cells, totals, table, parameters, thetas, final.residual_sums, threads
    )


def regularized_theta(mean: np.ndarray, own_theta: np.ndarray, min_theta: float) -> np.ndarray:
    """Smooth the variance that each gene's own theta implies over the mean, and solve for theta again."""
    usable = own_theta > 0
    log_mean = np.log10(mean)
    x, y = log_mean[usable], np.log10(mean[usable] + mean[usable] ** 2 / own_theta[usable])
    try:
        curve = loess(x, y, SPAN)
    except InputError:
        if len(x) < 3 or x.min() == x.max():
            raise InputError(
                f"Theta is shared among genes of similar mean, and {counted(len(x), 'gene')} with "
                f"{counted(len(set(x)), 'distinct mean')} are too few. Give more genes, or pass "
                f"{named('theta')}."
            ) from None
        log.warning(
            "Too few genes differ in mean for a local curve of variance, so one curve is fitted to all."
        )
        curve = loess(x, y, WIDEST_SPAN)
    excess = 10 ** np.minimum(curve.predict(np.clip(log_mean, x.min(), x.max())), MAX_LOG_VARIANCE) - mean
    # A curve at or below the mean says that there is no overdispersion.
    return np.maximum(np.divide(mean**2, excess, out=np.full(len(mean), np.inf), where=excess > 0), min_theta)


def _fit_nb(
    counts: Compressed,
    genes: np.ndarray,
    start: np.ndarray,
    alpha: np.ndarray,
    regression: Regression,
    threads: int,
) -> _Final:
    beta, converged = regression.fit(counts, genes, alpha, start, threads)
    beta[~converged] = np.nan
    sums = regression.residual_sums(counts, converged, beta, alpha, 0.0, CLIP, threads)
    log_moments = np.full((len(beta), 2), np.nan)
    for gene in np.flatnonzero(genes & ~converged):
        y = counts[slice(gene, gene + 1)].to_scipy().toarray()[0]
        log_moments[gene] = np.log10(y + 1.0).mean(), np.log10(y + 1.0).std(ddof=1) or 1.0
        values = scaled_logs(y, log_moments[gene], CLIP)
        sums[gene] = values.sum(), (values**2).sum()
    return _Final(beta, sums, log_moments)


def _requested(cells: Counts, regressors: Any, extra: Any) -> tuple[pd.DataFrame, list[str]]:
    if regressors is not None:
        known, derived = gather(cells, regressors, "regressors")
    elif "reads" in cells.obs:
        known, derived = columns_for(cells.obs, "reads", "regressors"), ["umis_per_gene"]
    else:
        known, derived = cells.obs[[]], ["umis", "umis_per_gene"]
    more_known, more_derived = gather(cells, extra, "extra_regressors")
    return side_by_side(known, more_known), list(dict.fromkeys(derived + more_derived))


def _without_constant_defaults(table: pd.DataFrame, derived: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """Cells that were downsampled to one depth leave nothing to regress on."""
    constant = [name for name in derived if np.ptp(table[name].to_numpy()) == 0]
    return table.drop(columns=constant), [name for name in derived if name not in constant]
