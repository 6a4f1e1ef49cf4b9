import numpy as np
import pandas as pd
import pytest
from cell_cut import from_r, qc_metrics

import nbfast
from nbfast import InputError

METRICS, R = qc_metrics(), from_r("qc")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("by_run", {"run": "library", "min_genes": 500}),
        ("pooled", {"min_genes": 700}),
        ("strict", {"min_genes": 300, "n_sd": 2}),
    ],
)
def test_verdicts_match_r(name, options):
    qc = nbfast.cell_qc(metrics=METRICS, **options)
    np.testing.assert_array_equal(qc["failed_rule"], R[name])
    np.testing.assert_array_equal(qc["keep"], R[name] == 0)
    np.testing.assert_array_equal(qc["reason"] == "kept", qc["keep"])
    assert qc.attrs["skipped_rules"] == []


def test_every_rule_is_exercised():
    assert set(R.drop(columns="counts_only").stack()) == set(range(8))


def test_counts_alone_skip_rules_and_say_so(caplog):
    qc = nbfast.cell_qc(nbfast.datasets.pbmc(), min_genes=500)
    np.testing.assert_array_equal(qc["failed_rule"], R["counts_only"])
    assert qc.attrs["skipped_rules"] == [2, 3, 5, 6]
    assert "Skipped QC rules 2, 3, 5, 6" in caplog.text


def test_metrics_come_by_name_from_a_table_or_obs():
    adata, extra = nbfast.datasets.pbmc(), METRICS.drop(columns=["umis", "genes"])
    joined = nbfast.cell_qc(
        adata, extra[::-1].rename(columns={"reads": "Reads "}), run="library", min_genes=500
    )
    adata.obs = extra
    from_obs = nbfast.cell_qc(adata, run=extra["library"].tolist(), min_genes=500)
    for qc in (joined, from_obs):
        np.testing.assert_array_equal(qc["failed_rule"], R["by_run"])


def test_the_least_number_of_genes_stays():
    qc = nbfast.cell_qc(metrics=pd.DataFrame({"genes": [699, 700, 701]}), min_genes=700)
    assert qc["failed_rule"].tolist() == [1, 0, 0]


def test_equal_cells_and_tiny_runs_lose_nothing():
    same = METRICS.iloc[[0] * 50].reset_index(drop=True)
    assert nbfast.cell_qc(metrics=same, min_genes=0)["keep"].all()
    assert nbfast.cell_qc(metrics=METRICS[:6], run=list("abbccc"), min_genes=0)["keep"].all()


def test_an_empty_cell_fails_whatever_the_limit(caplog):
    counts = pd.DataFrame([[0, 1, 2], [0, 3, 1]])
    assert nbfast.cell_qc(counts, min_genes=0)["failed_rule"].tolist() == [1, 0, 0]
    assert nbfast.cell_qc(counts)["failed_rule"].tolist() == [1, 0, 0]
    assert not nbfast.cell_qc(counts * 0)["keep"].any()
    assert "No cell passes" in caplog.text


def with_first(name, value):
    return METRICS.assign(**{name: [value, *METRICS[name].iloc[1:]]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": None}, "needs counts, metrics or both"),
        ({"metrics": METRICS[["library"]]}, "has the columns 'library'"),
        ({"metrics": with_first("reads", np.nan)}, f"reads is missing .* 1 cell: '{METRICS.index[0]}'"),
        ({"metrics": with_first("reads", 0)}, "not above 0"),
        ({"metrics": with_first("alignment_rate", "80%")}, "alignment_rate is '80%'"),
        ({"metrics": with_first("library", None), "run": "library"}, "'library' has no value for 1 cell"),
        ({"metrics": METRICS.assign(Reads=1)}, "column name twice"),
        ({"metrics": METRICS[1:], "counts": nbfast.datasets.pbmc()}, "1 cell only in the counts"),
        ({"run": "lane"}, "run names 'lane'"),
        ({"run": ["library", "reads"]}, "run has 2 columns"),
        ({"n_sd": 0}, "n_sd is 0"),
        ({"min_genes": -1}, "min_genes is -1"),
        ({"min_genes": "paper"}, "min_genes is 'paper'. Use 'auto'"),
    ],
)
def test_refuses(options, message):
    with pytest.raises(InputError, match=message):
        nbfast.cell_qc(**{"metrics": METRICS} | options)
