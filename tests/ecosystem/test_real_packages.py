"""Beside the real PyDESeq2, pertpy and decoupler. They are large, so .ci/ecosystem runs these."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from small_data import simulated_bulk

import nbfast
import nbfast.pydeseq2

DESIGN = "~ donor + condition"


@pytest.mark.parametrize(
    ("null", "alternative"), [(0, None), (-0.5, "less"), (0.5, "greater"), (1, "lessAbs")]
)
def test_pydeseq2_has_the_same_fields_and_nearly_the_same_numbers(null, alternative):
    real = pytest.importorskip("pydeseq2.dds"), pytest.importorskip("pydeseq2.ds")
    counts, samples = simulated_bulk()
    found = []
    for sets, tests in ((nbfast.pydeseq2,) * 2, real):
        dds = sets.DeseqDataSet(counts=counts.T, metadata=samples, design="~batch+condition", n_cpus=1)
        dds.deseq2()
        options = {"lfc_null": null, "alt_hypothesis": alternative, "n_cpus": 1}
        # PyDESeq2's thresholds are right only for a contrast with the reference level.
        stats = tests.DeseqStats(dds, ["condition", "heat", "control"], **options)
        stats.summary()
        found.append((dds, stats.results_df))
    (ours, our_table), (theirs, their_table) = found
    for slot in ("obs", "var", "layers", "obsm", "varm", "uns"):
        assert set(getattr(ours, slot).keys()) <= set(getattr(theirs, slot).keys())
    pd.testing.assert_frame_equal(ours.varm["LFC"], theirs.varm["LFC"], atol=0.05)
    assert list(our_table) == list(their_table)
    assert (our_table["stat"] - their_table["stat"]).abs().median() < 0.02
    assert ((our_table["pvalue"] < 0.01) == (their_table["pvalue"] < 0.01)).mean() > 0.97


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_pertpy_compares_groups_and_draws_them():
    pytest.importorskip("pertpy")
    from nbfast.pertpy import NBFast

    matplotlib.use("agg")
    counts, samples = simulated_bulk()
    samples["person"] = list("pqrs") * 3
    adata = AnnData(counts.T.astype(float), samples)
    table = NBFast.compare_groups(adata, "condition", "control", ["drug", "heat"], paired_by="person")
    expected = nbfast.deseq(counts, samples, "~ condition + person").results(
        ("condition", "heat", "control"), alpha=0.05
    )
    heat = table[table["contrast"] == "heat"]
    np.testing.assert_allclose(heat["adj_p_value"], expected["padj"][heat["variable"]], rtol=1e-6)
    method, pair = NBFast(adata, "~ condition"), adata[adata.obs["condition"] != "drug"].copy()
    assert method.plot_volcano(heat, return_fig=True).axes
    assert method.plot_fold_change(heat, return_fig=True).axes
    assert method.plot_multicomparison_fc(table, return_fig=True).axes
    assert method.plot_paired(pair, heat, "condition", "person", n_top_vars=2, return_fig=True).axes


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_decoupler_sums_filters_and_scores():
    dc = pytest.importorskip("decoupler")
    cells = nbfast.datasets.kang_bcells()
    cells.obs["library"] = cells.obs["donor"].astype(str) + cells.obs["condition"].astype(str)
    sums = dc.pp.pseudobulk(cells, sample_col="library", groups_col=None)
    dc.pp.filter_by_expr(sums, group="condition")
    dds = nbfast.pydeseq2.DeseqDataSet(adata=sums, design=DESIGN)
    dds.deseq2()
    stats = nbfast.pydeseq2.DeseqStats(dds, ["condition", "stim", "ctrl"])
    stats.summary()

    counts, samples = nbfast.pseudobulk(cells, ["donor", "condition"])
    table = nbfast.deseq(counts.loc[sums.var_names], samples, DESIGN).results(alpha=0.05)
    np.testing.assert_allclose(stats.results_df["stat"], table["stat"], atol=1e-4)
    net = pd.DataFrame({"source": "up", "target": table["stat"].nlargest(20).index, "weight": 1.0})
    scores, _ = dc.mt.ulm(table[["stat"]].T, net)
    assert scores.at["stat", "up"] > 5
    assert dc.pl.volcano(table, x="log2FoldChange", y="pvalue", return_fig=True).axes
