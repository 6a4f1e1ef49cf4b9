import anndata
import numpy as np
import pandas as pd
import pytest
from cell_cut import cut, qc_metrics

import nbfast
from nbfast import InputError, pp

both_methods = pytest.mark.parametrize("name", ["regularized_nb", "sctransform"])


@both_methods
def test_in_place(name):
    adata, model = cut(), getattr(nbfast, name)(cut())
    assert getattr(pp, name)(adata, n_top_genes=50) is None
    assert (adata.X != cut().X).nnz == 0
    assert adata.layers["residuals"].dtype == np.float32
    assert adata.layers["residuals"].flags.writeable
    np.testing.assert_array_equal(adata.layers["residuals"], model.residuals())
    np.testing.assert_array_equal(adata.var["theta"], model.theta)
    ranked = adata.var.query("highly_variable").sort_values("highly_variable_rank")
    assert ranked.index.equals(model.variable_genes(50))
    assert adata.uns["residuals"]["regressors"] == list(model.regressors)


@both_methods
def test_copy_and_not_in_place_change_nothing(name):
    adata = cut()
    copied = getattr(pp, name)(adata, copy=True, subset=True, n_top_genes=40, key_added="r")
    model = getattr(pp, name)(adata, inplace=False)
    assert repr(adata) == repr(cut())
    assert set(copied.var_names) == set(model.variable_genes(40))
    np.testing.assert_array_equal(copied.layers["r"], model.residuals(genes=copied.var_names))


def test_mayer_marks_the_papers_variable_genes():
    adata = pp.regularized_nb(cut(), copy=True, subset=True)
    assert set(adata.var_names) == set(nbfast.regularized_nb(cut()).variable_genes())


def test_seurats_settings():
    adata = pp.sctransform(cut(), clip="seurat", center=True, copy=True)
    clipped = nbfast.sctransform(cut()).residuals(dtype="float64").clip(-(30**0.5), 30**0.5)
    np.testing.assert_allclose(adata.layers["residuals"], clipped - clipped.mean(), atol=1e-5)


def test_counts_in_a_layer():
    adata = cut()
    adata.layers["counts"], adata.X = adata.X, adata.X.log1p()
    pp.sctransform(adata, layer="counts")
    np.testing.assert_array_equal(adata.layers["residuals"], nbfast.sctransform(cut()).residuals())


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
@pytest.mark.parametrize("name", pp.__all__)
def test_a_view_is_changed_and_its_parent_is_not(name):
    parent = nbfast.datasets.pbmc()
    before, view = repr(parent), parent[:200]
    expected = getattr(pp, name)(view, copy=True)
    getattr(pp, name)(view)
    assert repr(parent) == before
    assert repr(view) == repr(expected) != repr(parent[:200].copy())


def test_qc_marks_or_drops_cells():
    adata, metrics = nbfast.datasets.pbmc(), qc_metrics()
    table = pp.cell_qc(adata, metrics, run="library", inplace=False)
    marked = pp.cell_qc(adata, metrics, run="library", copy=True)
    assert list(adata.obs) == ["celltype"]
    np.testing.assert_array_equal(marked.obs["qc_failed_rule"], table["failed_rule"])
    pp.cell_qc(adata, metrics, run="library", subset=True)
    assert adata.obs_names.equals(table.index[table["keep"]])
    assert list(nbfast.regularized_nb(adata).regressors) == ["umis_per_gene", "reads"]


def whole_workflow(adata):
    pp.cell_qc(adata, qc_metrics(), min_genes=500, subset=True)
    pp.cell_cycle(adata)
    pp.regularized_nb(adata, extra_regressors="cell_cycle", key_added="mayer")
    pp.sctransform(adata, n_top_genes=500, subset=True)


def test_writes_and_runs_again(tmp_path):
    adata = nbfast.datasets.pbmc()
    # Some versions of anndata do not write the string type of pandas 3, so pp must not bring it in.
    adata.obs, adata.var = (pd.DataFrame(index=t.index.astype(object)) for t in (adata.obs, adata.var))
    whole_workflow(adata)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    read = anndata.read_h5ad(tmp_path / "cells.h5ad")
    np.testing.assert_array_equal(read.layers["residuals"], adata.layers["residuals"])
    for again in (read, adata):
        pp.sctransform(again, flavor="v1", n_top_genes=100)
        assert again.uns["residuals"]["method"] == "sctransform v1"
        assert again.var["highly_variable"].sum() == 100
    pd.testing.assert_series_equal(read.var["theta"], adata.var["theta"], check_index_type=False)


def test_scanpys_pca_separates_cell_types():
    scanpy, adata = pytest.importorskip("scanpy"), nbfast.datasets.pbmc()
    pp.sctransform(adata, n_top_genes=300)
    scanpy.pp.pca(adata, 5, layer="residuals")
    assert (adata.varm["PCs"].any(axis=1) == adata.var["highly_variable"]).all()
    is_monocyte = adata.obs["celltype"].str.contains("Monocytes").to_numpy(bool)
    assert abs(np.corrcoef(adata.obsm["X_pca"][:, 0], is_monocyte)[0, 1]) > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"copy": True, "inplace": False}, "Choose one"),
        ({"key_added": "counts"}, "would be lost"),
        ({"key_added": "counts", "layer": "counts"}, "would be lost"),
        ({"clip": "scanpy"}, "clip is 'scanpy'"),
        ({"n_top_genes": 0}, "number of variable genes"),
        ({"n_top_genes": "all", "subset": True}, "number of variable genes"),
    ],
)
def test_refuses_and_leaves_no_trace(options, message):
    adata = cut()
    adata.layers["counts"] = adata.X
    before = repr(adata)
    with pytest.raises(InputError, match=message):
        pp.sctransform(adata, **options)
    assert repr(adata) == before


def test_takes_only_anndata():
    with pytest.raises(InputError, match="not a DataFrame"):
        pp.cell_qc(cut().to_df())


@both_methods
def test_components_are_where_scanpy_puts_them(name, tmp_path):
    import scanpy as sc

    adata = getattr(pp, name)(cut(), n_top_genes=200, n_pcs=10, clip="seurat", copy=True)
    theirs = sc.pp.pca(adata, 10, layer="residuals", svd_solver="full", copy=True)
    signs = np.sign((adata.varm["PCs"] * theirs.varm["PCs"]).sum(axis=0))
    np.testing.assert_allclose(adata.obsm["X_pca"], theirs.obsm["X_pca"] * signs, atol=0.01)
    np.testing.assert_allclose(adata.varm["PCs"], theirs.varm["PCs"] * signs, atol=1e-3)
    np.testing.assert_allclose(
        adata.uns["pca"]["variance_ratio"], theirs.uns["pca"]["variance_ratio"], rtol=1e-4
    )
    adata.write_h5ad(tmp_path / "a.h5ad")
    assert "X_pca" not in getattr(pp, name)(cut(), n_pcs=None, copy=True).obsm
    assert getattr(pp, name)(cut(), n_top_genes=7, subset=True, copy=True).varm["PCs"].shape == (7, 7)


def test_components_and_layers_of_the_users_are_not_lost():
    adata = cut()
    adata.obsm["X_pca"] = mine = np.ones((adata.n_obs, 2))
    for _ in range(2):
        pp.sctransform(adata, corrected=True)
    assert set(adata.obsm) == {"X_pca", "X_pca_before"} and np.array_equal(adata.obsm["X_pca_before"], mine)
    other = cut()
    other.layers["log_corrected"] = other.X
    with pytest.raises(InputError, match="would be lost"):
        pp.sctransform(other, corrected=True)


def test_markers_have_the_fold_changes_of_the_counts():
    import scanpy as sc

    adata = nbfast.datasets.pbmc()
    pp.sctransform(adata, corrected=True, n_pcs=None)
    np.testing.assert_allclose(
        adata.layers["log_corrected"].expm1().toarray(),
        nbfast.sctransform(adata).corrected_counts().toarray(),
        rtol=1e-5,
    )
    sc.tl.rank_genes_groups(adata, "celltype", groups=["B"], layer="log_corrected")
    changes = sc.get.rank_genes_groups_df(adata, "B").set_index("names")["logfoldchanges"]
    assert (
        changes.notna().all()
        and 5 < changes["CD79A"] < 10
        and changes["CD3D"] < -2
        and abs(changes["RPL13"]) < 1
    )
