import numpy as np
import pandas as pd
import pytest
from design_sheet import sheet

import nbfast
from nbfast import InputError
from nbfast.design.build import build_design

AGES = [str(age) for age in range(30, 41)]


@pytest.mark.parametrize(
    ("values", "formula", "levels"),
    [
        (["b", "C", "_", "10"] * 3, "x", ("10", "_", "b", "C")),
        (["KO", "control", "Éarly"] * 4, "x", ("control", "Éarly", "KO")),
        (["None", "unknown"] * 6, "x", ("None", "unknown")),
        (["NA", "EU"] * 6, "C(x)", ("EU", "NA")),
        (["7,5", "8,5", "9"] * 4, "C(x)", ("7,5", "8,5", "9")),
        (pd.array(["b", "a"] * 6, dtype="string"), "x", ("a", "b")),
        (pd.Categorical(["a", "z"] * 6, ["z", "unused", "a"], ordered=True), "x", ("z", "a")),
        (pd.Categorical([1, 2, 10] * 4), "x", ("1", "2", "10")),
        ([10.0, 2, 0.5] * 4, "C(x)", ("0.5", "2", "10")),
        (np.float32([0.1, 0.2] * 6), "factor(x)", ("0.1", "0.2")),
        (pd.array([10, 2] * 6, dtype="Int64"), "C(x)", ("2", "10")),
        ([True, False] * 6, "x", ("FALSE", "TRUE")),
        (pd.array([True, False] * 6, dtype="boolean"), "x", ("FALSE", "TRUE")),
        (["1", "2", "3"] * 4, "x", ("1", "2", "3")),
        (["1", "10", "100", "vehicle"] * 3, "x", ("1", "10", "100", "vehicle")),
        (["A", "a"] * 6, "C(x)", ("a", "A")),
    ],
)
def test_levels(values, formula, levels):
    assert build_design(formula, sheet(x=values)).factors["x"].levels == levels


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 2, 3] * 4, r"C\(x\) for groups or I\(x\)"),
        ([1.0, 2.0, 3.0] * 4, r"C\(x\) for groups or I\(x\)"),
        ([1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 7], r"C\(x\) for groups or I\(x\)"),
        ([*AGES, "n/a"], "only 'n/a', for 1 sample: 's12'"),
        ([*AGES, "n.d."], "'n.d.' in 's12'"),
        (["a", "b"] * 5 + ["a", "#N/A"], "no value, only '#N/A', for 1 sample: 's12'"),
        (pd.Categorical(["a", "b"] * 5 + ["a", "#REF!"]), "no value, only '#REF!'"),
        (["a ctrl", "b"] * 5 + ["a  ctrl", "b"], "'a  ctrl' and 'a ctrl'"),
        (["a ctrl", "b"] * 5 + ["a\xa0ctrl", "b"], "Spell them alike"),
        (["7,5", "8"] * 6, "numbers with commas, such as '7,5'"),
        ([*range(11), "unknown"], "'unknown' in 's12'"),
        (pd.Categorical([*AGES, ">89"]), "'>89' in 's12'"),
        ([*AGES, "30"], "numbers as text"),
        (["a", "b"] * 5 + ["A", "b"], "'a' and 'A'"),
        (["a", "b"] * 5 + ["a ", "b"], "'a' and 'a '"),
        (["a", "b"] * 5 + ["a", None], "'x' has no value.*'s12'"),
        (["a", "b"] * 5 + ["a", " "], "'x' has no value.*'s12'"),
        (pd.Categorical(["a", "b"] * 5 + ["a", None]), "'x' has no value.*'s12'"),
        ([*range(11), np.nan], "'x' has no value.*'s12'"),
        (pd.array([*range(11), None], dtype="Int64"), "'x' has no value.*'s12'"),
        ([*range(11), np.inf], "'x' is not a finite.*'s12'"),
    ],
)
def test_doubtful_columns(values, message):
    with pytest.raises(InputError, match=message):
        build_design("~ x", sheet(x=values))


@pytest.mark.parametrize(
    ("values", "formula"),
    [
        ([1, 2, 3] * 4, "I(x)"),
        ([1, 2] * 6, "x"),
        (range(12), "x"),
        (np.arange(12, dtype=object), "x"),
        ([*AGES, "30"], "I(x)"),
    ],
)
def test_slopes(values, formula):
    np.testing.assert_array_equal(
        build_design(formula, sheet(x=values)).matrix[:, 1], np.array(values, float)
    )


@pytest.mark.parametrize("n_samples", [12, 40, 100, 500])
def test_a_cohorts_ages_are_a_slope_and_its_numbered_patients_are_not(n_samples):
    ages = np.append(np.random.default_rng(0).integers(20, 80, n_samples - 1), 91)
    patients = 101 + np.arange(1, n_samples + 1) // 2
    samples = pd.DataFrame({"x": ages, "y": patients, "batch": ages})
    assert build_design("~ x", samples).names == ("Intercept", "x")
    with pytest.raises(InputError, match="groups or a quantity"):
        build_design("~ y", samples)
    if len(set(ages)) < n_samples:
        with pytest.raises(InputError, match="groups or a quantity"):
            build_design("~ batch", samples)


def test_as_factor_makes_groups():
    assert build_design("~ as.factor(x)", sheet(x=[1, 2, 3] * 4)).names[1:] == ("x_2_vs_1", "x_3_vs_1")


def test_a_reference_makes_numbers_a_factor():
    assert build_design("~ x", sheet(x=[1, 2, 3] * 4), {"x": "2"}).names[1:] == ("x_1_vs_2", "x_3_vs_2")


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ({"condition": "D"}, "levels are 'A', 'B', 'C'"),
        ({"conditon": "A"}, "mean 'condition'"),
        ("A", "Map factors"),
    ],
)
def test_bad_references(reference, message):
    with pytest.raises(InputError, match=message):
        build_design("~ condition", sheet(), reference)


def test_repeated_columns():
    with pytest.raises(InputError, match="2 columns named 'batch'"):
        build_design("~ batch", sheet()[["batch", "batch"]])


def test_repeated_samples():
    samples = sheet().rename(index={"s2": "s1"})
    with pytest.raises(InputError, match="sample in the counts is named 's1'"):
        nbfast.deseq(pd.DataFrame(1, ["g"], samples.index), samples, "~ batch")


def test_a_sheet_without_rows():
    with pytest.raises(InputError, match="no rows in the sample sheet"):
        nbfast.deseq(pd.DataFrame(1, ["g"], sheet().index), sheet().iloc[:0], "~ batch")
