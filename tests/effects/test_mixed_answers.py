"""The mixed model agrees with glmmTMB, and its tests hold their error rates."""

import numpy as np
import pytest
from mixed_data import NESTED, as_cells, simulated_study, stored_study

import nbfast
from nbfast.effects import mixed as module
from nbfast.effects.criterion import Criterion
from nbfast.effects.layouts import for_samples

ARMS = "~ arm + (1 | subject)"


@pytest.mark.parametrize("name", ["between", "interaction", "crossed", "slope", "cells"])
def test_own_fits_are_glmmtmbs(name):
    counts, rows, expected = stored_study(name)
    options = {"size_factors": rows["size"].to_numpy(), "moderate": False, "gene_axis": 0}
    fit = nbfast.mixed(counts.to_numpy(), rows, expected["formula"][0], **options)
    assert (fit.state.examples is not None) == (name == "cells")
    columns = ["log2FoldChange", "lfcSE"]
    gaps = (fit.results()[columns] - expected[columns].to_numpy()).abs().div(expected["lfcSE"], axis=0)
    gaps = gaps[expected["lfcSE"].notna()]
    assert len(gaps) >= 0.7 * len(expected)
    assert (gaps < [0.05, 0.03]).all(axis=1).mean() >= 0.95


@pytest.mark.parametrize(
    ("n_subjects", "n_rows", "tested", "design"),
    [
        (6, 2, "arm", ARMS),
        (12, 4, "visit", "~ visit + (1 | subject)"),
        (6, 100, "arm", ARMS),
        (8, 80, "visit", NESTED),
    ],
)
def test_false_discoveries_are_few_and_power_is_near_that_of_sums(n_subjects, n_rows, tested, design):
    false, found, by_sums, nulls = [], [], [], []
    for seed in range(5):
        counts, rows = simulated_study(n_subjects, n_rows, 600, seed, tested)
        table = nbfast.mixed(counts, rows, design).results()
        calls = (table["padj"] < 0.1).to_numpy()
        sums = nbfast.pseudobulk(counts, ["subject", tested], rows, gene_axis=0)
        theirs = nbfast.deseq(*sums, "~ arm" if tested == "arm" else "~ subject + visit").results()
        false.append(calls[60:].sum() / calls.sum())
        found.append(calls[:60].mean())
        by_sums.append((theirs["padj"][:60] < 0.1).mean())
        nulls.append(table["pvalue"][60:])
    assert np.mean(false) <= 0.13
    assert np.mean(found) >= 0.8 * np.mean(by_sums)
    assert 0.025 < np.mean(np.concatenate(nulls) < 0.05) < 0.07


def test_the_slopes_are_those_of_the_criterion():
    counts, rows, fits = stored_study("slope")
    state = nbfast.mixed(counts.to_numpy(), rows, fits["formula"][0], gene_axis=0).state
    design, terms, genes = state.model.design, state.model.terms, np.arange(len(counts))
    criterion = Criterion.of(for_samples(design, terms), design, terms)
    block, start = state.experiment.data.block(genes), criterion.start(state.base_mean)
    logs = np.random.default_rng(0).normal(-2, 0.5, (len(genes), 3))

    def at(logs):
        return criterion.at(block, genes, logs, start, genes < 0, 1e-14, 1)

    differences = [(at(logs + step).value - at(logs - step).value) / 2e-3 for step in 1e-3 * np.eye(3)]
    np.testing.assert_allclose(at(logs).slope, np.transpose(differences), atol=1e-3)


def test_cells_give_what_they_would_as_samples(monkeypatch):
    counts, rows = simulated_study(6, 100, 150)
    design = "~ x + visit + (1 | subject/visit)"
    sparse = nbfast.mixed(counts, rows, design)
    monkeypatch.setattr(module, "FEWEST_CELLS", 10**6)
    dense = nbfast.mixed(counts, rows, design)
    assert sparse.state.examples is not None and dense.state.examples is None
    np.testing.assert_allclose(sparse.results()["stat"], dense.results()["stat"], atol=0.05)


def test_joint_tests_are_the_same_however_they_are_asked():
    fit = nbfast.mixed(*simulated_study(12, 4, changed="arm"), "~ arm * visit + (1 | subject)")
    names = fit.design.names
    by_formula = fit.results(reduced="~ visit")
    by_list = fit.results([{names[1]: 1}, {names[3]: 1}, {names[1]: 1, names[3]: 1}])
    np.testing.assert_allclose(by_formula["pvalue"], by_list["pvalue"], rtol=0.1, atol=1e-4)
    assert (by_formula["padj"][:40] < 0.1).mean() > 0.9
    assert 0.02 < (by_formula["pvalue"][40:] < 0.05).mean() < 0.09
    one = fit.results(reduced="~ arm + visit")
    np.testing.assert_allclose(one["pvalue"], fit.results()["pvalue"], rtol=1e-6)


@pytest.mark.parametrize("n_rows", [4, 100])
@pytest.mark.parametrize("moderate", [True, False])
def test_every_gene_keeps_its_row_with_finite_numbers(n_rows, moderate):
    counts, rows = simulated_study(6, n_rows, 100)
    counts.iloc[0] = 0
    counts.iloc[1] = np.where(rows["arm"] == "a", 0, 9)
    counts.iloc[2] = 5
    counts.iloc[3] = np.eye(len(rows), dtype=int)[0]
    fit = nbfast.mixed(counts, rows, ARMS, moderate=moderate, size_factors=np.ones(len(rows)))
    table = fit.results(independent_filtering=False)
    assert table["status"][:4].tolist() == ["all_zero", "zero_in_a_group", "ok", "zero_in_a_group"]
    assert np.isfinite(table.iloc[1:].drop(columns="status")).all(axis=None)
    assert table["log2FoldChange"].iloc[1] > 3 and table["pvalue"].iloc[1] < 0.05
    assert list(fit.variances) == ["dispersion", "subject"]
    assert fit.variances["subject"].iloc[2] < 0.1 * fit.variances["subject"].median() or moderate


def test_cells_give_one_answer_wherever_they_are(tmp_path):
    adata = as_cells(*simulated_study(6, 100, 150))
    adata.write_h5ad(tmp_path / "cells.h5ad")
    expected = nbfast.mixed(adata, design=NESTED, threads=1).results()
    assert nbfast.mixed(adata, design=NESTED, threads=2).results().equals(expected)
    on_disk = nbfast.mixed(tmp_path / "cells.h5ad", design=NESTED).results()
    np.testing.assert_allclose(on_disk["stat"], expected["stat"], atol=1e-9)
    turned = nbfast.mixed(adata[::-1, ::-1].copy(), design=NESTED).results()
    np.testing.assert_allclose(turned["stat"][::-1], expected["stat"], atol=0.02)
    with pytest.importorskip("dask.distributed").Client(processes=False, dashboard_address=None):
        assert nbfast.mixed(tmp_path / "cells.h5ad", design=NESTED).results().equals(on_disk)


def test_a_large_change_shifts_no_other_gene_under_the_median_of_ratios():
    counts, rows = simulated_study(8, 100, 300)
    counts.iloc[0] = np.where(rows["visit"] == "late", 60, 1)
    totals, ratios = (nbfast.mixed(counts, rows, NESTED, size_factors=each) for each in (None, "ratio"))
    assert totals.results()["log2FoldChange"].median() < -0.2
    assert abs(ratios.results()["log2FoldChange"].median()) < 0.05
