"""What holds for a model of either method."""

import pickle
from functools import cache, partial

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from cell_cut import cut, cut_frame

import nbfast
from nbfast import InputError
from nbfast.core import resources
from nbfast.fitting import nodes

METHODS = {
    "mayer": nbfast.regularized_nb,
    "v1": partial(nbfast.sctransform, flavor="v1"),
    "v2": nbfast.sctransform,
}
every_method = pytest.mark.parametrize("method", METHODS)


@cache
def fitted(method):
    return METHODS[method](cut())


@cache
def with_covariates():
    return nbfast.sctransform(cut(), regressors="x", batch="b")


def assert_same(a, b):
    np.testing.assert_array_equal(a.theta, b.theta)
    np.testing.assert_array_equal(a.coefficients, b.coefficients)
    np.testing.assert_array_equal(a.genes["residual_variance"], b.genes["residual_variance"])
    by_gene = [m.residuals() if m.genes_in_rows else m.residuals().T for m in (a, b)]
    np.testing.assert_array_equal(*by_gene)


@every_method
def test_residuals_and_their_moments_follow_from_the_parameters(method):
    model, y = fitted(method), cut_frame()
    genes = model.genes.query("status == 'ok'")
    design = np.column_stack([np.ones(y.shape[1]), model.regressors])
    mu = np.exp(model.coefficients.loc[genes.index].to_numpy() @ design.T)
    mu = np.maximum(mu, np.finfo(float).eps)
    floor = (np.median(y.loc[genes.index].stack().loc[lambda v: v > 0]) / 5) ** 2 if method == "v2" else 0
    sd = np.sqrt(np.maximum(mu + mu**2 / genes[["theta"]].to_numpy(), floor))
    raw = (y.loc[genes.index].to_numpy() - mu) / sd
    for clip, limit in ((np.inf, np.inf), (2, 2), (None, 30)):
        residuals = model.residuals(genes=genes.index, clip=clip, dtype="float64")
        np.testing.assert_allclose(residuals.T, raw.clip(-limit, limit), atol=1e-9)
    np.testing.assert_allclose(genes["residual_variance"], residuals.var(), rtol=1e-6)
    np.testing.assert_allclose(genes["residual_mean"], residuals.mean(), atol=1e-6)


@every_method
def test_residual_variance_where_the_clip_bites(method):
    counts = cut_frame().iloc[:, :60] * 3
    counts.iloc[::7, 3] += 3000
    model = METHODS[method](counts)
    residuals = model.residuals(dtype="float64")
    assert residuals.max(axis=None) == model.clip or method == "mayer"
    np.testing.assert_allclose(model.genes["residual_variance"], residuals.var(axis=1), rtol=1e-6)


@every_method
def test_rare_and_empty_genes_stay(method):
    counts = cut_frame()
    counts.loc["empty"], counts.loc["rare"] = 0, np.arange(900) < 4
    model = METHODS[method](counts.astype(int))
    assert model.genes.index.equals(counts.index)
    assert model.genes["status"].iloc[-2:].tolist() == ["all_zero", "too_few_cells"]
    assert model.theta.iloc[-2:].isna().all()
    assert not model.residuals(genes=["empty", "rare"]).any(axis=None)
    assert model.corrected_counts()[-2:].nnz == 0
    assert not {"empty", "rare"} & set(model.variable_genes(10_000))
    assert "all_zero" in repr(model)
    assert METHODS[method](counts.astype(int), min_cells=4).genes.loc["rare", "status"] == "ok"


@every_method
def test_empty_cells_are_named(method):
    with pytest.raises(InputError, match=r"no counts in 2 cells: 'one', 'two'. Remove"):
        METHODS[method](cut_frame().assign(one=0, two=0))


@every_method
def test_logged_counts_are_refused_and_the_layer_is_named(method):
    adata = cut()
    adata.layers["raw"], adata.X = adata.X.astype(np.float32), adata.X.log1p()
    with pytest.raises(InputError, match=r"not a whole number.*layer='raw'"):
        METHODS[method](adata)
    assert_same(METHODS[method](adata, layer="raw"), fitted(method))


def test_poisson_genes_are_corrected():
    counts = cut_frame()
    counts.loc["even"] = 5 + np.arange(900) % 2
    model = nbfast.sctransform(counts)
    assert np.isinf(model.theta["even"])
    mu, residuals = (
        model.depth * np.exp(model.coefficients.loc["even", "Intercept"]),
        model.residuals().loc["even"],
    )
    expected = np.maximum(np.round(mu.median() + residuals * np.sqrt(mu.median())), 0)
    assert expected.mean() > 4
    np.testing.assert_array_equal(model.corrected_counts()[-1].toarray()[0], expected)


@every_method
def test_every_container_gives_the_same_bits(method):
    adata, frame, fit = cut(), cut_frame(), METHODS[method]
    for model in (
        fit(frame),
        fit(frame.T, gene_axis=1),
        fit(adata.X.toarray().astype(np.float32), gene_axis=1),
        fit(sp.csc_array(adata.X), gene_axis=1),
        fit(sp.coo_matrix(adata.X.T), gene_axis=0),
    ):
        assert_same(model, fitted(method))


@every_method
def test_inputs_and_the_model_are_independent(method):
    adata = cut()
    model = METHODS[method](adata, regressors=adata.obs[["x"]])
    before = model.residuals()
    assert (adata.X != cut().X).nnz == 0
    pd.testing.assert_frame_equal(adata.obs, cut().obs)
    adata.X.data[:], adata.X.indices[:] = 7, 0
    adata.obs.loc[:, "x"] = 0.0
    for table in (model.theta, model.coefficients, model.regressors, model.depth, model.residuals()):
        table.iloc[:] = 1
    pd.testing.assert_frame_equal(model.residuals(), before)


@every_method
def test_order_of_genes_and_cells(method):
    model, turned = fitted(method), METHODS[method](cut()[::-1, ::-1])
    np.testing.assert_allclose(turned.theta[::-1], model.theta, rtol=1e-7)
    np.testing.assert_allclose(turned.residuals().iloc[::-1, ::-1], model.residuals(), atol=1e-5)


@every_method
@pytest.mark.parametrize("threads", [1, 2])
def test_threads_and_blocks_change_no_bit(method, threads, monkeypatch):
    expected, corrected = fitted(method), fitted(method).corrected_counts()
    monkeypatch.setattr("nbfast.data.by_gene.ENTRIES_PER_BLOCK", 9_000)
    monkeypatch.setattr("nbfast.data.totals.ENTRIES_PER_PIECE", 5_000)
    monkeypatch.setattr("nbfast.cells.residuals.VALUES_PER_BLOCK", 20_000)
    monkeypatch.setattr("nbfast.cells.residuals.RESIDUALS_PER_PIECE", 20_000)
    model = METHODS[method](cut(), threads=threads)
    assert_same(model, expected)
    assert (model.corrected_counts() != corrected).nnz == 0


@pytest.mark.parametrize(
    ("method", "n_regressors", "batch"),
    [*(("mayer", n, False) for n in (1, 2, 3, 4)), ("v1", 1, True), ("v2", 1, False), ("v2", 1, True)],
)
def test_nodes_agree_with_every_cell(method, n_regressors, batch, monkeypatch):
    rng, n_cells = np.random.default_rng(n_regressors), 6000 if n_regressors < 3 else 40_000
    x = rng.uniform(-1.7, 1.7, (n_cells, n_regressors))
    mean = np.exp(rng.normal(-1.5, 1, (40, 1)) + rng.normal(0, 0.4, (40, n_regressors)) @ x.T)
    counts = pd.DataFrame(rng.poisson(mean * rng.gamma(2, 0.5, mean.shape)))
    counts.iloc[0] += 1
    options = {"regressors" if method == "mayer" else "latent_var": x} | (
        {"batch": np.arange(n_cells) % 2} if batch else {}
    )
    ladders = []
    monkeypatch.setattr(
        "nbfast.fitting.regression.node_ladder", lambda r: ladders.append(nodes.node_ladder(r)) or ladders[-1]
    )
    quick = METHODS[method](counts, **options)
    monkeypatch.setattr(nodes, "DEGREES", {})
    exact = METHODS[method](counts, **options)
    assert len(ladders[0]) > len(ladders[1]) == 1
    np.testing.assert_allclose(quick.theta, exact.theta, rtol=1e-4)
    np.testing.assert_allclose(quick.genes["residual_variance"], exact.genes["residual_variance"], rtol=1e-4)
    np.testing.assert_allclose(quick.residuals(), exact.residuals(), atol=1e-3)


def test_variable_genes():
    model = fitted("mayer")
    assert model.variable_genes(20).equals(model.genes["residual_variance"].nlargest(20).index)
    size = np.sqrt((model.residuals(genes=model.theta.notna(), dtype=float) ** 2).sum())
    assert set(model.variable_genes()) == set(size.index[size > size.mean() + size.std()])


def test_genes_by_name_or_mask():
    model, names = fitted("v2"), ["MALAT1", "B2M"]
    pd.testing.assert_frame_equal(model.residuals(genes=names), model.residuals()[names])
    pd.testing.assert_frame_equal(model.counts(names), cut().to_df()[names].astype(np.int32))
    assert list(model.residuals(genes="B2M")) == list(model.residuals(genes=model.theta.index == "B2M"))
    assert model.residuals(genes=[]).shape == (900, 0)


@every_method
def test_new_cells_in_another_gene_order(method):
    model, new = fitted(method), cut()[100:7:-3, ::-1]
    expected = model.residuals().loc[new.obs_names]
    pd.testing.assert_frame_equal(model.residuals(new), expected)
    pd.testing.assert_frame_equal(model.residuals(new.to_df().T), expected.T)
    np.testing.assert_array_equal(model.residuals(cut().X[100:7:-3]), expected)
    assert (model.corrected_counts(new) != model.corrected_counts()[100:7:-3]).nnz == 0


def test_new_cells_may_lack_only_unmodelled_genes():
    model, adata = fitted("v2"), cut()
    adata = adata[:30]
    is_needed = model.theta.notna().to_numpy() | adata.to_df().any().to_numpy()
    assert not is_needed.all()
    pd.testing.assert_frame_equal(model.residuals(adata[:, is_needed]), model.residuals()[:30])
    with pytest.raises(InputError, match="entry for 1 gene: 'B2M'"):
        model.residuals(adata[:, adata.var_names != "B2M"])


@every_method
def test_depth_never_comes_from_some_of_the_genes(method):
    model, some = fitted(method), fitted(method).variable_genes(50)
    for new, genes in ((cut()[:, some], some), (cut()[:, model.theta.notna().to_numpy()], None)):
        with pytest.raises(InputError, match=r"lack \d+ genes of the fit.*Depth"):
            model.residuals(new, genes=genes)
        given = model.residuals(new, model.regressors, genes=genes)
        pd.testing.assert_frame_equal(given, model.residuals(genes=genes))
    with pytest.raises(InputError, match="Depth"):
        model.corrected_counts(new)


@every_method
def test_depth_leaves_out_genes_that_the_fit_did_not_have(method):
    model, every = fitted(method), nbfast.datasets.pbmc()
    pd.testing.assert_frame_equal(model.residuals(every), model.residuals())
    with pytest.raises(InputError, match="one side has no gene names"):
        METHODS[method](cut().X, gene_axis=1).residuals(every.X)


@pytest.mark.parametrize("heading", ["hgnc_symbol", "Gene name"])
def test_genes_by_symbol(heading):
    adata = cut()
    adata.var = pd.DataFrame({heading: ["twice"] * 2 + list(adata.var_names[2:])}, "id " + adata.var_names)
    model, expected = nbfast.sctransform(adata), fitted("v2").residuals(genes=["MALAT1", "B2M"])
    found = model.residuals(genes=["MALAT1", "id B2M"])
    pd.testing.assert_frame_equal(found, expected.add_prefix("id "), check_names=False)
    assert list(model.counts("B2M")) == ["id B2M"]
    with pytest.raises(InputError, match="'twice' names several genes"):
        model.residuals(genes=["B2M", "twice"])


def test_new_regressors_by_obs_table_or_both():
    model, adata = with_covariates(), cut()
    new = adata[adata.obs["b"] == "q"].copy()
    expected, obs = model.residuals().loc[new.obs_names], new.obs.copy()
    assert model.batch == "b" and fitted("v2").batch is None
    pd.testing.assert_frame_equal(model.residuals(new), expected)
    pd.testing.assert_frame_equal(model.residuals(new.to_df(), adata.obs[::-1]), expected)
    new.obs["x"] = 0.0
    pd.testing.assert_frame_equal(model.residuals(new, obs["x"]), expected)


@pytest.mark.parametrize("bare", [list, np.array, pd.Series])
def test_new_regressors_without_names(bare):
    values = bare(cut().obs["x"].tolist())
    model = nbfast.regularized_nb(cut_frame(), extra_regressors=values)
    pd.testing.assert_frame_equal(model.residuals(cut_frame(), values), model.residuals())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"counts": cut_frame()}, "needs 'x', 'b' for the new cells"),
        ({"counts": cut(), "regressors": cut().obs.assign(b="r")}, "not fitted to: 'r'. It knows 'p', 'q'"),
        ({"counts": cut(), "regressors": cut().obs.assign(x="high")}, "'x' is not a finite number"),
        ({"counts": cut(), "regressors": cut().obs.assign(x=np.nan)}, "'x' has no value"),
        ({"counts": cut().X[:, :9], "regressors": cut().obs}, "no single entry"),
        ({"regressors": cut().obs}, "Pass their counts"),
        ({"genes": ["B2M", "b2m"]}, "not in the counts: 'b2m'"),
        ({"genes": 5}, "not in the counts: '5'"),
        ({"genes": [True, False]}, "a mask of 2"),
        ({"clip": 0}, "clip is 0"),
        ({"clip": "none"}, "clip is 'none'"),
        ({"dtype": int}, "dtype is"),
        ({"threads": 0}, "threads is 0"),
    ],
)
def test_residuals_refuse(options, message):
    with pytest.raises(InputError, match=message):
        with_covariates().residuals(**options)


@every_method
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"regressors": "depth"}, "regressors names 'depth'"),
        ({"regressors": ["x", "x"]}, "'x' is given twice"),
        ({"regressors": 3}, "regressors is 3"),
        ({"regressors": cut().obs[["x"]][1:]}, "1 cell only in the counts"),
        ({"regressors": cut().obs[["x"]].assign(y=1.1)}, "'y' is constant"),
        ({"regressors": cut().obs[["b"]].assign(c=lambda t: t["b"])}, "'c_q_vs_p' is constant, or follows"),
        ({"min_cells": 901}, "No gene can be modelled"),
        ({"min_cells": "3"}, "min_cells is '3'"),
        ({"layer": "counts"}, "no layer 'counts'"),
    ],
)
def test_fits_refuse(method, options, message):
    with pytest.raises(InputError, match=message):
        METHODS[method](cut(), **options)


@pytest.mark.parametrize("n", [0, 2.5, "all"])
def test_variable_genes_refuses(n):
    with pytest.raises(InputError, match="number of variable genes"):
        fitted("v2").variable_genes(n)


def test_over_2_to_the_31_entries_fit_and_their_dense_result_is_refused(monkeypatch):
    rng, (n_cells, n_genes) = np.random.default_rng(0), (200_000, 20_000)
    cells = np.repeat(np.arange(n_cells), 3)
    genes = (n_genes * rng.random(len(cells)) ** 2).astype(int)
    counts = sp.csr_matrix((rng.geometric(0.6, len(cells)), (cells, genes)), shape=(n_cells, n_genes))
    adata = anndata.AnnData(counts)
    monkeypatch.setattr(resources, "memory_limit", lambda: 8e9)
    model = nbfast.sctransform(adata)
    with pytest.raises(InputError, match=r"needs 16.0 GB.*variable_genes"):
        model.residuals()
    with pytest.raises(InputError, match=r"needs 16.0 GB.*subset=True"):
        nbfast.pp.sctransform(adata)
    last = model.theta.dropna().index[-3:]
    residuals = model.residuals(genes=last, dtype="float64")
    np.testing.assert_allclose(residuals.var(), model.genes["residual_variance"][last], rtol=1e-6)


@every_method
def test_pickles(method):
    assert_same(pickle.loads(pickle.dumps(fitted(method))), fitted(method))
