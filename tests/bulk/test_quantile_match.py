import tracemalloc

import numpy as np
import pytest
from smooth_reference import each_case

from nbfast.bulk.shrinkage.quantile_match import NORMAL_QUANTILE, matched_variance


@each_case("matching")
def test_matches_r(r):
    used = np.abs(r.values) < 10
    assert matched_variance(r.values[used], r.weights[used]) == pytest.approx(r.variance, rel=1e-13)


@pytest.mark.parametrize("n", [1, 2, 21, 1000, 100_001])
def test_equal_weights_give_the_plain_quantile(n):
    values = np.random.default_rng(n).standard_cauchy(n)
    expected = (np.quantile(np.abs(values), 0.95) / NORMAL_QUANTILE) ** 2
    assert matched_variance(values, np.array([0.1])) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("decimals", [0, 12])
def test_broadcast_weights_match_a_full_sort(decimals):
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=(20_000, 7)).round(decimals), rng.lognormal(size=(20_000, 1))
    order = np.argsort(np.abs(values), axis=None)
    ranks = np.cumsum(np.repeat(weights / weights.mean(), 7)[order])
    whole, part = divmod(1 + 0.95 * (values.size - 1), 1)
    sizes = np.abs(values).ravel()[order][ranks.searchsorted([whole, whole + 1])]
    expected = (sizes @ [1 - part, part] / NORMAL_QUANTILE) ** 2
    assert matched_variance(values, weights) == pytest.approx(expected, rel=1e-12)
    assert matched_variance(values.T, weights.T) == pytest.approx(expected, rel=1e-12)


def test_needs_much_less_memory_than_the_values():
    values = np.random.default_rng(0).normal(size=(20_000, 100))
    tracemalloc.start()
    matched_variance(values, np.ones((20_000, 1)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 4


def test_no_values_give_a_wide_prior_and_zeros_a_point():
    assert matched_variance(np.empty(0), np.empty(0)) == 1e6
    assert matched_variance(np.zeros(5), np.ones(5)) == 0
