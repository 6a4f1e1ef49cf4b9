"""results(test="permutation"): its error rates, what it does not depend on, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from bulk_simulation import B_VS_A, assert_identical, cohort, disturbed
from scipy.stats import binom

import nbfast
from nbfast import InputError


def permuted(counts, sheet, design="~ group", contrast=None, reduced=None, **options):
    return nbfast.deseq(counts, sheet, design, reduced=reduced).results(
        contrast, test="permutation", **options
    )


def rates(table, is_changed):
    called = (table["padj"] < 0.1).to_numpy()
    return called[~is_changed].sum() / max(called.sum(), 1), called[is_changed].mean()


@pytest.mark.parametrize(
    ("design", "reduced", "nuisance", "simulation"),
    [
        ("~ group", None, None, {}),
        ("~ group", None, None, {"one_way": True, "changed": 0.2}),
        ("~ batch + group", None, "batch", {}),
        ("~ age + group", None, "age", {}),
        ("~ pair + group", None, "pair", {}),
        ("~ batch + dose", None, "batch", {"tested": "dose"}),
        ("~ batch + arm", "~ batch", "batch", {"tested": "arm"}),
    ],
)
def test_the_false_discovery_rate_holds_with_heavy_tails(design, reduced, nuisance, simulation):
    found = []
    for seed in range(10):
        counts, sheet, is_changed = cohort(32, seed=seed, **simulation)
        counts = counts if nuisance is None else disturbed(counts, sheet[nuisance], seed)
        found.append(rates(permuted(counts, sheet, design, reduced=reduced), is_changed))
    fdr, power = np.mean(found, axis=0)
    assert 0.03 < fdr <= 0.13
    assert power > 0.45


@pytest.mark.parametrize("nuisance", ["batch", "age", "pair"])
def test_nine_null_studies_in_ten_make_no_call(nuisance):
    n_quiet, n_studies = 0, 100
    for seed in range(n_studies):
        counts, sheet, _ = cohort(32, 300, seed, changed=0)
        table = permuted(disturbed(counts, sheet[nuisance], seed), sheet, f"~ {nuisance} + group")
        n_quiet += not (table["padj"] < 0.1).any()
    assert n_quiet >= binom.ppf(0.01, n_studies, 0.9)


def test_the_default_test_is_liberal_on_the_same_counts():
    counts, sheet, is_changed = cohort(32)
    assert rates(nbfast.deseq(counts, sheet, "~ batch + age + group").results(), is_changed)[0] > 0.2


def test_null_p_values_are_uniform():
    counts, sheet, _ = cohort(n_genes=5000, changed=0)
    levels = np.array([0.01, 0.05, 0.2, 0.5])
    shares = (permuted(counts, sheet)["pvalue"].to_numpy()[:, None] <= levels).mean(axis=0)
    assert (np.abs(shares - levels) < 4 * np.sqrt(levels / 5000)).all()


def test_a_shallow_group_is_not_taken_for_a_change():
    counts, sheet, _ = cohort(40, 4000, changed=0)
    counts[:] = np.random.default_rng(0).binomial(counts, np.where(sheet["group"] == "A", 0.01, 0.1))
    assert (permuted(counts, sheet)["pvalue"] < 0.05).mean() < 0.065


def test_only_the_test_differs_from_the_default_table():
    counts, sheet, _ = cohort()
    counts.iloc[-1] = 0
    fit = nbfast.deseq(counts, sheet, "~ batch + group")
    usual, table = (
        fit.results(B_VS_A, shrink="apeglm"),
        fit.results(B_VS_A, test="permutation", shrink="apeglm"),
    )
    same = ["baseMean", "log2FoldChange", "lfcSE", "svalue"]
    pd.testing.assert_frame_equal(table[same], usual[same], check_exact=True)
    assert list(table) == list(usual)
    assert table["pvalue"].iloc[:-1].between(0, 1, inclusive="right").all()
    assert table["status"].iloc[-1] == "all_zero"
    called = table[table["padj"] < 0.01]
    assert (called["stat"] * called["log2FoldChange"] > 0).all()
    assert "Permutation test" in str(table.summary())


def test_sides():
    counts, sheet, is_changed = cohort(one_way=True)
    up, down = (permuted(counts, sheet, alternative=side) for side in ("greater", "less"))
    assert rates(up, is_changed)[1] > 0.5
    assert rates(down, is_changed)[1] == 0
    flipped = permuted(counts, sheet, contrast=("group", "A", "B"), alternative="less")
    np.testing.assert_allclose(flipped["pvalue"], up["pvalue"], rtol=1e-3)


@pytest.mark.parametrize(("n_samples", "design"), [(10, "~ group"), (24, "~ age + batch + group")])
def test_order_threads_and_saving_change_nothing(n_samples, design, tmp_path):
    counts, sheet, _ = cohort(n_samples)
    fit = nbfast.deseq(counts, sheet, design)
    table = fit.results(test="permutation", threads=1)
    assert_identical(fit.results(test="permutation", threads=3), table)
    fit.save(tmp_path / "fit.h5ad")
    assert_identical(nbfast.load(tmp_path / "fit.h5ad").results(test="permutation"), table)
    mixed = counts.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0)
    np.testing.assert_allclose(
        permuted(mixed, sheet, design)["pvalue"][table.index], table["pvalue"], atol=1e-5
    )


@pytest.mark.parametrize(
    ("n_samples", "design", "options", "message"),
    [
        (6, "~ group", {}, "only 10 distinct arrangements"),
        (8, "~ pair + group", {}, "only 8 distinct arrangements"),
        (8, "~ group", {"alpha": 0.01}, "only 35 distinct arrangements"),
        (24, "~ batch * group", {}, "interaction"),
        (24, "~ batch * group", {"reduced": "~ batch + group"}, "interaction"),
        (24, "~ group", {"lfc_threshold": 1}, "no lfc_threshold"),
        (24, "~ group", {"use_t": True}, "use_t"),
        (24, "~ group", {"alpha": 1e-6}, "too many shuffles"),
        (24, "~ arm", {"reduced": "~ 1", "alternative": "less"}, "no side"),
    ],
)
def test_refusals(n_samples, design, options, message):
    with pytest.raises(InputError, match=message):
        permuted(*cohort(n_samples, 200)[:2], design, **options)


def test_weights_are_refused():
    counts, sheet, _ = cohort(n_genes=200)
    fit = nbfast.deseq(counts, sheet, "~ group", weights=np.full(counts.shape, 0.5))
    with pytest.raises(InputError, match="weights"):
        fit.results(test="permutation")


@pytest.mark.parametrize(
    ("n_samples", "design", "is_advised"),
    [(24, "~ group", True), (6, "~ group", False), (24, "~ batch * group", False)],
)
def test_the_summary_points_to_the_test_where_it_would_work(n_samples, design, is_advised):
    table = nbfast.deseq(*cohort(n_samples, 200)[:2], design).results()
    assert ('test="permutation"' in str(table.summary())) == is_advised


def test_the_size_of_blocks_changes_no_bit(monkeypatch):
    fit = nbfast.deseq(*nbfast.datasets.pasilla(), "~ type + condition")
    whole = fit.results(test="permutation")
    monkeypatch.setattr("nbfast.fitting.block.COUNTS_PER_BLOCK", 5000)
    assert_identical(fit.results(test="permutation"), whole)
