"""Differential expression, from what the user gives to a fit."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, Literal

from nbfast.bulk.experiment import prepare
from nbfast.bulk.fit import DeseqFit
from nbfast.bulk.fit_state import Settings
from nbfast.bulk.outliers import MIN_REPLICATES
from nbfast.bulk.steps import fit_experiment
from nbfast.core.arguments import (
    Cluster,
    CountsLike,
    DesignLike,
    FactorMethod,
    FitType,
    Genes,
    Numbers,
    TableLike,
)
from nbfast.core.errors import InputError, check_choice, check_flags, check_number
from nbfast.core.runner import Runner
from nbfast.io.formats.annotation import annotated
from nbfast.io.inputs import open_counts
from nbfast.io.sample_sheet import open_table


def deseq(
    counts: CountsLike,
    samples: TableLike | None = None,
    design: DesignLike | None = None,
    *,
    reference: Mapping[str, Any] | None = None,
    reduced: DesignLike | None = None,
    size_factors: FactorMethod | Numbers | None = None,
    control_genes: Genes | None = None,
    lengths: Numbers | Literal[False] | None = None,
    fit_type: FitType = "parametric",
    beta_prior: bool = False,
    weights: Numbers | None = None,
    min_replicates_for_replace: float | None = 7,
    min_mu: float | None = None,
    exclude: Iterable[str] = (),
    min_count: float | None = None,
    min_samples: int | None = None,
    annotations: TableLike | None = None,
    layer: str | None = None,
    gene_axis: Literal[0, 1] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    client: Cluster = None,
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
    exclude
        The ids of samples to leave out.
    min_count, min_samples
        Keep only the genes that have this count or more in so many samples: by default, those of the
        smallest level of the design's last factor. It saves time and rows, and is not needed for the test.
    annotations
        A GTF, or a table or DataFrame of genes, whose columns are added to the results. Ids match with or
        without their versions.
    layer
        The AnnData layer that holds the counts, or "raw" for `adata.raw` with its own genes.
    gene_axis
        For a bare array: 0 if genes are rows, 1 if they are columns.
    threads
        By default all the cores allowed. Results do not depend on it.
    progress
        Whether long work shows a bar. By default it does in a terminal or notebook.
    client
        A Dask client whose workers do the work, True for the open one, or False for none. By default the
        open one is used only for cells that stay on disk or in Dask.

    Returns
    -------
    DeseqFit
        Call its `results` for a table of genes.

    Examples
    --------
    >>> fit = nbfast.deseq(counts, samples, design="~ batch + condition")
    >>> table = fit.results(("condition", "treated", "control"))
    """
    min_for_replace = _check_options(design, fit_type, beta_prior, min_replicates_for_replace)
    if min_mu is not None:
        check_number("min_mu", min_mu, 1e-100, 1e100)
    runner = Runner.of(threads, progress, client)
    sheet = open_table(samples, "samples")
    experiment = prepare(
        annotated(open_counts(counts, "sample", sheet, layer, gene_axis), annotations),
        sheet,
        Runner.of(threads, progress),
        design,
        reduced,
        size_factors=size_factors,
        control_genes=control_genes,
        lengths=lengths,
        weights=weights,
        min_mu=min_mu,
        exclude=exclude,
        min_count=min_count,
        min_samples=min_samples,
    )
    settings = Settings(fit_type, min_for_replace, bool(beta_prior))
    return DeseqFit(fit_experiment(experiment, design, reduced, reference, settings, runner), threads)


def _check_options(design: Any, fit_type: str, beta_prior: bool, min_for_replace: Any) -> float:
    if design is None:
        raise InputError("deseq needs a design, such as design='~ condition'.")
    check_choice("fit_type", fit_type, FitType)
    check_flags(beta_prior=beta_prior)
    if min_for_replace is None:
        return math.inf
    if not isinstance(min_for_replace, Real) or not float(min_for_replace) >= MIN_REPLICATES:
        raise InputError(
            f"min_replicates_for_replace is {min_for_replace!r}. Use {MIN_REPLICATES} or more, or None."
        )
    return float(min_for_replace)
