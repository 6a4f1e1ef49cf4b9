"""fit.check and fit.power."""

import numpy as np
import pandas as pd
import pytest
from bulk_simulation import B_VS_A, cohort

import nbfast
from nbfast import InputError

BUNDLED = {"airway": "~ cell + dex", "pasilla": "~ type + condition"}


def outliers(check):
    return list(check.samples.index[check.samples["is_outlier"]])


@pytest.mark.parametrize("name", BUNDLED)
def test_sound_experiments_are_not_accused(name):
    check = nbfast.deseq(*getattr(nbfast.datasets, name)(), BUNDLED[name]).check()
    assert outliers(check) == []
    assert "No sample is an outlier, and none looks like another group." in check.summary()
    assert "no reason to doubt" in check.summary()


@pytest.mark.parametrize(("name", "pair"), [("airway", [4, 5]), ("pasilla", [1, 5])])
def test_both_samples_of_a_swap_are_found(name, pair):
    counts, samples = getattr(nbfast.datasets, name)()
    factor, true = BUNDLED[name].split()[-1], samples.copy()
    samples.loc[samples.index[pair], factor] = true[factor].iloc[pair[::-1]].to_numpy()
    check = nbfast.deseq(counts, samples, BUNDLED[name]).check(shuffles=0, omissions=0)
    assert outliers(check) == list(samples.index[pair])
    assert list(check.samples["looks_like"]) == list(true[factor])
    assert check.summary().count("and looks like") == 2


def test_noisy_samples_are_found_and_tried_first():
    counts, sheet, _ = cohort(20, wild=0)
    noise = np.random.default_rng(0).lognormal(0, [2, 0.9], (len(counts), 2))
    counts[["s3", "s8"]] = (counts[["s3", "s8"]] * noise).astype(int)
    check = nbfast.deseq(counts, sheet, "~ group").check(omissions=2, shuffles=0)
    assert outliers(check) == list(check.samples["calls_without"].dropna().index) == ["s3", "s8"]
    assert "2 samples are outliers" in check.summary()
    assert "18 other samples" in check.summary().partition("Not checked")[2]


def test_omissions_are_whole_analyses_without_a_sample():
    counts, sheet, _ = cohort(8, 400)
    check = nbfast.deseq(counts, sheet, "~ group").check(B_VS_A, alpha=0.2, shuffles=0)
    fits = {name: nbfast.deseq(counts.drop(columns=name), sheet.drop(name), "~ group") for name in counts}
    padj = pd.DataFrame({name: fit.results(B_VS_A, alpha=0.2)["padj"] for name, fit in fits.items()})
    assert list(check.samples["calls_without"]) == list((padj < 0.2).sum())
    genes = check.genes.dropna(subset="padj")
    padj = padj.loc[genes.index].fillna(1)
    np.testing.assert_allclose(genes["worst_padj"], np.maximum(padj.max(axis=1), genes["padj"]))
    assert all(padj.at[gene, name] == padj.loc[gene].max() for gene, name in genes["worst_sample"].items())


def test_shuffles_show_up_false_calls():
    counts, sheet, _ = cohort(changed=0)
    check = nbfast.deseq(counts, sheet, "~ age + group").check(shuffles=7, omissions=0)
    assert len(check.shuffled_calls) == 7
    assert (check.shuffled_calls > 0).all()
    tame = nbfast.deseq(*cohort(changed=0, wild=0)[:2], "~ age + group").check(shuffles=7, omissions=0)
    assert np.median(tame.shuffled_calls) <= 1
    assert 'cannot be trusted. Use the permutation test: test="permutation"' in check.summary()


@pytest.mark.parametrize(
    ("n_samples", "design", "gap"),
    [
        (4, "~ group", "outliers, as there are too few replicates"),
        (12, "~ dose", "labels, as no factor is tested"),
        (24, "~ batch * group", "shuffled labels, as what is tested does not vary"),
    ],
)
def test_the_summary_says_what_could_not_be_checked(n_samples, design, gap):
    check = nbfast.deseq(*cohort(n_samples, 300, wild=0)[:2], design).check(shuffles=2, omissions=2)
    assert gap in check.summary().partition("Not checked")[2]


def test_order_and_threads_change_nothing():
    counts, sheet, _ = cohort(16, 500)
    first = nbfast.deseq(counts, sheet, "~ batch + group").check(threads=1)
    second = nbfast.deseq(counts.iloc[::-1, ::-1], sheet, "~ batch + group").check(threads=3)
    pd.testing.assert_frame_equal(second.samples[::-1], first.samples)
    assert list(second.shuffled_calls) == list(first.shuffled_calls)
    assert second.summary() == first.summary()


def test_power_is_that_of_larger_studies_of_the_same_kind():
    pilot = nbfast.deseq(*cohort(8, 3000, seed=1, wild=0)[:2], "~ group")
    table = pilot.power([3, 6, 12], fold_change=2)
    assert (list(table.index), list(table)) == ([3, 6, 12], ["power", "fdr"])
    assert table["fdr"].between(0.05, 0.2).all()
    for size, power in table["power"].items():
        counts, sheet, is_changed = cohort(2 * size, 6000, wild=0)
        called = nbfast.deseq(counts, sheet, "~ group").results()["padj"] < 0.1
        assert called[is_changed].mean() == pytest.approx(power, abs=0.1)
    assert pilot.power(6, threads=1).equals(table.loc[[6]])
    assert pilot.power(6, 1.5).at[6, "power"] < table.at[6, "power"] - 0.2


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("check", {"shuffles": -1}),
        ("check", {"shuffles": 10**6}),
        ("check", {"omissions": 1.5}),
        ("power", {"replicates": [3, 1]}),
        ("power", {"replicates": []}),
        ("power", {"replicates": 10**6}),
        ("power", {"fold_change": 1}),
        ("power", {"fold_change": -2}),
        ("power", {"changed": 0}),
        ("power", {"min_mean": 1e9}),
    ],
)
def test_bad_arguments_are_named(method, options):
    fit = nbfast.deseq(*cohort(8, 100)[:2], "~ group")
    with pytest.raises(InputError, match=next(iter(options))):
        getattr(fit, method)(**options)
