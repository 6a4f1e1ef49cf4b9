import numpy as np
import pytest
from smooth_reference import each_case

from nbfast.bulk.dispersion.prior import DispersionPrior, dispersion_prior


@each_case("dispersions")
def test_matches_r(r):
    prior = dispersion_prior(r.gene_wise, r.trend, int(r.df))
    assert prior.variance == pytest.approx(r.variance, rel=1e-13)
    assert prior.spread == pytest.approx(r.spread, rel=1e-13)


@pytest.mark.parametrize("df", [1, 2, 3, 40])
def test_recovers_a_known_variance(df):
    rng = np.random.default_rng(df)
    estimates = rng.chisquare(df, 50_000) / df * np.exp(rng.normal(0, np.sqrt(2), 50_000))
    assert dispersion_prior(estimates, np.ones(50_000), df).variance == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("df", [2, 10])
def test_poisson_counts_get_the_narrowest_prior(df):
    assert dispersion_prior(np.full(9, 1e-8), np.full(9, 1e-8), df) == DispersionPrior(0.25, 0.5)


def test_residuals_beyond_the_histogram_get_the_widest_prior():
    assert dispersion_prior(np.array([2e-6, 3e-6]), np.ones(2), 2).variance == 8
