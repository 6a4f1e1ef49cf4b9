"""Degrees of freedom from how uncertain a variance is (Satterthwaite 1946), and F tests on them."""

from __future__ import annotations

import numpy as np

from nbfast.inference.outcome import Outcome

MOST_FREEDOM = 1e6


def degrees_of_freedom(variance: np.ndarray, slopes: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Match the variance of the log of some contrasts' variance, on average over their directions.

    By gene, `variance` is their covariance, `slopes` its derivatives by some parameters, and `spread` the
    covariance of those.
    """
    relative = (
        slopes / variance[:, None] if variance.shape[1] == 1 else np.linalg.solve(variance[:, None], slopes)
    )
    of_log = np.einsum("gkl,gkab,glba->g", spread, relative, relative) / variance.shape[1]
    return np.maximum(2 / np.maximum(of_log, 2 / MOST_FREEDOM), 1)


def f_test(
    estimates: np.ndarray, variance: np.ndarray, df: np.ndarray, comparison: str, null: str
) -> Outcome:
    """Test that several contrasts are all 0."""
    from scipy.special import fdtrc

    n = estimates.shape[1]
    stat = np.einsum("ga,ga->g", estimates, np.linalg.solve(variance, estimates[..., None])[..., 0]) / n
    return Outcome(
        stat,
        fdtrc(n, df, stat),
        "F",
        comparison,
        null,
        f"an F test of the null hypothesis that {null}",
        False,
    )
