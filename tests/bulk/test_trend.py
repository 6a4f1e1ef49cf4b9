import pickle
from typing import get_args

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from smooth_reference import each_case

from nbfast import InputError
from nbfast.bulk.dispersion.trend import Trend, fit_trend
from nbfast.core.arguments import FitType

TOLERANCE = {"parametric": 1e-12, "local": 1e-7, "mean": 1e-14}


@each_case("dispersions")
def test_matches_r_and_warns_of_a_fallback(r, caplog):
    trend = fit_trend(r.base_mean, r.gene_wise, get_args(FitType)[int(r.asked)])
    assert trend.kind == get_args(FitType)[int(r.used)]
    assert_allclose(trend(r.base_mean), r.trend, rtol=TOLERANCE[trend.kind])
    assert len(caplog.records) == (r.asked != r.used)


@each_case("dispersions")
def test_is_rebuilt_exactly(r):
    trend = fit_trend(r.base_mean, r.gene_wise, get_args(FitType)[int(r.asked)])
    for copy in (Trend(trend.kind, trend.parameters.tolist()), pickle.loads(pickle.dumps(trend))):
        assert_array_equal(copy(r.base_mean), trend(r.base_mean))


@pytest.mark.parametrize("fit_type", get_args(FitType))
def test_poisson_counts_get_the_floor(fit_type, caplog):
    trend = fit_trend(np.arange(1.0, 61), np.full(60, 1e-8), fit_type)
    assert trend.kind == "mean"
    assert_allclose(trend.parameters, [1e-8])
    assert "Poisson" in caplog.text


@pytest.mark.parametrize("means", [[5.0], [5.0, 50.0, 500.0], [7.0] * 30])
@pytest.mark.parametrize("fit_type", ["parametric", "local"])
def test_too_few_distinct_means_give_the_mean(means, fit_type, caplog):
    dispersions = np.linspace(0.1, 0.5, len(means))
    trend = fit_trend(np.array(means), dispersions, fit_type)
    assert trend.kind == "mean"
    assert_allclose(trend(means), dispersions.mean())
    assert len(caplog.records) == 1


def test_any_small_panel_gets_a_trend_that_does_not_run_away():
    rng = np.random.default_rng(0)
    for n in rng.integers(1, 30, 400):
        means = np.exp(rng.normal(3, 3, n))
        dispersions = np.where(rng.random(n) < 0.4, 1e-8, np.exp(rng.uniform(-9, 2, n)))
        values = fit_trend(means, dispersions, "parametric")(means)
        assert np.all((values > 1e-14) & (values < 1e14))


def test_an_unknown_type_is_refused():
    with pytest.raises(InputError, match="fit_type is 'loess'"):
        fit_trend(np.ones(3), np.ones(3), "loess")
