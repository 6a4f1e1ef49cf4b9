"""From a fit and a contrast to the table of results, in DESeq2's order of operations."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nbfast.bulk.effects import Combination, Effects, without_runaways, zero_in
from nbfast.bulk.outliers import MIN_REPLICATES, default_cutoff
from nbfast.bulk.shrinkage.apeglm import apeglm
from nbfast.bulk.shrinkage.ashr import ashr
from nbfast.core.errors import InputError, check_choice, check_flags, check_number
from nbfast.core.runner import Runner
from nbfast.design.build import terms_outside
from nbfast.design.contrast import Contrast
from nbfast.inference.adjustment import Filtered, benjamini_hochberg, independent_filter
from nbfast.inference.svalues import s_values
from nbfast.inference.table import STATUSES, Results
from nbfast.inference.wald import describe_null, false_sign_rate, likelihood_ratio_p, wald_test

if TYPE_CHECKING:
    from nbfast.bulk.fit import DeseqFit

SHRINKAGES = (None, "normal", "apeglm", "ashr")
_STATUS_TYPE = pd.CategoricalDtype(STATUSES)


@dataclass(frozen=True)
class Request:
    """The arguments of `DeseqFit.results`."""

    alpha: float
    lfc_threshold: float
    alternative: str
    cooks_cutoff: float | bool | None
    independent_filtering: bool
    shrink: str | None
    test: str | None
    use_t: bool


def results_table(fit: DeseqFit, contrast: Contrast, request: Request, runner: Runner) -> Results:
    """Test one contrast."""
    null, is_wald = _check(fit, request)
    experiment, rows, estimates = fit._experiment, fit._rows, fit._estimates
    every_gene, emptied = fit._every_gene, estimates.base_mean == 0
    effects, as_in_r, is_zero = contrast_effects(fit, contrast, runner)

    if is_wald:
        df = _degrees_of_freedom(fit) if request.use_t else None
        stat, p = wald_test(effects.estimate, effects.error, request.alternative, request.lfc_threshold, df)
        p[is_zero & np.isnan(p)] = 1
    else:
        stat, p = (
            estimates.likelihood_ratio.copy(),
            likelihood_ratio_p(estimates.likelihood_ratio, fit._n_tested),
        )
    is_off = request.cooks_cutoff is False or request.cooks_cutoff == math.inf
    cutoff = math.inf if is_off else _cooks_cutoff(fit, request.cooks_cutoff)
    is_checked = not is_off and bool(fit._strata.replicates.max() >= MIN_REPLICATES)
    is_outlier = estimates.max_cooks > cutoff
    p[is_outlier] = np.nan
    stat[emptied], p[emptied] = 0, 1

    base_mean, pvalue = fit._base_means(), every_gene(p)
    if request.independent_filtering:
        filtered = independent_filter(base_mean, pvalue, request.alpha)
    else:
        filtered = Filtered(benjamini_hochberg(pvalue), 0.0)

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
        "status": pd.Categorical.from_codes(
            every_gene(status, experiment.detected > 0), dtype=_STATUS_TYPE, validate=False
        ),
    }
    for name, column in () if experiment.annotations is None else experiment.annotations.items():
        columns[f"{name}_annotation" if name in columns else name] = column.array.copy()
    table = Results(columns, experiment.labels.genes, copy=False)
    table.attrs = {
        "comparison": contrast.label if is_wald else _tested_terms(fit),
        "fold_change": contrast.label,
        "levels": contrast.levels,
        "design": fit.design.formula,
        "test": "Wald" if is_wald else "Likelihood ratio",
        "null": null,
        "alpha": float(request.alpha),
        "lfc_threshold": float(request.lfc_threshold),
        "alternative": request.alternative,
        "shrink": "normal" if fit.beta_prior else request.shrink,
        "cooks_cutoff": cutoff if cutoff < math.inf else None,
        "unchecked_samples": int((fit._strata.replicates < MIN_REPLICATES).sum()),
        "outliers_checked": is_checked,
        "min_mean": filtered.threshold,
    }
    return table


def contrast_effects(
    fit: DeseqFit, contrast: Contrast, runner: Runner, *, with_errors: bool = True
) -> tuple[Effects, Effects, np.ndarray]:
    """Return the effects that are reported, R's own, and the genes that are 0 for want of any count."""
    data, rows, estimates = fit._replaced, fit._rows, fit._estimates
    vector = fit._basis.contrast(contrast.vector)
    combined = Combination.of(estimates, fit._shrunken, fit._strata, data.min_mu, vector)
    effects = as_in_r = (
        combined.effects(data, rows, estimates.alpha, runner) if with_errors else combined.without_errors()
    )
    if fit._shrunken is None:
        effects = without_runaways(data, rows, estimates, as_in_r, fit._strata, vector, runner)
    is_zero = zero_in(fit._experiment.data, rows, fit._experiment.detected, contrast.compared)
    is_zero |= estimates.base_mean == 0
    return effects.without(is_zero), as_in_r.without(is_zero), is_zero


def _check(fit: DeseqFit, request: Request) -> tuple[str, bool]:
    """Return the null in words, and whether the test is Wald's."""
    check_number("alpha", request.alpha, 0, 1, open_ends=True)
    check_choice("shrink", request.shrink, SHRINKAGES)
    check_choice("test", request.test, (None, "wald", "lrt"))
    check_flags(independent_filtering=request.independent_filtering, use_t=request.use_t)
    null = describe_null(request.alternative, request.lfc_threshold, request.use_t)
    if fit.beta_prior and (request.shrink is not None or request.alternative == "lessAbs"):
        asked = "alternative='lessAbs'" if request.shrink is None else f"shrink={request.shrink!r}"
        raise InputError(f"{asked} needs unshrunken fold changes. Fit again without beta_prior.")
    if fit.reduced is None or request.test == "wald":
        if request.test == "lrt":
            raise InputError("The likelihood ratio test needs a design to test against: reduced (--reduced).")
        return null, True
    if request.lfc_threshold or request.alternative != "greaterAbs" or request.use_t:
        raise InputError(
            "The likelihood ratio test has no lfc_threshold, alternative or use_t. For them, add "
            "test='wald' (--test wald)."
        )
    return f"the reduced design {fit.reduced.formula or 'matrix'} is enough", False


def _tested_terms(fit: DeseqFit) -> str:
    assert fit.reduced is not None
    return f"any effect of {' or '.join(terms_outside(fit.design, fit.reduced))}"


def _degrees_of_freedom(fit: DeseqFit) -> np.ndarray:
    weights, (n_samples, n_coefficients) = fit._experiment.data.weights, fit.design.matrix.shape
    if weights is None:
        return np.array(n_samples - n_coefficients, np.float64)
    return weights.sum(axis=1)[fit._rows] / weights.max(axis=1)[fit._rows] - n_coefficients


def _cooks_cutoff(fit: DeseqFit, cutoff: float | bool | None) -> float:
    if cutoff is not None and cutoff is not True:
        check_number("cooks_cutoff", cutoff, 0)
        return float(cutoff)
    n_samples, n_coefficients = fit.design.matrix.shape
    return math.inf if np.isnan(fit._estimates.max_cooks).all() else default_cutoff(n_coefficients, n_samples)


def _shrink(
    fit: DeseqFit,
    contrast: Contrast,
    effects: Effects,
    as_in_r: Effects,
    request: Request,
    runner: Runner,
) -> tuple[Effects, np.ndarray | None]:
    """Shrink on the original counts, under a prior fitted to R's estimates. Also return local error rates."""
    data, rows, estimates = fit._experiment.data, fit._rows, fit._estimates
    if request.shrink == "normal":
        shrunken = fit._with_normal_prior(contrast.by_levels, runner)
        vector = fit._basis.contrast(contrast.vector)
        combined = Combination.of(estimates, shrunken, fit._strata, data.min_mu, vector)
        return combined.effects(data, rows, estimates.alpha, runner), None
    emptied = estimates.base_mean == 0
    if request.shrink == "apeglm":
        mode = apeglm(data, rows, estimates, as_in_r, fit.design, contrast, runner)
        rate = false_sign_rate(mode.estimate, mode.error, request.lfc_threshold)
        return mode, np.where(emptied, np.nan, rate)
    error, error_in_r = (np.where(emptied, np.nan, source.error) for source in (effects, as_in_r))
    posterior = ashr(effects.estimate, error, request.lfc_threshold, fitted_to=(as_in_r.estimate, error_in_r))
    return Effects(posterior.mean, posterior.sd, effects.converged), posterior.error_rate
