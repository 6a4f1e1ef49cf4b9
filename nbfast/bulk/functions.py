"""Size factors and transformations straight from counts, without a fit."""

from __future__ import annotations

from typing import Any, Literal

import pandas as pd

from nbfast.bulk.experiment import Experiment, prepare
from nbfast.bulk.transforms.stabilize import regularized, stabilized, trend_and_means
from nbfast.core.arguments import CountsLike, DesignLike, FactorMethod, FitType, Genes, Numbers, TableLike
from nbfast.core.errors import InputError, check_choice, check_flags
from nbfast.core.runner import Runner
from nbfast.design.build import build_design
from nbfast.design.design import Design
from nbfast.fitting.block import MIN_MU
from nbfast.io.inputs import open_counts
from nbfast.io.sample_sheet import open_table


def size_factors(
    counts: CountsLike,
    *,
    method: FactorMethod = "ratio",
    control_genes: Genes | None = None,
    lengths: Numbers | Literal[False] | None = None,
    layer: str | None = None,
    gene_axis: Literal[0, 1] | None = None,
    threads: int | None = None,
) -> pd.Series | pd.DataFrame:
    """Estimate each sample's size factor by the median of ratios.

    `method` is "ratio", "poscounts" or "total". The other arguments are those of `deseq`. With transcript
    lengths the result is a table shaped like the counts.
    """
    options: dict[str, Any] = {"size_factors": method, "control_genes": control_genes, "lengths": lengths}
    source = open_counts(counts, "sample", None, layer, gene_axis)
    return prepare(source, None, Runner.of(threads), min_mu=MIN_MU, **options).size_factors()


def vst(
    counts: CountsLike,
    samples: TableLike | None = None,
    design: DesignLike | None = None,
    *,
    blind: bool = True,
    fit_type: FitType = "parametric",
    threads: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Apply the variance stabilizing transformation, for plots, distances and clustering.

    The values are near log2 of the normalized counts for high counts. With ``blind=False`` the trend allows
    for `design`. The other arguments, and the `options` `size_factors`, `control_genes`, `lengths`,
    `weights`, `layer` and `gene_axis`, are those of `deseq`. For new samples see `DeseqFit.vst`.
    """
    runner = Runner.of(threads)
    experiment, built = _prepare(counts, samples, design, blind, fit_type, runner, options)
    return stabilized(experiment, experiment, built, fit_type, runner)


def rlog(
    counts: CountsLike,
    samples: TableLike | None = None,
    design: DesignLike | None = None,
    *,
    blind: bool = True,
    fit_type: FitType = "parametric",
    threads: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Apply the regularized logarithm, which copes better than `vst` with very unequal size factors.

    The arguments are those of `vst`.
    """
    runner = Runner.of(threads)
    experiment, built = _prepare(counts, samples, design, blind, fit_type, runner, options)
    return regularized(experiment, experiment, *trend_and_means(experiment, built, fit_type, runner), runner)


def _prepare(
    counts: Any,
    samples: Any,
    design: Any,
    blind: bool,
    fit_type: FitType,
    runner: Runner,
    options: dict[str, Any],
) -> tuple[Experiment, Design | None]:
    check_choice("fit_type", fit_type, FitType)
    check_flags(blind=blind)
    if not blind and design is None:
        raise InputError("blind=False needs the samples and a design, such as design='~ condition'.")
    sheet = open_table(samples, "samples")
    source = open_counts(counts, "sample", sheet, options.pop("layer", None), options.pop("gene_axis", None))
    experiment = prepare(source, sheet, runner, design, **options)
    return experiment, None if blind else build_design(design, experiment.samples, None)
