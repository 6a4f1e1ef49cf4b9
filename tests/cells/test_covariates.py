"""What a column by cell is taken to mean."""

import numpy as np
import pandas as pd
import pytest
from cell_cut import cut

import nbfast
from nbfast import InputError
from nbfast.cells.covariates import read_regressors

LANES = np.arange(900) % 4 + 1
USES = {
    "regressors": lambda adata, given: nbfast.sctransform(adata, regressors=given),
    "latent_var": lambda adata, given: nbfast.sctransform(adata, latent_var=given),
    "mayer": lambda adata, given: nbfast.regularized_nb(adata, extra_regressors=given),
}
every_use = pytest.mark.parametrize("use", USES)


def with_column(values, name="well"):
    adata = cut()[:, ::3].copy()
    adata.obs[name] = values
    return adata


@every_use
@pytest.mark.parametrize("values", [LANES, LANES * 1.0, np.append(LANES[1:], 9), LANES.astype(object)])
def test_whole_numbers_that_repeat_are_refused(use, values):
    adata = with_column(values)
    for given in ("well", adata.obs[["well"]]):
        with pytest.raises(InputError, match=r"C\(well\) for groups or I\(well\)"):
            USES[use](adata, given)


@every_use
@pytest.mark.parametrize(("heading", "plain"), [("C(well)", LANES.astype(str)), ("I(well)", LANES + 0.5)])
def test_c_makes_groups_and_i_a_quantity(use, heading, plain):
    adata, expected = with_column(LANES), USES[use](with_column(plain), "well").residuals()
    for given in ([heading], adata.obs["well"].rename(heading)):
        model = USES[use](adata, given)
        np.testing.assert_allclose(model.residuals(), expected, atol=1e-4)
        for new in (None, adata.obs["well"].rename(heading)):
            np.testing.assert_array_equal(model.residuals(adata[:9], new), model.residuals()[:9])


def test_glm_asks_too_but_takes_an_array_as_a_design():
    adata = with_column(LANES)
    with pytest.raises(InputError, match=r"C\(well\)"):
        nbfast.glm(adata, "well")
    np.testing.assert_array_equal(*(nbfast.glm(adata, x).coefficients for x in ("I(well)", LANES)))


def test_a_batch_is_always_groups():
    adata = with_column(LANES)
    assert nbfast.sctransform(adata, batch="C(well)").batch == "well"
    with pytest.raises(InputError, match="groups are needed"):
        nbfast.sctransform(adata, batch="I(well)")


@pytest.mark.parametrize(
    ("name", "least", "most"), [("detected", 200, 2500), ("nFeature_RNA", 20, 60), ("mito_reads", 0, 300)]
)
def test_counts_by_cell_are_quantities_though_every_value_repeats(name, least, most):
    table = pd.DataFrame({name: np.tile(np.arange(least, most), 3)})
    pd.testing.assert_frame_equal(read_regressors(table, table, "regressors"), table)


@pytest.mark.parametrize(("name", "first"), [("donor", 1001), ("well", 1)])
def test_many_numbered_groups_are_refused_too(name, first):
    with pytest.raises(InputError, match="could be groups"):
        read_regressors(pd.DataFrame({name: np.tile(np.arange(200) + first, 3)}), name, "regressors")


def test_numbers_as_text_do_not_become_a_level_for_each_cell():
    adata = with_column(cut().obs["x"].astype(str))
    with pytest.raises(InputError, match="holds numbers as text"):
        nbfast.sctransform(adata, regressors="well")
    np.testing.assert_array_equal(
        *(nbfast.sctransform(adata, regressors=name).residuals() for name in ("I(well)", "x"))
    )


def test_levels_are_sorted_without_regard_to_case():
    adata = with_column(np.where(LANES > 2, "KO", "control"))
    assert list(nbfast.sctransform(adata, latent_var="well").coefficients)[-1] == "well_KO_vs_control"
    assert next(iter(nbfast.sctransform(adata, batch="well").coefficients)) == "well_control:Intercept"


@pytest.mark.parametrize("kind", [list, pd.Categorical])
@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("#N/A", "only '#N/A', for 5 cells"),
        (" ", "has no value for 5 cells"),
        ("a  ctrl", "Spell them alike"),
        ("A ctrl", "Spell them alike"),
    ],
)
def test_labels_that_are_no_group_of_their_own(label, message, kind):
    adata = with_column(kind([label] * 5 + ["a ctrl"] * 495 + ["b"] * 400))
    for step in (
        *USES.values(),
        lambda adata, name: nbfast.sctransform(adata, batch=name),
        lambda adata, name: nbfast.cell_qc(adata, run=name),
    ):
        with pytest.raises(InputError, match=message):
            step(adata, "well")


def test_a_column_of_ids_is_refused():
    with pytest.raises(InputError, match="900 levels in 900 cells"):
        nbfast.sctransform(with_column(cut().obs_names), regressors="well")


@every_use
def test_a_formula_is_the_sum_of_its_variables(use):
    adata = with_column(LANES)
    columns = pd.DataFrame({"well": LANES.astype(str), "exp(x)": np.exp(adata.obs["x"])})
    model, expected = USES[use](adata, "~ C(well) + exp(x)"), USES[use](adata, columns)
    pd.testing.assert_frame_equal(model.coefficients, expected.coefficients, check_exact=True)
    for new in (None, columns[:9], adata.obs[["well", "x"]][:9]):
        np.testing.assert_array_equal(model.residuals(adata[:9], new), expected.residuals()[:9])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("~ C(well) * x", "a sum of variables"),
        ("~ 0 + x", "with an intercept"),
        ("~ x + offset(x)", "a sum of variables"),
        ("~ scale(x)", "differ for new cells"),
        ("~ ns(x, 3)", "differ for new cells"),
        ("~ log(nothing)", "names 'nothing'"),
    ],
)
def test_formulas_that_cells_cannot_have(formula, message):
    with pytest.raises(InputError, match=message):
        nbfast.sctransform(with_column(LANES), regressors=formula)


def test_as_many_new_cells_as_the_formula_has_terms():
    adata = with_column(LANES)
    model = nbfast.sctransform(adata, regressors="~ C(well) + exp(x)")
    np.testing.assert_array_equal(model.residuals(adata[:2]), model.residuals()[:2])
