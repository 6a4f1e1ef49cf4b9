"""The mixed model's formulas, refusals, saved files and pictures."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from mixed_data import NESTED, as_cells, simulated_study
from report_page import Page

import nbfast
from nbfast import InputError
from nbfast.design.random_terms import split_formula

SAVED = Path(__file__).parent.parent / "saved"


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("~ (1|g) + a", "~ a + (1 | g)"),
        ("~(1|g/h)", "~ 1 + (1 | g) + (1 | g:h)"),
        ("~ a + (x || g) + b", "~ a + b + (1 | g) + (0 + x | g)"),
        ("~ (a + b) * c + (1 | `a|b`)", "~ (a + b) * c + (1 | `a|b`)"),
    ],
)
def test_random_terms_are_written_out(written, read):
    assert split_formula(written).text == read


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ("~ arm", "has no random term"),
        ("~ arm + 1 | subject", "in brackets"),
        ("~ arm * (1 | subject)", "can only be added"),
        ("~ x + (x | subject)", r"Write \(1 \| subject\) \+ \(0 \+ x \| subject\)"),
        ("~ visit + (0 + visit | subject)", r"write \(1 \| subject:visit\)"),
        ("~ subject + (1 | subject)", "already tell apart"),
        ("~ visit + (1 | subject/visit)", "has one sample"),
        ("~ arm + (1 | subject) + (1 | subject:arm)", "the same groups"),
        ("~ x + (1 | subject) + (1 | arm) + (1 | visit)", "the limit is 2"),
        ("~ arm + (1 | subjct)", "'subject'"),
    ],
)
def test_a_design_that_cannot_be_fitted_is_refused(design, message):
    with pytest.raises(InputError, match=message):
        nbfast.mixed(*simulated_study(6, 2, 20), design)


def test_deseq_points_here():
    with pytest.raises(InputError, match="mixed"):
        nbfast.deseq(*simulated_study(6, 2, 20), "~ arm + (1 | subject)")


def test_cells_are_not_taken_as_replicates_of_what_varies_within_a_donor():
    counts, rows = simulated_study(6, 100, 60)
    fit = nbfast.mixed(counts, rows, "~ arm + visit + (1 | subject)")
    assert fit.results(("arm", "b", "a"))["df"].median() < 30
    for asked in ({}, {"reduced": "~ 1"}):
        with pytest.raises(InputError, match="count them as replicates") as refusal:
            fit.results(**asked)
    remedy = str(refusal.value).split("'")[-2]
    assert remedy == "~ arm + visit + (1 | subject) + (1 | subject:visit)"
    assert nbfast.mixed(counts, rows, remedy).results()["pvalue"].notna().all()


@pytest.mark.parametrize("n_rows", [4, 100])
def test_a_fit_is_saved_shrunk_drawn_and_reported(n_rows, tmp_path):
    adata = as_cells(*simulated_study(6, n_rows, 200, changed="visit"))
    fit = nbfast.mixed(adata, design="~ ns(x, df=2) + visit + (1 | subject/visit)")
    fit.save(tmp_path / "fit.h5ad")
    loaded, table = nbfast.load(tmp_path / "fit.h5ad"), fit.results(shrink="ashr")
    assert loaded.results(shrink="ashr").equals(table)
    assert loaded.variances.equals(fit.variances) and repr(loaded) == repr(fit)
    assert table["log2FoldChange"][20:].abs().mean() < 0.5 * fit.results()["log2FoldChange"][20:].abs().mean()
    assert nbfast.plot.gene_counts(loaded, "g0", ax=Figure().subplots()).get_xlabel() == "visit"
    loaded.report(tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert fit.formula in page.text and set(page.tables[0][0]) == set(adata.var_names)


def test_a_stored_fit_gives_its_results():
    found = runpy.run_path(str(SAVED / "mixed.py"))["answers"](nbfast.load(SAVED / "mixed_2.h5ad"))
    np.testing.assert_allclose(found, np.load(SAVED / "mixed_results_2.npy"), rtol=1e-5, atol=1e-6)


def test_the_bundled_donors_give_most_of_what_their_sums_do():
    adata = nbfast.datasets.kang_bcells()
    sums = nbfast.pseudobulk(adata, ["donor", "condition"])
    theirs = nbfast.deseq(*sums, "~ C(donor) + condition").results()["padj"] < 0.1
    design = NESTED.replace("visit", "condition").replace("subject", "donor")
    ours = nbfast.mixed(adata, design=design).results()["padj"] < 0.1
    assert theirs.sum() > 100 and ours[theirs].mean() > 0.8
