import math

import numpy as np
import pandas as pd
import pytest

from nbfast.design.build import build_design
from nbfast.design.contrast import resolve_contrast
from nbfast.design.shuffles import Shuffles
from nbfast.design.split import Split

SHEET = pd.DataFrame(
    {
        "group": list("ABC") * 4,
        "batch": np.repeat(["x", "y"], 6),
        "person": np.repeat(list("pqrs"), 3),
        "age": np.random.default_rng(0).normal(size=12),
    },
    [f"s{i}" for i in range(12)],
)


def shuffles_of(formula, contrast=None, reduced=None):
    design = build_design(formula, SHEET)
    vector = resolve_contrast(design, contrast).vector
    return Shuffles.of(Split.of(design, vector, reduced and build_design(reduced, SHEET)), SHEET.index)


@pytest.mark.parametrize(
    ("formula", "contrast", "reduced", "n"),
    [
        ("~ group", ("group", "C", "B"), None, math.comb(8, 4) / 2),
        ("~ 0 + group", ("group", "B", "A"), None, math.comb(8, 4) / 2),
        ("~ batch + group", ("group", "B", "A"), None, math.comb(4, 2) ** 2 / 2),
        ("~ person + group", ("group", "B", "A"), None, 2**4 / 2),
        ("~ person + group", None, "~ person", 6**4 / 6),
    ],
)
def test_distinct_arrangements(formula, contrast, reduced, n):
    assert shuffles_of(formula, contrast, reduced).n_distinct(is_signed=False) == n


def test_labels_move_only_between_the_compared_levels_of_one_batch():
    shuffles = shuffles_of("~ batch + age + group", ("group", "C", "A"))
    orders = shuffles.of_labels(20)
    assert len(orders) == 17
    for order in orders:
        moved = SHEET.iloc[order].set_axis(SHEET.index)
        assert moved["batch"].equals(SHEET["batch"])
        assert (moved["group"] == "B").equals(SHEET["group"] == "B")


@pytest.mark.parametrize(("n", "expected"), [(50, 50), (1000, 70)])
def test_the_real_arrangement_is_first_and_all_are_free_of_the_null_design(n, expected):
    shuffles = shuffles_of("~ group", ("group", "C", "B"))
    bases = np.concatenate(list(shuffles.of_residuals(n)))[..., 0]
    assert len(bases) == expected
    np.testing.assert_allclose(bases[0], shuffles.residual[:, 0], atol=1e-12)
    np.testing.assert_allclose(bases @ shuffles.split.null, 0, atol=1e-12)
    np.testing.assert_allclose(np.linalg.norm(bases, axis=1), 1)
