import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from smooth_reference import each_case

from nbfast.inference.adjustment import _choose, _count_calls, benjamini_hochberg, independent_filter
from nbfast.smooth.lowess import lowess


@each_case("filtering")
def test_matches_r(r):
    filtered = independent_filter(r.base_mean, r.p, r.alpha)
    assert filtered.threshold == pytest.approx(r.threshold, rel=1e-15)
    assert_allclose(filtered.padj, r.padj, rtol=2e-15)
    assert_allclose(benjamini_hochberg(r.p), r.unfiltered, rtol=2e-15)


@pytest.mark.parametrize("seed", range(30))
def test_calls_are_those_of_adjusting_at_each_threshold(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 4000)
    means = rng.poisson(np.exp(rng.normal(1, 2, n))).astype(float)
    p = (rng.random(n) ** (1 + rng.random() * np.log1p(means))).round(rng.choice([2, 3, 15]))
    p[(means == 0) | (rng.random(n) < 0.05)] = np.nan
    thresholds = np.quantile(means, np.linspace(0, 1, 50))
    adjusted = np.array([benjamini_hochberg(np.where(means >= cut, p, np.nan)) for cut in thresholds])
    calls = _count_calls(means, p, 0.1, thresholds, np.isfinite(adjusted).sum(axis=1))
    assert_array_equal(calls, (adjusted < 0.1).sum(axis=1))


def test_a_smoothed_peak_that_no_threshold_reaches_falls_back_to_90_percent():
    # The local lines overshoot the last point of a curve that levels off there.
    calls = np.minimum(100 * np.arange(50), 4800)
    peak = lowess(np.arange(50.0), calls, 0.2).max()
    chosen = _choose(calls)
    assert calls[chosen - 1] <= 0.9 * peak < calls[chosen]


@pytest.mark.parametrize("n", [0, 1, 20])
def test_nothing_tested(n):
    filtered = independent_filter(np.zeros(n), np.full(n, np.nan), 0.1)
    assert_array_equal(filtered.padj, np.full(n, np.nan))
    assert filtered.threshold == 0


def test_equal_means_are_all_kept():
    p = np.linspace(0, 0.2, 100) ** 2
    assert_array_equal(independent_filter(np.full(100, 0.3), p, 0.1).padj, benjamini_hochberg(p))
