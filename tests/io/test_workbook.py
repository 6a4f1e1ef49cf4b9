"""Which sheet of a workbook is read."""

from itertools import permutations

import openpyxl
import pytest

from nbfast.core.errors import InputError
from nbfast.io.read_counts import read_counts
from nbfast.io.sample_sheet import read_samples

LEGEND = [["Table S1"], ["sample", "The name of the library"], ["gene", "The Ensembl id"], ["Year", 2024]]
COUNTS = [["gene", "a", "b"], ["g1", 1, 20], ["g2", 0, 3]]
NORMALIZED = [["gene", "a", "b"], ["g1", 1.5, 20.1], ["g2", 0, 3.2]]
SAMPLES = [["sample", "group", "sex", "rin"], ["a", "x", "f", "7,5"], ["b", "#N/A", "m", 8]]


@pytest.fixture
def workbook(tmp_path):
    def write_book(sheets):
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write_book


def test_each_reader_finds_its_sheet_in_any_order(workbook):
    for tables in permutations([LEGEND, COUNTS, NORMALIZED, SAMPLES]):
        path = workbook(dict(zip("ABCD", tables, strict=True)))
        assert read_counts(path).to_dict("list") == {"a": [1, 0], "b": [20, 3]}
        sheet = read_samples(path)
        assert list(sheet["rin"]) == [7.5, 8]
        assert sheet.attrs["missing_marks"] == {"group": ("#N/A",)}


@pytest.mark.parametrize(
    ("title", "legend"), [("A", [["sample", "The name of the library"]]), ("Legend", [["sample", "id"]])]
)
def test_legend_is_passed_over(workbook, title, legend):
    assert list(read_samples(workbook({title: [*legend, *legend], "B": SAMPLES}))["sample"]) == ["a", "b"]


def test_estimates_win_over_a_small_table_of_whole_numbers(workbook):
    estimates = [["gene", "a", "b"], *([f"g{i}", 1.25, 2] for i in range(30))]
    path = workbook({"A": [["gene", "n"], ["up", 5]], "B": estimates})
    assert read_counts(path, round_counts=True).shape == (30, 2)


def test_sheets_that_are_alike_need_a_telling_name(workbook):
    other = [["gene", "c"], ["g1", 5], ["g2", 6]]
    with pytest.raises(InputError, match=r"several sheets .* 'liver', 'lung'"):
        read_counts(workbook({"liver": COUNTS, "lung": other}))
    assert list(read_counts(workbook({"filtered": COUNTS, "raw": other}))) == ["c"]
