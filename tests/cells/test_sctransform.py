import numpy as np
import pandas as pd
import pytest
from cell_cut import cut, from_r
from scipy.stats import nbinom

import nbfast
from nbfast import InputError

DESIGNS = {"plain": {}, "number": {"latent_var": "x"}, "factor": {"latent_var": "f"}, "batch": {"batch": "b"}}
STOPPED_SHORT = "YTHDC1"  # by R's optimizer, in v2 with a number


def fit_like_r(flavor, name):
    """R's factor and batch fits are of the genes that have counts in every level."""
    adata = cut()
    if name in ("factor", "batch"):
        sums = pd.concat([adata.to_df().groupby(adata.obs[by], observed=True).sum() for by in "fb"])
        adata = adata[:, sums.all().to_numpy()]
    model = nbfast.sctransform(adata, flavor=flavor, **DESIGNS[name])
    r = from_r(f"{flavor}_{name}")
    assert list(model.theta.dropna().index) == list(r.index)
    return model, r, from_r(f"{flavor}_{name}_residuals")


def corrected_error(model, tag):
    r = from_r(f"{tag}_corrected")
    return model.corrected_counts()[:, model.theta.index.get_indexer(r.index)].toarray().T - r.to_numpy()


@pytest.mark.parametrize(
    ("flavor", "name"), [(f, name) for f in ("v1", "v2") for name in DESIGNS if (f, name) != ("v2", "batch")]
)
def test_matches_r(flavor, name):
    model, r, residuals = fit_like_r(flavor, name)
    genes, coefficients = model.genes.loc[r.index], model.coefficients.loc[r.index]
    own = r.index.drop(STOPPED_SHORT) if (flavor, name) == ("v2", "number") else r.index
    np.testing.assert_allclose(1 / genes["raw_theta"][own], 1 / r["raw_theta"][own], rtol=3e-4, atol=1e-5)
    np.testing.assert_allclose(genes["theta"], r["theta"], rtol=1e-5)
    order = [0, 2, 1, 3] if name == "batch" else slice(None)
    np.testing.assert_allclose(coefficients.iloc[:, order], r.iloc[:, 4:], atol=2e-5)
    np.testing.assert_allclose(genes["residual_variance"], r["residual_variance"], rtol=1e-5)
    np.testing.assert_allclose(genes["residual_mean"], r["residual_mean"], atol=1e-6)
    np.testing.assert_allclose(
        model.residuals().T.loc[residuals.index, residuals.columns], residuals, atol=2e-5
    )
    assert name == "factor" or not corrected_error(model, f"{flavor}_{name}").any()


def test_where_r_stops_short_our_theta_is_the_more_likely():
    (model, r, _), adata = fit_like_r("v2", "number"), cut()
    y, umis = adata.to_df()[STOPPED_SHORT], model.depth
    rough = y.mean() ** 2 / (y.var() - y.mean() / umis.mean())
    mu = nbfast.glm(y, adata.obs[["x"]], theta=rough, offset=np.log(umis)).fitted.to_numpy()
    design = np.column_stack([np.ones(len(y)), adata.obs["x"]])

    def cox_reid(theta):
        information = design.T * (mu / (1 + mu / theta)) @ design
        return nbinom.logpmf(y, theta, theta / (theta + mu)).sum() - 0.495 * np.linalg.slogdet(information)[1]

    ours, theirs = (table.loc[STOPPED_SHORT, "raw_theta"] for table in (model.genes, r))
    assert 0 < cox_reid(ours) - cox_reid(theirs) < 1e-8


def test_v2_with_a_batch_is_close_to_r():
    """R's optimizer gives up the Cox-Reid term for some genes here, and ours never does."""
    model, r, residuals = fit_like_r("v2", "batch")
    genes = model.genes.loc[r.index]
    assert (genes["raw_theta"] / r["raw_theta"] - 1).abs().median() < 1e-5
    np.testing.assert_allclose(genes["residual_variance"], r["residual_variance"], rtol=2e-2)
    error = (model.residuals().T.loc[residuals.index, residuals.columns] - residuals).to_numpy()
    assert np.sqrt(np.mean(error**2)) < 1e-2
    error = corrected_error(model, "v2_batch")
    assert np.abs(error).max() <= 1 and np.mean(error != 0) < 1e-3


@pytest.mark.parametrize("flavor", ["v1", "v2"])
@pytest.mark.parametrize("argument", ["latent_var", "batch"])
@pytest.mark.parametrize("small", ["first", "rest"])
def test_a_small_level_leaves_the_other_cells_alone(flavor, argument, small):
    adata = nbfast.datasets.pbmc()[:, ::4]
    labels = np.where(np.arange(adata.n_obs) < 3, small, "middle")
    plain = nbfast.sctransform(adata, flavor=flavor)
    model = nbfast.sctransform(adata, flavor=flavor, **{argument: labels})
    rare = plain.genes.query("status == 'ok' and mean < 0.1").index
    ratio = model.residuals(genes=rare)[3:].var() / plain.residuals(genes=rare)[3:].var()
    assert ratio.median() == pytest.approx(1, abs=0.05)


def test_batch_by_name_labels_or_numbers():
    adata = cut()
    expected, labels = nbfast.sctransform(adata, batch="b"), adata.obs["b"]
    assert list(expected.coefficients) == ["b_p:Intercept", "b_p:log_umi", "b_q:Intercept", "b_q:log_umi"]
    for given in (labels[::-1], labels.tolist(), labels.cat.codes.to_numpy()):
        np.testing.assert_array_equal(
            nbfast.sctransform(adata, batch=given).residuals(), expected.residuals()
        )


def test_without_overdispersion_every_gene_is_poisson():
    counts = pd.DataFrame(np.random.default_rng(0).binomial(4, 0.5, (30, 200)))
    model, mu = (
        nbfast.sctransform(counts),
        np.outer(counts.sum(axis=1), counts.sum()) / counts.to_numpy().sum(),
    )
    assert np.isinf(model.theta).all()
    np.testing.assert_allclose(model.residuals(), (counts - mu) / np.sqrt(mu), atol=1e-6)


def test_equal_depths_need_the_fixed_slope():
    counts = np.random.default_rng(0).multinomial(200, np.arange(1, 101) / 5050, 80)
    assert nbfast.sctransform(counts, gene_axis=1).genes["residual_variance"].median() == pytest.approx(
        1, 0.1
    )
    with pytest.raises(InputError, match="Every cell has 200 UMIs"):
        nbfast.sctransform(counts, flavor="v1", gene_axis=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"flavor": "v3"}, "flavor is 'v3'"),
        ({"batch": ["b", "f"]}, "batch has 2 columns"),
        ({"batch": "b", "latent_var": "b"}, "given twice"),
        ({"batch": [None, *"a" * 899]}, "'batch' has no value"),
        ({"batch": np.arange(900) == 0}, "batches that have too few cells"),
    ],
)
def test_refuses(options, message):
    with pytest.raises(InputError, match=message):
        nbfast.sctransform(cut(), **options)
