"""Regressing out, as Seurat's vars.to.regress does."""

import numpy as np
import pandas as pd
import pytest
from cell_cut import cut, from_r, least_squares_residuals

import nbfast
from nbfast import InputError, pp

SEURAT_CLIP = 30**0.5


def with_share(adata):
    """A regressor that a few genes follow closely, as the mitochondrial ones do their own share."""
    counts = adata.to_df()
    adata.obs["share"] = counts[["MALAT1", "B2M"]].sum(axis=1) / counts.sum(axis=1)
    return adata


@pytest.mark.parametrize("flavor", ["v1", "v2"])
@pytest.mark.parametrize(("name", "clip"), [("default", None), ("seurat", SEURAT_CLIP)])
def test_matches_rs_lm_on_rs_residuals(flavor, name, clip):
    r = from_r(f"{flavor}_regressed_{name}")
    model = nbfast.sctransform(cut(), flavor=flavor, regressors=["x", "f"])
    np.testing.assert_allclose(model.residuals(genes=r.index, clip=clip).T[r.columns], r, atol=2e-5)


def test_a_gene_no_longer_follows_what_is_regressed_out():
    adata = with_share(cut())
    latent, removed = (
        nbfast.sctransform(adata, **{argument: "share"}).residuals()["MALAT1"].corr(adata.obs["share"])
        for argument in ("latent_var", "regressors")
    )
    assert latent > 0.4 and abs(removed) < 1e-6


@pytest.mark.parametrize("clip", [None, 2, np.inf])
@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["f", "x", "b"], {}),
        (["f"], {"batch": "b"}),
        (["b", "x"], {"batch": "b", "latent_var": "x"}),
        (["log_umi", "genes"], {"flavor": "v1"}),
    ],
)
def test_is_least_squares_on_the_clipped_residuals(names, options, clip):
    plain, model = (nbfast.sctransform(cut(), regressors=given, **options) for given in (None, names))
    assert sorted(model.regressed_out) == sorted(names) and plain.regressed_out == []
    expected = least_squares_residuals(plain.residuals(clip=clip, dtype=float), model.regressors[names])
    np.testing.assert_allclose(model.residuals(clip=clip, dtype=float), expected, atol=1e-10)
    np.testing.assert_allclose(model.residuals(cut()[:5], clip=clip, dtype=float), expected[:5], atol=1e-10)


def test_variable_genes_and_corrected_counts_come_first():
    plain, model = (nbfast.sctransform(with_share(cut()), regressors=given) for given in (None, "share"))
    pd.testing.assert_frame_equal(model.genes, plain.genes, check_exact=True)
    pd.testing.assert_frame_equal(model.coefficients, plain.coefficients, check_exact=True)
    assert (model.corrected_counts() != plain.corrected_counts()).nnz == 0
    assert (model.corrected_counts(cut()) != plain.corrected_counts()).nnz == 0
    assert "regressing out 'share'" in repr(model)


@pytest.mark.parametrize("clip", [None, 3])
def test_new_cells_get_the_fitted_cells_coefficients(clip):
    adata = with_share(cut())
    old, new = adata[:600], adata[600:][adata.obs["f"][600:] != "u"]
    plain, model = (nbfast.sctransform(old, regressors=given) for given in (None, ["share", "f"]))
    design = pd.get_dummies(adata.obs[["share", "f"]], dtype=float)
    beta = np.linalg.lstsq(design[:600], plain.residuals(clip=clip, dtype=float), rcond=None)[0]
    expected = plain.residuals(new, clip=clip, dtype=float) - design.loc[new.obs_names].to_numpy() @ beta
    np.testing.assert_allclose(model.residuals(new, clip=clip, dtype=float), expected, atol=1e-10)


@pytest.mark.parametrize("clip", [None, 3])
def test_threads_blocks_chosen_genes_and_saving_change_no_bit(clip, monkeypatch, tmp_path):
    def residuals(model, **options):
        return model.residuals(clip=clip, dtype=float, **options)

    expected = residuals(nbfast.sctransform(cut(), regressors=["x", "f"], threads=1))
    monkeypatch.setattr("nbfast.data.by_gene.ENTRIES_PER_BLOCK", 9_000)
    monkeypatch.setattr("nbfast.cells.residuals.VALUES_PER_BLOCK", 20_000)
    monkeypatch.setattr("nbfast.cells.residuals.RESIDUALS_PER_PIECE", 2_000)
    nbfast.sctransform(cut(), regressors=["x", "f"], threads=3).save(tmp_path / "model.h5ad")
    model, some = nbfast.load(tmp_path / "model.h5ad"), ["MALAT1", expected.columns[0], "B2M", "MALAT1"]
    np.testing.assert_array_equal(residuals(model, threads=3), expected)
    np.testing.assert_array_equal(residuals(model, genes=some), expected[some])
    assert residuals(model, genes=[]).shape == (900, 0)


def test_seurats_order_is_clip_then_regress():
    adata = pp.sctransform(cut(), regressors="x", clip="seurat", subset=True, n_top_genes=50, copy=True)
    plain = pp.sctransform(cut(), clip="seurat", subset=True, n_top_genes=50, copy=True)
    expected = least_squares_residuals(plain.layers["residuals"], adata.obs[["x"]])
    np.testing.assert_allclose(adata.layers["residuals"], expected, atol=1e-5)
    assert adata.uns["residuals"]["regressed_out"] == ["x"] and adata.uns["residuals"]["center"]


def test_two_columns_of_one_name_are_refused():
    with pytest.raises(InputError, match="'x' is given twice"):
        nbfast.sctransform(cut(), latent_var="x", regressors=cut().obs["x"] ** 2)
