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

    An `exact` fit finds the maximum by damped Newton steps. Any other takes DESeq2's full Fisher steps, until
    the deviance changes by less than `tolerance` of itself.
    """

    ridge: np.ndarray  # the precision of each coefficient's normal prior
    exact: bool = True
    min_mu: float = NO_FLOOR  # the floor under fitted means
    tolerance: float = EXACT_TOLERANCE
    max_steps: int = EXACT_STEPS
    bound: float = math.inf  # An exact fit keeps its coefficients within this, and any other gives up there.
    cauchy_column: int = -1  # has a Cauchy prior, in an exact fit whose layout eliminates it last
    cauchy_scale: float = 1.0
