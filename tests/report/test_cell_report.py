import numpy as np
import pandas as pd
import pytest
from picture_data import AWKWARD, cell_metrics, umi_counts, write_cells
from report_page import Page

import nbfast
from nbfast import InputError
from nbfast.report import cell_report


def test_all_rules_in_several_runs():
    qc = nbfast.cell_qc(metrics=cell_metrics(), run="run", n_sd=2.5)
    page = Page(cell_report(qc))
    assert f"This kept {qc['keep'].sum():,} of 1,800 cells" in page.text
    assert "6 sequencing runs" in page.text and "2.5 standard deviations" in page.text
    assert "Skipped" not in page.text and "Pearson" not in page.text
    for name, run in qc.groupby("run"):
        assert (
            f"{name} 300 {run['keep'].sum()} {run['keep'].mean():.1%} {run['min_genes'].iloc[0]} "
            in page.text
        )
    assert f"fewer than {qc['min_genes'].min()} to {qc['min_genes'].max()} detected genes" in page.text
    assert "In place of the published 700" in page.text
    assert page.tags.count("script") == 1 and page.tags.count("img") == 1


def test_both_parts_and_only_the_rules_that_ran():
    counts = umi_counts().rename(index=dict(zip(umi_counts().index, AWKWARD, strict=False)))
    qc = nbfast.cell_qc(counts, min_genes=50)
    kept = counts.loc[:, qc["keep"]]
    extra = pd.DataFrame({AWKWARD[1]: np.arange(kept.shape[1]) % 7 / 2}, kept.columns)
    model = nbfast.regularized_nb(kept, extra_regressors=extra)
    page = Page(cell_report(qc, model, ["A note."]))
    assert "rules 2, 3, 5 and 6" in page.text and "log10 reads" not in page.text
    assert f"total UMIs, UMIs per detected gene and “{AWKWARD[1]}”" in page.text
    assert "fewer than 50 detected genes were" in page.text and "published 700" not in page.text
    assert "Satija" not in page.text and "A note." in page.text
    assert page.tags.count("img") == len(page.pictures) == 4
    genes, *_, result = page.tables[0]
    assert sorted(genes) == sorted(counts.index) and result[-1] == "all zero"
    variable = {gene for gene, verdict in zip(genes, result, strict=True) if verdict == "variable"}
    assert variable == set(model.variable_genes())


def test_methods_follow_the_model():
    counts = umi_counts()
    v1, v2 = (Page(cell_report(model=nbfast.sctransform(counts, flavor=flavor))) for flavor in ("v1", "v2"))
    assert "Hafemeister and Satija 2019" in v1.text and "Choudhary" not in v1.text
    assert "Choudhary" in v2.text and "±17.32" in v2.text and "uality control" not in v2.text
    assert "theta was supplied" in Page(cell_report(model=nbfast.regularized_nb(counts, theta=10))).text


def test_a_theta_supplied_for_some_genes(tmp_path):
    nbfast.regularized_nb(umi_counts(), theta={"g1": 3, "g2": 5}).save(tmp_path / "model.h5ad")
    assert (
        "For 2 genes, a supplied theta" in Page(cell_report(model=nbfast.load(tmp_path / "model.h5ad"))).text
    )


def test_what_is_regressed_out_is_told_from_what_is_in_the_model():
    counts = umi_counts()
    own = pd.DataFrame({"genes": np.sin(range(300)), "age": np.cos(range(300))}, counts.columns)
    text = Page(
        cell_report(model=nbfast.sctransform(counts, latent_var=own["age"], regressors=own["genes"]))
    ).text
    assert "regressed on log10 of total UMIs and “age”, with" in text
    assert "Then “genes” was regressed out" in text


def test_the_variable_genes_are_those_given():
    model = nbfast.sctransform(umi_counts())
    for chosen, words in (
        (model.variable_genes(40), "The 40 genes of largest residual variance"),
        (["g50", "g60"], "A list of 2 genes"),
    ):
        page = Page(cell_report(model=model, variable=chosen))
        genes, *_, result = page.tables[0]
        assert {gene for gene, said in zip(genes, result, strict=True) if said == "variable"} == set(chosen)
        assert words in page.text and "root sum" not in page.text
        assert f"variable ({len(chosen)})" in str(page.pictures)


def test_the_batch_is_not_called_a_regressor():
    counts = umi_counts()
    lanes = pd.Series(np.arange(counts.shape[1]) % 2, counts.columns, name="lane")
    text = Page(cell_report(model=nbfast.sctransform(counts, batch=lanes))).text
    assert "on log10 of total UMIs, with separate coefficients for each level of “lane”, and with no" in text


def test_counts_that_cannot_be_read_cost_one_picture(tmp_path):
    write_cells(tmp_path / "cells.h5ad")
    model = nbfast.regularized_nb(tmp_path / "cells.h5ad")
    (tmp_path / "cells.h5ad").unlink()
    page = Page(cell_report(model=model))
    assert len(page.pictures) == 2 and "against depth is left out" in page.text


def test_no_cell_kept_and_nothing_given():
    assert "0 of 1,800 cells" in Page(cell_report(nbfast.cell_qc(metrics=cell_metrics(), min_genes=1e6))).text
    with pytest.raises(InputError, match="nothing to show"):
        cell_report()
