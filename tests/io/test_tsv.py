import csv

import numpy as np
import pandas as pd
import pytest

from nbfast.io.output import tsv


@pytest.fixture
def rows_of(tmp_path):
    def rows_of(table):
        tsv.write_tsv(table, tmp_path / "table.tsv", "gene")
        with (tmp_path / "table.tsv").open(encoding="utf-8", newline="") as file:
            return list(csv.reader(file, delimiter="\t"))

    return rows_of


def test_numbers_of_every_magnitude(rows_of):
    rng = np.random.default_rng(0)
    powers = 10.0 ** np.arange(-307, 308)
    near = [powers * (1 + k * 2.0**-52) for k in range(-40, 41, 4)]
    values = np.concatenate([*near, 10 ** rng.uniform(-300, 300, 5000), 10 ** rng.uniform(-6, 17, 20_000)])
    rows = rows_of(pd.DataFrame({"up": values, "down": -values}))[1:]
    np.testing.assert_allclose(
        [[float(x) for x in row[1:]] for row in rows], np.c_[values, -values], rtol=1e-14
    )


@pytest.mark.parametrize(
    "value", [0, 1, -1, 0.1, 0.25, 100, 1e-4, 1e-5, 123456789012345, 2**31, 1e300, 5e-324, np.inf, -np.inf]
)
def test_simple_numbers_are_written_as_python_writes_them(rows_of, value):
    assert rows_of(pd.DataFrame({"x": [value]}))[1] == ["0", f"{value:.15g}"]


def test_odd_labels_come_back_as_written(rows_of):
    labels = [
        "007",
        "1e5",
        "NA",
        "",
        " a ",
        "a\tb",
        "a\nb",
        "a\rb",
        '"',
        'a"b',
        "5'UTR",
        "#1",
        "β\u2028x",
        "007",
    ]
    table = pd.DataFrame(np.ones((len(labels), len(labels))), labels, labels)
    header, *rows = rows_of(table)
    assert header == ["gene", *labels]
    assert rows == [[label, *["1"] * len(labels)] for label in labels]


def test_mixed_columns_and_missing_values_across_pieces(rows_of, monkeypatch):
    monkeypatch.setattr(tsv, "VALUES_PER_PIECE", 1)
    columns = {
        "x": [1.5, np.nan],
        "n": pd.array([None, 2], "Int64"),
        "text": ["a", None],
        "y": np.float32([0.5, 2]),
        "kind": pd.Categorical([None, "k"]),
        "keep": [True, False],
    }
    assert rows_of(pd.DataFrame(columns, pd.Index(["p", "q"], name="id"))) == [
        ["id", *columns],
        ["p", "1.5", "NA", "a", "0.5", "NA", "True"],
        ["q", "NA", "2", "NA", "2", "k", "False"],
    ]


def test_empty_tables(rows_of):
    assert rows_of(pd.DataFrame({"x": []})) == [["gene", "x"]]
    assert rows_of(pd.DataFrame(index=["a"])) == [["gene"], ["a"]]
