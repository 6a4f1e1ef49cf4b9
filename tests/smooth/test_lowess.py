import numpy as np
from numpy.testing import assert_allclose
from smooth_reference import each_case

from nbfast.smooth.lowess import lowess


@each_case("lowess")
def test_matches_r(r):
    assert_allclose(lowess(r.x, r.y, r.fraction), r.fitted, rtol=1e-12, atol=1e-12)


def test_an_exact_fit_needs_no_robustness():
    assert not lowess(np.arange(50.0), np.zeros(50), 0.2).any()
