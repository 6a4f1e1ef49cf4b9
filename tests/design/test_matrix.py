import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from design_sheet import sheet

from nbfast import InputError
from nbfast.data.id_spellings import r_name
from nbfast.design.build import build_design
from nbfast.store.json_forms import pack_design, unpack_design

REFERENCE = Path(__file__).parents[1] / "reference"
FROM_R = json.loads((REFERENCE / "design.json").read_text())


@pytest.mark.parametrize("formula", FROM_R)
def test_matrix_and_names_match_r_and_survive_json(formula):
    samples = pd.read_csv(REFERENCE / "design_samples.csv")
    samples["g"] = pd.Categorical(samples["g"], ["wt", "KO-1"])
    design = build_design(formula, samples)
    np.testing.assert_allclose(design.matrix.T.ravel(), FROM_R[formula]["columns"], rtol=1e-12, atol=1e-13)
    assert [r_name(name) for name in design.names] == FROM_R[formula]["names"]
    assert design.matrix.flags.c_contiguous and not design.matrix.flags.writeable
    loaded = unpack_design(pack_design(design), len(design.matrix))
    assert loaded.matrix.tobytes() == design.matrix.tobytes()
    assert (loaded.names, loaded.formula, loaded.describe()) == (
        design.names,
        design.formula,
        design.describe(),
    )


def test_labels_come_back_as_written():
    samples = sheet(**{"cell type": ["CD4+", "CD4-", "DBA/2J", "day 3"] * 3})
    before = samples.copy()
    design = build_design("`cell type` + log(`age`)", samples)
    expected = [f"cell type_{level}_vs_CD4+" for level in ("CD4-", "day 3", "DBA/2J")]
    assert design.names == ("Intercept", *expected, "log(age)")
    pd.testing.assert_frame_equal(samples, before)


def test_colliding_names_are_refused():
    with pytest.raises(InputError, match="named 'Intercept'"):
        build_design("~ Intercept", sheet(Intercept=np.arange(12.0)))


def test_properties():
    design = build_design("~ age + batch*condition", sheet())
    assert design.has_intercept and design.has_interactions and not design.is_two_groups
    assert design.describe()[:2] == [
        "age: numeric, from 26 to 71",
        "batch: factor with 2 levels ('p', 'q'), reference 'p'",
    ]
    assert build_design("~ 0 + batch", sheet()).is_two_groups
    assert not build_design("~ batch + age", sheet()).is_two_groups
    assert build_design("~ 1", sheet()[[]]).matrix.tolist() == [[1]] * 12


def test_relevel_equals_building_with_that_reference():
    moved = build_design("~ batch*condition", sheet()).relevel("condition", "C")
    built = build_design("~ batch*condition", sheet(), {"condition": "C"})
    assert moved.factors["condition"].levels == ("C", "A", "B")
    assert moved.names == built.names
    np.testing.assert_array_equal(moved.matrix, built.matrix)
    np.testing.assert_array_equal(moved.matrix[:, 2], sheet().condition == "A")


@pytest.mark.parametrize("ids_in_column", [False, True])
def test_a_labelled_matrix_is_joined_by_id(ids_in_column):
    table = sheet()[["age"]].assign(**{"(Intercept)": 1})[["(Intercept)", "age"]]
    given = table.iloc[::-1].reset_index() if ids_in_column else table.iloc[::-1]
    design = build_design(given, sheet())
    assert (design.names, design.formula, design.has_intercept) == (("Intercept", "age"), None, True)
    np.testing.assert_array_equal(design.matrix, table)
    np.testing.assert_array_equal(unpack_design(pack_design(design), len(design.matrix)).matrix, table)


def test_an_array_is_copied():
    array = np.c_[np.ones(12), np.arange(12)]
    assert build_design(array, sheet()).names == ("Intercept", "x2")
    assert array.flags.writeable


@pytest.mark.parametrize(
    ("design", "message"),
    [
        (np.ones((11, 1)), "11 × 1, for 12 samples"),
        (np.ones(12), "neither a formula"),
        (None, "neither a formula"),
        (np.ones((12, 2)), "'x2' is a linear combination of 'Intercept'"),
        (np.zeros((12, 1)), "'x1' is all zero"),
        (np.eye(12, 14), "'x13' is all zero"),
        (sheet()[["age"]].replace(40, np.nan), "'age'.*'s2'"),
        (sheet(), "'condition', 'batch' is not"),
    ],
)
def test_bad_matrices(design, message):
    with pytest.raises(InputError, match=message):
        build_design(design, sheet())
