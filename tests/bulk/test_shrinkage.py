"""apeglm and ashr, from counts to the table, against R."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bulk_simulation import simulate
from numpy.testing import assert_allclose

import nbfast

FOLDER = Path(__file__).parents[1] / "reference" / "shrinkage"
ESTIMATES = ["log2FoldChange", "lfcSE"]


def read(name, table):
    return pd.read_csv(FOLDER / name / f"{table}.csv.gz", index_col=0)


@cache
def fitted(name):
    samples = read(name, "samples")
    design = "~ batch + condition" if "batch" in samples else "~ condition"
    return nbfast.deseq(read(name, "counts"), samples, design, size_factors=samples["sizeFactor"])


@pytest.mark.parametrize("name", ["two_group", "batch_weak", "narrow_prior"])
def test_apeglm_finds_the_mode_that_r_approaches(name):
    r, table = read(name, "apeglm"), fitted(name).results(shrink="apeglm")
    single = ~r["twoModes"].eq(True)
    assert_allclose(table["log2FoldChange"][single], r["exactMode"][single], atol=1e-7)
    assert_allclose(table["log2FoldChange"][single], r["log2FoldChange"][single], atol=7e-3)
    assert_allclose(table["lfcSE"][single], r["lfcSE"][single], rtol=1e-2)


@pytest.mark.parametrize("name", ["two_group", "batch_weak"])
@pytest.mark.parametrize(("threshold", "column"), [(0, "svalue"), (0.5, "svalue_T0.5")])
def test_apeglm_s_values(name, threshold, column):
    found = fitted(name).results(shrink="apeglm", lfc_threshold=threshold)["svalue"]
    # Genes with nearly equal error rates swap ranks, since R stops short of the mode.
    assert_allclose(np.sort(found), np.sort(read(name, "apeglm")[column]), atol=3e-4)
    assert_allclose(found, read(name, "apeglm")[column], atol=0.015)


def test_apeglm_takes_the_more_probable_of_two_modes():
    from scipy.optimize import minimize_scalar
    from scipy.stats import cauchy, nbinom, norm

    fit, r = fitted("narrow_prior"), read("narrow_prior", "apeglm")
    ours = fit.results(shrink="apeglm")["log2FoldChange"]
    (gene,) = r.index[(ours - r["exactMode"]).abs() > 1e-3]
    y, size = read("narrow_prior", "counts").loc[gene], 1 / fit.dispersions.loc[gene, "final"]

    def least_loss(log2):
        def loss(intercept):
            mean = fit.size_factors * np.exp(fit.design.matrix @ [intercept, log2 * np.log(2)])
            return -nbinom.logpmf(y, size, size / (size + mean)).sum() - norm.logpdf(intercept, 0, 15)

        return minimize_scalar(loss).fun - cauchy.logpdf(log2 * np.log(2), 0, r.loc[gene, "priorScale"])

    assert least_loss(ours[gene]) < least_loss(r.loc[gene, "exactMode"])


@pytest.mark.parametrize("contrast", [("group", "C", "B"), ("group", "A", "B"), [0, 0, -1, 1]])
def test_apeglm_on_any_contrast_equals_a_fit_with_that_reference(contrast):
    experiment = simulate("ABC", 4, 200)
    found = nbfast.deseq(*experiment, "~ batch + group").results(contrast, shrink="apeglm")
    releveled = nbfast.deseq(*experiment, "~ batch + group", reference={"group": "B"})
    expected = releveled.results(f"group_{'A' if 'A' in contrast else 'C'}_vs_B", shrink="apeglm")
    assert_allclose(found[ESTIMATES], expected[ESTIMATES], atol=1e-5)


@pytest.mark.parametrize("name", ["two_group", "batch_weak"])
def test_ashr(name):
    r, table = read(name, "ashr").set_axis(read(name, "counts").index), fitted(name).results(shrink="ashr")
    has_counts = table["baseMean"] > 0
    assert table.loc[~has_counts, [*ESTIMATES, "svalue"]].isna().all(axis=None)
    assert_allclose(
        table.loc[has_counts, ESTIMATES], r.loc[has_counts, ["PosteriorMean", "PosteriorSD"]], atol=2e-4
    )
    assert_allclose(np.sort(table["svalue"][has_counts]), np.sort(r["svalue"][has_counts]), atol=1e-6)


@pytest.mark.parametrize("name", ["two_group", "batch_weak"])
def test_ashr_with_a_threshold(name):
    found = fitted(name).results(shrink="ashr", lfc_threshold=0.5)["svalue"].to_numpy()
    # R also ranks the genes without counts, at the prior's error rate. Here they take no part.
    rates = np.sort(read(name, "ashr")["fsos_T0.5"].to_numpy()[~np.isnan(found)])
    assert_allclose(np.sort(found)[: len(rates)], rates.cumsum() / np.arange(1, len(rates) + 1), atol=1e-5)
