import numpy as np
import pytest
from numpy.testing import assert_allclose
from smooth_reference import each_case

from nbfast.smooth.local import local_regression


@each_case("local")
def test_matches_locfit_inside_and_beyond_the_data(r):
    # locfit's own fits are good to about 1e-8 (ours are exact, below), and extrapolation magnifies that.
    errors = np.abs(local_regression(r.x, r.y, np.exp(r.x))(r.at) - r.predicted)
    assert errors[(r.at >= r.x.min()) & (r.at <= r.x.max())].max() < 5e-8
    assert errors.max() < 5e-7


@each_case("local")
def test_the_fits_are_exact_least_squares(r):
    curve = local_regression(r.x, r.y, np.exp(r.x))
    assert curve.curvature == pytest.approx(np.polyfit(r.x, r.y, 2, w=np.exp(r.x / 2))[0], rel=1e-11)
    for knot, value, slope in zip(curve.inside.knots, curve.inside.values, curve.inside.slopes, strict=True):
        distances = np.abs(r.x - knot)
        nearness = np.maximum(1 - (distances / np.sort(distances)[int(0.7 * len(r.x)) - 1]) ** 3, 0) ** 3
        exact = np.polyfit(r.x - knot, r.y, 2, w=np.sqrt(nearness * np.exp(r.x)))
        assert_allclose([slope, value], exact[1:], rtol=0, atol=1e-11)


@pytest.mark.parametrize("x", [[1], [1, 2, 3, 4], [2] * 20, [1, 2] * 10, [1] * 17 + [2, 3, 4]])
def test_too_few_distinct_points_give_no_curve(x):
    x = np.array(x, dtype=float)
    assert local_regression(x, np.sin(x), np.ones(len(x))) is None
