"""The analysis of Love, Huber and Anders (2014), step by step."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from nbfast.bulk.dispersion.prior import dispersion_prior
from nbfast.bulk.dispersion.search import gene_wise_dispersions
from nbfast.bulk.dispersion.trend import FIT_TYPES, fit_trend
from nbfast.bulk.estimates import Problem, fit_genes, refit_outliers
from nbfast.bulk.experiment import prepare
from nbfast.bulk.fit import DeseqFit
from nbfast.bulk.outliers import MIN_REPLICATES, OutlierRules
from nbfast.bulk.shrinkage.normal_prior import fit_with_prior, match_prior
from nbfast.bulk.usable import usable_genes
from nbfast.core.errors import InputError, check_choice, check_flags, check_number
from nbfast.core.runner import Runner
from nbfast.design.build import build_design, check_replicates, reduced_design
from nbfast.design.expanded import expand_design
from nbfast.fitting.strata import Basis, Strata


def deseq(
    counts: Any,
    samples: Any = None,
    design: Any = None,
    *,
    reference: Mapping[str, Any] | None = None,
    reduced: Any = None,
    size_factors: Any = None,
    control_genes: Any = None,
    lengths: Any = None,
    fit_type: str = "parametric",
    beta_prior: bool = False,
    weights: Any = None,
    min_replicates_for_replace: float | None = 7,
    min_mu: float | None = None,
    layer: str | None = None,
    gene_axis: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> DeseqFit:
    """Fit DESeq2's model to bulk counts.

    Parameters
    ----------
    counts
        Raw counts: a DataFrame or file with genes in rows, an AnnData, or a dense or sparse array.
    samples
        The sample sheet, as a DataFrame or file, joined to the counts by id. The samples that are in both are
        used. By default an AnnData's `obs`.
    design
        A formula such as ``"~ batch + condition"``, or a design matrix.
    reference
        The reference level of each factor. By default the first in alphabetical order, whatever the case.
    reduced
        A design nested in `design`. With it, p-values come from the likelihood ratio test.
    size_factors
        "ratio", "poscounts", "total", a value for each sample, or a matrix shaped like the counts. By default
        "ratio", and "total" for counts that are plainly cells: 100 or more columns, over a third zeros, and a
        median total under 100,000. If the formula has an offset(), by default that alone.
    control_genes
        Names or a mask of the genes from which size factors are estimated.
    lengths
        Average transcript lengths, shaped like the counts. By default those that `read_counts` found.
        False uses none, as 3' tag data need.
    fit_type
        The dispersion trend: "parametric", "local" or "mean". One that fails gives way to the next.
    beta_prior
        Shrink fold changes with a normal prior and test the shrunken values, as the 2014 paper does.
    weights
        Observation weights, shaped like the counts or one for each sample.
    min_replicates_for_replace
        Outlying counts are replaced in groups of at least this many samples. None never replaces.
    min_mu
        The floor under fitted means. By default DESeq2's 0.5, and 1e-6 for counts that are plainly cells.
    layer
        The AnnData layer that holds the counts, or "raw" for `adata.raw` with its own genes.
    gene_axis
        For a bare array: 0 if genes are rows, 1 if they are columns.
    threads
        By default all the cores allowed. Results do not depend on it.
    progress
        Whether long work shows a bar. By default it does in a terminal or notebook.

    Returns
    -------
    DeseqFit
        Call its `results` for a table of genes.

    Examples
    --------
    >>> fit = nbfast.deseq(counts, samples, design="~ batch + condition")
    >>> table = fit.results(("condition", "treated", "control"))
    """
    min_for_replace = _check_options(design, reduced, fit_type, beta_prior, min_replicates_for_replace)
    if min_mu is not None:
        check_number("min_mu", min_mu, 1e-100, 1e100)
    runner = Runner.anywhere(threads, progress)
    experiment = prepare(
        counts,
        samples,
        Runner.local(threads, progress),
        design,
        reduced,
        size_factors=size_factors,
        control_genes=control_genes,
        lengths=lengths,
        weights=weights,
        min_mu=min_mu,
        layer=layer,
        gene_axis=gene_axis,
    )
    full = build_design(design, experiment.samples, reference)
    check_replicates(full)
    null = None if reduced is None else reduced_design(full, reduced, experiment.samples, reference)
    expanded = expand_design(full) if beta_prior else None
    matrix = Basis.of(full.matrix).matrix
    strata = Strata.of(matrix)
    data, rows = experiment.data, usable_genes(experiment, matrix)

    gene_wise = gene_wise_dispersions(data, rows, strata, runner)
    trend = fit_trend(gene_wise.base_mean, gene_wise.alpha, fit_type)
    trend_values = trend(gene_wise.base_mean)
    prior = dispersion_prior(gene_wise.alpha, trend_values, strata.residual_df)

    problem = Problem(strata, None if null is None else Strata.of(Basis.of(null.matrix).matrix), prior)
    rules = OutlierRules.of(strata, min_for_replace, len((expanded or full).names), full.is_two_groups)
    first, outliers = fit_genes(data, rows, gene_wise, trend_values, problem, rules, runner)
    normal_prior = None if expanded is None else match_prior(first, matrix, expanded)
    estimates, replaced = refit_outliers(data, rows, first, outliers, rules, trend, problem, runner)
    if not estimates.base_mean.any():
        raise InputError(
            "Every count above 0 is an outlier, so replacing them leaves nothing to test. Check the counts, "
            "or pass min_replicates_for_replace=None."
        )
    shrunken = (
        None if normal_prior is None else fit_with_prior(replaced, rows, estimates, normal_prior, runner)
    )

    return DeseqFit(
        full, null, trend, prior, experiment, replaced, rows, estimates, shrunken, fit_type, threads
    )


def _check_options(design: Any, reduced: Any, fit_type: str, beta_prior: bool, min_for_replace: Any) -> float:
    if design is None:
        raise InputError("deseq needs a design, such as design='~ condition'.")
    check_choice("fit_type", fit_type, FIT_TYPES)
    check_flags(beta_prior=beta_prior)
    if beta_prior and reduced is not None:
        raise InputError(
            "The likelihood ratio test cannot use beta_prior. Leave it out, and use results(shrink='normal')."
        )
    if min_for_replace is None:
        return math.inf
    if not isinstance(min_for_replace, Real) or not float(min_for_replace) >= MIN_REPLICATES:
        raise InputError(
            f"min_replicates_for_replace is {min_for_replace!r}. Use {MIN_REPLICATES} or more, or None."
        )
    return float(min_for_replace)
