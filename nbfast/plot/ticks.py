"""Ticks for logarithmic axes. This module imports matplotlib, so import it only when drawing."""

from __future__ import annotations

from collections.abc import Sequence

from matplotlib.ticker import Locator, LogLocator, MaxNLocator

# The ratios of an axis's ends above which powers of ten, and then 1, 2 and 5, give enough ticks.
WIDE, MODERATE = 300, 8


class RoundLogLocator(LogLocator):
    """A few round numbers, whether the axis spans ten decades or a tenth of one."""

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        low, high = sorted((vmin, vmax))
        locator: Locator = MaxNLocator(4, steps=[1, 2, 5, 10])
        if high > MODERATE * low:
            locator = LogLocator(subs=(1,) if high > WIDE * low else (1, 2, 5), numticks=9)
        return [tick for tick in locator.tick_values(low, high) if low <= tick <= high]
