"""The tests that `results` offers, each as a function of a fit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import get_args

import numpy as np

from nbfast.bulk.estimates import Effects
from nbfast.bulk.fit_state import FitState
from nbfast.bulk.permutation import NoPermutation, is_advised, permute
from nbfast.core.arguments import Alternative, Shrinkage, TestName
from nbfast.core.errors import InputError, check_choice, check_flags, check_number, either, named
from nbfast.core.runner import Runner
from nbfast.design.contrast import Contrast
from nbfast.design.design import Design
from nbfast.inference.likelihood_ratio import joint_words, likelihood_ratio_test
from nbfast.inference.outcome import Outcome
from nbfast.inference.wald import NULLS, wald_test


@dataclass(frozen=True)
class Request:
    """The arguments of `DeseqFit.results`."""

    alpha: float = 0.1
    lfc_threshold: float = 0
    alternative: Alternative = "greaterAbs"
    cooks_cutoff: float | bool | None = None
    independent_filtering: bool = True
    shrink: Shrinkage | None = None
    test: TestName | None = None
    use_t: bool = False

    def __post_init__(self) -> None:
        check_number("alpha", self.alpha, 0, 1, open_ends=True)
        check_number("lfc_threshold", self.lfc_threshold, 0)
        check_choice("alternative", self.alternative, Alternative)
        check_choice("shrink", self.shrink, (None, *get_args(Shrinkage)))
        check_choice("test", self.test, (None, *TESTS))
        check_flags(independent_filtering=self.independent_filtering, use_t=self.use_t)

    def settings(self) -> dict[str, object]:
        """What a table records of it."""
        numbers = {"alpha": float(self.alpha), "lfc_threshold": float(self.lfc_threshold)}
        return {**numbers, "alternative": self.alternative, "shrink": self.shrink}

    def reduced(self, fit: FitState) -> Design | None:
        """The reduced design, if that is what is tested, and not the contrast."""
        return None if self.test == "wald" else fit.reduced

    def could_permute(self, fit: FitState, contrast: Contrast) -> bool:
        """Whether to point to the permutation test, which asks the same as this one and has the samples."""
        is_usual = self.test != "permutation" and not self.lfc_threshold
        return is_usual and is_advised(fit, contrast, self.reduced(fit))


def _wald(fit: FitState, contrast: Contrast, effects: Effects, request: Request, _runner: Runner) -> Outcome:
    df = _degrees_of_freedom(fit) if request.use_t else None
    threshold = request.lfc_threshold
    return wald_test(effects.estimate, effects.error, contrast.label, request.alternative, threshold, df)


def _degrees_of_freedom(fit: FitState) -> np.ndarray:
    weights, (n_samples, n_coefficients) = fit.experiment.data.weights, fit.design.matrix.shape
    if weights is None:
        return np.array(n_samples - n_coefficients, np.float64)
    return weights.sum(axis=1)[fit.rows] / weights.max(axis=1)[fit.rows] - n_coefficients


def _likelihood_ratio(
    fit: FitState, _contrast: Contrast, _effects: Effects, request: Request, _runner: Runner
) -> Outcome:
    if fit.reduced is None:
        raise InputError(f"The likelihood ratio test needs a design to test against: {named('reduced')}.")
    if request.lfc_threshold or request.alternative != "greaterAbs" or request.use_t:
        raise InputError(
            f"The likelihood ratio test has no {named('lfc_threshold')}{either(', use_t')} or "
            f"{named('alternative')}. For them, add {named('test', 'wald')}."
        )
    return likelihood_ratio_test(fit.estimates.likelihood_ratio, fit.design, fit.reduced)


def _permutation(
    fit: FitState, contrast: Contrast, _effects: Effects, request: Request, runner: Runner
) -> Outcome:
    side = request.alternative if request.alternative in ("greater", "less") else None
    if request.lfc_threshold or request.alternative == "lessAbs":
        reason = f"shuffled labels have no effect at all, so it has no {named('lfc_threshold')}"
        raise NoPermutation(reason, "test against 0")
    if request.use_t:
        raise NoPermutation("its p-values come from no t distribution", "leave out use_t")
    if side and fit.reduced is not None:
        raise NoPermutation(
            "a test against a reduced design has no side", f"leave out {named('alternative')}"
        )
    stat, p, n = permute(fit, contrast, request.alternative, request.alpha, runner)
    comparison, null = contrast.label, NULLS[side].format(0) if side else "log2 fold change = 0"
    if fit.reduced is not None:
        comparison, design = joint_words(fit.design, fit.reduced)
        null = f"{design} is enough"
    method = (
        f"a permutation test of the null hypothesis that {null}, from its residuals under that hypothesis "
        f"and {n:,} arrangements of the labels, pooled over genes of like mean"
    )
    return Outcome(stat, p, "Permutation", comparison, null, method, fit.reduced is None, is_robust=True)


TESTS = {"wald": _wald, "lrt": _likelihood_ratio, "permutation": _permutation}
