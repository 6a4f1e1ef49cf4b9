import numpy as np
import pytest
from picture_data import cell_metrics, drawn_points, legend_labels, new_axes, umi_counts, write_cells

import nbfast
from nbfast import InputError, plot
from nbfast.plot.canvas import BLUE, GREY, RED
from nbfast.plot.models import variable_mask

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")  # A run is named in Japanese.


@pytest.fixture(scope="module")
def model():
    return nbfast.regularized_nb(umi_counts())


def test_each_run_has_its_own_cut_offs():
    metrics = cell_metrics()
    axes = plot.qc(nbfast.cell_qc(metrics=metrics, run="run", min_genes=700), ax=new_axes(8))
    logs = np.log10(metrics["reads"][metrics["genes"] >= 700])
    by_run = logs.groupby(metrics["run"])
    for bars, side in zip(axes[2].collections, (-3, 3), strict=True):
        drawn = [segment[0, 1] for segment in bars.get_segments()]
        np.testing.assert_allclose(drawn, 10 ** (by_run.mean() + side * by_run.std()))
    n_failed = (abs(logs - by_run.transform("mean")) > 3 * by_run.transform("std")).sum()
    assert len(drawn_points(axes[2], RED)) == n_failed > 0
    assert len(axes[1].collections) == 1  # A high alignment rate is never a fault.
    assert len(drawn_points(axes[0], RED)) == (metrics["genes"] < 700).sum() > 0
    axes[0].figure.canvas.draw()


def test_the_limits_that_were_chosen_are_drawn_and_named():
    qc = nbfast.cell_qc(metrics=cell_metrics(), run="run")
    ax, limits = plot.qc(qc, ax=new_axes(8))[0], qc.groupby("run")["min_genes"].first()
    assert [segment[0, 1] for segment in ax.collections[0].get_segments()] == limits.tolist()
    assert f"under {limits.min()} to {limits.max()}" in ax.get_title("left")


def test_one_run_and_skipped_rules():
    metrics = cell_metrics()[["umis", "genes"]]
    axes = plot.qc(nbfast.cell_qc(metrics=metrics, min_genes=700), ax=new_axes(8))
    assert [i + 1 for i, ax in enumerate(axes) if "skipped" in ax.get_title("left")] == [2, 3, 5, 6]
    assert "'reads'" in axes[5].texts[0].get_text()
    every, failed = (patch.get_data().values.sum() for patch in axes[0].patches)
    assert (every, failed) == (len(metrics), (metrics["genes"] < 700).sum())
    assert axes[0].lines[0].get_xdata()[0] == 700
    low, high = (line.get_xydata() for line in axes[6].lines[2:])
    for color, is_inside in ((BLUE, True), (RED, False)):
        x, y = drawn_points(axes[6], color).T
        assert len(x) and (((y > np.interp(x, *low.T)) & (y < np.interp(x, *high.T))) == is_inside).all()


@pytest.mark.parametrize("run", [None, "run"])
def test_no_cell_passes_or_every_cell_is_the_same(run):
    metrics = cell_metrics()
    metrics.iloc[0, metrics.columns.get_loc("genes")] = 0
    axes = plot.qc(nbfast.cell_qc(metrics=metrics, run=run, min_genes=1e6), ax=new_axes(8))
    axes[0].figure.canvas.draw()
    assert "Too few cells" in axes[3].texts[0].get_text()
    axes = plot.qc(nbfast.cell_qc(metrics=metrics.assign(umis=5000, genes=900), run=run), ax=new_axes(8))
    axes[0].figure.canvas.draw()
    assert "0 fail" in axes[6].get_title("left")


def test_a_filtered_qc_table_is_refused_for_its_cut_offs_would_be_wrong():
    qc = nbfast.cell_qc(metrics=cell_metrics())
    for table in (qc[qc["keep"]], qc[qc["failed_rule"] < 3], cell_metrics()):
        with pytest.raises(InputError, match="as cell_qc returned it"):
            plot.qc(table, ax=new_axes(8))


def test_variance_mean(model):
    genes = model.genes.dropna(subset="theta")
    ax = plot.variance_mean(model, ax=new_axes())
    np.testing.assert_allclose(
        drawn_points(ax, BLUE)[:, 1], genes["mean"] + genes["mean"] ** 2 / genes["theta"]
    )
    assert len(drawn_points(ax, GREY)) == genes["raw_theta"].count()
    reused = nbfast.regularized_nb(umi_counts(), theta=model)
    assert legend_labels(plot.variance_mean(reused, ax=new_axes())) == ["regularized", "Poisson"]


def test_residual_variance_marks_and_names_the_variable_genes(model):
    ax = plot.residual_variance(model, n_variable=5, ax=new_axes())
    top = model.genes["residual_variance"].nlargest(5)
    assert sorted(drawn_points(ax, RED)[:, 1]) == sorted(top)
    assert [text.get_text() for text in ax.texts] == list(top.index)


def test_a_namesake_of_a_variable_gene_is_not_variable():
    model = nbfast.regularized_nb(umi_counts().rename(index={"g100": "g0"}))
    top = model.genes["residual_variance"].reset_index(drop=True).nlargest(10).index
    assert 0 in top and 100 not in top
    assert np.flatnonzero(variable_mask(model, 10)).tolist() == sorted(top)


@pytest.mark.parametrize("stored", [False, True])
def test_gene_depth_shows_counts_and_residuals(model, stored, tmp_path):

    counts, fitted = umi_counts(), model
    if stored:
        pytest.importorskip("dask")
        write_cells(tmp_path / "cells.h5ad")
        fitted = nbfast.regularized_nb(tmp_path / "cells.h5ad")
    before, after = map(drawn_points, plot.gene_depth(fitted, "g3", ax=new_axes(2)))
    np.testing.assert_array_equal(before, np.column_stack([counts.sum(), counts.loc["g3"]]))
    np.testing.assert_allclose(after[:, 1], model.residuals().loc["g3"], atol=1e-5)
    with pytest.raises(InputError, match="not modelled"):
        plot.gene_depth(fitted, "g199", ax=new_axes(2))


def test_barcode_ranks_turn_grey_at_the_cliff():
    qc = nbfast.cell_qc(nbfast.datasets.kang_bcells(empty_droplets=5000))
    every, kept = nbfast.plot.barcode_ranks(qc).lines
    assert every.get_xdata()[-1] == len(qc) and (np.diff(every.get_ydata()) <= 0).all()
    assert 1250 < kept.get_xdata()[np.isfinite(kept.get_ydata())].max() <= 1287


def test_components_are_coloured_by_name():
    cells = nbfast.datasets.kang_bcells()[:, :900]
    found = nbfast.sctransform(cells).pca(3)
    cloud = nbfast.plot.components(found, found.scores["PC3"][::-1], pcs=(1, 3)).collections[0]
    np.testing.assert_allclose(cloud.get_offsets()[:, 1], cloud.get_array())
    ax = nbfast.plot.components(found, cells.obs["condition"])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["ctrl", "stim"]
