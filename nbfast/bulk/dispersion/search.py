"""Gene-wise and posterior dispersions of a block of genes, by DESeq2's search and its rules."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nbfast._kernels import kernels
from nbfast.bulk.dispersion.prior import DispersionPrior
from nbfast.core.runner import Runner
from nbfast.fitting.block import MIN_MU, Block, BulkCounts
from nbfast.fitting.coefficients import fit_coefficients, main_method
from nbfast.fitting.strata import Strata

# All of these are DESeq2's values.
MIN_DISPERSION = 1e-8
MAX_TRIALS = 100
MIN_RELATIVE_GAIN = 1e-6
MIN_WEIGHT = 1e-6
GRID_SIZE = 20
OUTLIER_SPREADS = 2

INTERPOLATION_ERROR = 1e-9  # in the log likelihood
LONGEST_SHIFT, ANCHOR_REACH, SMALL_STEP = 0.02, 0.05, 0.001  # in ln alpha


class GeneWise(NamedTuple):
    """Each gene's mean normalized count, its own dispersion, and the coefficients of the means behind it."""

    base_mean: np.ndarray
    alpha: np.ndarray
    beta: np.ndarray
    learnt: np.ndarray  # of the likelihood, by its search


def gene_wise_dispersions(data: BulkCounts, rows: np.ndarray, strata: Strata, runner: Runner) -> GeneWise:
    """Estimate the dispersions of genes that have counts."""
    if len(data.factors) == 1:
        factors = data.factors[0]
    else:
        factors = np.einsum(
            "g,gs->s", np.bincount(rows, minlength=len(data.factors)) / len(rows), data.factors
        )
    return data.map_distinct(
        runner, "gene-wise dispersions", _gene_wise, rows, (), strata, np.mean(1 / factors)
    )


def _gene_wise(block: Block, strata: Strata, mean_inverse_factor: float, threads: int) -> GeneWise:
    base_mean, start = np.empty((2, len(block)))
    has_group_means = strata.is_groups and block.weights is None
    beta = np.empty((len(block), strata.n_coefficients)) if has_group_means else None
    kernels.moment_estimates(block, strata, mean_inverse_factor, base_mean, start, beta, threads)
    start = _clip(start, strata)
    if beta is None:
        # DESeq2 keeps its default floor in this one fit.
        beta = fit_coefficients(block, start, strata, main_method(strata, MIN_MU), True, threads).beta
    block = block.with_relative_weights()
    if block.weights is not None:
        block = replace(block, weights=np.maximum(block.weights, MIN_WEIGHT))

    objective = _Objective(block, strata, beta, np.zeros(len(block)), 0.0, threads, strata.layout.is_wide)
    (t, first, last, n_trials), learnt = objective.searched(np.log(start))
    alpha = np.where(last < first + MIN_RELATIVE_GAIN * np.abs(first), start, np.exp(t))
    is_unsettled = ((n_trials == 1) | (n_trials == MAX_TRIALS)) & (alpha > 10 * MIN_DISPERSION)
    if len(unsettled := np.flatnonzero(is_unsettled)):
        alpha[unsettled] = objective[unsettled].grid_maximum()
    return GeneWise(base_mean, _clip(alpha, strata), beta, learnt)


def final_dispersions(
    block: Block,
    gene_wise: np.ndarray,
    beta: np.ndarray,
    learnt: np.ndarray,
    trend: np.ndarray,
    strata: Strata,
    prior: DispersionPrior,
    threads: int,
) -> np.ndarray:
    """Find the posterior modes. Outliers keep their own estimates."""
    block, prior_mean, precision = block.with_relative_weights(), np.log(trend), 1 / prior.variance
    objective = _Objective(block, strata, beta, prior_mean, precision, threads, strata.layout.is_wide)
    start = np.where(gene_wise > 0.1 * trend, np.log(gene_wise), prior_mean)
    # The first search raised the smallest weights, so with weights it learnt of another likelihood.
    (t, _, _, n_trials), _ = objective.searched(start, learnt if block.weights is None else None)
    alpha = np.exp(t)
    if len(unsettled := np.flatnonzero(n_trials == MAX_TRIALS)):
        alpha[unsettled] = objective[unsettled].grid_maximum()
    return np.where(is_outlier(gene_wise, trend, prior), gene_wise, _clip(alpha, strata))


def is_outlier(gene_wise: np.ndarray, trend: np.ndarray, prior: DispersionPrior) -> np.ndarray:
    return gene_wise > trend * math.exp(OUTLIER_SPREADS * prior.spread)


def _largest(strata: Strata) -> int:
    return max(10, len(strata.samples))


def _clip(alpha: np.ndarray, strata: Strata) -> np.ndarray:
    return np.clip(alpha, MIN_DISPERSION, _largest(strata))


@dataclass(frozen=True, eq=False)
class _Objective:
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

    def __getitem__(self, genes: np.ndarray) -> _Objective:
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
        found, learnt = (
            np.empty((len(start), 4)),
            np.empty((len(start), kernels.n_known * (not self.precision))),
        )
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

    def grid_maximum(self) -> np.ndarray:
        """Take the best alpha of a coarse grid, then of a fine one around it."""
        t, ends = np.zeros(len(self.block)), np.log([MIN_DISPERSION, _largest(self.strata)])
        coarse, spacing = np.linspace(ends[0], ends[1], GRID_SIZE, retstep=True)
        fine = np.linspace(-spacing, spacing, GRID_SIZE)
        for objective, offsets in ((self, coarse), (replace(self, is_pooled=False), fine)):
            t += offsets[objective.on_grid(t, offsets)[0].argmax(axis=0)]
        return np.exp(t)
