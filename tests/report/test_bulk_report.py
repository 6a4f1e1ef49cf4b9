import numpy as np
import pandas as pd
import pytest
from picture_data import AWKWARD, awkward_fit, experiment
from report_page import Page

import nbfast
from nbfast import InputError
from nbfast.report import bulk_report
from nbfast.report.figures import simple_picture


def report(fit, **options):
    return Page(bulk_report(fit, [fit.results(**options)]))


def test_numbers_and_every_gene_are_there():
    fit = nbfast.deseq(*experiment(), "~ group")
    table = fit.results(alpha=0.05)
    html = bulk_report(fit, [table], ["A note."])
    page = Page(html)
    assert f"{(table['padj'] < 0.05).sum()} significant at adjusted p < 0.05" in page.text
    assert "Up means higher in B than in A" in page.text
    assert "A note." in page.text and f"nbfast {nbfast.__version__}" in page.text
    assert list(page.pictures) == ["Distances between samples", "Top genes", "P-values", "Dispersions"]
    genes, _, change, _, _, padj, result = page.tables[0]
    assert sorted(genes) == sorted(table.index)
    for cells, name in ((change, "log2FoldChange"), (padj, "padj")):
        shown = [float(cell or "nan") for cell in cells]
        np.testing.assert_allclose(shown, table.loc[genes, name], rtol=5e-3, atol=5e-4 * (name != "padj"))
    assert result.count("up") == table.summary().up and result[-1] == "all zero"
    assert html == bulk_report(fit, [table], ["A note."], fit.vst())


def test_methods_tell_what_was_done_and_cite_only_that():
    counts, samples = experiment()
    plain = report(nbfast.deseq(counts, samples, "~ group"), independent_filtering=False).text
    assert "Wald test" in plain and "median of ratios" in plain
    assert not any(
        word in plain for word in ("Zhu", "Stephens", "Bourgon", "replaced", "poscounts", "Soneson")
    )
    fit = nbfast.deseq(counts, samples, "~ group", reduced="~ 1", size_factors=np.ones(6), fit_type="mean")
    other = report(fit, shrink="apeglm").text
    for words in (
        "likelihood ratio test against the reduced design ~ 1",
        "used as given",
        "towards their mean",
    ):
        assert words in other
    assert "(Zhu et al. 2019)" in other and "10.1093/bioinformatics/bty895" in other
    assert "Wald" not in other and "median of ratios" not in other and "Up means" not in other


def test_each_contrast_has_its_own_section_and_settings():
    fit = nbfast.deseq(*experiment(levels=("A", "B", "C")), "~ group")
    tables = [fit.results(("group", "B", "A")), fit.results(("group", "A", "C"), shrink="ashr")]
    page = Page(bulk_report(fit, tables))
    assert [len(columns) for columns in page.tables] == [7, 8]
    assert "higher in A than in C" in page.text
    assert page.text.count("by the ashr method") == 1 and page.text.count("was given a Wald test") == 2


def test_matrix_design_two_a_group_lengths_and_nothing_significant():
    counts, samples = experiment(n_per_group=2, n_changed=0)
    matrix = pd.DataFrame({"one": 1.0, "b": [0.0, 0, 1, 1]}, samples.index)
    page = report(nbfast.deseq(counts, design=matrix, lengths=counts * 0 + 900), alpha=1e-6)
    assert " 0 significant" in page.text and "a design matrix of 2 columns" in page.text
    assert "Soneson" in page.text and "None" not in page.text


def test_names_stay_text():
    fit = awkward_fit()
    page = Page(bulk_report(fit, [fit.results()], AWKWARD))
    assert page.tags.count("script") == 3 and page.tags.count("img") == len(page.pictures)
    assert all(page.text.count(name) >= 2 for name in AWKWARD)
    assert set(AWKWARD) <= set(page.tables[0][1])
    assert set(AWKWARD[2:]) <= set(page.pictures["Distances between samples"])


def test_tables_of_another_fit_are_refused():
    fit = nbfast.deseq(*experiment(), "~ group")
    with pytest.raises(InputError, match="whole and in order"):
        bulk_report(fit, [fit.results().sort_values("padj")])
    with pytest.raises(InputError, match="this fit's samples"):
        bulk_report(fit, [], transformed=fit.vst().iloc[:, :3])


def test_a_label_of_two_lines_stays_inside_its_picture():
    drawn = []
    simple_picture("", "", lambda label, ax: drawn.append(ax.set_xlabel(label)), "log2 fold change\nB vs A")
    drawn[0].figure.draw_without_rendering()
    assert drawn[0].get_window_extent().y0 >= 0
