import numpy as np
import pandas as pd
import pytest
from design_sheet import sheet

from nbfast import InputError
from nbfast.design.build import build_design, check_replicates, reduced_design

SAMPLES = sheet(
    run=list("xxxxyyyyzzzz"),
    subject=list("aabbccddeeff"),
    sex=list("FMFMFMFMFFFF"),
    early=list("xxxxxyxyxyxy"),
    late=list("yxyxxxxxxxxx"),
    id=list("abcdefghijkl"),
    site="here",
    dose=2.5,
    months=sheet().age * 12,
    huge=sheet().age * 1e200,
)


@pytest.mark.parametrize(
    ("formula", "cause", "remedy"),
    [
        ("run + condition", "'run' and 'condition' split the samples into the same", "no design can tell"),
        ("run + subject + batch", "'subject' is nested in 'run'", "'~ run + run:subject + run:x'"),
        ("subject + condition", "'subject' is nested in 'condition'", "add up the samples of each subject"),
        ("subject + batch + condition:batch", "'subject' is nested in 'condition'", "condition:subject"),
        ("early*condition", "no sample has early 'y' and condition 'A'", "Choose reference levels"),
        ("late*batch", "no sample has late 'y' and batch 'q'", "Leave that term out"),
        ("batch:condition", "add up to the intercept", "'0 +'"),
        ("site + condition", "'site' is 'here' in every sample", "Leave it out"),
        ("site:condition", "'site' is 'here' in every sample", "Leave it out"),
        ("dose + condition", "'dose' is 2.5 in every sample", "Leave it out"),
        ("age + months + batch", "'months' cannot be told apart from that of 'age'", "not the effect to be"),
        ("id + condition", "'id' is different in every sample", "Leave it out"),
        ("huge:I(huge)", "overflows", "Rescale"),
        ("id", "'id' uses up the samples", "add samples"),
        ("subject*batch", "'subject:batch' uses up the samples", "Leave out a term"),
    ],
)
def test_a_fault_is_named_with_its_remedy(formula, cause, remedy):
    with pytest.raises(InputError) as error:
        check_replicates(build_design(formula, SAMPLES))
    assert cause in str(error.value)
    assert remedy in str(error.value)


def test_a_combination_without_samples_has_no_coefficient(caplog):
    design = build_design("sex*condition", SAMPLES)
    assert design.names[-2:] == ("condition_C_vs_A", "sexM.conditionB")
    assert "no sample has sex 'M' and condition 'C'" in caplog.text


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
    with pytest.raises(InputError, match="add up to the intercept"):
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
