"""Wald tests of a fold change, against zero or a threshold."""

from __future__ import annotations

import math

import numpy as np

from nbfast.core.arguments import Alternative
from nbfast.core.errors import InputError, named
from nbfast.inference.outcome import Outcome

# DESeq2's names for the alternatives, each with the null that it rejects.
NULLS = {
    "greaterAbs": "|log2 fold change| <= {:g}",
    "greaterAbs2014": "|log2 fold change| <= {:g}",
    "greaterAbsUPSHOT": "|log2 fold change| is spread evenly from 0 to {:g}",
    "lessAbs": "|log2 fold change| >= {:g}",
    "greater": "log2 fold change <= {:g}",
    "less": "log2 fold change >= {:g}",
}

# Averaged over a narrower range of thresholds, the closed form cancels and Gauss's two-point rule is exact.
NARROW_MARGIN = 0.01


def wald_test(
    estimate: np.ndarray,
    error: np.ndarray,
    comparison: str,
    alternative: Alternative,
    threshold: float,
    df: np.ndarray | None,
) -> Outcome:
    """Take p-values from the normal distribution, or from t on `df`."""
    asked = named("alternative", alternative)
    if alternative == "lessAbs" and threshold == 0:
        raise InputError(f"{asked} tests for a small change. Say how small with {named('lfc_threshold')}.")
    if alternative == "greaterAbsUPSHOT" and df is not None:
        raise InputError(f"{asked} has no form for use_t. Use 'greaterAbs'.")
    edges = {"greater": (threshold,), "less": (0 - threshold,)}.get(alternative, (-threshold, threshold))
    is_point = threshold == 0 and alternative.startswith("greaterAbs")
    null = "log2 fold change = 0" if is_point else NULLS[alternative].format(edges[-1])
    method = f"a Wald test of the null hypothesis that {null}"
    stat, p = _statistic_and_p(estimate, error, alternative, threshold, df)
    return Outcome(
        stat, p, "Wald", comparison, null, method, alternative != "lessAbs", edges if threshold else ()
    )


def _statistic_and_p(
    estimate: np.ndarray, error: np.ndarray, alternative: str, threshold: float, df: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    from scipy.special import ndtr, stdtr

    def cdf(x: np.ndarray) -> np.ndarray:
        return ndtr(x) if df is None else stdtr(np.where(df > 0, df, np.nan), x)

    z, margin = estimate / error, threshold / error
    size = np.abs(z)
    if alternative == "greater":
        return np.maximum(z - margin, 0), cdf(margin - z)
    if alternative == "less":
        return np.minimum(z + margin, 0), cdf(z + margin)
    if alternative == "lessAbs":
        return np.maximum(margin - size, 0), cdf(size - margin)
    if threshold == 0:
        return z, 2 * cdf(-size)
    if alternative == "greaterAbs2014":
        return np.sign(z) * np.maximum(size - margin, 0), np.minimum(2 * cdf(margin - size), 1)

    def both_tails(shift: np.ndarray) -> np.ndarray:
        return np.minimum(cdf(shift - size) + cdf(-shift - size), 1)

    if alternative == "greaterAbs":
        return z, both_tails(margin)

    def tail_integral(u: np.ndarray) -> np.ndarray:
        return np.exp(-(u**2) / 2) / math.sqrt(2 * math.pi) - u * ndtr(-u)

    p, wide = both_tails(margin / math.sqrt(3)), margin * (1 + size) > NARROW_MARGIN
    p[wide] = (tail_integral(size - margin) - tail_integral(size + margin))[wide] / margin[wide]
    return z, np.clip(p, 0, 1)
