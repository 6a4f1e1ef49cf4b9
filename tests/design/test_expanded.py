import numpy as np
import pytest
from design_sheet import sheet

from nbfast import InputError
from nbfast.design.build import build_design
from nbfast.design.expanded import expand_design


def test_both_designs_give_the_same_predictor():
    design = build_design("~ batch + poly(age, 2) + condition", sheet(), {"condition": "B"})
    expanded = expand_design(design)
    np.testing.assert_array_equal(design.matrix @ expanded.to_standard, expanded.matrix)
    assert expanded.names[:3] + expanded.names[5:] == (
        "Intercept",
        "batchp",
        "batchq",
        "conditionB",
        "conditionA",
        "conditionC",
    )
    assert [group.columns.tolist() for group in expanded.prior_groups] == [[1, 2], [3], [4], [5, 6, 7]]
    assert expanded.prior_groups[2].contrasts.tolist() == [[0, 0, 0, 1, 0, 0]]
    pairs = expanded.prior_groups[-1].contrasts @ expanded.to_standard
    assert pairs[:, 5:].tolist() == [[-1, 1, 0], [-1, 0, 1], [0, -1, 1]]
    assert not pairs[:, :5].any()


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ("batch*condition", "without interactions"),
        ("0 + batch", "an intercept"),
        (np.ones((12, 1)), "a formula"),
    ],
)
def test_designs_that_cannot_be_expanded(design, message):
    with pytest.raises(InputError, match=message):
        expand_design(build_design(design, sheet()))
