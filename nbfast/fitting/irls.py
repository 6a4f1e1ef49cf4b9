"""The settings and the result of the one IRLS that every fit runs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

NO_FLOOR = 1e-300
# An exact fit stops when the next step promises less than half this gain, and then takes that step.
EXACT_TOLERANCE = 1e-8
# A mean that runs to zero loses a factor of e a step, and may have as far to go as 1e9 to 1e-9.
EXACT_STEPS = 200


class Fitted(NamedTuple):
    """Coefficients on the natural log scale, for every gene of a block."""

    beta: np.ndarray
    converged: np.ndarray


@dataclass(frozen=True, eq=False)
class Method:
    """How to fit, on the natural log scale.

    Attributes
    ----------
    ridge
        The precision of each coefficient's normal prior.
    exact
        Whether to find the maximum by damped Newton steps. Otherwise take DESeq2's full Fisher steps, until
        the deviance changes by less than `tolerance` of itself.
    min_mu
        The floor under fitted means.
    bound
        The largest size of a coefficient. An exact fit stays within it; a plain one gives up there.
    cauchy_column, cauchy_scale
        A coefficient with a Cauchy prior, in an exact fit. The layout must eliminate it last.
    """

    ridge: np.ndarray
    exact: bool = True
    min_mu: float = NO_FLOOR
    tolerance: float = EXACT_TOLERANCE
    max_steps: int = EXACT_STEPS
    bound: float = math.inf
    cauchy_column: int = -1
    cauchy_scale: float = 1.0
