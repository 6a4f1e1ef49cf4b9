"""PyDESeq2's interface gives nbfast's answers, under PyDESeq2's names and defaults."""

import pickle

import matplotlib
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csr_matrix
from small_data import simulated_bulk

import nbfast
from nbfast import InputError
from nbfast.pydeseq2 import DefaultInference, DeseqDataSet, DeseqStats

DESIGN, CONTRAST = "~ batch + condition", ["condition", "heat", "drug"]
COUNTS, SAMPLES = simulated_bulk()


def fitted(**options):
    dds = DeseqDataSet(**{"counts": COUNTS.T, "metadata": SAMPLES, "design": DESIGN} | options)
    dds.deseq2()
    return dds


def expected(fit=None, **options):
    fit = fit or nbfast.deseq(COUNTS, SAMPLES, DESIGN)
    return pd.DataFrame(fit.results(tuple(CONTRAST), alpha=0.05, **options).iloc[:, :6])


def summarized(dds, contrast=CONTRAST, **options):
    stats = DeseqStats(dds, contrast, quiet=True, **options)
    stats.summary()
    return stats


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg")
def test_a_whole_script(tmp_path, capsys):
    matplotlib.use("agg")
    inference = DefaultInference(n_cpus=8)
    dds = pickle.loads(pickle.dumps(fitted(refit_cooks=True, inference=inference)))
    fit = nbfast.deseq(COUNTS, SAMPLES, DESIGN)
    assert list(dds.varm["LFC"]) == ["Intercept", "batch[T.y]", "condition[T.drug]", "condition[T.heat]"]
    np.testing.assert_allclose(dds.varm["LFC"], fit.coefficients * np.log(2))
    np.testing.assert_allclose(dds.var["dispersions"], fit.dispersions["final"])
    np.testing.assert_allclose(dds.layers["normed_counts"], COUNTS.T.div(dds.obs["size_factors"], axis=0))
    assert list(SAMPLES) == ["condition", "batch"]

    stats = DeseqStats(dds, contrast=CONTRAST, inference=inference)
    stats.summary()
    assert "heat vs drug" in capsys.readouterr().out
    pd.testing.assert_frame_equal(stats.results_df, expected(), check_index_type=False)
    stats.summary(lfc_null=0.5, alt_hypothesis="greaterAbs")
    np.testing.assert_allclose(stats.padj, expected(lfc_threshold=0.5)["padj"])
    stats.summary(lfc_null=-0.5, alt_hypothesis="less")
    np.testing.assert_allclose(stats.p_values, expected(lfc_threshold=0.5, alternative="less")["pvalue"])
    stats.plot_MA(s=20, save_path=tmp_path / "ma.png")
    dds.plot_dispersions(log=False, save_path=tmp_path / "dispersions.png")
    assert type(dds.to_picklable_anndata()) is AnnData
    assert len(list(tmp_path.glob("*.png"))) == 2
    matplotlib.pyplot.close("all")


def test_the_contrast_that_was_tested_is_shrunk():
    stats = summarized(fitted())
    stats.lfc_shrink(coeff="condition[T.heat]")
    np.testing.assert_allclose(stats.results_df, expected(shrink="apeglm"))
    with pytest.raises(InputError, match="not part of the contrast"):
        stats.lfc_shrink("batch[T.y]")


@pytest.mark.parametrize(
    "design", ["batch + C(condition, contr.treatment('heat'))", "~ 0 + condition + batch"]
)
def test_formulaics_formulas_and_vectors(design):
    dds = fitted(design=design)
    for contrast in (CONTRAST, dds.cond(condition="heat") - dds.cond(condition="drug")):
        found = summarized(dds, contrast).results_df
        np.testing.assert_allclose(found["stat"], expected()["stat"], atol=1e-3)


def test_levels_and_whole_numbers_are_read_as_pydeseq2_reads_them():
    samples = SAMPLES.replace("heat", "Heat").assign(day=[1, 2, 3] * 4)
    dds = fitted(metadata=samples, design="~ day + condition")
    assert list(dds.varm["LFC"]) == ["Intercept", "day", "condition[T.control]", "condition[T.drug]"]
    fit = nbfast.deseq(COUNTS, samples, "~ I(day) + condition", reference={"condition": "Heat"})
    np.testing.assert_allclose(dds.varm["LFC"], fit.coefficients * np.log(2), atol=1e-6)


def test_a_sparse_anndata_with_control_genes():
    adata = AnnData(csr_matrix(COUNTS.T.to_numpy(np.float32)), SAMPLES.copy(), COUNTS[[]])
    fit = nbfast.deseq(COUNTS, SAMPLES, DESIGN, control_genes=list(COUNTS.index[:50]))
    for controls in (range(50), COUNTS.index[:50], np.arange(300) < 50):
        dds = fitted(adata=adata, counts=None, metadata=None, control_genes=controls)
        np.testing.assert_allclose(summarized(dds).results_df, expected(fit))
    dds.fit_size_factors(control_genes=range(300))
    np.testing.assert_allclose(dds.obs["size_factors"], nbfast.size_factors(COUNTS))
    assert "size_factors" not in adata.obs and not adata.layers


@pytest.mark.parametrize("use_design", [False, True])
def test_vst_of_these_and_new_samples(use_design):
    dds = DeseqDataSet(counts=COUNTS.T, metadata=SAMPLES, design=DESIGN)
    dds.vst(use_design)
    fit = nbfast.deseq(COUNTS, SAMPLES, DESIGN)
    np.testing.assert_allclose(dds.layers["vst_counts"], fit.vst(blind=not use_design).T)
    new = COUNTS.iloc[::-1, :2] + 1
    np.testing.assert_allclose(dds.vst_transform(new.T), fit.vst(new[::-1], blind=not use_design).T)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitted(min_disp=1e-4), "nbfast.deseq"),
        (lambda: fitted(ref_level=["condition", "heat"]), "reference="),
        (lambda: fitted(size_factors_fit_type="iterative"), "poscounts"),
        (lambda: fitted(inference=object()), "DefaultInference"),
        (lambda: fitted(counts=COUNTS), "transpose"),
        (lambda: fitted(metadata=SAMPLES.replace("heat", None)), "lacks a value for"),
        (lambda: fitted().fit_LFC(), r"deseq2\(\)"),
        (lambda: DeseqStats(DeseqDataSet(counts=COUNTS.T, metadata=SAMPLES), CONTRAST), r"deseq2\(\) first"),
        (lambda: summarized(fitted(), lfc_null=1), "name an alternative"),
        (lambda: summarized(fitted(), lfc_null=1, alt_hypothesis="less"), "at most 0"),
        (lambda: summarized(fitted()).summary(alpha=0.1), "takes no 'alpha'"),
        (lambda: summarized(fitted()).lfc_shrink(adapt=False), "ashr"),
    ],
)
def test_nothing_is_ignored(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_sheet_in_another_order_is_not_joined_by_position():
    with pytest.raises(ValueError, match="must match"):
        fitted(metadata=SAMPLES[::-1])


def test_a_fit_with_another_reference_survives_pickling():
    counts, samples = simulated_bulk()
    samples, coded = samples.query("condition != 'heat'"), "C(condition, contr.treatment(base='drug'))"
    dds = DeseqDataSet(counts=counts[samples.index].T, metadata=samples, design=f"~ {coded}")
    dds.deseq2()
    stats = DeseqStats(pickle.loads(pickle.dumps(dds)), ["condition", "control", "drug"])
    stats.summary()
    stats = pickle.loads(pickle.dumps(stats))
    stats.lfc_shrink(coeff=f"{coded}[T.control]")
    fit = nbfast.deseq(counts[samples.index], samples, "~ condition", reference={"condition": "drug"})
    expected = fit.results(("condition", "control", "drug"), shrink="apeglm")
    np.testing.assert_allclose(stats.results_df["log2FoldChange"], expected["log2FoldChange"], atol=1e-6)
