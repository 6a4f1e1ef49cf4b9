"""The width of the log-normal prior of dispersions around their trend (Love, Huber and Anders 2014)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from nbfast.bulk.dispersion.trend import MIN_INFORMATIVE
from nbfast.smooth.hermite import HermiteCurve
from nbfast.smooth.order import MAD_TO_SD, median

# All of these are DESeq2's values.
MIN_VARIANCE = 0.25
# With so few degrees of freedom log residuals are far from normal, and their histogram is matched instead.
MAX_TABULATED_DF = 3
HISTOGRAM_LIMIT = 10
BIN_WIDTH = 0.5
MAX_VARIANCE = 8
N_FINE_VARIANCES = 1000


@dataclass(frozen=True)
class DispersionPrior:
    """The prior `variance` of log dispersion, and the robust SD (`spread`) of the log residuals."""

    variance: float
    spread: float


def dispersion_prior(gene_wise: np.ndarray, trend_values: np.ndarray, residual_df: int) -> DispersionPrior:
    """Take the sampling variance out of the scatter of the non-zero genes' estimates around the trend."""
    if residual_df < 1:
        raise ValueError("A dispersion prior needs at least one residual degree of freedom.")
    informative = np.flatnonzero(gene_wise >= MIN_INFORMATIVE)
    if len(informative) == 0:
        # A spread of 0 would make outliers of genes that differ from the trend by rounding.
        return DispersionPrior(MIN_VARIANCE, math.sqrt(MIN_VARIANCE))
    residuals = np.log(gene_wise.take(informative)) - np.log(trend_values.take(informative))
    spread = MAD_TO_SD * median(np.abs(residuals - median(residuals)))
    if residual_df > MAX_TABULATED_DF:
        variance = spread**2 - _log_chi_square_variance(residual_df)
    else:
        variance = _closest_variance(residuals, residual_df)
    return DispersionPrior(max(variance, MIN_VARIANCE), spread)


def _log_chi_square_variance(df: int) -> float:
    """The trigamma function at df / 2, by its recurrence from 1/2 or 1."""
    start, at_start = (0.5, math.pi**2 / 2) if df % 2 else (1.0, math.pi**2 / 6)
    return at_start - float(np.sum(np.arange(start, df / 2) ** -2.0))


def _closest_variance(residuals: np.ndarray, df: int) -> float:
    """The variance whose simulated histogram has the least smoothed divergence from the observed one."""
    inside = residuals[np.abs(residuals) < HISTOGRAM_LIMIT]
    if len(inside) == 0:
        return MAX_VARIANCE
    counts = np.bincount((np.ceil(inside / BIN_WIDTH) + (HISTOGRAM_LIMIT / BIN_WIDTH - 1)).astype(np.intp))
    bins = np.flatnonzero(counts)
    observed = counts[bins] / (len(inside) * BIN_WIDTH)

    table = _table()
    padding = np.minimum(table["least_density"][df - 1], observed.min())[:, None]
    log_ratios = np.log((observed + padding) / (table["density"][df - 1][:, bins] + padding))
    divergence = np.einsum("vb,b->v", log_ratios, observed)
    smooth = HermiteCurve(table["knots"], *np.einsum("skv,v->sk", table["smoother"], divergence))
    variances = np.linspace(0, MAX_VARIANCE, N_FINE_VARIANCES)
    return float(variances[smooth(variances).argmin()])


@cache
def _table() -> dict[str, np.ndarray]:
    """DESeq2's fixed-seed histograms by df and variance, and its loess over variances as a linear map.

    tests/reference/prior_table.py makes the file.
    """
    with np.load(Path(__file__).with_name("prior_table.npz")) as stored:
        counts, knots, smoother = stored["counts"], stored["knots"], stored["smoother"]
    density = counts / (counts.sum(axis=2, keepdims=True) * BIN_WIDTH)
    least_density = np.where(counts > 0, density, np.inf).min(axis=2)
    return {"density": density, "least_density": least_density, "knots": knots, "smoother": smoother}
