"""Negative binomial regression with random effects, from what the user gives to a fit."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from nbfast.bulk.experiment import Experiment, are_cells, prepare
from nbfast.bulk.given import of_samples
from nbfast.bulk.normalization import count_detected, sample_totals, unit_geometric_mean
from nbfast.bulk.selection import with_sheet
from nbfast.core.arguments import Cluster, CountsLike, FactorMethod, Numbers, TableLike
from nbfast.core.errors import InputError, check_flags, counted
from nbfast.core.resources import check_dense_size
from nbfast.core.runner import Runner
from nbfast.data.compressed import Compressed
from nbfast.data.counts import Counts
from nbfast.data.group_sums import summed
from nbfast.data.groups import first_rows, group_names, group_sheet
from nbfast.data.views import is_anndata
from nbfast.design.build import build_design, design_offset
from nbfast.design.columns import Sheet
from nbfast.design.random_terms import random_terms, split_formula
from nbfast.effects.cell_sizes import cell_factors
from nbfast.effects.criterion import Criterion
from nbfast.effects.fit import MixedFit
from nbfast.effects.fit_state import MixedState, Model
from nbfast.effects.layouts import cell_strata, for_cells, for_samples
from nbfast.effects.search import fit_genes
from nbfast.fitting.block import MIN_MU, BulkCounts
from nbfast.fitting.coefficients import mean_counts
from nbfast.io.formats.anndata_files import is_anndata_file
from nbfast.io.formats.annotation import annotated
from nbfast.io.inputs import open_counts
from nbfast.io.sample_sheet import open_table

# With so many rows, in all and for each combination of groups, they are fitted as sparse cells.
FEWEST_CELLS, CELLS_PER_STRATUM = 500, 12


def mixed(
    counts: CountsLike,
    samples: TableLike | None = None,
    design: str | None = None,
    *,
    reference: Mapping[str, Any] | None = None,
    size_factors: FactorMethod | Numbers | None = None,
    lengths: Numbers | Literal[False] | None = None,
    moderate: bool = True,
    exclude: Iterable[str] = (),
    annotations: TableLike | None = None,
    layer: str | None = None,
    gene_axis: Literal[0, 1] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    client: Cluster = None,
) -> MixedFit:
    """Fit a negative binomial mixed model to each gene, for repeated measures or for cells.

    Parameters
    ----------
    counts
        Raw counts of samples or cells, as for `deseq`. Cells in an h5ad or zarr file, or in Dask, stay there.
    samples
        A table with a row for each sample or cell. By default an AnnData's `obs`.
    design
        A formula with one or two independent random terms, as in lme4: ``(1 | g)``, ``(1 | g:h)``,
        ``(1 | g/h)`` or ``(0 + x | g)``.
    size_factors
        As in `deseq`. By default the median of ratios for samples, and total counts for cells. For cells,
        "ratio" sizes each group's sums by the median of ratios, so that large changes do not shift the rest.
    moderate
        Whether genes of like mean share what they show of the variances. False gives each its own REML fit.
    reference, lengths, exclude, annotations, layer, gene_axis, threads, progress, client
        As in `deseq`.

    Examples
    --------
    >>> fit = nbfast.mixed(counts, samples, "~ arm * visit + (1 | patient)")
    >>> fit = nbfast.mixed(adata, design="~ condition + (1 | donor/condition)")
    >>> table = fit.results(("condition", "stim", "ctrl"))
    """
    if not isinstance(design, str):
        raise InputError("mixed needs a formula, such as design='~ condition + (1 | patient)'.")
    check_flags(moderate=moderate)
    formula, sheet = split_formula(design), open_table(samples, "samples")
    is_by_cell = is_anndata(counts) or (isinstance(counts, str | os.PathLike) and is_anndata_file(counts))
    source = open_counts(counts, "cell" if is_by_cell else "sample", sheet, layer, gene_axis)
    whole = source.labels
    source, kept = with_sheet(annotated(source, annotations), sheet, formula.columns, exclude)
    if len(kept) < len(whole.columns):
        size_factors, lengths = (of_samples(given, whole, kept) for given in (size_factors, lengths))
    fixed = build_design(formula.fixed, source.obs, reference)
    unit = "cell" if len(source.obs) >= FEWEST_CELLS and is_by_cell else "sample"
    model = Model(formula, fixed, random_terms(formula, fixed, Sheet(source.obs, unit)), source.obs.copy())
    _check_size(model, len(source.labels.genes))

    runner, stratum = Runner.of(threads, progress, client, source.is_stored), cell_strata(fixed, model.terms)
    is_crowded = len(stratum) >= max(FEWEST_CELLS, CELLS_PER_STRATUM * (stratum.max() + 1))
    if not source.is_stored:
        source = replace(source, values=source.for_bulk(runner.threads))
    has_lengths = lengths is not False and (lengths is not None or source.lengths is not None)
    is_wide = isinstance(source.values, np.ndarray) and source.values.dtype == np.int64
    if is_crowded and not (has_lengths or is_wide or getattr(size_factors, "ndim", 1) > 1):
        cells = source.compressed(runner.threads)
        return MixedFit(_fit_cells(cells, model, stratum, size_factors, bool(moderate), runner), threads)
    experiment = _prepared(source, model, size_factors, lengths, runner)
    return MixedFit(_fit_samples(experiment, model, bool(moderate), runner), threads)


def _check_size(model: Model, n_genes: int) -> None:
    n_rows, n_fixed = model.design.matrix.shape
    if n_fixed + 2 > n_rows:
        raise InputError(
            f"The design has {counted(n_fixed, 'coefficient')} for {counted(n_rows, 'sample')}, which leaves "
            "too few replicates to estimate two variances from. Leave out a term, or add samples."
        )
    width = 4 * sum(term.n_levels for term in model.terms) + 2 * (3 + len(model.terms)) * n_fixed**2
    check_dense_size((n_genes, width), 8, "Fit fewer genes, or make a fixed term with many levels random.")


def _prepared(source: Counts, model: Model, size_factors: Any, lengths: Any, runner: Runner) -> Experiment:
    source, formula = source.in_memory(), model.formula.fixed
    if size_factors is None and design_offset(formula, source.obs) is None:
        values = source.for_bulk(runner.threads)
        as_cells = are_cells(count_detected(values), partial(sample_totals, values), source.obs)
        size_factors = "total" if as_cells else "ratio"
    runner = replace(runner, client=None)
    return prepare(source, None, runner, formula, size_factors=size_factors, lengths=lengths, min_mu=MIN_MU)


def _fit_samples(experiment: Experiment, model: Model, moderate: bool, runner: Runner) -> MixedState:
    data, strata = experiment.data, for_samples(model.design, model.terms)
    rows = np.arange(data.shape[0])

    def map_genes(label: str, function: Callable[..., Any], by_gene: tuple, *shared: Any) -> Any:
        return data.map(runner, label, function, rows, by_gene, *shared, strata=strata)

    base_mean = map_genes("means", mean_counts, (), strata)
    estimates, priors = fit_genes(
        map_genes, Criterion.of(strata, model.design, model.terms), base_mean, moderate
    )
    return MixedState(model, experiment, None, None, base_mean, estimates, priors)


def _fit_cells(
    cells: Counts, model: Model, stratum: np.ndarray, given: Any, moderate: bool, runner: Runner
) -> MixedState:
    firsts = first_rows(stratum)
    keys = [name for name in model.formula.columns if name in model.group_columns]
    sums = summed(cells, stratum, group_names(model.samples[keys].iloc[firsts]), runner)
    with cells.by_gene(runner) as genes:
        totals, experiment = genes.totals, None
        if totals.gene_cells.any() and are_cells(totals.gene_cells, lambda: totals.cell_umis, model.samples):
            factors, method = cell_factors(given, totals.cell_umis, cells.labels, model, sums, stratum)
        else:
            experiment = _prepared(cells, model, given, False, runner)
            factors = experiment.data.factors[0]
        regression = for_cells(model.design, model.terms, stratum, np.log(factors))

        def map_genes(label: str, function: Callable[..., Any], by_gene: tuple, *shared: Any) -> Any:
            return genes.map(label, function, regression.cost, by_gene, *shared)

        base_mean = genes.map("means", _normalized_sums, 0, (totals.gene_cells > 0,), factors) / len(factors)
        estimates, priors = fit_genes(
            map_genes, Criterion.of(regression, model.design, model.terms), base_mean, moderate
        )
    if experiment is not None:
        return MixedState(model, experiment, None, None, base_mean, estimates, priors)
    # Plots show the sums of each combination of groups, and the fit keeps no other counts.
    counts, sheet = sums.for_bulk(), group_sheet(model.samples, stratum, firsts, sums.labels.columns)
    data = BulkCounts(counts, unit_geometric_mean(np.bincount(stratum, factors)[None]))
    shown = Experiment(
        data, sums.labels, sheet, count_detected(counts), method, annotations=cells.annotations
    )
    return MixedState(model, shown, firsts, factors, base_mean, estimates, priors)


def _normalized_sums(
    counts: Compressed, _genes: np.ndarray, factors: np.ndarray, _threads: int
) -> np.ndarray:
    return counts.to_scipy() @ (1 / factors)
