import numpy as np
from numpy.testing import assert_allclose
from smooth_reference import each_case

from nbfast.inference.svalues import s_values


@each_case("ashr")
def test_matches_r(r):
    assert_allclose(s_values(r.lfsr), r.svalue, rtol=1e-13)


def test_ties_are_ranked_in_gene_order_and_nan_stays():
    rates = np.tile([0.4, np.nan, 0.0], 100)
    result = s_values(rates)
    assert_allclose(result[::3], 0.4 * np.arange(1, 101) / np.arange(101, 201))
    assert np.isnan(result[1::3]).all()
    assert not result[2::3].any()


def test_nothing_to_rank():
    assert np.isnan(s_values(np.full(3, np.nan))).all()
