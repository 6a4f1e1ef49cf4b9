"""A design matrix as the bulk kernels read it: well scaled, with samples grouped by equal rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nbfast.fitting.layout import Layout, lay_out, lay_out_rows

# DESeq2's ridge and its bound of 30 on coefficients assume columns of ordinary size. Beyond these limits
# (a dose in moles, a calendar year) they would decide the answer, so such a column is fitted in other units.
SMALLEST_RANGE = 0.05
FARTHEST_MIDPOINT = 10  # in ranges


@dataclass(frozen=True, eq=False)
class Basis:
    """The columns that are fitted: (design column - shift) / unit."""

    matrix: np.ndarray
    shift: np.ndarray
    unit: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> Basis:
        low, high = matrix.min(axis=0), matrix.max(axis=0)
        extent, midpoint = high - low, (high + low) / 2
        has_intercept = low[0] == high[0] == 1
        is_far = has_intercept & (extent > 0) & (np.abs(midpoint) > FARTHEST_MIDPOINT * extent)
        shift = np.where(is_far, midpoint, 0.0)
        unit = np.where((extent > 0) & (extent < SMALLEST_RANGE), extent, 1.0)
        return cls((matrix - shift) / unit if shift.any() or (unit != 1).any() else matrix, shift, unit)

    def contrast(self, vector: np.ndarray) -> np.ndarray:
        """Rewrite a contrast of the design's coefficients for the fitted ones."""
        return (vector - vector[0] * self.shift) / self.unit


@dataclass(frozen=True, eq=False)
class Strata:
    """The samples in order of stratum, where each stratum starts, and the layout of its design row."""

    samples: np.ndarray
    start: np.ndarray
    layout: Layout

    @classmethod
    def of(cls, matrix: np.ndarray, last: int | None = None) -> Strata:
        samples, start = cls.order(matrix)
        return cls(samples, start, lay_out_rows(matrix[samples[start[:-1]]], last))

    @staticmethod
    def order(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sort the rows, and find where each run of equal ones starts."""
        samples = np.lexsort(matrix.T)
        ranked = matrix[samples]
        first = np.flatnonzero(np.append(True, (ranked[1:] != ranked[:-1]).any(axis=1)))
        return samples.astype(np.int32), np.append(first, len(matrix)).astype(np.int32)

    @classmethod
    def one_per_sample(cls, n_samples: int, intercept: bool) -> Strata:
        """A coefficient for each sample, after an intercept if asked, without forming that matrix."""
        samples = np.arange(n_samples)
        stratum = np.repeat(samples, 1 + intercept)
        column = np.column_stack([0 * samples, samples + 1]).ravel() if intercept else samples
        shape = n_samples, 1, n_samples + intercept
        layout = lay_out(shape, (stratum, 0 * stratum, column), np.ones(len(column)))
        return cls(samples.astype(np.int32), np.arange(n_samples + 1, dtype=np.int32), layout)

    @property
    def n_coefficients(self) -> int:
        return self.layout.n_coefficients

    @property
    def residual_df(self) -> int:
        return len(self.samples) - self.n_coefficients

    @property
    def is_groups(self) -> bool:
        """Whether every stratum has a free mean."""
        return self.layout.n_strata == self.n_coefficients

    @property
    def is_intercept_only(self) -> bool:
        return self.n_coefficients == 1 and self.is_groups and self.layout.predictors.value[0] == 1

    @property
    def replicates(self) -> np.ndarray:
        """For each sample, the size of its stratum."""
        sizes = np.diff(self.start)
        replicates = np.empty(len(self.samples), np.intp)
        replicates[self.samples] = np.repeat(sizes, sizes)
        return replicates
