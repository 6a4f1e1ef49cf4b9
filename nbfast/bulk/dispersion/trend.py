"""The trend of dispersion over mean count (Love, Huber and Anders 2014)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nbfast.core.arguments import FitType
from nbfast.core.errors import check_choice, log
from nbfast.smooth.local import LocalCurve, local_regression

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


# All of these are DESeq2's values.
# Lower estimates sit at the floor of the search, and say nothing about the trend or the prior.
MIN_INFORMATIVE = 1e-6
MIN_FOR_MEAN = 1e-7
MEAN_TRIM = 0.001
START = (0.1, 1.0)
# A round leaves out the genes whose ratio to the trend is beyond these.
MIN_RATIO, MAX_RATIO = 1e-4, 15.0
MAX_ROUNDS = 11
ROUND_TOLERANCE = 1e-6
# The limits of R's glm.
MAX_STEPS = 25
DEVIANCE_TOLERANCE = 1e-8

# Below this squared sine between 1 and 1/mean, rounding decides the two coefficients.
MIN_SQUARED_SINE = 1e-12
# A curve through a handful of genes can run away on its way to the others. No search for a dispersion
# goes as far as this logarithm.
MAX_LOG_TREND = 30


@dataclass(frozen=True, eq=False)
class Trend:
    """Dispersion as a function of the mean normalized count. Call it on positive means.

    Attributes
    ----------
    kind
        "parametric", "local" or "mean".
    parameters
        (a, b) of a + b / mean; the local curve in the logs of both; or the one dispersion.
    """

    kind: str
    parameters: np.ndarray

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, FitType)
        parameters = np.array(self.parameters, dtype=np.float64)
        parameters.flags.writeable = False
        object.__setattr__(self, "parameters", parameters)

    def __call__(self, means: ArrayLike) -> np.ndarray:
        means = np.asarray(means, dtype=np.float64)
        if self.kind == "parametric":
            return self.parameters[0] + self.parameters[1] / means
        if self.kind == "local":
            logs = LocalCurve.unflatten(self.parameters)(np.log(means))
            return np.exp(np.clip(logs, -MAX_LOG_TREND, MAX_LOG_TREND))
        return np.full(means.shape, self.parameters[0])


def fit_trend(base_mean: np.ndarray, gene_wise: np.ndarray, fit_type: FitType) -> Trend:
    """Fit the non-zero genes' dispersions. A type that fails gives way to the next, with a warning."""
    check_choice("fit_type", fit_type, FitType)
    informative = np.flatnonzero(gene_wise > MIN_INFORMATIVE)
    if len(informative) == 0:
        log.warning(
            "No gene varies more than Poisson counts do, so the dispersion trend is a constant near 0."
        )
        return _mean_trend(gene_wise)
    means, dispersions = base_mean.take(informative), gene_wise.take(informative)

    trend = _parametric_trend(means, dispersions) if fit_type == "parametric" else None
    if trend is None and fit_type != "mean":
        trend = _local_trend(means, dispersions, base_mean)
    if trend is None:
        trend = _mean_trend(gene_wise)
    if trend.kind == "local" != fit_type:
        log.warning("The dispersions do not follow a + b / mean, so a local trend is used instead.")
    elif trend.kind != fit_type:
        log.warning("Too few genes vary for a %s dispersion trend, so their mean is used instead.", fit_type)
    return trend


def _mean_trend(gene_wise: np.ndarray) -> Trend:
    above_floor = gene_wise[gene_wise > MIN_FOR_MEAN]
    ranked = np.sort(above_floor if len(above_floor) else gene_wise)
    n_trimmed = int(len(ranked) * MEAN_TRIM)
    return Trend("mean", ranked[n_trimmed : len(ranked) - n_trimmed].mean(keepdims=True))


def _local_trend(means: np.ndarray, dispersions: np.ndarray, base_mean: np.ndarray) -> Trend | None:
    curve = local_regression(np.log(means), np.log(dispersions), means)
    if curve is None or np.abs(curve(np.log(base_mean))).max() > MAX_LOG_TREND:
        return None
    return Trend("local", curve.flatten())


def _parametric_trend(means: np.ndarray, dispersions: np.ndarray) -> Trend | None:
    inverse_means = 1 / means
    a, b = START
    for _ in range(MAX_ROUNDS):
        ratios = dispersions / (a + b * inverse_means)
        typical = (ratios > MIN_RATIO) & (ratios < MAX_RATIO)
        if not typical.any():
            return None
        new_a, new_b, converged = _gamma_line(inverse_means[typical], dispersions[typical], a, b)
        if not (new_a > 0 and new_b > 0):
            return None
        if converged and math.log(new_a / a) ** 2 + math.log(new_b / b) ** 2 < ROUND_TOLERANCE:
            return Trend("parametric", np.array([new_a, new_b]))
        a, b = new_a, new_b
    return None


def _gamma_line(x: np.ndarray, y: np.ndarray, a: float, b: float) -> tuple[float, float, bool]:
    """The Gamma GLM y = a + bx by Fisher scoring from (a, b), and whether it converged. NaN on failure."""
    ends = x.min(), x.max()
    ones, slopes, ratios = np.empty((3, len(x)))  # the two columns and y, each over the fitted value
    deviance = math.inf
    for step in range(MAX_STEPS + 1):
        np.multiply(x, b, out=ones)
        ones += a
        np.divide(1.0, ones, out=ones)
        np.multiply(y, ones, out=ratios)
        previous = deviance
        deviance = 2 * (ratios.sum() - len(x) - np.log(ratios, out=slopes).sum())
        converged = abs(deviance - previous) < DEVIANCE_TOLERANCE * (abs(deviance) + 0.1)
        if converged or step == MAX_STEPS:
            break

        # einsum, since BLAS rounds differently for each thread count.
        np.multiply(x, ones, out=slopes)
        aa, ab, bb, ay, by = (
            np.einsum("i,i", *pair)
            for pair in ((ones, ones), (ones, slopes), (slopes, slopes), (ones, ratios), (slopes, ratios))
        )
        determinant = aa * bb - ab * ab
        if not determinant > MIN_SQUARED_SINE * aa * bb:
            return math.nan, math.nan, False
        new_a, new_b = (bb * ay - ab * by) / determinant, (aa * by - ab * ay) / determinant
        for _ in range(MAX_STEPS + 1):
            if all(new_a + new_b * end > 0 for end in ends):
                break
            new_a, new_b = (a + new_a) / 2, (b + new_b) / 2
        else:
            return math.nan, math.nan, False
        a, b = new_a, new_b
    return a, b, converged
