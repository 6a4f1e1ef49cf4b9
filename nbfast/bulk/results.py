"""From a fit and a contrast to the table of results, in DESeq2's order of operations."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from nbfast.bulk.effects import Estimated, contrast_effects, under_prior
from nbfast.bulk.estimates import Effects
from nbfast.bulk.fit_state import FitState
from nbfast.bulk.hypotheses import TESTS, Request
from nbfast.bulk.outliers import MIN_REPLICATES, default_cutoff
from nbfast.bulk.shrinkage.apeglm import apeglm
from nbfast.bulk.shrinkage.ashr import ashr
from nbfast.bulk.shrinkage.normal_prior import Shrunken, fit_with_prior, match_prior
from nbfast.core.errors import InputError, check_number, named
from nbfast.core.runner import Runner
from nbfast.design.contrast import Contrast, tested_variables
from nbfast.design.expanded import expand_design
from nbfast.design.rank import outside_span
from nbfast.inference.adjustment import adjusted
from nbfast.inference.svalues import false_sign_rate, s_values
from nbfast.inference.table import STATUSES, Results, new_results


def results_table(fit: FitState, contrast: Contrast, request: Request, runner: Runner) -> Results:
    """Test one contrast."""
    return next(results_tables(fit, [contrast], request, runner))


def results_tables(
    fit: FitState, contrasts: Sequence[Contrast], request: Request, runner: Runner
) -> Iterator[Results]:
    if fit.shrunken is not None and (request.shrink is not None or request.alternative == "lessAbs"):
        asked = named("alternative", "lessAbs") if request.shrink is None else named("shrink", request.shrink)
        raise InputError(f"{asked} needs unshrunken fold changes. Fit again without beta_prior.")
    for contrast, estimated in zip(contrasts, contrast_effects(fit, contrasts, runner), strict=True):
        yield _table(fit, contrast, estimated, request, runner)


def _table(
    fit: FitState, contrast: Contrast, estimated: Estimated, request: Request, runner: Runner
) -> Results:
    experiment, rows, estimates = fit.experiment, fit.rows, fit.estimates
    every_gene, emptied = fit.every_gene, estimates.base_mean == 0
    effects, as_in_r, is_zero = estimated

    test = TESTS[request.test or ("wald" if fit.reduced is None else "lrt")]
    outcome = test(fit, contrast, effects, request, runner)
    stat, p = outcome.stat, outcome.pvalue
    p[is_zero & np.isnan(p)] = 1
    is_off = request.cooks_cutoff is False or request.cooks_cutoff == math.inf
    is_off |= outcome.is_robust and request.cooks_cutoff is None
    cutoff = math.inf if is_off else _cooks_cutoff(fit, request.cooks_cutoff)
    is_checked = not is_off and bool(fit.strata.replicates.max() >= MIN_REPLICATES)
    is_outlier = estimates.max_cooks > cutoff
    p[is_outlier] = np.nan
    stat[emptied], p[emptied] = 0, 1

    base_mean, pvalue = fit.base_means(), every_gene(p)
    filtered = adjusted(base_mean, pvalue, request.alpha, request.independent_filtering)

    error_rate = None
    if request.shrink is not None:
        effects, error_rate = _shrink(fit, contrast, effects, as_in_r, request, runner)
        effects = effects.without(is_zero)

    status = np.full(len(rows), STATUSES.index("ok"), np.int8)
    for name, genes in (
        ("zero_in_both_groups", is_zero),
        ("not_converged", ~effects.converged),
        ("low_count", estimates.base_mean < filtered.threshold),
        ("too_little_weight", np.isnan(p)),
        ("count_outlier", is_outlier),
        ("replaced_to_zero", emptied),
    ):
        status[genes] = STATUSES.index(name)
    columns = {
        "baseMean": base_mean,
        "log2FoldChange": every_gene(effects.estimate),
        "lfcSE": every_gene(np.where(emptied, 0, effects.error)),
        "stat": every_gene(stat),
        "pvalue": pvalue,
        "padj": filtered.padj,
        **({} if error_rate is None else {"svalue": every_gene(s_values(error_rate))}),
    }
    null = request.reduced(fit)
    tested = contrast.vector if null is None else outside_span(fit.design.matrix, null.matrix)
    settings = {
        "fold_change": contrast.label,
        "levels": contrast.levels,
        "variables": tested_variables(fit.design, tested),
        "design": fit.design.formula,
        **request.settings(),
        "shrink": request.shrink if fit.shrunken is None else "normal",
        "cooks_cutoff": cutoff if cutoff < math.inf else None,
        "unchecked_samples": int((fit.strata.replicates < MIN_REPLICATES).sum()),
        "outliers_checked": is_checked,
        "min_mean": filtered.threshold,
    }
    codes = every_gene(status, experiment.detected > 0)
    return new_results(columns, codes, experiment.labels.genes, experiment.annotations, outcome, settings)


def _cooks_cutoff(fit: FitState, cutoff: float | bool | None) -> float:
    if cutoff is not None and cutoff is not True:
        check_number("cooks_cutoff", cutoff, 0)
        return float(cutoff)
    n_samples, n_coefficients = fit.design.matrix.shape
    return math.inf if np.isnan(fit.estimates.max_cooks).all() else default_cutoff(n_coefficients, n_samples)


def _shrink(
    fit: FitState, contrast: Contrast, effects: Effects, as_in_r: Effects, request: Request, runner: Runner
) -> tuple[Effects, np.ndarray | None]:
    """Shrink on the original counts, under a prior fitted to R's estimates. Also return local error rates."""
    data, rows, estimates = fit.experiment.data, fit.rows, fit.estimates
    if request.shrink == "normal":
        shrunken = _with_normal_prior(fit, contrast.by_levels, runner)
        return under_prior(fit, shrunken, contrast, runner), None
    emptied = estimates.base_mean == 0
    if request.shrink == "apeglm":
        mode = apeglm(data, rows, estimates, as_in_r, fit.design, contrast, runner)
        rate = false_sign_rate(mode.estimate, mode.error, request.lfc_threshold)
        return mode, np.where(emptied, np.nan, rate)
    error, error_in_r = (np.where(emptied, np.nan, source.error) for source in (effects, as_in_r))
    posterior = ashr(effects.estimate, error, request.lfc_threshold, fitted_to=(as_in_r.estimate, error_in_r))
    return Effects(posterior.mean, posterior.sd, effects.converged), posterior.error_rate


def _with_normal_prior(fit: FitState, expanded: bool, runner: Runner) -> Shrunken:
    """Fit under the normal prior once, for all the contrasts that will be asked for."""
    if expanded not in fit.normal_fits:
        expansion = expand_design(fit.design) if expanded or fit.design.has_interactions else None
        prior = match_prior(fit.estimates, fit.basis.matrix, expansion)
        data = fit.experiment.data
        fit.normal_fits[expanded] = fit_with_prior(data, fit.rows, fit.estimates, prior, runner)
    return fit.normal_fits[expanded]
