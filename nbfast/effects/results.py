"""From a mixed model's fit to the table of results."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from nbfast.bulk.hypotheses import Request
from nbfast.bulk.shrinkage.ashr import ashr
from nbfast.core.errors import InputError, named
from nbfast.design.build import reduced_design
from nbfast.design.contrast import Contrast, resolve_contrast, tested_variables
from nbfast.design.random_terms import split_formula
from nbfast.design.rank import RANK_TOLERANCE, orthonormal, without
from nbfast.effects.fit_state import MixedState, Model
from nbfast.effects.replication import check_replication
from nbfast.fitting.coefficients import LN2
from nbfast.inference.adjustment import adjusted
from nbfast.inference.likelihood_ratio import joint_words
from nbfast.inference.satterthwaite import degrees_of_freedom, f_test
from nbfast.inference.svalues import s_values
from nbfast.inference.table import STATUSES, Results, new_results
from nbfast.inference.wald import wald_test


class Joint(NamedTuple):
    """Contrasts that are tested together, as rows."""

    weights: np.ndarray
    comparison: str
    null: str


def hypothesis(model: Model, contrast: Any, at: Any, reduced: str | None) -> tuple[Contrast, Joint | None]:
    """Return the contrast whose fold change is reported, and any joint test."""
    design, rows = model.design, contrast.tolist() if isinstance(contrast, np.ndarray) else contrast
    if isinstance(rows, list) and rows and all(_is_contrast(row) for row in rows):
        if reduced is not None:
            raise InputError(f"Several contrasts and {named('reduced')} each ask for a joint test. Give one.")
        each = [resolve_contrast(design, row, at, model.samples) for row in rows]
        weights, labels = _independent(np.array([one.vector for one in each])), [one.label for one in each]
        joint = Joint(weights, f"any of {'; '.join(labels)}", "these contrasts are all 0")
        return each[-1], joint if len(weights) > 1 else None
    shown = resolve_contrast(design, contrast, at, model.samples)
    if reduced is None:
        return shown, None
    smaller = split_formula(reduced)
    if smaller.random and set(smaller.random) != set(model.formula.random):
        raise InputError(
            f"{named('reduced')} has other random terms. Only fixed terms can be tested, so leave them out."
        )
    null = reduced_design(design, smaller.fixed, model.samples)
    # What the reduced design leaves of each column. Effects that it can stand in for get no weight.
    sizes = np.linalg.norm(design.matrix, axis=0)
    left = np.linalg.qr(without(design.matrix / sizes, orthonormal(null.matrix)), mode="r")
    weights = _independent(left * (np.linalg.norm(left, axis=0) > RANK_TOLERANCE)) * sizes
    comparison, words = joint_words(design, null)
    return shown, Joint(weights, comparison, f"{words} is enough")


def _is_contrast(row: Any) -> bool:
    """Two lists of names are one contrast, as for `deseq`, so they are not among these."""
    if isinstance(row, list | tuple) and not (isinstance(row, tuple) and len(row) == 3):
        return bool(row) and not any(isinstance(entry, str) for entry in row)
    return isinstance(row, dict | tuple | np.ndarray)


def _independent(rows: np.ndarray) -> np.ndarray:
    _, sizes, directions = np.linalg.svd(rows, full_matrices=False)
    return directions[sizes > RANK_TOLERANCE * sizes[0]] * rows.any(axis=0)


def results_table(fit: MixedState, contrast: Contrast, joint: Joint | None, request: Request) -> Results:
    if request.shrink not in (None, "ashr"):
        raise InputError(f"A mixed model's fold changes are shrunk by {named('shrink', 'ashr')} alone.")
    if joint is not None and (request.lfc_threshold or request.alternative != "greaterAbs"):
        raise InputError(
            f"A joint test has no {named('lfc_threshold')} or {named('alternative')}. Test one contrast."
        )
    tested = contrast.vector[None] if joint is None else joint.weights
    check_replication(fit.model, tested)
    estimates, every_gene = fit.estimates, fit.every_gene

    def combined(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        variance, slopes = (
            np.einsum("...ib,ai->...ab", np.einsum("...ij,bj->...ib", each, weights), weights)
            for each in (estimates.covariance, estimates.covariance_slopes)
        )
        df = degrees_of_freedom(variance, slopes, estimates.log_covariance)
        df += fit.priors is not None  # A normal prior on a log has a lighter tail than the chi-square.
        return np.einsum("gi,ai->ga", estimates.coefficients, weights), variance, df

    value, variance, df = combined(contrast.vector[None] / LN2)
    estimate, error = value[:, 0], np.sqrt(variance[:, 0, 0])
    if joint is None:
        outcome = wald_test(estimate, error, contrast.label, request.alternative, request.lfc_threshold, df)
    else:
        value, variance, df = combined(joint.weights)
        outcome = f_test(value, variance, df, joint.comparison, joint.null)
    pvalue = every_gene(np.where(estimates.converged, outcome.pvalue, np.nan))
    filtered = adjusted(fit.base_mean, pvalue, request.alpha, request.independent_filtering)
    more = {"df": every_gene(df)}
    if request.shrink is not None:
        posterior = ashr(estimate, error, request.lfc_threshold)
        estimate, error, more["svalue"] = (
            posterior.mean,
            posterior.sd,
            every_gene(s_values(posterior.error_rate)),
        )
    is_low = fit.base_mean[fit.base_mean > 0] < filtered.threshold
    statuses = {
        "not_converged": ~estimates.converged,
        "low_count": is_low,
        "zero_in_a_group": estimates.is_held,
    }
    status = np.select([*statuses.values()], [*map(STATUSES.index, statuses)], STATUSES.index("ok"))
    columns = {
        "baseMean": fit.base_mean.copy(),
        "log2FoldChange": every_gene(estimate),
        "lfcSE": every_gene(error),
        "stat": every_gene(outcome.stat),
        "pvalue": pvalue,
        "padj": filtered.padj,
        **more,
    }
    settings = {
        "fold_change": contrast.label,
        "levels": contrast.levels,
        "variables": tested_variables(fit.model.design, tested),
        "design": fit.model.formula.text,
        **request.settings(),
        "min_mean": filtered.threshold,
    }
    experiment, codes = fit.experiment, every_gene(status, STATUSES.index("all_zero"))
    return new_results(columns, codes, experiment.labels.genes, experiment.annotations, outcome, settings)
