import numpy as np
import pytest
from design_sheet import sheet

from nbfast import InputError
from nbfast.design.build import build_design

MANY = "(" + " + ".join(f"x{i}" for i in range(40)) + ")"


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("", "empty"),
        ("~ 0", "no terms"),
        ("y ~ batch", "before the ~"),
        ("~ batch +", "missing"),
        ("~ (batch", "missing"),
        ("~ batch)", "missing"),
        ("~ batch + ()", "missing"),
        ("~ cell type", "backticks"),
        ("~ batch + (1|condition)", "nbfast.mixed"),
        ("~ batch | condition", "nbfast.mixed"),
        ("~ 2:age", "out of place"),
        ("~ (0 + batch)", "out of place"),
        ("~ batch:-age", "cannot follow"),
        ("~ age^2", r"I\(x\^2\)"),
        ("~ (batch + age)^batch", "whole number"),
        ("~ age + C(age)", "both age and C"),
        ("~ conditon", "Did you mean 'condition'"),
        ("~ batch - conditon", "Did you mean 'condition'"),
        ("~ poly(age, 0)", "degree"),
        ("~ ns(age, df=0)", "df of ns"),
        ("~ ns(age, df=age)", "plain numbers"),
        ("~ ns(age, degree=2)", "takes df and knots"),
        ("~ ns(age, 3, df=3)", "takes df and knots"),
        ("~ bs(age, df=5, knots=40)", "both df and knots"),
        ("~ ns(age, knots=c(40, 400))", "must lie between 26 and 71"),
        ("~ batch:offset(age)", "a term of its own"),
        ("~ batch - offset(age)", "a term of its own"),
        ("~ poly(age, 12)", "more than 12 distinct"),
        ("~ I(age * 9^9^9^9)", "not a finite number"),
        ("~ log(age - 26)", "'s11'"),
        ("~ log(batch)", "'batch' is not a finite number"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(InputError, match=message):
        build_design(formula, sheet())


@pytest.mark.parametrize(
    "code",
    [
        "print(age)",
        "np.log(age)",
        "{age + 1}",
        "I(__import__('math'))",
        "I(age[0])",
        "I(lambda: age)",
        "I(age if age else age)",
        "I(age)(age)",
        "I(2(age))",
        "I(*age)",
        "I(age, age)",
        "C(batch, levels=batch)",
        "C(batch, ^batch)",
        "log(poly(age, 2))",
        "I(1)",
    ],
)
def test_only_the_listed_transforms_are_allowed(code):
    with pytest.raises(InputError, match=r"cannot use|cannot be read"):
        build_design(f"~ {code}", sheet())


@pytest.mark.parametrize(
    "formula",
    [
        f"{MANY}^9",
        f"{MANY}:{MANY}:{MANY}",
        MANY.replace("+", "*"),
        "a + " * 9999 + "a",
        "a+" * 9999 + "a",
        f"I({'-' * 5000}a)",
    ],
    ids=["power", "product", "crossing", "length", "sum", "depth"],
)
def test_huge_formulas_are_refused_before_they_are_expanded(formula):
    with pytest.raises(InputError, match=r"too large|too long"):
        build_design(formula, sheet())


@pytest.mark.parametrize(
    "name", ["in", "lambda", "log", "C", "v0", "_1", "a.b", ".x", "1st", "größe", "`a:b (c)`", "`1`"]
)
def test_any_column_name_works_bare_and_in_a_transform(name):
    samples = sheet(**{name.strip("`"): sheet().age})
    design = build_design(f"{name} + I({name}**2)", samples)
    assert design.names == ("Intercept", name.strip("`"), f"I({name}^2)")
    np.testing.assert_array_equal(design.matrix[:, 2], samples.age**2)


def test_center():
    np.testing.assert_allclose(build_design("center(age)", sheet()).matrix[:, 1], sheet().age - 546.5 / 12)
