"""model.pca against LAPACK on the dense residuals, by both of its routes."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree
from small_data import stored

import nbfast
from nbfast import InputError
from nbfast.cells import components, zeros

MODELS = {
    "v2": lambda cells: nbfast.sctransform(cells),
    "v1": lambda cells: nbfast.sctransform(cells, flavor="v1"),
    "batch": lambda cells: nbfast.sctransform(cells, batch="condition"),
    "regressed": lambda cells: nbfast.sctransform(cells, regressors=["donor", "noise"]),
    "mayer": lambda cells: nbfast.regularized_nb(cells, extra_regressors="condition"),
    "no numbers": lambda cells: nbfast.regularized_nb(cells, "condition"),
}


@pytest.fixture(scope="module")
def cells():
    cells = nbfast.datasets.kang_bcells()[:, ::3].copy()
    cells.obs["noise"] = np.random.default_rng(0).standard_t(5, cells.n_obs)
    return cells


@pytest.fixture(params=["dense", "thin"])
def route(request, monkeypatch):
    """Make few cells take several pieces and tasks, and make sure of the route."""
    monkeypatch.setattr(zeros, "FEWEST_CELLS", 0 if request.param == "thin" else 10**9)
    monkeypatch.setattr("nbfast.cells.gram.CELLS_PER_PIECE", 150)
    monkeypatch.setattr("nbfast.cells.gram.FEWEST_CELLS", 150)

    def thin_zeros(recipe):
        found = zeros.thin_zeros(recipe)
        assert (found is not None) == (request.param == "thin")
        return found

    monkeypatch.setattr(components, "thin_zeros", thin_zeros)


def assert_exact(found, residuals):
    centred = residuals.to_numpy() - residuals.to_numpy().mean(axis=0)
    left, singular, _ = np.linalg.svd(centred, full_matrices=False)
    n = len(found.variance)
    np.testing.assert_allclose(found.variance, singular[:n] ** 2 / (len(centred) - 1), rtol=1e-4)
    np.testing.assert_allclose(found.variance_ratio, singular[:n] ** 2 / (singular**2).sum(), rtol=1e-3)
    assert np.sqrt(np.mean((found.scores - centred @ found.loadings.to_numpy()).to_numpy() ** 2)) < 1e-3
    np.testing.assert_allclose(found.loadings.T @ found.loadings, np.eye(n), atol=1e-6)
    ours, theirs = (KDTree(x).query(x, 16)[1] for x in (found.scores, left[:, :n] * singular[:n]))
    assert np.mean([len(set(a) & set(b)) - 1 for a, b in zip(ours, theirs, strict=True)]) >= 0.99 * 15


@pytest.mark.parametrize("name", MODELS)
def test_against_lapack(name, cells, route):
    model = MODELS[name](cells)
    genes, clip = model.variable_genes(450), "seurat" if name in ("v1", "regressed") else None
    found = model.pca(30, genes=genes, clip=clip)
    assert found.loadings.index.equals(genes) and found.scores.index.equals(cells.obs_names)
    assert_exact(found, model.residuals(genes=genes, clip=clip, dtype="float64"))
    np.testing.assert_allclose(found.project(cells[40:90]), found.scores[40:90], atol=0.02)


def test_genes_without_a_fit(cells, route):
    model = nbfast.regularized_nb(cells[:, :300], min_cells=30)
    failed = np.flatnonzero(model.theta.notna())[0]
    model.state.parameters.beta[failed], model.state.parameters.log_moments[failed] = np.nan, (0.1, 0.05)
    found = model.pca(20, genes=model.theta.index)
    assert_exact(found, model.residuals(dtype="float64"))
    assert (
        found.loadings[model.theta.isna()].abs().max().max() < 1e-6 < found.loadings.iloc[failed].abs().max()
    )


def test_threads_storage_and_order(cells, route, tmp_path):
    da = pytest.importorskip("dask.array")

    def scores(source, **options):
        model = nbfast.sctransform(source)
        return model.pca(8, genes=model.variable_genes(200), **options).scores.loc[cells.obs_names]

    expected, lazy = scores(cells, threads=1), cells.copy()
    pd.testing.assert_frame_equal(scores(cells, threads=2), expected, check_exact=True)
    lazy.X = da.from_array(cells.X.toarray(), (500, -1))
    for source in (stored(cells, tmp_path / "a.h5ad"), lazy, cells[::-1, ::-1].copy()):
        np.testing.assert_allclose(scores(source), expected, atol=2e-3)


def test_many_regressors_are_not_forced_into_a_thin_form(cells, monkeypatch):
    monkeypatch.setattr(zeros, "FEWEST_CELLS", 0)
    noise = pd.DataFrame(np.random.default_rng(0).standard_t(3, (cells.n_obs, 9)), cells.obs_names)
    model = nbfast.regularized_nb(cells[:, :900], noise)
    assert_exact(model.pca(10), model.residuals(genes=model.variable_genes(3000), dtype="float64"))


def test_as_many_components_as_there_are(cells):
    model = nbfast.sctransform(cells[:25])
    assert model.pca(24).variance_ratio.sum() == pytest.approx(1, abs=1e-5)
    assert model.pca(1, genes=model.variable_genes(1)).loadings.iloc[0, 0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_comps": 0}, "n_comps is 0"),
        ({"n_comps": 60}, "have only 59 components"),
        ({"n_comps": 1, "genes": ["NOC2L", "NOC2L"]}, "twice"),
        ({"clip": "Seurat 5"}, "Use 'seurat'"),
    ],
)
def test_refusals(cells, options, message):
    with pytest.raises(InputError, match=message):
        nbfast.sctransform(cells[:60]).pca(**options)
