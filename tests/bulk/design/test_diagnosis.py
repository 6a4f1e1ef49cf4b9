import numpy as np
import pandas as pd
import pytest
from design_sheet import sheet

from nbfast import InputError
from nbfast.bulk.design import build_design, check_replicates, reduced_design

SAMPLES = sheet(
    run=list("xxxxyyyyzzzz"),
    subject=list("aabbccddeeff"),
    sex=list("FMFMFMFMFFFF"),
    id=list("abcdefghijkl"),
    site="here",
    dose=2.5,
    months=sheet().age * 12,
    huge=sheet().age * 1e200,
)


@pytest.mark.parametrize(
    ("formula", "cause", "remedy"),
    [
        ("run + condition", "'run' and 'condition' split the samples into the same", "~ condition"),
        ("run + subject + batch", "'subject' is nested in 'run'", "~ subject + batch"),
        ("subject + condition", "'subject' is nested in 'condition'", "~ condition"),
        ("sex*condition", "none has sex 'M' and condition 'C'", "~ sex + condition"),
        ("batch:condition", "add up to the intercept", "~ 0 + batch:condition"),
        ("site + condition", "'site' is 'here' in every sample", "~ condition"),
        ("site:condition", "'site' is 'here' in every sample", "~ condition"),
        ("dose + condition", "'dose' is 2.5 in every sample", "~ condition"),
        ("age + months + batch", "'months' cannot be told apart from that of 'age'", "~ age + batch"),
        ("id + condition", "'id' is nested in 'condition'", "~ condition"),
        ("id:condition", "none has id 'a' and condition 'B'", "~ condition"),
        ("huge:I(huge)", "overflows", "~ I(huge)"),
        ("id", "'id' uses up the samples", "~ 1"),
        ("subject*batch", "'subject:batch' uses up the samples", "~ subject + batch"),
    ],
)
def test_a_fault_is_named_with_a_design_that_works(formula, cause, remedy):
    with pytest.raises(InputError) as error:
        check_replicates(build_design(formula, SAMPLES))
    assert cause in str(error.value)
    assert f"works is {remedy!r}" in str(error.value)
    check_replicates(build_design(remedy, SAMPLES))


def test_a_design_without_replicates_can_be_built():
    assert build_design("~ id", SAMPLES).matrix.shape == (12, 12)
    for design, samples in ((np.eye(12), SAMPLES), ("~ 1", SAMPLES[:1])):
        with pytest.raises(InputError, match="no replicates"):
            check_replicates(build_design(design, samples))


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_rank_follows_r_s_tolerance_in_any_units(scale):
    wobble = np.tile([1.0, -1.0], 6)
    assert len(build_design("~ x", sheet(x=scale * (1 + 2e-7 * wobble))).names) == 2
    with pytest.raises(InputError, match="varies too little"):
        build_design("~ x", sheet(x=scale * (1 + 5e-8 * wobble)))


def test_a_vast_interaction_is_not_built():
    ids = [f"i{i}" for i in range(300)]
    with pytest.raises(InputError, match="none has"):
        build_design("a:b:c:d", pd.DataFrame(dict.fromkeys("abcd", ids)))


@pytest.mark.parametrize("reduced", ["~ 1", "~ 0 + batch", "~ run", np.ones((12, 1))])
def test_nesting_is_by_column_space(reduced):
    full = build_design("~ batch + condition", SAMPLES, {"condition": "B"})
    assert len(reduced_design(full, reduced, SAMPLES, {"condition": "B"}).names) < len(full.names)


@pytest.mark.parametrize(
    ("reduced", "message"),
    [("~ age", "not cover 'age'"), ("~ 0 + run + batch", "same model"), (np.eye(12, 1), "not cover 'x1'")],
)
def test_reduced_designs_that_are_not_strictly_inside(reduced, message):
    with pytest.raises(InputError, match=message):
        reduced_design(build_design("~ batch + condition", SAMPLES), reduced, SAMPLES, None)
