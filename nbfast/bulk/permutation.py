"""The permutation test of a fit: each gene's residuals under the null design, against shuffled labels."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nbfast._kernels import kernels
from nbfast.bulk.fit_state import FitState
from nbfast.bulk.given import offset_factors
from nbfast.bulk.normalization import estimate_factors
from nbfast.core.arguments import Alternative
from nbfast.core.errors import InputError, counted, named
from nbfast.core.runner import Runner
from nbfast.design.build import design_offset
from nbfast.design.contrast import Contrast
from nbfast.design.design import Design
from nbfast.design.rank import NO_FREEDOM, without
from nbfast.design.shuffles import Shuffles
from nbfast.design.split import Split
from nbfast.fitting.block import Block, BulkCounts
from nbfast.fitting.coefficients import mean_counts, run_irls
from nbfast.fitting.irls import Method
from nbfast.fitting.strata import Basis, Strata
from nbfast.inference.permutation import (
    SMALLEST_ALPHA,
    Arranged,
    Tallied,
    n_arrangements,
    pooled_p,
    pools_by_mean,
)

NULL_RIDGE, NULL_TOLERANCE = 1e-6, 1e-3  # Any fit that ignores the labels is valid, so a rough one will do.
WELL_COUNTED = 10
CHANGED_P = 0.01  # In a first pass, genes below this are kept from the size factors and the samples' scales.
FEWEST_UNCHANGED = 100  # Fewer genes would measure those worse than all of them do.
DEPTH_P = 1e-3  # Below this, depth goes with the labels by more than chance.
ADVISED_ARRANGEMENTS, FEWEST_ADVISED = 200, 10  # as with 5 samples against 5
SQUARE_STEPS = 2.0**36  # in a squared residual, which is at most 1


class NoPermutation(InputError):
    """The design or the request is one that shuffling cannot calibrate."""

    def __init__(self, reason: str, remedy: str) -> None:
        super().__init__(f"The permutation test cannot be used: {reason}. Use the default test, or {remedy}.")
        self.reason, self.remedy = reason, remedy

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return NoPermutation, (self.reason, self.remedy)


class Permuted(NamedTuple):
    statistic: np.ndarray
    pvalue: np.ndarray
    n_arrangements: int


@dataclass(frozen=True, eq=False)
class _Null:
    strata: Strata
    constant: np.ndarray  # the coefficients that come nearest to 1 in every sample
    scales: np.ndarray  # of each sample's residuals


class _Screened(NamedTuple):
    is_changed: np.ndarray
    squares: np.ndarray  # 1 × samples: the sum of the other genes' squared residuals


def is_advised(fit: FitState, contrast: Contrast, reduced: Design | None) -> bool:
    """Whether the test would run, with enough arrangements to have power."""
    if fit.experiment.data.weights is not None or len(fit.design.matrix) < FEWEST_ADVISED:
        return False
    split = Split.of(fit.design, contrast.vector, reduced)
    return split.log_arrangements() > math.log(ADVISED_ARRANGEMENTS) and split.obstacle() is None


def permute(
    fit: FitState, contrast: Contrast, alternative: Alternative, alpha: float, runner: Runner
) -> Permuted:
    """Test what the fit's reduced design leaves out, or else the contrast, with no count replaced."""
    shuffles = _usable_shuffles(fit, contrast, alternative, alpha)
    data, rows, matrix = fit.experiment.data, fit.rows, Basis.of(shuffles.split.null).matrix
    ones = np.ones(len(matrix))
    null = _Null(Strata.of(matrix), np.linalg.solve(shuffles.basis.T @ matrix, ones @ shuffles.basis), ones)
    means = fit.estimates.base_mean
    if fit.replaced.replacements is not None:
        means = data.map(runner, "means", mean_counts, rows, (), null.strata)
    by_gene = means, fit.trend(means), _needs_scores(data, means, shuffles)
    data, null = _screen(fit, by_gene, null, shuffles, runner)

    pools, real, tallies, n = pools_by_mean(means), None, 0, 0
    for bases in shuffles.of_residuals(n_arrangements(len(rows), shuffles.residual.shape[1], alpha)):
        batch = Arranged.of(bases)
        found = data.map(runner, "shuffling", _tally, rows, (*by_gene, pools), null.strata, null, batch)
        real = found.statistic if real is None else real
        tallies, n = tallies + found.tallies.sum(axis=0, dtype=np.int64), n + batch.n
    assert real is not None
    p = pooled_p(real, pools, np.asarray(tallies), batch.scale, alternative)
    return Permuted(real if fit.reduced is None else real**2, p, n)


def _usable_shuffles(fit: FitState, contrast: Contrast, alternative: Alternative, alpha: float) -> Shuffles:
    split = Split.of(fit.design, contrast.vector, fit.reduced)
    if fit.experiment.data.weights is not None:
        raise NoPermutation("counts with weights cannot trade places", "fit without weights")
    if obstacle := split.obstacle():
        raise NoPermutation(obstacle, "compare two levels")
    if alpha < SMALLEST_ALPHA:
        reason = f"{named('alpha', alpha)} needs too many shuffles"
        raise NoPermutation(reason, f"raise it to {SMALLEST_ALPHA:g}")
    shuffles = Shuffles.of(split, fit.experiment.labels.columns)
    n = shuffles.n_distinct(is_signed=alternative in ("greater", "less"))
    if n * alpha <= 1:
        reason = f"the labels have only {counted(round(n), 'distinct arrangement')}"
        raise NoPermutation(f"{reason}, too few for any gene to reach padj < {alpha:g}", "add samples")
    return shuffles


def _needs_scores(data: BulkCounts, means: np.ndarray, shuffles: Shuffles) -> np.ndarray:
    """The mean of a low count's deviance residual depends on depth. A score's is 0, at some cost in power."""
    log_factors = np.log(data.factors).mean(axis=0)
    depth = without(log_factors - log_factors.mean(), shuffles.basis)
    follows_depth = np.square(depth @ shuffles.residual).sum() > _cutoff(shuffles, DEPTH_P) * (depth @ depth)
    return (follows_depth & (means * np.exp(log_factors.min()) < WELL_COUNTED)).astype(np.float64)


def _cutoff(shuffles: Shuffles, p: float) -> float:
    """The share of normal residuals that the tested columns explain with probability p."""
    from scipy.special import betaincinv

    n_samples, n_tested = shuffles.residual.shape
    return float(betaincinv(n_tested / 2, (n_samples - shuffles.basis.shape[1] - n_tested) / 2, 1 - p))


def _screen(
    fit: FitState, by_gene: tuple[np.ndarray, ...], null: _Null, shuffles: Shuffles, runner: Runner
) -> tuple[BulkCounts, _Null]:
    """Measure the samples on the genes that seem unchanged.

    Changes that go mostly one way shift the size factors, and with them every other gene. And a noisy sample
    moves all genes at once, so it is scaled down to the typical one.
    """
    data, counted = fit.experiment.data, np.flatnonzero(by_gene[0] >= WELL_COUNTED)
    if len(counted) < FEWEST_UNCHANGED:
        return data, null
    shared = null.strata, null, shuffles.residual, _cutoff(shuffles, CHANGED_P)
    rows, by_gene = fit.rows[counted], tuple(array[counted] for array in by_gene)
    is_changed, squares = data.map(runner, "screening", _screen_block, rows, by_gene, *shared)
    if np.count_nonzero(~is_changed) < FEWEST_UNCHANGED:
        return data, null
    freedom = 1 - np.square(shuffles.basis).sum(axis=1)
    noise = squares.sum(axis=0) / np.maximum(freedom, NO_FREEDOM)
    typical = np.median(noise[freedom > NO_FREEDOM])
    scales = np.sqrt(typical / np.maximum(noise, typical)) if typical > 0 else null.scales
    return _normalized_without(fit, rows[is_changed], runner), replace(null, scales=scales)


def _normalized_without(fit: FitState, changed: np.ndarray, runner: Runner) -> BulkCounts:
    """Size factors that are the user's choice stay as they are."""
    whole, data = fit.experiment, fit.experiment.data
    if whole.estimator not in ("ratio", "poscounts") or whole.controls is not None or not len(changed):
        return data
    is_usable = whole.detected == data.shape[1] if whole.estimator == "ratio" else whole.detected > 0
    is_usable[changed] = False
    if np.count_nonzero(is_usable) < FEWEST_UNCHANGED:
        return data
    controls, offset = np.flatnonzero(is_usable), design_offset(fit.design.formula, whole.samples)
    try:
        factors, _ = estimate_factors(
            data.counts, whole.detected, whole.estimator, controls, whole.lengths, whole.labels, runner
        )
    except InputError:  # A sample has counts only in the changed genes.
        return data
    return replace(data, factors=factors * offset_factors(offset))


def _residuals(
    block: Block, means: np.ndarray, alpha: np.ndarray, by_score: np.ndarray, null: _Null, threads: int
) -> np.ndarray:
    beta, residuals = np.outer(np.log(means), null.constant), np.empty(block.counts.shape)
    method = Method(np.full(len(null.constant), NULL_RIDGE), tolerance=NULL_TOLERANCE)
    run_irls(block, alpha, beta, null.strata, method, threads)
    kernels.null_residuals(block, null.strata, beta, alpha, by_score, null.scales, residuals, threads)
    return residuals


def _screen_block(
    block: Block,
    means: np.ndarray,
    alpha: np.ndarray,
    by_score: np.ndarray,
    _strata: Strata,
    null: _Null,
    tested: np.ndarray,
    cutoff: float,
    threads: int,
) -> _Screened:
    residuals = _residuals(block, means, alpha, by_score, null, threads)
    is_changed = np.square(np.einsum("gs,ks->gk", residuals, tested.T.copy())).sum(axis=1) > cutoff
    residuals[is_changed] = 0
    # Sums of whole numbers do not depend on where the blocks end.
    squares = np.rint(np.square(residuals) * SQUARE_STEPS).sum(axis=0, dtype=np.int64)
    return _Screened(is_changed, squares[None])


def _tally(
    block: Block,
    means: np.ndarray,
    alpha: np.ndarray,
    by_score: np.ndarray,
    pools: np.ndarray,
    _strata: Strata,
    null: _Null,
    batch: Arranged,
    threads: int,
) -> Tallied:
    return batch.tally(_residuals(block, means, alpha, by_score, null, threads), pools, threads)
