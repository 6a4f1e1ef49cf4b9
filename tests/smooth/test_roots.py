import math

import pytest
from numpy.testing import assert_allclose
from smooth_reference import each_case

from nbfast.smooth.roots import zeroin

FUNCTIONS = {
    "cubic": lambda x: x**3 - 2 * x - 5,
    "steep": lambda x: math.exp(5 * x) - 3,
    "flat": lambda x: (x - 1.1) ** 5,
    "hyperbola": lambda x: 1 / x - 7,
    "step": lambda x: math.atan(50 * (x - 2.7)),
}


@each_case("roots")
def test_takes_the_steps_of_r(r, request):
    f, visited = FUNCTIONS[request.node.callspec.id], []
    root = zeroin(lambda x: visited.append(x) or f(x), 0.01, 4, r.tolerance)
    assert_allclose(visited, r.visited, rtol=1e-12)
    assert root == pytest.approx(r.root, rel=1e-12)


@pytest.mark.parametrize("end", [0.0, 1.0])
def test_a_root_at_an_end(end):
    assert zeroin(lambda x: x - end, 0, 1, 1e-6) == end


@pytest.mark.parametrize("value", [1.0, math.nan])
def test_no_sign_change_is_refused(value):
    with pytest.raises(ValueError, match="does not change sign"):
        zeroin(lambda x: value, 0, 1, 1e-6)
