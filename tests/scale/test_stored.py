"""Counts on disk or in Dask give the answers of counts in memory."""

import re
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from small_data import simulated_bulk, stored

import nbfast
from nbfast.data.stored import Element

da = pytest.importorskip("dask.array")


def holding(adata, matrix, **more):
    return anndata.AnnData(matrix, adata.obs, adata.var, **more)


def read_lazily(adata, folder):
    if not hasattr(anndata.experimental, "read_elem_lazy"):
        pytest.skip("needs anndata 0.12")
    with h5py.File(stored(adata, folder / "a.h5ad")) as file:
        return holding(adata, anndata.experimental.read_elem_lazy(file["X"], chunks=(70, adata.n_vars)))


SOURCES = {
    "h5ad": lambda a, folder: str(stored(a, folder / "a.h5ad")),
    "zarr 2": lambda a, folder: stored(a, folder / "a.zarr", 2),
    "zarr 3": lambda a, folder: stored(a, folder / "a.zarr", 3),
    "dense h5ad": lambda a, folder: stored(holding(a, a.X.toarray()), folder / "a.h5ad"),
    "dense zarr": lambda a, folder: stored(holding(a, a.X.toarray()), folder / "a.zarr"),
    "csc": lambda a, folder: stored(holding(a, a.X.tocsc()), folder / "a.h5ad"),
    "backed": lambda a, folder: anndata.read_h5ad(stored(a, folder / "a.h5ad"), backed="r"),
    "backed for writing": lambda a, folder: anndata.read_h5ad(stored(a, folder / "a.h5ad"), backed="r+"),
    "sparse dask": lambda a, _: holding(a, da.from_array(a.X, chunks=(70, -1), asarray=False)),
    "sparse dask in tiles": lambda a, _: holding(a, da.from_array(a.X, chunks=(90, 110), asarray=False)),
    "dense dask in tiles": lambda a, _: holding(a, da.from_array(a.X.toarray(), chunks=(90, 110))),
    "read_elem_lazy": read_lazily,
}


def assert_same_model(found, expected):
    pd.testing.assert_frame_equal(found.genes, expected.genes, rtol=1e-9, check_index_type=False)
    np.testing.assert_allclose(np.asarray(found.residuals()), expected.residuals(), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_answers(kind, adata, in_memory, tmp_path):
    source = SOURCES[kind](adata, tmp_path)
    for method, expected in in_memory.items():
        assert_same_model(getattr(nbfast, method)(source), expected)
    for step in (
        lambda counts: nbfast.cell_qc(counts, min_genes=90),
        nbfast.cell_cycle,
        lambda counts: nbfast.pseudobulk(counts, "donor").counts,
    ):
        pd.testing.assert_frame_equal(step(source), step(adata), rtol=1e-9, check_index_type=False)


def test_a_layer(adata, in_memory, tmp_path):
    path = stored(holding(adata, adata.X / 3, layers={"raw": adata.X}), tmp_path / "a.h5ad")
    with pytest.raises(nbfast.InputError, match="layer='raw'"):
        nbfast.sctransform(path)
    for source in (path, anndata.read_h5ad(path, backed="r")):
        assert_same_model(nbfast.sctransform(source, layer="raw"), in_memory["sctransform"])


@pytest.mark.parametrize("kind", ["h5ad", "dense h5ad", "csc"])
def test_a_view_of_a_backed_file(kind, adata, tmp_path):
    backed = anndata.read_h5ad(SOURCES[kind](adata, tmp_path), backed="r")
    cells = (adata.obs["donor"] != "b").to_numpy() & (np.arange(adata.n_obs) > 100)
    for part in (np.s_[cells, :], np.s_[10:200, np.arange(250, 0, -1)]):
        assert_same_model(nbfast.sctransform(backed[part]), nbfast.sctransform(adata[part].copy()))


@pytest.mark.parametrize("kind", ["backed", "sparse dask"])
def test_pp_stores_a_lazy_layer(kind, adata, tmp_path):
    source, expected = SOURCES[kind](adata, tmp_path), adata.copy()
    for target in (source, expected):
        nbfast.pp.cell_qc(target, min_genes=90)
        nbfast.pp.cell_cycle(target)
        nbfast.pp.sctransform(target, n_top_genes=50, center=True)
    assert isinstance(source.layers["residuals"], da.Array)
    np.testing.assert_allclose(source.layers["residuals"].compute(), expected.layers["residuals"], atol=1e-6)
    pd.testing.assert_frame_equal(
        source.obs.astype(object), expected.obs.astype(object), check_index_type=False
    )
    pd.testing.assert_frame_equal(source.var, expected.var, check_index_type=False)


@pytest.mark.parametrize("solver", [None, "covariance_eigh"])
def test_the_manuals_recipes_give_exact_components(solver, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("nbfast.data.stored.ENTRIES_PER_CHUNK", 200_000)
    monkeypatch.setattr("nbfast.cells.residuals.VALUES_PER_LAZY_CHUNK", 10**6)
    page, made = (Path(__file__).parents[2] / "docs/scale.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], made)
    assert made["residuals"].numblocks[0] > 1
    found, dense = made["components"].scores, np.asarray(made["residuals"], float)
    if solver:
        scaled = anndata.AnnData(made["residuals"])
        pytest.importorskip("scanpy").pp.pca(scaled, svd_solver=solver)
        found = scaled.obsm["X_pca"]
    found = np.asarray(found, float)
    left, sizes, _ = np.linalg.svd(dense - dense.mean(axis=0), full_matrices=False)
    exact = (left * sizes)[:, : found.shape[1]]
    np.testing.assert_allclose(found.var(axis=0), exact.var(axis=0), rtol=1e-3)
    nearest = (np.argsort(cdist(x[:, :30], x[:, :30]))[:, 1:16] for x in (found, exact))
    assert np.mean([np.isin(a, b) for a, b in zip(*nearest, strict=True)]) >= 0.97


@pytest.mark.parametrize("clip", [None, 2])
@pytest.mark.parametrize("kind", ["h5ad", "csc", "backed", "sparse dask"])
def test_regressing_out_gives_the_bits_of_counts_in_memory(kind, clip, adata, tmp_path):
    source = SOURCES[kind](adata, tmp_path)
    model, expected = (nbfast.sctransform(x, regressors=["mito", "donor"]) for x in (source, adata))
    genes = expected.variable_genes(150)
    wanted = expected.residuals(genes=genes, clip=clip)
    assert wanted.corrwith(adata.obs["mito"]).abs().max() < 1e-5
    for found in (
        model.residuals(genes=genes, clip=clip),
        expected.residuals(source, genes=genes, clip=clip),
    ):
        np.testing.assert_array_equal(np.asarray(found), wanted)


def test_a_model_without_its_counts_regresses_out_at_its_own_clip(adata, tmp_path):
    nbfast.sctransform(SOURCES["sparse dask"](adata, tmp_path), regressors="mito").save(tmp_path / "m.h5ad")
    model = nbfast.load(tmp_path / "m.h5ad")
    np.testing.assert_array_equal(
        model.residuals(adata), nbfast.sctransform(adata, regressors="mito").residuals()
    )
    with pytest.raises(nbfast.InputError, match="leave clip at its default"):
        model.residuals(adata, clip=2)


def test_new_cells_on_disk_get_their_depth_from_the_fitted_genes(adata, tmp_path):
    model, path = nbfast.sctransform(adata[:, 50:]), stored(adata, tmp_path / "a.h5ad")
    np.testing.assert_array_equal(np.asarray(model.residuals(path)), model.residuals())


@pytest.mark.parametrize(
    ("step", "n_passes"),
    [
        (nbfast.sctransform, 1),
        (lambda path: nbfast.sctransform(path, regressors="mito").residuals(), 1),
        (nbfast.regularized_nb, 1),
        (nbfast.cell_qc, 1),
        (nbfast.cell_cycle, 2),
        (lambda path: nbfast.pseudobulk(path, "donor"), 1),
        (lambda path: nbfast.sctransform(path).residuals(), 1),
        (lambda path: nbfast.sctransform(path).residuals().compute(), 2),
    ],
)
def test_passes_over_the_file(step, n_passes, adata, tmp_path, monkeypatch):
    spans, read = [], Element.read
    monkeypatch.setattr(Element, "read", lambda self, *span: spans.append(span) or read(self, *span))
    step(stored(adata, tmp_path / "a.h5ad"))
    sizes = [stop - start for start, stop in spans]
    assert sum(sizes) == n_passes * adata.n_obs
    assert max(sizes) < adata.n_obs / 2


@pytest.mark.parametrize("kind", ["h5ad", "zarr 3"])
def test_a_saved_model_finds_its_counts(kind, adata, in_memory, tmp_path):
    nbfast.sctransform(SOURCES[kind](adata, tmp_path)).save(tmp_path / "model.h5ad")
    model, expected = nbfast.load(tmp_path / "model.h5ad"), in_memory["sctransform"]
    assert_same_model(model, expected)
    np.testing.assert_array_equal(model.corrected_counts().toarray(), expected.corrected_counts().toarray())


def test_counts_above_two_bytes_survive_the_scratch_files(adata, tmp_path):
    large = adata.copy()
    large.X.data[-1] = 70_000
    assert_same_model(nbfast.sctransform(stored(large, tmp_path / "a.h5ad")), nbfast.sctransform(large))


@pytest.mark.parametrize("n_empty", [0, 200])
def test_deseq_from_a_path(n_empty, tmp_path):
    counts, samples = simulated_bulk()
    counts.iloc[:n_empty] = 0
    names = (pd.DataFrame(index=axis.astype(object)) for axis in counts.T.axes)
    path = stored(anndata.AnnData(counts.T.to_numpy(), *names), tmp_path / "a.h5ad")
    found, expected = (nbfast.deseq(source, samples, "~ condition").results() for source in (path, counts))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-9, check_index_type=False)
