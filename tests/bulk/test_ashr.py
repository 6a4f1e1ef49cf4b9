import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from smooth_reference import each_case

from nbfast.bulk.shrinkage.ashr import _grid, _likelihoods, _mixture_weights, _rough_weights, _summarize, ashr


@each_case("ashr")
def test_matches_r_to_the_tolerance_of_its_solver(r):
    posterior = ashr(r.estimate, r.error)
    assert_allclose(posterior.mean, r.mean, rtol=0, atol=1e-4)
    assert_allclose(posterior.sd, r.sd, rtol=0, atol=1e-4)
    assert_allclose(posterior.error_rate, r.lfsr, rtol=0, atol=1e-4)
    assert_allclose(ashr(r.estimate, r.error, r.threshold).error_rate, r.small, rtol=0, atol=1e-4)


@each_case("ashr")
def test_matches_r_exactly_given_its_weights(r):
    grid = _grid(r.estimate**2, r.error**2)
    assert_allclose(np.sqrt(grid), r.grid[::-1], rtol=1e-13)
    joint = _likelihoods(r.estimate**2, r.error**2, grid) * r.weights[::-1, None]
    for threshold, rate in ((0, r.lfsr), (r.threshold, r.small)):
        summary = _summarize(r.estimate, r.error, grid, joint / joint.sum(axis=0), threshold)
        assert_allclose(summary, [r.mean, r.sd, rate], rtol=0, atol=1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_the_weights_are_optimal_with_outliers_and_uneven_errors(seed, caplog):
    rng = np.random.default_rng(seed)
    n = int(10 ** rng.uniform(0, 3.5))
    noise = rng.lognormal(0, rng.choice([0, 1, 8]), n)
    effects = rng.standard_t(rng.choice([0.5, 30]), n) * (rng.random(n) < rng.choice([0, 0.002, 1]))
    squares = rng.normal(effects, np.sqrt(noise)) ** 2
    grid = _grid(squares, noise)
    likelihoods = _likelihoods(squares, noise, grid)
    weights = _mixture_weights(likelihoods, np.full(n, 1 / n), _rough_weights(squares, noise, grid))
    # On the simplex, this slope less 1 bounds the distance to the maximum of a concave function.
    assert (likelihoods / (weights @ likelihoods)).mean(axis=1).max() < 1 + 1e-9
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1, abs=1e-14)
    assert not caplog.records


@each_case("ashr")
def test_unusable_genes_stay_missing_and_take_no_part(r):
    estimate, error = (
        np.append([np.nan, 1, 0, 1, np.inf], r.estimate),
        np.append([1, np.nan, 0, np.inf, 1], r.error),
    )
    padded, plain = ashr(estimate, error), ashr(r.estimate, r.error)
    for name in ("mean", "sd", "error_rate"):
        assert_array_equal(getattr(padded, name), np.append([np.nan] * 5, getattr(plain, name)))
    assert np.isnan(ashr(estimate[:5], error[:5]).mean).all()


def test_an_estimate_barely_above_its_error_leaves_one_component():
    posterior = ashr(np.array([1 + 1e-9, 0]), np.ones(2))
    assert_allclose(posterior.mean, [8e-9, 0], rtol=1e-6)
