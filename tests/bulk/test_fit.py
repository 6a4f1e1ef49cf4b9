"""What a fit takes, keeps and prints."""

import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from bulk_simulation import B_VS_A, MARKER, answers, assert_identical, assert_same_answers, simulate
from scipy import sparse

import nbfast


def written(path, write):
    write(path)
    return path


CONTAINERS = {
    "floats": lambda y, s, _: {"counts": y.astype(float), "samples": s},
    "transposed": lambda y, s, _: {"counts": y.T, "samples": s},
    "AnnData": lambda y, s, _: {"counts": AnnData(y.T, s)},
    "layer": lambda y, s, _: {"counts": AnnData(np.log1p(y.T), s, layers={"raw": y.T}), "layer": "raw"},
    "CSR": lambda y, s, _: {"counts": sparse.csr_array(y), "samples": s},
    "CSC": lambda y, s, _: {"counts": sparse.csc_matrix(y), "samples": s},
    "sparse AnnData": lambda y, s, _: {"counts": AnnData(sparse.csr_matrix(y.T), s, y[[]])},
    "array": lambda y, s, _: {"counts": y.to_numpy(), "samples": s},
    "transposed array": lambda y, s, _: {"counts": y.to_numpy().T, "samples": s, "gene_axis": 1},
    "files": lambda y, s, folder: {
        "counts": written(folder / "counts.csv", y.to_csv),
        "samples": str(written(folder / "samples.csv", s.to_csv)),
    },
    "h5ad": lambda y, s, folder: {"counts": written(folder / "counts.h5ad", AnnData(y.T, s).write_h5ad)},
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_bits(container, tmp_path):
    counts, samples = simulate()
    counts.iloc[5], counts.iloc[6, :7] = 0, 0
    expected = nbfast.deseq(counts, samples, "~ batch + group")
    fit = nbfast.deseq(**CONTAINERS[container](counts, samples, tmp_path), design="~ batch + group")
    np.testing.assert_array_equal(fit.results().iloc[:, :6], expected.results().iloc[:, :6])
    assert fit.genes_in_rows == (container in ("floats", "CSR", "CSC", "array", "files"))
    for transform in "vst", "rlog", "normalized_counts", "fpm":
        values = getattr(fit, transform)()
        np.testing.assert_array_equal(
            values if fit.genes_in_rows else values.T, getattr(expected, transform)()
        )
    if container not in ("CSR", "CSC", "array", "transposed array"):
        assert fit.results().index.tolist() == counts.index.tolist()


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float64])
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_a_fit_and_its_inputs_are_independent(dtype, wrap):
    counts, samples = simulate(per_group=7)
    counts.iloc[3, 0] = 100_000
    matrix = wrap(np.array(counts, dtype, order="C"))
    values = matrix.data if sparse.issparse(matrix) else matrix
    factors, weights = np.linspace(0.8, 1.2, 14), np.full(counts.shape, 2.0)
    arrays = [values, factors, weights]
    before, sheet = [array.copy() for array in arrays], samples.copy()
    fit = nbfast.deseq(matrix, samples, "~ group", size_factors=factors, weights=weights)
    expected = answers(fit)
    assert len(fit.replaced)
    assert samples.equals(sheet)
    for array, copy in zip(arrays, before, strict=True):
        np.testing.assert_array_equal(array, copy)
        array[:3] = 7
    samples.loc["s0", "group"] = "B"
    assert_same_answers(answers(fit), expected)


def test_changing_a_returned_table_leaves_the_fit_alone():
    counts, samples = simulate(per_group=7)
    counts.iloc[3, 0] = 100_000
    fit, twin = (nbfast.deseq(counts, samples, "~ group") for _ in range(2))
    for table in [*answers(fit).values(), fit.size_factors, fit.base_mean]:
        table.iloc[0] = table.iloc[-1]
        table.iloc[-1] = table.iloc[len(table) // 2]
        table.index.name = "changed"
    assert counts.index.name is counts.columns.name is None
    counts.index.name = counts.columns.name = samples.index.name = "later"
    assert fit.results().index.name is None
    assert_same_answers(answers(fit), answers(twin))
    with pytest.raises(FrozenInstanceError):
        fit.trend = None


@pytest.mark.parametrize("options", [{}, {"beta_prior": True}, {"reduced": "~ 1", "fit_type": "local"}])
def test_a_fit_and_its_results_can_be_pickled(options):
    fit = nbfast.deseq(*simulate(), "~ batch + group", **options)
    expected = answers(fit, B_VS_A)
    assert_same_answers(answers(pickle.loads(pickle.dumps(fit)), B_VS_A), expected)
    assert pickle.loads(pickle.dumps(fit.results())).summary() == fit.results().summary()


@pytest.mark.parametrize("fit_type", ["parametric", "local", "mean"])
@pytest.mark.parametrize("size_factors", ["ratio", "poscounts"])
def test_fitted_samples_given_as_new_ones_keep_their_values(fit_type, size_factors):
    counts, samples = simulate()
    fit = nbfast.deseq(counts, samples, "~ group", fit_type=fit_type, size_factors=size_factors)
    some = counts.iloc[::-1, [7, 2]]
    pd.testing.assert_frame_equal(fit.vst(some), fit.vst()[some.columns], rtol=1e-12)
    # DESeq2 stops rlog's steps early, and the two fits start from different points.
    gaps = (fit.rlog(some) - fit.rlog()[some.columns]).abs().to_numpy()
    assert np.median(gaps) < 1e-4
    assert gaps.max() < 0.03


def test_a_weight_of_zero_is_reported_where_it_leaves_too_little(caplog):
    counts, samples = simulate()
    weights = np.ones(counts.shape)
    weights[4, :6] = 0
    table = nbfast.deseq(counts, samples, "~ group", weights=weights).results()
    assert table.index[table["status"] == "too_little_weight"].tolist() == ["g4"]
    assert table.loc["g4", ["log2FoldChange", "pvalue"]].isna().all()
    assert "'g4'" in caplog.text


def test_contrast_errors_under_weights_do_not_depend_on_empty_genes():
    counts, samples = simulate("ABC", 4)
    weights = pd.DataFrame(
        np.random.default_rng(0).uniform(0.1, 1, counts.shape), counts.index, counts.columns
    )
    counts.loc["g1"] = 0
    whole, without = (
        nbfast.deseq(y, samples, "~ group", weights=weights).results(("group", "C", "B"))["lfcSE"].dropna()
        for y in (counts, counts.drop("g1"))
    )
    pd.testing.assert_series_equal(whole, without)


def test_an_outlier_is_flagged_in_small_groups_and_replaced_in_large_ones():
    counts, samples = simulate(per_group=7)
    counts.loc["g3", "s0"] = 100_000
    counts.loc["lone"] = [500] + [0] * 13
    kept = nbfast.deseq(counts, samples, "~ group", min_replicates_for_replace=None).results()
    assert kept.loc[["g3", "lone"], "status"].tolist() == ["count_outlier"] * 2
    fit = nbfast.deseq(counts, samples, "~ group")
    assert fit.replaced[["gene", "sample"]].to_numpy().tolist() == [["g3", "s0"], ["lone", "s0"]]
    assert fit.results().loc[["g3", "lone"], "status"].tolist() == ["ok", "replaced_to_zero"]


def test_every_spelling_of_a_contrast_gives_the_same_table():
    fit = nbfast.deseq(*simulate("ABC", 4), "~ group")
    b, c = "group_B_vs_A", "group_C_vs_A"
    for contrast in {c: 1, b: -1}, [0, -1, 1], ([c], [b]), pd.Series({b: -1, c: 1}):
        assert_identical(fit.results(contrast), fit.results(("group", "C", "B")))


def test_a_fit_prints_its_design_and_choices():
    counts, samples = simulate()
    counts.iloc[5] = 0
    text = repr(nbfast.deseq(counts, samples, "~ batch + group", reference={"group": "B"}, reduced="~ batch"))
    assert text.startswith("DESeq2 fit of 60 genes (59 with counts) in 12 samples\n")
    assert "~ batch + group (3 coefficients)" in text
    assert "likelihood ratio against ~ batch" in text
    assert "parametric, dispersion = " in text
    assert "0 counts replaced" in text
    assert any("group" in line and "reference 'B'" in line for line in text.splitlines())


def test_a_summary_counts_the_calls_and_states_the_null():
    counts, samples = simulate()
    counts.iloc[5], counts.iloc[3, 0] = 0, 100_000
    table = nbfast.deseq(counts, samples, "~ group").results(B_VS_A, lfc_threshold=1, alpha=0.05)
    assert table.index[table["padj"] < 0.05].tolist() == [MARKER]
    assert [" ".join(line.split()) for line in repr(table.summary()).splitlines()[:6]] == [
        "group: B vs A",
        "Wald test, null: |log2 fold change| <= 1",
        "Of 59 genes with counts, at padj < 0.05:",
        "up 1 1.7%",
        "down 0 0.0%",
        "count outliers 1 1.7%",
    ]


def test_a_gene_whose_only_weighted_count_is_replaced_is_empty():
    counts, samples = simulate(per_group=7)
    counts.loc["lone"] = [500, 1] + [0] * 12
    weights = np.ones(counts.shape)
    weights[-1, 1] = 0
    table = nbfast.deseq(counts, samples, "~ group", weights=weights).results()
    assert table.loc["lone", ["baseMean", "pvalue", "status"]].tolist() == [0, 1, "replaced_to_zero"]


def test_normalized_counts_of_some_genes():
    counts, samples = nbfast.datasets.pasilla()
    fit, genes = nbfast.deseq(counts, samples, "~ condition"), counts.index[[900, 3, 40]]
    pd.testing.assert_frame_equal(fit.normalized_counts(genes=genes), fit.normalized_counts().loc[genes])


def test_equal_genes_fitted_once_get_the_bits_that_each_would(monkeypatch):
    def analysis():
        fit = nbfast.deseq(*nbfast.datasets.pasilla(), "~ type + condition")
        return pd.concat(
            [fit.dispersions, *(fit.results(shrink=kind) for kind in ("normal", "apeglm"))], axis=1
        )

    once = analysis()
    monkeypatch.setattr("nbfast.fitting.block.MOST_SAMPLES_FOR_KEYS", 0)
    pd.testing.assert_frame_equal(once, analysis(), check_exact=True)
