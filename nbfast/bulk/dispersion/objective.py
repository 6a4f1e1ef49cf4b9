"""What the search for a dispersion climbs, and the two ways to find its maximum."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from nbfast._kernels import kernels
from nbfast.fitting.block import Block
from nbfast.fitting.strata import Strata

MAX_TRIALS, GRID_SIZE = 100, 20  # DESeq2's values
INTERPOLATION_ERROR = 1e-9  # in the log likelihood
LONGEST_SHIFT, ANCHOR_REACH, SMALL_STEP = 0.02, 0.05, 0.001  # in ln alpha


@dataclass(frozen=True, eq=False)
class Objective:
    """The adjusted likelihood of some genes in t = ln alpha, under a normal prior.

    With `is_pooled`, the Cox-Reid term takes X'WX for the sum of the weights times a constant matrix.
    """

    block: Block
    strata: Strata
    beta: np.ndarray
    prior_mean: np.ndarray
    precision: float
    threads: int
    is_pooled: bool = False

    def __getitem__(self, genes: np.ndarray) -> Objective:
        return replace(
            self, block=self.block[genes], beta=self.beta[genes], prior_mean=self.prior_mean[genes]
        )

    def on_grid(self, t: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Give the values and the slopes, each as offsets by genes."""
        found = np.empty((2, len(offsets), len(t)))
        settings = self.prior_mean, self.precision, self.is_pooled
        kernels.dispersion_grid(
            self.block, self.strata, self.beta, t, offsets, *settings, found[0], found[1], self.threads
        )
        return found

    def searched(self, start: np.ndarray, earlier: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Give rows of the final t, the objective at the start and at the end, and the trials used.

        Also give a table by gene of what was learnt. From a search without a prior, it can be `earlier`.
        """
        found = np.empty((len(start), 4))
        learnt = np.empty((len(start), 0 if self.precision else kernels.n_known))
        points = None if earlier is None else np.ascontiguousarray(earlier[:, : kernels.n_known])
        settings = self.prior_mean, self.precision, self.is_pooled, INTERPOLATION_ERROR, MAX_TRIALS
        kernels.search_dispersion(
            self.block, self.strata, self.beta, start, *settings, points, learnt, found, self.threads
        )
        if not self.is_pooled:
            return found.T, learnt
        anchors = self._correct(found.T, start, None if earlier is None else earlier[:, kernels.n_known :])
        return found.T, np.hstack([learnt, anchors])

    def _correct(self, found: np.ndarray, start: np.ndarray, anchors: np.ndarray | None) -> np.ndarray:
        """Move each end as far as the true Cox-Reid term moves the maximum. If that is far, search again.

        An anchor is a t, what the true term adds to the slope there, and the likelihood's curvature.
        """
        exact, t = replace(self, is_pooled=False), found[0].copy()
        place, gap, curvature = np.full((3, len(t)), np.inf) if anchors is None else anchors.T.copy()
        if len(new := np.flatnonzero(np.abs(t - place) > ANCHOR_REACH)):
            slope, further = self[new].on_grid(t[new], np.array([0, SMALL_STEP]))[1]
            gap[new] = exact[new].on_grid(t[new], np.zeros(1))[1, 0] - slope
            curvature[new] = (slope - further) / SMALL_STEP - self.precision
        is_near = (np.abs(gap) < LONGEST_SHIFT * (curvature + self.precision)) & (found[3] < MAX_TRIALS)
        found[0] += gap / np.where(is_near, curvature + self.precision, np.inf)
        found[2] += gap * (t - start)
        if len(far := np.flatnonzero(~is_near)):
            found[:, far] = exact[far].searched(start[far])[0]
        return np.column_stack([t, gap, curvature])

    def grid_maximum(self, lowest: float, highest: float) -> np.ndarray:
        """Take the best alpha of a coarse grid, then of a fine one around it."""
        t, ends = np.zeros(len(self.block)), np.log([lowest, highest])
        coarse, spacing = np.linspace(ends[0], ends[1], GRID_SIZE, retstep=True)
        fine = np.linspace(-spacing, spacing, GRID_SIZE)
        for objective, offsets in ((self, coarse), (replace(self, is_pooled=False), fine)):
            t += offsets[objective.on_grid(t, offsets)[0].argmax(axis=0)]
        return np.exp(t)
