import numpy as np
import pandas as pd
import pytest
from cell_cut import cut, cut_frame, from_r

import nbfast
from nbfast import InputError
from nbfast.cells.mayer import regularized_theta
from nbfast.fitting.regression import Regression


@pytest.fixture(scope="module")
def model():
    return nbfast.regularized_nb(cut())


@pytest.mark.parametrize(("name", "extra"), [("default", None), ("three", "x"), ("factor", "b")])
def test_each_stage_matches_r(name, extra):
    r, residuals = from_r(f"mayer_{name}"), from_r(f"mayer_{name}_residuals")
    model = nbfast.regularized_nb(cut(), extra_regressors=extra)
    genes = model.genes.query("status == 'ok'")
    assert list(genes.index) == list(r.index)
    np.testing.assert_allclose(genes["raw_theta"], r["raw_theta"], rtol=1e-4)
    np.testing.assert_allclose(genes["theta"], r["theta"], rtol=2e-6)
    # R stops its NB fit a little short of the maximum.
    np.testing.assert_allclose(genes["residual_variance"], r["residual_variance"], rtol=2e-3)
    np.testing.assert_allclose(
        model.residuals().T.loc[residuals.index, residuals.columns], residuals, atol=2e-3
    )
    # A gene without counts in a level has no finite coefficient for it.
    is_bounded = cut().to_df().groupby(cut().obs["b"], observed=True).sum().all()[r.index]
    r = r[r["converged"] & (is_bounded | (extra != "b"))].filter(regex=r"^X\d")
    scales = [1, *model.regressors.select_dtypes("number").std(), 1][: r.shape[1]]
    np.testing.assert_allclose(model.coefficients.loc[r.index] * scales, r * scales, atol=5e-3)


def test_the_curve_alone_matches_r(model):
    r = from_r("mayer_default")
    theta = regularized_theta(model.genes["mean"][r.index].to_numpy(), r["raw_theta"].to_numpy(), 0.01)
    np.testing.assert_allclose(theta, r["theta"], rtol=2e-7)


def test_a_curve_below_the_mean_is_poisson_and_the_floor_holds():
    mean = np.geomspace(0.01, 10, 200)
    theta = regularized_theta(mean, np.where(np.arange(200) < 100, 1e9, 1e-3), 0.01)
    assert np.isinf(theta[:100]).any()
    assert (theta[130:] == 0.01).all()


def test_collapsed_thetas_do_not_overflow():
    own = np.where(np.arange(30) % 10 < 5, 1e-305, 1.0)
    assert (regularized_theta(np.geomspace(0.01, 10, 30), own, 0.01) >= 0.01).all()


def test_regressors_by_name_table_or_reads(model):
    adata = cut()
    assert list(model.regressors) == ["umis", "umis_per_gene"]
    np.testing.assert_array_equal(model.regressors["umis"], cut_frame().sum())
    for given in (["umis", "umis_per_gene"], model.regressors[::-1], model.regressors.to_numpy()):
        np.testing.assert_array_equal(nbfast.regularized_nb(adata, given).residuals(), model.residuals())
    adata.obs["reads"] = 17 * model.depth
    with_reads = nbfast.regularized_nb(adata)
    assert set(with_reads.regressors) == {"reads", "umis_per_gene"}
    np.testing.assert_allclose(with_reads.residuals(), model.residuals(), 1e-5, 1e-4)


def test_equal_depths_drop_that_regressor():
    counts = np.random.default_rng(0).multinomial(200, np.arange(1, 101) / 5050, 80)
    assert list(nbfast.regularized_nb(counts, gene_axis=1).regressors) == ["umis_per_gene"]


def test_theta_is_reused_by_name(model):
    part = cut()[:300, ::-1]
    for given in (model, model.theta, model.theta.to_dict(), model.theta.to_numpy()[::-1]):
        reused = nbfast.regularized_nb(part, theta=given, min_cells=5, min_theta=100)
        theta = reused.theta.dropna()
        np.testing.assert_array_equal(theta, model.theta[theta.index])
        assert reused.genes["raw_theta"].isna().all()
    np.testing.assert_allclose(
        nbfast.regularized_nb(cut(), theta=model).residuals(), model.residuals(), atol=1e-4
    )


def test_genes_without_a_given_theta_get_their_own(model, caplog):
    theta = nbfast.regularized_nb(cut(), theta=2 * model.theta.drop("B2M")).theta
    np.testing.assert_array_equal(theta, (2 * model.theta).mask(theta.index == "B2M", model.theta))
    assert "no value for 1 gene" in caplog.text


def test_infinite_theta_is_a_poisson_glm():
    model = nbfast.regularized_nb(cut(), "x", theta=np.inf)
    poisson = nbfast.glm(cut_frame().loc["B2M"], cut().obs["x"])
    np.testing.assert_allclose(model.residuals(clip=np.inf)["B2M"], poisson.residuals, atol=1e-5)


def test_a_failed_fit_falls_back_to_scaled_logs(model, monkeypatch, tmp_path):
    counts, fit = cut_frame(), Regression.fit
    row = counts.index.get_loc("B2M")

    def failing(*arguments):
        fitted = fit(*arguments)
        fitted.converged[row] = False
        return fitted

    monkeypatch.setattr(Regression, "fit", failing)
    nbfast.regularized_nb(counts, theta=model, threads=1).save(tmp_path / "model.h5ad")
    failed, logs = nbfast.load(tmp_path / "model.h5ad"), np.log10(counts.loc["B2M"] + 1)
    scaled = (logs - logs.mean()) / logs.std()
    assert list(failed.genes.query("status == 'fit_failed'").index) == ["B2M"]
    assert failed.genes.loc["B2M", "residual_variance"] == pytest.approx(1)
    np.testing.assert_allclose(failed.residuals().loc["B2M"], scaled, atol=1e-6)
    new = failed.residuals(counts.iloc[:, :9], genes=["MALAT1", "B2M"], clip=0.5)
    np.testing.assert_allclose(new.loc["B2M"], scaled[:9].clip(-0.5, 0.5), atol=1e-6)
    np.testing.assert_array_equal(failed.corrected_counts()[row].toarray()[0], counts.loc["B2M"])


def test_few_genes_share_one_curve(caplog):
    counts = cut_frame().loc[lambda table: table.sum(axis=1).nlargest(5).index]
    assert nbfast.regularized_nb(counts).theta.gt(0).all()
    assert "one curve is fitted to all" in caplog.text
    with pytest.raises(InputError, match="are too few"):
        nbfast.regularized_nb(counts[:2], cut().obs["x"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"theta": pd.Series({"ENSG1": 1.0})}, "theta is for genes named like 'ENSG1'"),
        ({"theta": [1, 2]}, "theta must be"),
        ({"theta": "auto"}, "theta must be"),
        ({"theta": {"B2M": -1}}, "not above 0 for 'B2M'"),
        ({"min_theta": -1}, "min_theta is -1"),
        ({"regressors": "x", "extra_regressors": "x"}, "given twice"),
    ],
)
def test_refuses(options, message):
    with pytest.raises(InputError, match=message):
        nbfast.regularized_nb(cut(), **options)
