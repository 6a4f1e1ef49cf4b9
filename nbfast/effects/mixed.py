"""Negative binomial regression with random effects, from what the user gives to a fit."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from nbfast.bulk.experiment import Experiment, are_cells, prepare
from nbfast.bulk.given import given_factors, of_samples, offset_factors
from nbfast.bulk.normalization import count_detected, unit_geometric_mean
from nbfast.core.arguments import Cluster, CountsLike, FactorMethod, Numbers, TableLike
from nbfast.core.errors import InputError, check_flags, counted, listed
from nbfast.core.resources import check_dense_size
from nbfast.core.runner import Runner
from nbfast.data.compressed import Compressed, to_compressed
from nbfast.data.counts import Counts
from nbfast.data.group_sums import summed
from nbfast.data.groups import first_rows, group_names, group_sheet
from nbfast.data.join import join_sheet
from nbfast.data.views import is_anndata
from nbfast.design.build import build_design, design_offset
from nbfast.design.columns import Sheet
from nbfast.design.random_terms import MixedFormula, random_terms, split_formula
from nbfast.effects.criterion import Criterion
from nbfast.effects.fit import MixedFit
from nbfast.effects.fit_state import MixedState, Model
from nbfast.effects.layouts import cell_strata, for_cells, for_samples
from nbfast.effects.search import fit_genes
from nbfast.fitting.block import MIN_MU, BulkCounts
from nbfast.fitting.coefficients import mean_counts
from nbfast.io.formats.anndata_files import is_anndata_file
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
        As in `deseq`. By default the median of ratios for samples, and total counts for cells.
    moderate
        Whether genes of like mean share what they show of the variances. False gives each its own REML fit.
    reference, lengths, layer, gene_axis, threads, progress, client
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
    if sheet is not None:
        sheet, kept = join_sheet(sheet, source.labels.columns, formula.columns)
        if len(kept) < len(source.labels.columns):
            size_factors, lengths = (
                of_samples(given, source.labels, kept) for given in (size_factors, lengths)
            )
            source = source.of_columns(kept)
        source = replace(source, table=sheet)
    fixed = build_design(formula.fixed, source.obs, reference)
    unit = "cell" if len(source.obs) >= FEWEST_CELLS and is_by_cell else "sample"
    model = Model(formula, fixed, random_terms(formula, fixed, Sheet(source.obs, unit)), source.obs.copy())
    _check_size(model, len(source.labels.genes))

    runner, stratum = Runner.of(threads, progress, client, source.is_stored), cell_strata(fixed, model.terms)
    is_crowded = len(stratum) >= max(FEWEST_CELLS, CELLS_PER_STRATUM * (stratum.max() + 1))
    needs_all = getattr(size_factors, "ndim", 1) > 1 or (
        isinstance(size_factors, str) and size_factors != "total"
    )
    if source.is_stored and is_crowded and lengths is None and not needs_all:
        return MixedFit(
            _fit_cells(source, model, stratum, size_factors, None, bool(moderate), runner), threads
        )
    experiment = _prepared(source.in_memory(), formula, size_factors, lengths, Runner.of(threads, progress))
    values, factors = experiment.data.counts, experiment.data.factors
    if is_crowded and len(factors) == 1 and (isinstance(values, Compressed) or values.dtype == np.int32):
        values = values if isinstance(values, Compressed) else to_compressed(values, threads=runner.threads)
        source, known = replace(source, values=values), (factors[0], experiment.factor_method)
        return MixedFit(_fit_cells(source, model, stratum, None, known, bool(moderate), runner), threads)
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


def _prepared(
    source: Counts, formula: MixedFormula, size_factors: Any, lengths: Any, runner: Runner
) -> Experiment:
    source = replace(source, values=source.for_bulk(runner.threads))
    if size_factors is None and design_offset(formula.fixed, source.obs) is None:
        size_factors = (
            "total" if are_cells(source.values, count_detected(source.values), source.obs) else "ratio"
        )
    return prepare(
        source, None, runner, formula.fixed, size_factors=size_factors, lengths=lengths, min_mu=MIN_MU
    )


def _fit_samples(experiment: Experiment, model: Model, moderate: bool, runner: Runner) -> MixedState:
    data, strata = experiment.data, for_samples(model.design, model.terms)
    rows = np.arange(data.shape[0])

    def map_genes(label: str, function: Callable[..., Any], by_gene: tuple, *shared: Any) -> Any:
        pieces = data.pieces(len(rows), strata)
        return runner.map_genes(
            label, function, pieces, lambda piece: data.block(rows[piece]), by_gene, *shared
        )

    base_mean = map_genes("means", mean_counts, (), strata)
    estimates, priors = fit_genes(
        map_genes, Criterion.of(strata, model.design, model.terms), base_mean, moderate
    )
    return MixedState(model, experiment, None, None, base_mean, estimates, priors if moderate else None)


def _fit_cells(
    cells: Counts,
    model: Model,
    stratum: np.ndarray,
    given: Any,
    known: tuple[np.ndarray, str] | None,
    moderate: bool,
    runner: Runner,
) -> MixedState:
    with cells.by_gene(runner) as genes:
        factors, method = known or _stored_factors(cells, model, given, genes.totals.cell_umis)
        regression = for_cells(model.design, model.terms, stratum, np.log(factors))

        def map_genes(label: str, function: Callable[..., Any], by_gene: tuple, *shared: Any) -> Any:
            return genes.map(label, function, regression.cost, by_gene, *shared)

        base_mean = genes.map("means", _normalized_sums, 0, (genes.totals.gene_cells > 0,), factors) / len(
            factors
        )
        criterion = Criterion.of(regression, model.design, model.terms)
        estimates, priors = fit_genes(map_genes, criterion, base_mean, moderate)
    # Plots show the sums of each combination of groups, and the fit keeps no other counts.
    firsts = first_rows(stratum)
    keys = [name for name in model.formula.columns if name in model.group_columns]
    names = group_names(model.samples[keys].iloc[firsts])
    sums, sizes = summed(cells, stratum, names, runner), np.bincount(stratum, factors)
    counts, sheet = sums.for_bulk(), group_sheet(model.samples, stratum, firsts, names)
    data = BulkCounts(counts, unit_geometric_mean(sizes[None]))
    shown = Experiment(
        data, sums.labels, sheet, count_detected(counts), method, annotations=cells.annotations
    )
    return MixedState(model, shown, firsts, factors, base_mean, estimates, priors if moderate else None)


def _stored_factors(cells: Counts, model: Model, given: Any, umis: np.ndarray) -> tuple[np.ndarray, str]:
    offset = design_offset(model.formula.fixed, model.samples)
    if isinstance(given, str) or (given is None and offset is None):
        if not umis.all():
            empty = cells.labels.columns[umis == 0]
            raise InputError(
                f"There are no counts in {counted(len(empty), 'cell')}: {listed(empty)}. Remove those."
            )
        factors, method = unit_geometric_mean(umis[None]), "total"
    else:
        factors, method = given_factors(np.ones(len(umis)) if given is None else given, cells.labels), "given"
    return (factors * offset_factors(offset))[0], method + (
        "" if offset is None else ", with the formula's offset"
    )


def _normalized_sums(
    counts: Compressed, _genes: np.ndarray, factors: np.ndarray, _threads: int
) -> np.ndarray:
    return counts.to_scipy() @ (1 / factors)
