"""Ticks for logarithmic axes. This module imports matplotlib, so import it only when drawing."""

from __future__ import annotations

from collections.abc import Sequence

from matplotlib.ticker import Locator, LogLocator, MaxNLocator

# The ratios of an axis's ends above which powers of ten; 1 and 3; and 1, 2 and 5 give enough ticks.
WIDE, MIDDLING, MODERATE = 150, 25, 6


class RoundLogLocator(LogLocator):
    """A few round numbers, whether the axis spans ten decades or a tenth of one."""

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        low, high = sorted((vmin, vmax))
        locator: Locator = MaxNLocator(6, steps=[1, 2, 5, 10])
        if high > MODERATE * low:
            subs = (1,) if high > WIDE * low else (1, 3) if high > MIDDLING * low else (1, 2, 5)
            locator = LogLocator(subs=subs, numticks=9)
        return [tick for tick in locator.tick_values(low, high) if low <= tick <= high]
