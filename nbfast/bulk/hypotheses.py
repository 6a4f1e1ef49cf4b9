"""The tests that `results` offers, each as a function of a fit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import get_args

import numpy as np

from nbfast.bulk.estimates import Effects
from nbfast.bulk.fit_state import FitState
from nbfast.core.arguments import Alternative, Shrinkage, TestName
from nbfast.core.errors import InputError, check_choice, check_flags, check_number, either, named
from nbfast.design.contrast import Contrast
from nbfast.inference.likelihood_ratio import likelihood_ratio_test
from nbfast.inference.outcome import Outcome
from nbfast.inference.wald import wald_test


@dataclass(frozen=True)
class Request:
    """The arguments of `DeseqFit.results`."""

    alpha: float
    lfc_threshold: float
    alternative: Alternative
    cooks_cutoff: float | bool | None
    independent_filtering: bool
    shrink: Shrinkage | None
    test: TestName | None
    use_t: bool

    def __post_init__(self) -> None:
        check_number("alpha", self.alpha, 0, 1, open_ends=True)
        check_number("lfc_threshold", self.lfc_threshold, 0)
        check_choice("shrink", self.shrink, (None, *get_args(Shrinkage)))
        check_choice("test", self.test, (None, *TESTS))
        check_flags(independent_filtering=self.independent_filtering, use_t=self.use_t)


def _wald(fit: FitState, contrast: Contrast, effects: Effects, request: Request) -> Outcome:
    df = _degrees_of_freedom(fit) if request.use_t else None
    threshold = request.lfc_threshold
    return wald_test(effects.estimate, effects.error, contrast.label, request.alternative, threshold, df)


def _degrees_of_freedom(fit: FitState) -> np.ndarray:
    weights, (n_samples, n_coefficients) = fit.experiment.data.weights, fit.design.matrix.shape
    if weights is None:
        return np.array(n_samples - n_coefficients, np.float64)
    return weights.sum(axis=1)[fit.rows] / weights.max(axis=1)[fit.rows] - n_coefficients


def _likelihood_ratio(fit: FitState, _contrast: Contrast, _effects: Effects, request: Request) -> Outcome:
    if fit.reduced is None:
        raise InputError(f"The likelihood ratio test needs a design to test against: {named('reduced')}.")
    if request.lfc_threshold or request.alternative != "greaterAbs" or request.use_t:
        raise InputError(
            f"The likelihood ratio test has no {named('lfc_threshold')}{either(', use_t')} or "
            f"{named('alternative')}. For them, add {named('test', 'wald')}."
        )
    return likelihood_ratio_test(fit.estimates.likelihood_ratio, fit.design, fit.reduced)


TESTS = {"wald": _wald, "lrt": _likelihood_ratio}
