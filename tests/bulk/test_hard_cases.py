"""Inputs on which other programs give wrong results, crash or say nothing useful."""

import re

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from bulk_simulation import B_VS_A, MARKER, assert_identical, simulate

import nbfast
from nbfast import InputError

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


@pytest.mark.parametrize(
    ("other", "design", "message"),
    [
        ("xxxxxxyyyyyy", "~ other + group", "other.*group|group.*other"),
        ("ppqqrrssttuu", "~ other + group", "other.*group|group.*other"),
        ("xxxyyyxxxxxx", "~ other * group", r"(?=.*'y')(?=.*'B')"),
    ],
    ids=["batch equal to condition", "nested subjects", "empty combination"],
)
def test_a_design_that_cannot_be_fitted_is_explained_with_one_that_can(other, design, message):
    counts, samples = simulate()
    samples["other"] = list(other)
    with pytest.raises(InputError) as caught:
        nbfast.deseq(counts, samples, design)
    explanation = str(caught.value).split("cannot be fitted")[1]
    assert re.search(message, explanation)
    suggested = re.findall(r"'(~[^']*)'", explanation)[0]
    assert nbfast.deseq(counts, samples, suggested).results()["pvalue"].notna().any()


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
