"""The vector special functions against SciPy and against exact sums."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

RANDOM = np.random.default_rng(0)


def evaluate(kernels, y, r):
    y, r = (np.ascontiguousarray(array, float) for array in np.broadcast_arrays(y, r))
    values = np.full((6, len(y)), np.nan)
    kernels.special_functions(y, r, values)
    return dict(zip(("exp", "log", "log1p", "log_gamma", "digamma", "trigamma"), values, strict=True))


def test_exp(kernels):
    x = np.concatenate([RANDOM.uniform(-700, 700, 20_000), RANDOM.normal(0, 1, 20_000), [0, 1e-300]])
    assert_allclose(evaluate(kernels, x, 1)["exp"], np.exp(x), rtol=5e-16)


def test_exp_is_clamped_and_keeps_nan(kernels):
    low, high, missing = evaluate(kernels, [-np.inf, np.inf, np.nan], 1)["exp"]
    assert_allclose([low, high], np.exp([-700, 700]), rtol=5e-16)
    assert np.isnan(missing)


@pytest.mark.parametrize("name", ["log", "log1p"])
def test_logarithms(kernels, name):
    x = np.concatenate([10 ** RANDOM.uniform(-300, 300, 20_000), RANDOM.uniform(0.01, 3, 20_000), [1, 2]])
    assert_allclose(evaluate(kernels, 0, x)[name], getattr(np, name)(x), rtol=7e-16)


def test_gamma_functions_against_scipy(kernels):
    y, r = np.rint(10 ** RANDOM.uniform(0, 9, 20_000)), 10 ** RANDOM.uniform(-5, 2, 20_000)
    found = evaluate(kernels, y, r)
    assert_allclose(found["log_gamma"], special.gammaln(y + r) - special.gammaln(r), rtol=1e-13, atol=2e-13)
    assert_allclose(found["digamma"], special.digamma(y + r) - special.digamma(r), rtol=1e-12)
    assert_allclose(found["trigamma"], special.polygamma(1, y + r) - special.polygamma(1, r), rtol=1e-12)


@pytest.mark.parametrize("r", [1e-7, 0.3, 1e4, 1e8, 1e13])
def test_gamma_functions_keep_their_digits_at_the_poisson_end(kernels, r):
    counts = [1, 2, 7, 300]
    found = evaluate(kernels, counts, r)
    terms = {"log_gamma": math.log, "digamma": lambda x: 1 / x, "trigamma": lambda x: -1 / x**2}
    for name, term in terms.items():
        exact = [math.fsum(term(r + k) for k in range(y)) for y in counts]
        # The trigamma gap is a difference of numbers near 1 / r, and that is the size of its rounding.
        assert_allclose(found[name], exact, rtol=1e-12, atol=1e-15 / r if name == "trigamma" else 0)


def test_a_count_of_zero_adds_nothing(kernels):
    found = evaluate(kernels, 0, 10.0 ** np.arange(-7, 14))
    assert_allclose(found["log_gamma"], 0, atol=1e-15)
    assert not found["digamma"].any()
