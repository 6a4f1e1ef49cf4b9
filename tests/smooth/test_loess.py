import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from smooth_reference import each_case

from nbfast import InputError
from nbfast.smooth.loess import loess

X = np.linspace(0, 3, 40)


@each_case("loess")
def test_matches_r(r):
    fit = loess(r.x, r.y, r.span, int(r.degree))
    assert_allclose(fit.vertices, r.vertices, rtol=1e-14)
    assert_allclose(fit.fitted, r.fitted, rtol=0, atol=1e-11)
    assert_allclose(fit.predict(r.at), r.predicted, rtol=0, atol=1e-11)
    assert_array_equal(fit.residuals, r.y - fit.fitted)


def test_a_parabola_far_from_the_origin_is_reproduced():
    assert_allclose(loess(X + 1e6, X**2).fitted, X**2, atol=1e-8)


def test_missing_rows_take_no_part():
    x, y = pd.Series(X, dtype="Float64"), np.sin(X)
    x[3], y[7] = pd.NA, np.nan
    fitted = loess(x, y).fitted
    assert np.isnan(fitted[[3, 7]]).all()
    assert_array_equal(np.delete(fitted, [3, 7]), loess(np.delete(X, [3, 7]), np.delete(y, [3, 7])).fitted)


def test_predict_keeps_the_shape_and_stays_within_the_data():
    fit = loess(X, 2 * X)
    assert_allclose(fit.predict([[0, 3], [3.001, np.inf]]), [[0, 6], [np.nan, np.nan]], atol=1e-12)
    assert fit.predict(1) == pytest.approx(2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, X[1:]), "x has 40 values and y has 39"),
        ((X, np.where(X > 0, X, -np.inf)), "y is infinite at position 0"),
        ((X[:, None], X), r"x has shape \(40, 1\)"),
        ((["a"] * 40, X), "x is not numeric"),
        ((X, X, 0), "span is 0"),
        ((X, X, np.nan), "span is nan"),
        ((X, X, "wide"), "span is 'wide'"),
        ((X, X, 0.5, 3), "degree is 3"),
        ((X, X, 0.05), "covers 2 of 40"),
        (([], []), "covers 0 of 0"),
        ((np.ones(40), X), "equally far"),
        ((np.maximum(X, 2), X, 0.5), "equally far"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        loess(*arguments)
