"""Inputs on which other programs give wrong results, crash or say nothing useful."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from bulk_simulation import B_VS_A, MARKER, answers, assert_identical, assert_same_answers, simulate
from scipy import sparse

import nbfast
from nbfast import InputError
from nbfast.report import bulk_report

SHRINKAGES = ["normal", "apeglm", "ashr"]
TEST_COLUMNS = ["baseMean", "stat", "pvalue", "padj"]


def marker_change(counts, samples, design, contrast=None):
    return nbfast.deseq(counts, samples, design).results(contrast).loc[MARKER, "log2FoldChange"]


def test_a_reversed_sheet_is_joined_by_its_id_column():
    counts, samples = simulate()
    sheet = samples.rename_axis("library").reset_index()[::-1].reset_index(drop=True)
    expected = nbfast.deseq(counts, samples, "~ group").results()
    assert_identical(nbfast.deseq(counts, sheet, "~ group").results(), expected)


def test_ids_missing_on_either_side_are_named():
    counts, samples = simulate()
    with pytest.raises(InputError, match=r"(?s)(?=.*'s3')(?=.*'other')"):
        nbfast.deseq(counts, samples.rename(index={"s3": "other"}), "~ group")


def test_groups_coded_as_integers_are_not_taken_for_a_slope():
    counts, samples = simulate([1, 2, 3], 4)
    with pytest.raises(InputError, match=r"(?s)C\(group\).*I\(group\)"):
        nbfast.deseq(counts, samples, "~ group")
    assert marker_change(counts, samples, "~ C(group)", ("group", 2, 1)) == pytest.approx(3, abs=0.6)
    assert abs(marker_change(counts, samples, "~ I(group)")) < 0.6


@pytest.mark.parametrize("shrink", SHRINKAGES)
@pytest.mark.parametrize(("above", "below", "truth"), [("A", "B", -3), ("C", "B", -3), ("C", "A", 0)])
def test_the_contrast_that_was_tested_is_the_one_shrunk(shrink, above, below, truth):
    fit = nbfast.deseq(*simulate("ABC"), "~ group")
    plain, shrunken = (
        fit.results(("group", above, below), shrink=s).loc[MARKER, "log2FoldChange"] for s in (None, shrink)
    )
    assert plain == pytest.approx(truth, abs=0.5)
    assert shrunken == pytest.approx(truth, abs=1.3)
    assert abs(shrunken) < abs(plain)


@pytest.mark.parametrize("shrink", SHRINKAGES)
def test_shrinkage_leaves_a_threshold_test_alone(shrink):
    fit = nbfast.deseq(*simulate(), "~ group")
    plain, shrunken = (fit.results(B_VS_A, lfc_threshold=1, shrink=s) for s in (None, shrink))
    pd.testing.assert_frame_equal(shrunken[TEST_COLUMNS], plain[TEST_COLUMNS], check_exact=True)
    assert (plain["pvalue"] > fit.results(B_VS_A)["pvalue"]).all()


@pytest.mark.parametrize("shrink", [None, *SHRINKAGES])
@pytest.mark.parametrize("contrast", [B_VS_A, "group_B_vs_A", [0, 1, 0], {"group_B_vs_A": -1}])
def test_a_gene_absent_from_both_groups_has_no_change_however_deep_one_is(contrast, shrink):
    counts, samples = simulate("ABC", 4)
    counts.loc[:, samples["group"] == "B"] *= 100
    counts.loc["absent"] = [0] * 8 + [1000, 900, 1100, 950]
    gene = nbfast.deseq(counts, samples, "~ group").results(contrast, shrink=shrink).loc["absent"]
    assert (gene["log2FoldChange"], gene["pvalue"], gene["status"]) == (0, 1, "zero_in_both_groups")


def test_a_patchy_gene_against_zeros_does_not_run_away():
    counts, samples = simulate()
    counts.loc["patchy"] = [0, 0, 0, 200, 0, 700, *[0] * 6]
    fit = nbfast.deseq(counts, samples, "~ group")
    gene = fit.results(B_VS_A, cooks_cutoff=False).loc["patchy"]
    assert -11 < gene["log2FoldChange"] < -8
    assert gene["pvalue"] > 1e-4


def test_coefficients_are_the_fold_changes_of_the_results():
    counts, samples = simulate("ABC")
    counts.loc["patchy"] = [0, 0, 0, 200, 0, 700, *[0] * 6, *[3] * 6]
    counts.loc["only_c"] = [0] * 12 + [50] * 6
    fit = nbfast.deseq(counts, samples, "~ batch + group")
    for name, values in fit.coefficients.items():
        np.testing.assert_array_equal(values, fit.results(name)["log2FoldChange"])
    assert -11 < fit.coefficients.loc["patchy", "group_B_vs_A"] < -6


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, lambda y: y.astype(float)])
def test_counts_beyond_32_bits(store, tmp_path):
    counts, samples = simulate(per_group=7)
    counts.iloc[2] = [50_000, *range(400, 413)]
    factors = nbfast.size_factors(counts).to_numpy()
    # Counting noise is negligible in both, and only the second needs 64 bits.
    smaller, fit = (
        nbfast.deseq(
            store(counts.to_numpy() * np.where(np.arange(60) < 3, times, 1)[:, None]),
            samples,
            "~ group",
            size_factors=factors,
        )
        for times in (20_000, 20_000_000)
    )
    table, expected = fit.results(), smaller.results()
    np.testing.assert_allclose(table["baseMean"][:3], 1000 * expected["baseMean"][:3], rtol=1e-5)
    np.testing.assert_allclose(table.iloc[:, 1:4], expected.iloc[:, 1:4], rtol=2e-3)
    assert fit.replaced["replacement"].max() > 2**31 and (table["status"] == "ok").all()
    fit.save(tmp_path / "fit.h5ad")
    assert_same_answers(answers(nbfast.load(tmp_path / "fit.h5ad")), answers(fit))


def test_cells_of_unequal_depth_give_no_false_calls(tmp_path, caplog):
    rng = np.random.default_rng(0)
    half = np.repeat(["deep", "thin"], 500)
    mean = (
        np.exp(rng.normal(-2, 1.3, (800, 1))) * rng.lognormal(0, 0.3, 1000) * np.where(half == "thin", 0.5, 1)
    )
    mean[:20] = 0.4 * mean[:20] / mean[:20].mean(axis=1, keepdims=True) * np.where(half == "thin", 0.5, 1)
    counts, cells = rng.poisson(rng.gamma(5, mean / 5)), pd.DataFrame({"half": half})
    fit = nbfast.deseq(counts, cells, "~ half")
    table = fit.results(alpha=0.05)
    assert (fit.min_mu, fit.size_factor_method) == (1e-6, "total") and "single cells" in caplog.text
    assert (table["padj"][20:] < 0.05).sum() <= 2
    assert table["log2FoldChange"][:20].mean() == pytest.approx(-1, abs=0.1)
    fit.save(tmp_path / "fit.h5ad")
    assert_identical(nbfast.load(tmp_path / "fit.h5ad").results(alpha=0.05), table)
    for options in {"min_mu": 0.5}, {"samples": cells.assign(n_cells=3)}:
        assert (
            nbfast.deseq(**{"counts": counts, "samples": cells, "design": "~ half", **options}).min_mu == 0.5
        )


@pytest.mark.parametrize(
    ("n_samples", "deepest", "zeros"), [(99, 0, 0.8), (100, 200_000, 0.8), (100, 0, 0.2)]
)
def test_few_deep_or_dense_samples_are_not_taken_for_cells(n_samples, deepest, zeros):
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 9, (50, n_samples)) * (rng.random((50, n_samples)) > zeros)
    counts[0] = 5 + deepest
    fit = nbfast.deseq(counts, pd.DataFrame({"half": np.resize(["a", "b"], n_samples)}), "~ half")
    assert (fit.min_mu, fit.size_factor_method) == (0.5, "ratio")


@pytest.mark.parametrize("method", ["poscounts", "total"])
def test_fitted_samples_given_again_keep_their_size_factors(method):
    counts, samples = simulate()
    fit = nbfast.deseq(counts.mask(np.eye(60, 12, dtype=bool), 0), samples, "~ group", size_factors=method)
    np.testing.assert_allclose(
        fit.vst(counts.mask(np.eye(60, 12, dtype=bool), 0).iloc[:, :3]), fit.vst().iloc[:, :3]
    )


@pytest.mark.parametrize("shrink", ["apeglm", "ashr"])
def test_a_contrast_at_another_level_is_the_one_shrunk(shrink):
    counts, samples = simulate(dispersion=lambda mean: 0.005 + 0 * mean)
    counts.loc["g1"] = 400 * np.where((samples["group"] == "B") & (samples["batch"] == "y"), 8, 1)
    fit = nbfast.deseq(counts, samples, "~ batch * group")
    for batch, truth in ("x", 0), ("y", -3):
        table = fit.results(("group", "A", "B"), at={"batch": batch}, shrink=shrink)
        assert table.loc["g1", "log2FoldChange"] == pytest.approx(truth, abs=0.6)


def test_an_offset_in_the_formula_stands_for_the_size_factors():
    counts, samples = simulate()
    samples["depth"] = depth = np.repeat([1e6, 4e6], 6)
    expected = nbfast.deseq(counts, samples, "~ group", size_factors=depth / 2e6).results()
    for options in {}, {"size_factors": np.ones(12)}:
        found = nbfast.deseq(counts, samples, "~ offset(log(depth)) + group", **options).results()
        np.testing.assert_allclose(found.iloc[:, :6], expected.iloc[:, :6], rtol=1e-6)
    with pytest.raises(InputError, match="has an offset that the full design"):
        nbfast.deseq(counts, samples, "~ group", reduced="~ offset(log(depth))")
    with pytest.raises(InputError, match="Give the log"):
        nbfast.deseq(counts, samples, "~ group + offset(depth)")


def test_settings_survive_joins_or_are_asked_for():
    fit = nbfast.deseq(*simulate(), "~ group")
    table = fit.results(alpha=0.01)
    symbols = pd.DataFrame({"symbol": table.index.str.upper()}, table.index)
    for joined in (
        table.join(symbols),
        table.merge(symbols, left_index=True, right_index=True),
        table.reset_index().merge(symbols.reset_index()),
        pd.concat([table, symbols], axis=1),
        pd.concat([table[:5], table[5:]]),
    ):
        assert joined.summary() == table.summary()
    with pytest.raises(InputError, match="no longer records one test"):
        pd.concat([table, fit.results()]).summary()
    with pytest.raises(InputError, match="alpha="):
        nbfast.plot.volcano(symbols.join(table))


@pytest.mark.parametrize(
    ("per_group", "cutoff", "is_checked"), [(2, None, False), (3, None, True), (3, False, False)]
)
def test_outliers_that_were_not_looked_for_are_not_counted_as_none(per_group, cutoff, is_checked):
    fit = nbfast.deseq(*simulate(per_group=per_group), "~ group")
    table = fit.results(cooks_cutoff=cutoff)
    assert ("not checked" in repr(table.summary())) != is_checked
    page = bulk_report(fit, [table])
    assert ("outlying counts not checked" in page, "left out for an outlier" in page) == (
        not is_checked,
        is_checked,
    )


def test_without_filtering_padj_is_benjamini_hochberg():
    table = nbfast.deseq(*simulate(), "~ group").results(independent_filtering=False, cooks_cutoff=False)
    ranked = table.sort_values("pvalue")
    scaled = ranked["pvalue"].to_numpy() * len(table) / np.arange(1, len(table) + 1)
    np.testing.assert_allclose(ranked["padj"], np.minimum.accumulate(scaled[::-1])[::-1], rtol=1e-12)


@pytest.mark.parametrize("levels", [("True", "False"), (True, False)])
def test_a_boolean_column_is_contrasted_by_text_or_value(levels):
    counts, samples = simulate([False, True])
    assert marker_change(counts, samples, "~ group", ("group", *levels)) == pytest.approx(3, abs=0.6)
    with pytest.raises(InputError, match=r"'FALSE', 'TRUE'"):
        marker_change(counts, samples, "~ group", ("group", "yes", "no"))


def test_given_size_factors_are_used_as_they_are():
    counts, samples = simulate()
    given = pd.Series(np.repeat([2.0, 16.0], 6), counts.columns)
    fit = nbfast.deseq(counts, samples, "~ group", size_factors=given[::-1])
    assert fit.size_factors.tolist() == given.tolist()
    pd.testing.assert_frame_equal(fit.normalized_counts(), counts / given)
    assert fit.results().loc[MARKER, "log2FoldChange"] == pytest.approx(0, abs=0.6)


def test_transformed_values_are_refused_and_the_layer_of_counts_is_named():
    counts, samples = simulate()
    with pytest.raises(InputError, match="not a whole number"):
        nbfast.deseq(np.log1p(counts), samples, "~ group")
    adata = AnnData(np.log1p(counts.T), samples, layers={"raw_counts": counts.T})
    with pytest.raises(InputError, match="layer='raw_counts'"):
        nbfast.deseq(adata, design="~ group")


def test_poscounts_takes_over_when_every_gene_has_a_zero(caplog):
    counts, samples = simulate()
    counts = counts.mask(np.arange(60)[:, None] % 12 == np.arange(12), 0)
    fit = nbfast.deseq(counts, samples, "~ group")
    assert "poscounts" in caplog.text
    assert fit.size_factor_method == "poscounts"
    assert fit.size_factors.equals(nbfast.size_factors(counts, method="poscounts"))


def test_an_empty_sample_is_named_before_poscounts_is_tried(caplog):
    counts, samples = simulate()
    with pytest.raises(InputError, match=r"no counts in 1 sample: 's4'"):
        nbfast.deseq(counts.assign(s4=0), samples, "~ group")
    assert "poscounts" not in caplog.text


@pytest.mark.parametrize("levels", [("CD4+", "CD4-"), ("C57BL/6J", "DBA/2J"), ("day 1", "day 3")])
def test_labels_come_back_as_written(levels):
    counts, samples = simulate(levels)
    fit = nbfast.deseq(counts, samples.rename(columns={"group": "cell type"}), "~ `cell type`")
    table = fit.results(("cell type", levels[1], levels[0]))
    assert table.attrs["comparison"] == f"cell type: {levels[1]} vs {levels[0]}"
    assert fit.coefficients.columns[-1] == f"cell type_{levels[1]}_vs_{levels[0]}"
    assert table.loc[MARKER, "log2FoldChange"] == pytest.approx(3, abs=0.6)


@pytest.mark.parametrize("column", ["age", "group"])
def test_a_missing_value_is_named_by_column_and_sample(column):
    counts, samples = simulate()
    samples["age"] = np.linspace(20.5, 60, 12)
    samples.loc["s7", column] = None
    with pytest.raises(InputError, match=rf"(?s)(?=.*{column})(?=.*'s7')"):
        nbfast.deseq(counts, samples, "~ age + group")


@pytest.mark.parametrize("are_renumbered", [False, True])
def test_people_within_arms_of_unequal_size_are_fitted(are_renumbered):
    counts, samples = simulate("AB", 10, dispersion=lambda mean: 0.005 + 0 * mean)
    samples = samples.rename(columns={"group": "arm"}).iloc[:18]
    person = np.arange(18) // 2
    samples["person"] = [f"p{n % 5 if are_renumbered else n}" for n in person]
    samples["visit"] = ["first", "second"] * 9
    counts = counts.iloc[:, :18] * (1 + person % 3)
    counts.loc["g1", (samples["arm"] == "B") & (samples["visit"] == "second")] *= 8
    with (
        pytest.raises(InputError, match="'~ arm \\+ arm:person \\+ arm:x'")
        if not are_renumbered
        else nullcontext()
    ):
        nbfast.deseq(counts, samples, "~ arm + person + arm:visit")
    fit = nbfast.deseq(counts, samples, "~ arm + arm:person + arm:visit")
    assert len(fit.design.names) == 9 + 2
    for arm, truth in ("A", 0), ("B", 3):
        table = fit.results(("visit", "second", "first"), at={"arm": arm})
        assert table.loc["g1", "log2FoldChange"] == pytest.approx(truth, abs=0.7)
        assert table["stat"].equals(fit.results(f"arm{arm}.visitsecond")["stat"])
    # The arms' own coefficient sets one person against another, and no label may hide that.
    label = fit.results("arm_B_vs_A").attrs["comparison"]
    assert label == ("arm: B vs A at person = p0, visit = first" if are_renumbered else "arm_B_vs_A")


def test_one_sample_per_group_cannot_be_tested_but_can_be_transformed():
    counts, samples = simulate("ABC", 1)
    with pytest.raises(InputError, match="'group'"):
        nbfast.deseq(counts, samples, "~ group")
    assert (nbfast.size_factors(counts) > 0).all()
    for transform in nbfast.vst, nbfast.rlog:
        assert transform(counts, samples, "~ group").loc[MARKER].idxmax() == "s1"


def test_a_rising_trend_falls_back_to_local_and_says_so(caplog):
    counts, samples = simulate(n_genes=300, dispersion=lambda mean: 0.01 * mean**0.6)
    fit = nbfast.deseq(counts, samples, "~ group")
    assert fit.trend.kind == "local"
    assert "local trend" in caplog.text
    assert "local regression" in repr(fit)
    assert_identical(fit.results(), nbfast.deseq(counts, samples, "~ group", fit_type="local").results())


def test_transformations_start_from_the_trend_that_was_asked_for():
    counts, samples = simulate(n_genes=300, dispersion=lambda mean: 0.01 * mean**0.6)
    # A difference between groups in the low genes gives the blind dispersions the usual falling trend.
    counts.loc[counts.mean(axis=1) < 60, samples["group"] == "B"] //= 8
    fit = nbfast.deseq(counts, samples, "~ group")
    assert fit.trend.kind == "local"
    assert_identical(fit.vst(), nbfast.vst(counts))
    assert_identical(fit.rlog(), nbfast.rlog(counts))
    assert not fit.vst().equals(nbfast.vst(counts, fit_type="local"))
    mean = nbfast.deseq(counts, samples, "~ group", fit_type="mean")
    assert_identical(mean.vst(), nbfast.vst(counts, fit_type="mean"))


def test_counts_no_more_variable_than_poisson_get_a_mean_trend(caplog):
    counts, samples = simulate()
    counts[:] = np.arange(100, 160)[:, None] + np.arange(12) % 2
    fit = nbfast.deseq(counts, samples, "~ group")
    assert fit.trend.kind == "mean"
    assert "Poisson" in caplog.text
    assert (fit.results()["pvalue"] > 0.5).all()


@pytest.mark.parametrize("transform", [nbfast.vst, nbfast.rlog])
@pytest.mark.parametrize("fit_type", ["parametric", "local", "mean"])
@pytest.mark.parametrize("n_genes", [3, 60])
@pytest.mark.parametrize("dispersion", [1e-12, 0.1], ids=["Poisson", "overdispersed"])
def test_transformations_work_on_a_small_panel(transform, fit_type, n_genes, dispersion):
    counts, _ = simulate(n_genes=n_genes, dispersion=lambda mean: dispersion + 0 * mean)
    values = transform(counts, fit_type=fit_type)
    assert np.isfinite(values.to_numpy()).all()
    assert values.loc[MARKER].iloc[6:].min() > values.loc[MARKER].iloc[:6].max()


def test_a_gene_named_twice_keeps_both_rows():
    counts, samples = simulate()
    twice = counts.rename(index={"g5": MARKER})
    fit = nbfast.deseq(twice, samples, "~ group")
    assert_identical(fit.results(), nbfast.deseq(counts, samples, "~ group").results().set_axis(twice.index))
    assert fit.vst().index.equals(twice.index)


def test_a_sample_named_twice_is_refused():
    counts, samples = simulate()
    with pytest.raises(InputError, match="'s1'"):
        nbfast.deseq(counts.rename(columns={"s2": "s1"}), samples, "~ group")
    with pytest.raises(InputError, match="'s1'"):
        nbfast.deseq(counts, pd.concat([samples, samples.loc[["s1"]].assign(group="B")]), "~ group")


def test_a_level_against_itself_is_refused():
    with pytest.raises(InputError, match="with itself"):
        nbfast.deseq(*simulate(), "~ group").results(("group", "A", "A"))


def test_a_slope_held_back_by_the_bound_on_coefficients_is_marked():
    counts, samples = simulate()
    samples["share"] = np.repeat([0.01, 0.07], 6) + np.linspace(0, 0.001, 12)
    table = nbfast.deseq(counts, samples, "~ share").results()
    assert table.index[table["status"] == "not_converged"].tolist() == [MARKER]


def test_rlog_stays_near_the_counts_when_its_steps_swing():
    counts, samples = simulate(per_group=15, n_genes=300, dispersion=lambda mean: 0.3 + 2 / mean)
    rng = np.random.default_rng(0)
    counts.iloc[:40] = rng.negative_binomial(1, 0.1, (40, 30))
    counts.iloc[:40, 0] = rng.integers(2000, 20_000, 40)
    fit = nbfast.deseq(counts, samples, "~ group")
    for values in fit.rlog(blind=False), fit.rlog(counts, blind=False):
        assert (2 ** values.max(axis=1) <= 10 * fit.normalized_counts().max(axis=1)).all()
