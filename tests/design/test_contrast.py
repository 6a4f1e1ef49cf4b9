import numpy as np
import pandas as pd
import pytest
from design_sheet import sheet

from nbfast import InputError
from nbfast.design.build import build_design
from nbfast.design.contrast import resolve_contrast

B, C = "condition_B_vs_A", "condition_C_vs_A"


def resolve(contrast, formula="~ batch + condition", **columns):
    return resolve_contrast(build_design(formula, sheet(**columns)), contrast)


@pytest.mark.parametrize(
    "written",
    [
        ("condition", "C", "B"),
        np.array(["condition", "C", "B"]),
        {C: 1, B: -1},
        pd.Series({C: 1, B: -1}),
        [0, 0, -1, 1],
        np.array([0, 0, -1.0, 1]),
        pd.Series([0, 0, -1, 1]),
        ([C], [B]),
        [C, B],
    ],
)
def test_every_form_gives_the_same_contrast(written):
    contrast = resolve(written)
    assert contrast.vector.tolist() == [0, 0, -1, 1]
    assert (contrast.levels, contrast.label) == (("condition", "C", "B"), "condition: C vs B")
    assert contrast.coefficient is None
    assert contrast.compared.tolist() == [False] * 4 + [True] * 8


@pytest.mark.parametrize(
    ("formula", "written", "coefficient", "by_levels"),
    [
        ("condition", None, 2, False),
        ("condition", C, 2, False),
        ("condition", [0, 0, 1], 2, False),
        ("condition", ([C],), 2, False),
        ("condition", ["condition", "C", "A"], 2, True),
        ("C(condition)", ("C(condition)", "C", "A"), 2, True),
        ("0 + condition", None, None, False),
        ("0 + batch + condition", None, 3, False),
        ("batch*condition", C, 3, False),
    ],
)
def test_a_pair_with_the_reference_compares_both_groups(formula, written, coefficient, by_levels):
    contrast = resolve(written, formula)
    assert contrast.levels == ("condition", "C", "A")
    assert (contrast.coefficient, contrast.by_levels) == (coefficient, by_levels)
    np.testing.assert_array_equal(contrast.compared, sheet().condition != "B")


def test_compared_samples_of_other_contrasts():
    average = resolve({B: 0.5, C: 0.5})
    assert (average.levels, average.label) == (None, f"0.5 * {B} + 0.5 * {C}")
    assert average.compared.all()
    assert (
        resolve([0, 0.1, 0.2, -0.3], "x", x=list("abcd") * 3).compared.tolist()
        == [False, True, True, True] * 3
    )
    across = resolve({B: 1, "batch_q_vs_p": -1})
    np.testing.assert_array_equal(across.compared, (sheet().condition == "B") | (sheet().batch == "q"))
    for written, formula in (("age", "age"), (None, "batch*condition"), ("conditionB", "0 + condition")):
        assert resolve(written, formula).compared is None


@pytest.mark.parametrize(
    ("values", "pair"),
    [
        ([False, True], (True, False)),
        ([False, True], ("True", "False")),
        ([False, True], ("TRUE", "FALSE")),
        (["False", "True"], (True, False)),
        ([1, 2], ("2", "1")),
        (["1", "2"], (2, 1.0)),
        ([0.5, 2], ("2.0", 0.5)),
    ],
)
def test_levels_match_by_text(values, pair):
    assert resolve(("x", *pair), "C(x)", x=values * 6).vector.tolist() == [0, 1]


def test_r_s_spellings_work_unless_ambiguous():
    cells = ["A", "CD4+", "CD4-", "day 3"] * 3
    assert resolve("x_day.3_vs_A", "x", x=cells).coefficient == 3
    assert resolve("x_CD4-_vs_A", "x", x=cells).coefficient == 2
    assert resolve("batchq:conditionB", "batch*condition").coefficient == 4
    with pytest.raises(InputError, match="could be any of"):
        resolve("x_CD4._vs_A", "x", x=cells)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (("condition", "B", "B"), "with itself"),
        (("condition", "b", "A"), "levels are 'A', 'B', 'C'. Did you mean 'B'"),
        (("conditon", "B", "A"), "Did you mean 'condition'"),
        (("age", 40, 50), "numeric"),
        (("batch", "q", "p"), "only in interactions"),
        ("condition_A_vs_B", r"\('condition', 'C', 'A'\)"),
        ([0, 1], "2 weights"),
        ({B: 0}, "no weight"),
        (([], []), "no weight"),
        ({B: np.nan}, "finite"),
        ({B: "1"}, "finite"),
        (([B], [B]), "twice"),
        (np.eye(2), "not understood"),
        (3, "not understood"),
    ],
)
def test_bad_contrasts(written, message):
    with pytest.raises(InputError, match=message):
        resolve(written, "age + condition/batch")


def test_a_matrix_has_no_levels():
    matrix = np.c_[np.ones(12), np.arange(12)]
    assert resolve(None, matrix).label == "x2"
    with pytest.raises(InputError, match="has no factors"):
        resolve(("condition", "B", "A"), matrix)


@pytest.mark.parametrize(
    ("formula", "at", "where", "row"),
    [
        ("batch*condition", None, "batch = p", {}),
        ("batch*condition", {"batch": "q"}, "batch = q", {"batchq.conditionB": 1}),
        ("0 + batch + batch:condition", {"batch": "q"}, "batch = q", {B: 0, "batchq.conditionB": 1}),
        ("age*condition", None, "age = 0", {}),
        ("age*condition", {"age": "40"}, "age = 40", {"age.conditionB": 40}),
        ("log(age)*condition", {"age": np.e}, "age = 2.718281828459045", {"log(age).conditionB": 1}),
        (
            "center(age)*condition",
            {"age": 50},
            "age = 50",
            {"center(age).conditionB": 50 - sheet().age.mean()},
        ),
    ],
)
def test_levels_under_an_interaction_are_compared_at_stated_values(formula, at, where, row):
    design = build_design(formula, sheet())
    contrast = resolve_contrast(design, ("condition", "B", "A"), at, sheet())
    assert contrast.label == f"condition: B vs A at {where}"
    assert contrast.vector == pytest.approx([({B: 1} | row).get(name, 0) for name in design.names])
    if at is None:
        assert resolve_contrast(design, B).label == contrast.label


@pytest.mark.parametrize("curve", ["poly(age, 2)", "ns(age, df=2)", "bs(age)", "scale(log(age))"])
def test_a_curve_at_a_samples_value_is_that_samples_row(curve):
    design = build_design(f"batch * {curve}", sheet())
    contrast = resolve_contrast(design, ("batch", "q", "p"), {"age": 40}, sheet())
    own = design.variables[curve.replace("=", " = ")].values[1]
    assert contrast.vector[-len(own) :] == pytest.approx(own)


@pytest.mark.parametrize(
    ("written", "at", "message"),
    [
        (("condition", "B", "A"), {"age": 40}, "does not depend"),
        (("condition", "B", "A"), {"x": "z"}, "no level 'z'"),
        (("condition", "C", "A"), {"x": "v"}, "No sample has condition 'C' at x = v"),
        (B, {"x": "v"}, "for two levels"),
    ],
)
def test_bad_places_to_compare(written, at, message):
    samples = sheet(x=list("uvuvuvuvuuuu"))
    with pytest.raises(InputError, match=message):
        resolve_contrast(build_design("age + x*condition", samples), written, at, samples)


def test_a_coefficient_that_is_not_the_whole_difference_keeps_its_own_name():
    assert resolve(B, "condition + age:condition:batch").label.startswith("condition: B vs A at age = 0")
    samples = sheet(x=list("uuvv") * 3)
    design = build_design("~ 0 + batch + batch:x", samples)
    assert resolve_contrast(design, ("batch", "q", "p")).label == "batch: q vs p at x = u"
