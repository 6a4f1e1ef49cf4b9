import numpy as np
import pytest
from numpy.testing import assert_allclose
from smooth_reference import each_case

from nbfast import InputError
from nbfast.smooth.kernel import SIGMA_PER_BANDWIDTH, gaussian_smooth, sheather_jones


@each_case("kernel")
def test_matches_r(r):
    assert sheather_jones(r.x) == pytest.approx(r.bandwidth, rel=1e-12)
    assert_allclose(gaussian_smooth(r.x, r.y[:, None], r.at, 3 * r.bandwidth)[:, 0], r.smoothed, 0, 1e-9)


@pytest.mark.parametrize("bandwidth", [1e-9, 1e-3, 0.03, 0.5, 100])
def test_matches_the_direct_sum(bandwidth):
    rng = np.random.default_rng(0)
    x, values = rng.standard_t(3, 1500).round(3), rng.normal(size=(1500, 3))
    at = np.concatenate([x[:200], rng.normal(0, 4, 300), [np.nan, np.inf]])
    distances = (at[:, None] - x) / (SIGMA_PER_BANDWIDTH * bandwidth)
    weights = np.where(np.abs(distances) <= 4, np.exp(-(distances**2) / 2), 0)
    with np.errstate(invalid="ignore"):
        direct = weights @ values / weights.sum(axis=1, keepdims=True)
    assert_allclose(gaussian_smooth(x, values, at, bandwidth), direct, rtol=0, atol=1e-9)


def test_the_cut_is_sharp():
    cut = 4 * SIGMA_PER_BANDWIDTH
    at = np.array([-cut - 1e-12, -cut, cut, cut + 1e-12])
    smoothed = gaussian_smooth(np.array([0.0, 50.0]), np.array([[7.0], [1.0]]), at, 1.0)
    assert_allclose(smoothed[:, 0], [np.nan, 7, 7, np.nan])


@pytest.mark.parametrize("n", [0, 3])
def test_nothing_in_reach(n):
    assert np.isnan(gaussian_smooth(np.zeros(n), np.ones((n, 2)), np.array([9.0]), 1.0)).all()


@pytest.mark.parametrize("x", [[], [1], [2] * 9, [0] * 20 + [1]])
def test_no_bandwidth_without_spread(x):
    with pytest.raises(InputError, match="so little spread"):
        sheather_jones(np.array(x, dtype=float))
