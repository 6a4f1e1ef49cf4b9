"""Statistics and p-values: Wald tests against zero or a threshold, and the likelihood ratio test."""

from __future__ import annotations

import math

import numpy as np

from nbfast.core.errors import InputError, check_choice, check_number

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


def describe_null(alternative: str, threshold: float, use_t: bool) -> str:
    """Check a Wald test's settings, and put its null into words."""
    check_choice("alternative", alternative, NULLS)
    check_number("lfc_threshold", threshold, 0)
    if alternative == "lessAbs" and threshold == 0:
        raise InputError("alternative='lessAbs' tests for a small change. Say how small with lfc_threshold.")
    if alternative == "greaterAbsUPSHOT" and use_t:
        raise InputError("alternative='greaterAbsUPSHOT' has no form for use_t. Use 'greaterAbs'.")
    if threshold == 0 and alternative.startswith("greaterAbs"):
        return "log2 fold change = 0"
    return NULLS[alternative].format(0 - threshold if alternative == "less" else threshold)


def wald_test(
    estimate: np.ndarray, error: np.ndarray, alternative: str, threshold: float, df: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the statistic and the p-value, from the normal distribution or from t on `df`."""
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


def likelihood_ratio_p(statistic: np.ndarray, df: int) -> np.ndarray:
    """A fit with floored means can be less likely than the reduced one. Its p-value is 1."""
    from scipy.special import chdtrc

    return chdtrc(df, np.maximum(statistic, 0))


def false_sign_rate(estimate: np.ndarray, error: np.ndarray, threshold: float) -> np.ndarray:
    """Under a normal posterior, the chance that the effect has the other sign or is within the threshold."""
    from scipy.special import ndtr

    return ndtr((threshold - np.abs(estimate)) / error)
