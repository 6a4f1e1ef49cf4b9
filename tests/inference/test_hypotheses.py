"""The threshold tests that are newer than the stored R output, against their definitions."""

import numpy as np
import pytest
from bulk_simulation import simulate
from scipy import integrate, stats

import nbfast


@pytest.fixture(scope="module")
def fit():
    return nbfast.deseq(*simulate(), "~ group")


@pytest.mark.parametrize("use_t", [False, True])
def test_greater_abs_is_the_chance_of_a_larger_estimate_at_the_threshold(fit, use_t):
    table = fit.results(lfc_threshold=0.3, use_t=use_t, cooks_cutoff=False)
    size, error = table["log2FoldChange"].abs(), table["lfcSE"]
    null = stats.t(10, 0.3, error) if use_t else stats.norm(0.3, error)
    np.testing.assert_allclose(table["pvalue"], null.sf(size) + null.cdf(-size), rtol=1e-10)
    np.testing.assert_array_equal(table["stat"], fit.results()["stat"])


@pytest.mark.parametrize("threshold", [1e-14, 1e-6, 1e-3, 0.3, 5])
def test_upshot_is_greater_abs_averaged_over_thresholds(fit, threshold):
    def p(share):
        return fit.results(lfc_threshold=share * threshold, cooks_cutoff=False)["pvalue"].to_numpy()

    expected, _ = integrate.fixed_quad(lambda shares: np.array([p(s) for s in shares]).T, 0, 1, n=80)
    table = fit.results(lfc_threshold=threshold, alternative="greaterAbsUPSHOT", cooks_cutoff=False)
    np.testing.assert_allclose(table["pvalue"], expected, rtol=1e-7)


@pytest.mark.parametrize("alternative", ["greaterAbs2014", "greaterAbsUPSHOT"])
def test_a_threshold_of_zero_is_the_usual_test(fit, alternative):
    assert fit.results(alternative=alternative)["pvalue"].equals(fit.results()["pvalue"])
