import subprocess
import sys
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from picture_data import AWKWARD, awkward_fit, drawn_points, experiment, legend_labels, new_axes
from scipy.spatial.distance import cdist

import nbfast
from nbfast import InputError, plot
from nbfast.plot.canvas import BLUE, MOST_POINTS, RED, SLATE, points


@pytest.fixture(scope="module")
def fit():
    return nbfast.deseq(*experiment(700), "~ group")


def test_import_leaves_matplotlib_alone_and_drawing_leaves_its_settings():
    code = """
import sys, nbfast.plot, nbfast.report
assert "matplotlib" not in sys.modules
import matplotlib
matplotlib.use("svg")
before = dict(matplotlib.rcParams)
fit = nbfast.deseq(*nbfast.datasets.pasilla(), "~ condition")
nbfast.report.bulk_report(fit, [fit.results()])
assert "matplotlib.pyplot" not in sys.modules
assert nbfast.plot.pca(fit).collections
assert dict(matplotlib.rcParams) == before
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_ma_shows_every_expressed_gene_and_colours_the_calls(fit):
    table, ax = fit.results(), new_axes()
    assert plot.ma(table, ax=ax) is ax
    drawn = drawn_points(ax)
    assert sorted(drawn[:, 0]) == sorted(table["baseMean"][table["baseMean"] > 0])
    assert np.abs(drawn[:, 1]).max() < ax.get_ylim()[1]
    assert len(drawn_points(ax, RED)) == table.summary().up >= 20
    assert len(drawn_points(ax, BLUE)) == table.summary().down


def test_volcano_puts_p_of_zero_on_top(fit):
    table = fit.results()
    table.loc["g100", ["pvalue", "padj"]] = 0.0
    ax = plot.volcano(table, ax=new_axes())
    drawn = drawn_points(ax)
    assert len(drawn) == table["pvalue"].count()
    x, y = drawn[drawn[:, 1].argmax()]
    assert x == table.loc["g100", "log2FoldChange"] and y < ax.get_ylim()[1]
    assert ax.texts[0].get_text() == "g100"


def test_volcano_labels_do_not_cover_each_other(fit):
    ax = plot.volcano(fit.results(), n_labels=15, ax=new_axes())
    ax.figure.canvas.draw()
    boxes = [Text.get_window_extent(text) for text in ax.texts]
    assert len(boxes) == 15
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_volcano_prefers_symbols_and_falls_back_on_ids(fit):
    table = fit.results().sort_values("pvalue").assign(**{"Gene Name": None})
    table.iloc[0, -1] = "Top"
    labels = [text.get_text() for text in plot.volcano(table, n_labels=2, ax=new_axes()).texts]
    assert labels == ["Top", table.index[1]]


@pytest.mark.parametrize("draw", [plot.ma, plot.volcano, plot.pvalues])
def test_tables_without_calls_rows_or_attrs(fit, draw):
    for table in (
        pd.DataFrame(fit.results().to_dict()).assign(padj=1.0),
        fit.results()[-1:],
        fit.results()[:0],
    ):
        ax = draw(table, ax=new_axes(), **({} if table.attrs or draw is plot.pvalues else {"alpha": 0.1}))
        ax.figure.canvas.draw()
        assert not any(len(line.get_xdata()) for line in ax.lines if line.get_color() == RED)
    with pytest.raises(InputError, match="baseMean"):
        draw(fit, ax=new_axes())


def test_a_likelihood_ratio_test_has_no_direction():
    table = nbfast.deseq(*experiment(), "~ group", reduced="~ 1").results()
    labels = legend_labels(plot.ma(table, ax=new_axes()))
    assert labels == [f"significant ({(table['padj'] < 0.1).sum()})", "not significant"]


def test_histogram_separates_filtered_genes(fit):
    table = fit.results(independent_filtering=False)
    table.loc["g100":"g149", "padj"] = np.nan
    tested, every = (patch.get_data().values for patch in plot.pvalues(table, ax=new_axes()).patches)
    assert (tested.sum(), every.sum()) == (649, 699)
    assert every[0] == (table["pvalue"] < 0.025).sum()


def test_dispersions_shows_the_final_values_and_the_trend(fit):
    ax, table = plot.dispersions(fit, ax=new_axes()), fit.dispersions
    assert sorted(drawn_points(ax, SLATE)[:, 1]) == sorted(table["final"][~table["outlier"]].dropna())
    (curve,) = (line for line in ax.lines if line.get_color() == "black")
    np.testing.assert_allclose(curve.get_ydata(), fit.trend(curve.get_xdata()))


def test_pca_is_that_of_the_500_most_variable_genes(fit):
    table = fit.vst()
    top = table.loc[table.var(axis=1).nlargest(500).index]
    variances, directions = np.linalg.eigh(np.cov(top))
    expected = (top.T - top.T.mean()).to_numpy() @ directions[:, [-1, -2]]
    groups = fit.samples["group"][::-1]
    for data, color in (
        (fit, None),
        (fit, "group"),
        (table, groups),
        (table.T, groups),
        (table, list("AAABBB")),
    ):
        ax = plot.pca(data, color, ax=new_axes())
        np.testing.assert_allclose(np.abs(ax.collections[0].get_offsets()), np.abs(expected), atol=1e-8)
        assert f"{variances[-1] / variances.sum():.0%}" in ax.get_xlabel()
        assert legend_labels(ax)[-2:] == ["A", "B"]
        assert (ax.collections[0].get_facecolors()[:, 0] == 0).tolist() == [True] * 3 + [False] * 3


def test_pca_shows_a_number_on_a_scale_and_names_missing_groups():
    table = nbfast.vst(experiment(n_per_group=6)[0])
    assert plot.pca(table, np.arange(12.0), ax=new_axes()).collections[0].get_clim() == (0, 11)
    assert legend_labels(plot.pca(table, [None, "x"] * 6, ax=new_axes())) == ["x", "missing"]


def test_distances_are_euclidean_and_labelled_in_their_order(fit):
    ax = plot.distances(fit, ax=new_axes())
    names = [label.get_text() for label in ax.get_yticklabels()]
    values = fit.vst()[names].T
    np.testing.assert_allclose(ax.images[0].get_array().filled(0), cdist(values, values))
    assert "".join(fit.samples["group"][names]) in ("AAABBB", "BBBAAA")


def test_gene_counts_by_id_or_symbol_with_samples_in_rows():
    fit = awkward_fit()
    for gene in ("g7", "Sym7"):
        drawn = drawn_points(plot.gene_counts(fit, gene, ax=new_axes()))
        np.testing.assert_allclose(drawn[:, 1], fit.normalized_counts()["g7"] + 0.5)
        assert drawn[:, 0].round().tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.filterwarnings("ignore:Glyph")
def test_names_are_not_formulas():
    fit = awkward_fit()
    axes = [
        plot.pca(fit, AWKWARD, ax=new_axes()),
        plot.distances(fit, AWKWARD, ax=new_axes()),
        plot.gene_counts(fit, AWKWARD[2], AWKWARD, ax=new_axes()),
        plot.volcano(fit.results().iloc[:6], ax=new_axes()),
    ]
    for ax in axes:
        ax.figure.canvas.draw()  # As a formula, one of the names would raise.
        assert r"\$\x\$" in [text.get_text() for text in ax.figure.findobj(Text)]
    assert "_under" in legend_labels(axes[0])


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda fit, ax: plot.gene_counts(fit, "nope", ax=ax), "not in the counts: 'nope'"),
        (lambda fit, ax: plot.gene_counts(fit, "g1", "nope", ax=ax), "column of the sample sheet: 'group'"),
        (lambda fit, ax: plot.pca(fit.vst(), "group", ax=ax), "no sample sheet"),
        (lambda fit, ax: plot.pca(fit, [1, 2], ax=ax), "2 values for 6 samples"),
        (lambda fit, ax: plot.distances(fit.results(), ax=ax), "finite numbers"),
        (lambda fit, ax: plot.dispersions(fit, ax=[ax, ax]), "needs 1"),
    ],
)
def test_bad_input(fit, draw, message):
    with pytest.raises(InputError, match=message):
        draw(fit, new_axes())


def test_a_million_points_are_thinned_without_losing_a_stray():
    x, y = np.random.default_rng(0).normal(size=(2, 1_000_000))
    x[12_345] = 20
    drawn = points(new_axes(), x, y, BLUE).get_xdata()
    assert len(drawn) < MOST_POINTS and drawn.max() == 20


def test_check_shows_every_sample_and_shuffle_and_names_the_outlier():
    counts, samples = experiment(n_per_group=4)
    counts["s2"] = counts["s2"].to_numpy()[::-1]
    check = nbfast.deseq(counts, samples, "~ group").check(shuffles=5)
    axes = new_axes(3)
    axes[0].figure.set_layout_engine("constrained")
    plot.check(check, ax=axes)[0].figure.canvas.draw()
    assert [len(drawn_points(ax)) for ax in axes] == [8, 8, 5]
    assert drawn_points(axes[0], "black")[0, 1] == check.samples.at["s2", "distance"]
    assert [text.get_text() for text in axes[0].texts] == ["s2"]
    assert min(ax.get_position().width for ax in axes) > 0.2
