"""Transformed counts without a batch, their components, and their pictures."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from mixed_data import FOLDER
from small_data import simulated_bulk

import nbfast
from nbfast.bulk.transforms.views import without_effects
from nbfast.design.build import build_design


@pytest.fixture(scope="module")
def fit():
    counts, samples = simulated_bulk()
    samples["person"], samples["day"] = list("pqrs") * 3, samples["condition"] + " day"
    return nbfast.deseq(counts, samples, "~ person + condition", annotations={"g1": "First", "g2": "Second"})


@pytest.mark.parametrize("formula", ["~ batch + rin + group", "~ group"])
def test_removed_effects_are_limmas(formula):
    stored = pd.read_csv(FOLDER / "batches.csv.gz")
    values, samples = stored.filter(like="value.").T.to_numpy(copy=True), stored.iloc[:, :3]
    without_effects(values, ["batch", "rin"], build_design(formula, samples), samples)
    np.testing.assert_allclose(values, stored.filter(like="without.").T, atol=1e-12)


def test_what_would_take_the_design_with_it_is_not_removed(fit):
    with pytest.raises(nbfast.InputError, match="cannot be told from"):
        fit.vst(remove="day")


def test_components_are_those_of_the_most_variable_genes(fit):
    values, found = fit.vst(), fit.pca(3, n_top=100)
    top = values.loc[values.var(axis=1).nlargest(100).index].T
    variances, axes = np.linalg.eigh(top.cov())
    np.testing.assert_allclose(abs(found.scores), abs((top - top.mean()) @ axes[:, :-4:-1]), atol=1e-9)
    np.testing.assert_allclose(found.variance_ratio, variances[:-4:-1] / variances.sum())


def test_any_pair_of_components_is_drawn(fit):
    ax = nbfast.plot.pca(fit, pcs=(3, 1), ax=Figure().subplots())
    assert (ax.get_xlabel()[:3], ax.get_ylabel()[:3]) == ("PC3", "PC1")


def test_a_heatmap_names_its_genes(fit):
    figure = Figure()
    nbfast.plot.heatmap(fit, ["First", "g2", "g3"], ax=figure.subplots())
    texts = {text.get_text() for text in figure.findobj(lambda each: hasattr(each, "get_text"))}
    assert {"First", "Second", "g3"} < texts and "g4" not in texts


def test_counts_are_joined_by_person_and_split_by_a_second_factor(fit):
    heights = fit.normalized_counts().loc["g1"] + 0.5
    ax = nbfast.plot.gene_counts(fit, "First", ax=Figure().subplots())
    lines = [line.get_ydata() for line in ax.lines if line.get_linestyle() == "-"]
    np.testing.assert_allclose(lines, heights.to_numpy().reshape(3, 4).T)
    ax = nbfast.plot.gene_counts(fit, "g1", ["condition", "batch"], ax=Figure().subplots())
    assert [text.get_text() for text in ax.get_legend().texts] == ["x", "y"]


@pytest.fixture(scope="module")
def airway():
    """A tenth of the genes, and what PoiClaClu and glmpca make of them."""
    counts, samples = nbfast.datasets.airway()
    stored = pd.read_csv(FOLDER.parent / "views.csv", index_col=0)
    return nbfast.deseq(counts[::10], samples, "~ dex", size_factors=stored["size"]), stored


def test_poisson_distances_are_poiclaclus(airway):
    fit, stored = airway
    np.testing.assert_allclose(fit.distances("poisson"), stored.filter(like="distance"), 1e-8, 1e-6)


def test_glm_components_are_glmpcas(airway):
    fit, stored = airway
    found = fit.glm_pca()
    np.testing.assert_allclose(abs(found.scores), abs(stored[["dim1", "dim2"]]), atol=0.05)  # of up to 105
    assert 0.5 < found.variance_ratio.sum() < 1
    ax = nbfast.plot.pca(found, fit.samples["dex"], ax=Figure().subplots())
    np.testing.assert_allclose(ax.collections[0].get_offsets(), found.scores)


def test_the_map_of_euclidean_distances_is_the_pca_of_all_genes(fit):
    scores = fit.pca(12, n_top=None).scores.to_numpy()
    np.testing.assert_allclose(fit.distances(), np.linalg.norm(scores[:, None] - scores, axis=2), atol=1e-6)
    ax = nbfast.plot.mds(fit, ax=Figure().subplots())
    np.testing.assert_allclose(abs(ax.collections[0].get_offsets()), abs(scores[:, :2]), atol=1e-6)


def test_poisson_distances_need_the_counts(fit):
    with pytest.raises(nbfast.InputError, match="Give a fit from deseq"):
        nbfast.plot.distances(fit.vst(), method="poisson")
