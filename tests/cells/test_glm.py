import numpy as np
import pandas as pd
import pytest
from cell_cut import cut, cut_frame, from_r

import nbfast
from nbfast import InputError

COUNTS = cut_frame()
OBS = cut().obs.assign(umis=COUNTS.sum())
MODELS = {
    "poisson": (["x"], {}),
    "nb": (["x", "umis"], {"theta": 2.5}),
    "offset": (["x"], {"theta": 10, "offset": np.log(OBS["umis"])}),
    "factors": (["f", "x", "b"], {}),
}


@pytest.mark.parametrize("name", MODELS)
def test_matches_r(name):
    r, (columns, options) = from_r(f"glm_{name}"), MODELS[name]
    counts = COUNTS.loc[r.index]
    fit = nbfast.glm(counts, OBS[columns], **options)
    assert fit.converged.all()
    np.testing.assert_allclose(fit.coefficients, r.filter(like="coef."), rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(fit.deviance, r["deviance"], rtol=1e-9)
    np.testing.assert_allclose(fit.fitted.iloc[:, :240:12], r.filter(like="fitted."), rtol=1e-5)
    np.testing.assert_allclose(fit.residuals.iloc[:, :240:12], r.filter(like="pearson."), atol=1e-5)
    np.testing.assert_allclose(nbfast.theta_ml(counts, fit.fitted), r["theta_ml"], rtol=1e-5)


def test_one_gene_gives_series_and_numbers():
    y = COUNTS.loc["MALAT1"]
    one, all_genes = nbfast.glm(y, OBS[["x", "f"]][::-1]), nbfast.glm(COUNTS, OBS[["x", "f"]])
    assert list(one.coefficients.index) == ["Intercept", "x", "f_v_vs_u", "f_w_vs_u"]
    assert one.converged is True
    assert one.deviance == pytest.approx(all_genes.deviance["MALAT1"])
    pd.testing.assert_series_equal(one.residuals, all_genes.residuals.loc["MALAT1"], check_names=False)
    assert nbfast.theta_ml(y, one.fitted[::-1]) == nbfast.theta_ml(y.tolist(), one.fitted.to_numpy())
    assert "Intercept" in repr(one)


def test_known_answers():
    assert nbfast.glm([1, 2, 6]).coefficients["Intercept"] == pytest.approx(np.log(3))
    groups = nbfast.glm([2, 4, 10, 14], np.array([[1, 0], [1, 0], [1, 1], [1, 1]]), theta=3)
    np.testing.assert_allclose(groups.coefficients, np.log([3, 4]), rtol=1e-7)
    assert nbfast.glm([2, 4, 8], offset=np.log([1, 2, 4])).deviance == pytest.approx(0, abs=1e-12)


def test_theta_by_gene_and_cells_in_rows():
    counts = COUNTS.loc[["MALAT1", "B2M"]]
    both = nbfast.glm(counts.T, OBS[["x"]], theta={"B2M": 1, "MALAT1": 7})
    assert both.fitted.index.equals(counts.columns)
    for gene, theta in (("B2M", 1), ("MALAT1", 7)):
        alone = nbfast.glm(counts.loc[gene], OBS[["x"]], theta=theta)
        np.testing.assert_allclose(both.residuals[gene], alone.residuals)
        assert nbfast.theta_ml(counts.T, both.fitted, gene_axis=1)[gene] == pytest.approx(
            nbfast.theta_ml(counts.loc[gene], alone.fitted)
        )


def test_a_gene_without_counts():
    assert nbfast.glm([0, 0, 0, 0]).fitted.max() < 1e-6
    assert np.isnan(nbfast.theta_ml([0, 0, 0, 0], 1.0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"theta": 0}, "theta is not above 0"),
        ({"theta": np.nan}, "theta is missing"),
        ({"theta": [1, 2]}, "theta must be"),
        ({"offset": np.ones((4, 2))}, "offset is not one column"),
        ({"offset": list("abcd")}, "offset is not one column"),
        ({"offset": [0, 0, 0, -np.inf]}, "has no value|not a finite"),
        ({"offset": 3}, "offset is 3"),
        ({"regressors": [1.0, 2.0]}, "2 rows for 4 cells"),
        ({"regressors": {"a": [1, 2, 3, 5], "b": [2, 4, 6, 10]}}, "'b' is constant, or follows"),
    ],
)
def test_glm_refuses(options, message):
    with pytest.raises(InputError, match=message):
        nbfast.glm([1, 0, 3, 2], **options)


@pytest.mark.parametrize(
    ("mu", "message"),
    [(-1, "positive"), (np.nan, "positive"), (np.ones(3), "has shape"), (COUNTS[::-1] + 1, "their order")],
)
def test_theta_ml_refuses(mu, message):
    with pytest.raises(InputError, match=message):
        nbfast.theta_ml(COUNTS, mu)
