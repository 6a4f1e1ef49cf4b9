"""The analysis of Love, Huber and Anders (2014), step by step."""

from __future__ import annotations

from typing import Any

from nbfast.bulk.dispersion.prior import dispersion_prior
from nbfast.bulk.dispersion.search import gene_wise_dispersions
from nbfast.bulk.dispersion.trend import fit_trend
from nbfast.bulk.estimates import Problem, fit_genes, refit_outliers
from nbfast.bulk.experiment import Experiment
from nbfast.bulk.fit_state import FitState, Settings
from nbfast.bulk.outliers import OutlierRules
from nbfast.bulk.shrinkage.normal_prior import fit_with_prior, match_prior
from nbfast.bulk.usable import usable_genes
from nbfast.core.errors import InputError, either
from nbfast.core.runner import Runner
from nbfast.design.build import Reference, build_design, check_replicates, reduced_design
from nbfast.design.design import Design
from nbfast.design.expanded import expand_design
from nbfast.fitting.strata import Basis, Strata


def fit_experiment(
    experiment: Experiment, design: Any, reduced: Any, levels: Reference, settings: Settings, runner: Runner
) -> FitState:
    if settings.beta_prior and reduced is not None:
        raise InputError(
            "The likelihood ratio test cannot use beta_prior. Leave it out, and use results(shrink='normal')."
        )
    full = build_design(design, experiment.samples, levels)
    check_replicates(full)
    null = None if reduced is None else reduced_design(full, reduced, experiment.samples, levels)
    return fit_design(experiment, full, null, settings, runner)


def fit_design(
    experiment: Experiment, full: Design, null: Design | None, settings: Settings, runner: Runner
) -> FitState:
    fit_type, min_for_replace, beta_prior = settings
    expanded = expand_design(full) if beta_prior else None
    basis = Basis.of(full.matrix)
    matrix, strata = basis.matrix, Strata.of(basis.matrix)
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
            "Every count above 0 is an outlier, so replacing them leaves nothing to test. Check the counts"
            f"{either(', or pass min_replicates_for_replace=None')}."
        )
    shrunken = fit_with_prior(replaced, rows, estimates, normal_prior, runner) if normal_prior else None
    return FitState(
        experiment, full, null, settings, trend, prior, replaced, rows, estimates, shrunken, basis, strata
    )
