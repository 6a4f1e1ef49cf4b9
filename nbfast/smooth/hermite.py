"""The piecewise cubic that joins local fits."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class HermiteCurve:
    """The cubic Hermite interpolant of values and slopes at two or more rising knots."""

    knots: np.ndarray
    values: np.ndarray
    slopes: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Evaluate the curve. Its end cubics continue beyond the knots."""
        widths = np.diff(self.knots)
        rise = np.diff(self.values)
        left, right = self.slopes[:-1] * widths, self.slopes[1:] * widths
        piece = np.searchsorted(self.knots[1:-1], x)
        t = (x - self.knots.take(piece)) / widths.take(piece)
        curve = (left + right - 2 * rise).take(piece)
        for coefficient in (3 * rise - 2 * left - right, left, self.values):
            curve *= t
            curve += coefficient.take(piece)
        return curve
