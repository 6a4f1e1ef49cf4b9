"""s-values (Stephens 2017): the expected rate of errors among the genes at least as certain as each."""

from __future__ import annotations

import numpy as np

from nbfast.smooth.order import stable_order


def s_values(error_rate: np.ndarray) -> np.ndarray:
    """The running mean of the rising local error rates, read at each gene's rank. NaN stays NaN.

    Ties are ranked in gene order, as in R.
    """
    genes = np.flatnonzero(~np.isnan(error_rate))
    genes = genes.take(stable_order(error_rate.take(genes)))
    rising = error_rate.take(genes)
    result = np.full(len(error_rate), np.nan)
    result[genes] = np.cumsum(rising) / np.arange(1, len(genes) + 1)
    return result


def false_sign_rate(estimate: np.ndarray, error: np.ndarray, threshold: float) -> np.ndarray:
    """Under a normal posterior, the chance that the effect has the other sign or is within the threshold."""
    from scipy.special import ndtr

    return ndtr((threshold - np.abs(estimate)) / error)
