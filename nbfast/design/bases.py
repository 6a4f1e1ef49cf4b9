"""R's poly(), ns() and bs(): the columns that let a covariate's effect be a curve."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nbfast.core.errors import InputError, counted

# Beyond this, the powers of a column are dependent to within rounding.
MAX_DEGREE = 20
MAX_COLUMNS = 100
CUBIC = 3
# The arguments after x, in R's order as far as they can be given by position.
ARGUMENTS = {"poly": ("degree", "raw"), "ns": ("df", "knots"), "bs": ("df", "knots", "degree")}


@dataclass(frozen=True)
class Curve:
    """A call's settings. Without `knots`, a spline's lie at even quantiles."""

    text: str
    kind: str
    degree: int
    df: int | None = None
    knots: tuple[float, ...] | None = None
    raw: bool = False

    def __post_init__(self) -> None:
        if type(self.degree) is not int or not 1 <= self.degree <= MAX_DEGREE:
            raise InputError(f"The degree of {self.text} must be a whole number from 1 to {MAX_DEGREE}.")
        if self.df is not None and not (type(self.df) is int and self._least <= self.df <= MAX_COLUMNS):
            raise InputError(
                f"The df of {self.text} must be a whole number from {self._least} to {MAX_COLUMNS}."
            )
        if self.df is not None and self.knots is not None:
            raise InputError(f"{self.text} has both df and knots, which fix the same thing. Give one.")

    @property
    def _least(self) -> int:
        return 1 if self.kind == "ns" else self.degree

    @property
    def width(self) -> int:
        return self.df or self._least + len(self.knots or ())

    def columns(self, x: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """Evaluate at x the basis that is made for the `fitted` values."""
        n_distinct = len(np.unique(fitted))
        if n_distinct <= self.width:
            raise InputError(
                f"{self.text} needs more than {counted(self.width, 'distinct value')}, and there are "
                f"{n_distinct}. Lower its {'degree' if self.kind == 'poly' else 'df'}."
            )
        if self.kind != "poly":
            return self._spline(x, fitted)
        if self.raw:
            with np.errstate(over="ignore"):
                return np.vander(x, self.degree + 1, increasing=True)[:, 1:]
        # Orthonormal over the fitted values, each with a positive leading coefficient.
        mean, reach = fitted.mean(), np.abs(fitted - fitted.mean()).max()
        q, r = np.linalg.qr(np.vander((fitted - mean) / reach, self.degree + 1, increasing=True))
        if x is not fitted:
            q = np.linalg.solve(r.T, np.vander((x - mean) / reach, self.degree + 1, increasing=True).T).T
        return (q * np.sign(r.diagonal()))[:, 1:]

    def _spline(self, x: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        from scipy.interpolate import BSpline

        low, high = fitted.min(), fitted.max()
        even = np.quantile(fitted, np.linspace(0, 1, self.width - self._least + 2)[1:-1])
        inner = even if self.knots is None else np.sort(self.knots)
        if not ((low < inner) & (inner < high)).all():
            raise InputError(
                f"The knots of {self.text} must lie between {low:g} and {high:g}, and are at "
                f"{', '.join(map('{:g}'.format, inner))}. Lower its df, or give other knots."
            )
        if x.min() < low or x.max() > high:
            raise InputError(
                f"{self.text} is known only from {low:g} to {high:g}. Choose a value in that range."
            )
        knots = np.concatenate([[low] * (self.degree + 1), inner, [high] * (self.degree + 1)])
        splines = BSpline(knots, np.eye(len(knots) - self.degree - 1)[:, 1:], self.degree)
        if self.kind == "bs":
            return splines(x)
        # A natural spline has no curvature at its ends.
        return splines(x) @ np.linalg.qr(splines([low, high], nu=2).T, mode="complete")[0][:, 2:]
