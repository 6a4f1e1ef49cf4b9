"""Brent's root finder. R calls it with loose tolerances, so the steps taken show in the result."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable


def zeroin(f: Callable[[float], float], lower: float, upper: float, tolerance: float) -> float:
    """A root of f within an absolute tolerance, as R's ``uniroot`` finds it (Brent 1973, chapter 4).

    Raises ValueError unless f changes sign between the ends.
    """
    previous, f_previous = lower, f(lower)
    best, f_best = upper, f(upper)
    if not (f_previous <= 0 <= f_best or f_best <= 0 <= f_previous):
        raise ValueError(f"The function does not change sign between {lower:g} and {upper:g}.")
    # The root always lies between `best` and `opposite`.
    opposite, f_opposite = previous, f_previous
    while True:
        last_step = abs(best - previous)
        if abs(f_opposite) < abs(f_best):
            previous, best, opposite = best, opposite, best
            f_previous, f_best, f_opposite = f_best, f_opposite, f_best
        least_step = 2 * sys.float_info.epsilon * abs(best) + tolerance / 2
        bracket = opposite - best
        step = bracket / 2
        if abs(step) <= least_step or f_best == 0:
            return best

        if last_step >= least_step and abs(f_previous) > abs(f_best):
            # The secant step, plus the next term of Newton's form when there are three distinct points.
            slope = (best - previous) / (f_best - f_previous)
            trial = -f_best * slope
            if previous != opposite:
                bend = (bracket / (f_opposite - f_best) - slope) / (f_opposite - f_previous)
                trial += f_best * f_previous * bend
            longest = min(0.75 * abs(bracket) - least_step / 2, last_step / 2)
            if trial * bracket >= 0 and abs(trial) < longest:
                step = trial

        previous, f_previous = best, f_best
        best += math.copysign(max(abs(step), least_step), bracket)
        f_best = f(best)
        if (f_best > 0) == (f_opposite > 0):
            opposite, f_opposite = previous, f_previous
