"""Sample sheets."""

import openpyxl
import pandas as pd
import pytest

from nbfast.core.errors import InputError
from nbfast.io.sample_sheet import read_samples

CLEAN = "sample,cell type,age,rin\n001,None,34,7.5\n1e5,TRUE,51,8\n"
EXPECTED = pd.DataFrame(
    {"sample": ["001", "1e5"], "cell type": ["None", "TRUE"], "age": [34, 51], "rin": [7.5, 8]}
)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", " ,\u00a0"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "sep=,\n" + CLEAN,
        "Samples, batch 2, May\n\n" + CLEAN,
        "Samples,,,\n,,,\n" + CLEAN.replace("1e5", ",,,\n1e5") + " , ,,\n",
        CLEAN.replace("\n", ",\n"),
        "," + CLEAN.replace("\n", "\n,"),
        CLEAN.replace("1e5", "sample,cell type,age,rin\n1e5"),
        CLEAN.replace("sample", ""),
        "#" + CLEAN,
        CLEAN.replace("001", ",,years,-\n001"),
        CLEAN + "Total,,85,15.5\n",
        '"cell type" "age" "rin"\n"001" "None" 34 7.5\n"1e5" TRUE 51 8\n',
    ],
)
def test_every_form_gives_the_same_sheet(write, text):
    pd.testing.assert_frame_equal(read_samples(write("samples.csv.gz", text)), EXPECTED)


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Samples"], list(EXPECTED), ["001", "None", 34, 7.5], ["1e5", True, 51, 8]]:
        book.active.append(row)
    book.save(tmp_path / "samples.xlsx")
    pd.testing.assert_frame_equal(read_samples(tmp_path / "samples.xlsx"), EXPECTED)


@pytest.mark.parametrize(
    "text",
    ["condition\na\tx\nb\ty\n", '"condition"\n"a" "x"\n"b" "y"\n', "Samples\nsample,condition\na,x\nb,y\n"],
)
def test_one_word_above_two_columns(write, text):
    assert read_samples(write("s.txt", text)).to_dict("list") == {
        "sample": ["a", "b"],
        "condition": ["x", "y"],
    }


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "-20"], [1, -20]),
        (["0.50", "1e-05"], [0.5, 1e-5]),
        (["007", "8"], None),
        (["1e5", "2"], None),
        (["1.1", "1.10"], None),
        (["+1", "2"], None),
        (["9" * 20, "1"], None),
        (["inf", "2"], None),
        (['"7,5"', "8"], [7.5, 8]),
        (['"7,5"', "8.25"], [7.5, 8.25]),
        (['"7,5"', '"1,234"'], [7.5, 1.234]),
        (['"0,125"', "8"], [0.125, 8]),
        (["1.234", "8"], [1.234, 8]),
        (['"1,234,567"', '"1,234"'], [1234567, 1234]),
        (["1 234", "8"], [1234, 8]),
        (["TRUE", "FALSE"], None),
        (["None", "unknown"], None),
    ],
)
def test_numbers_only_where_no_spelling_is_lost(write, cells, expected):
    column = read_samples(write("s.csv", "id,x\na,{}\nb,{}\n".format(*cells)))["x"].tolist()
    assert column == (expected or cells)
    assert type(column[0]) is type((expected or cells)[0])


@pytest.mark.parametrize(
    ("separator", "cells"), [("\t", ["1,234", "8"]), ("\t", ["1,234", "0.5"]), (";", ["1.234", "8"])]
)
def test_what_could_be_thousands_stays_text(write, separator, cells):
    text = "id;x\na;{}\nb;{}\n".replace(";", separator).format(*cells)
    assert list(read_samples(write("s.txt", text))["x"]) == cells


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16", "utf-32"])
@pytest.mark.parametrize("label", ["5µM", "é", "37°C", "€5", "Müller", "a–b", "ÄÖÜ"])
def test_one_letter_in_any_usual_encoding(write, encoding, label):
    assert read_samples(write("s.csv", f"id,x\na,{label}\n".encode(encoding)))["x"][0] == label


def test_spreadsheet_errors_are_missing_and_remembered(write):
    sheet = read_samples(write("s.csv", "id,group,age,x\na,#N/A,3,\nb,u,#DIV/0!,1\nc,n/a,5,2\n"))
    assert list(sheet["group"].dropna()) == ["u"]
    assert list(sheet["age"].dropna()) == [3, 5]
    assert sheet.attrs["missing_marks"] == {"group": ("#N/A", "n/a"), "age": ("#DIV/0!",)}


def test_ids_keep_their_zeros(write):
    assert list(read_samples(write("s.csv", "id,x\n1.10,a\n1.20,b\n"))["id"]) == ["1.10", "1.20"]
    assert list(read_samples(write("s.csv", "id,x\n1 100,a\n2,b\n"))["id"]) == ["1 100", "2"]


def test_a_sample_may_be_called_total(write):
    assert list(read_samples(write("s.csv", "id,dose\nIP,1\nTotal,2\n"))["id"]) == ["IP", "Total"]


def test_a_slip_among_numbers_is_pointed_out(write, caplog):
    assert read_samples(write("s.csv", "id,age\na,31\nb,old\nc,45\n"))["age"][0] == "31"
    assert "because of 'old'" in caplog.text


def test_missing_values(write):
    sheet = read_samples(write("s.csv", "id,group,age\na,NA,3\nb,,NA\nc,x,\n"))
    assert sheet.isna().sum().to_dict() == {"id": 0, "group": 2, "age": 2}
    assert sheet["age"].dtype == "Int64"


def test_row_names_beside_a_sample_column(write):
    assert list(read_samples(write("s.csv", ",sample,x\n1,a,u\n"))) == ["row_name", "sample", "x"]


@pytest.mark.parametrize("labels", ["1 0 1", "b a b", "y x y"])
def test_cls(write, labels):
    names = "b a" if "x" in labels else "a b"
    assert list(read_samples(write("s.cls", f"3 2 1\n# {names}\n{labels}\n"))["condition"]) == ["b", "a", "b"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("s.csv", "id,x,x\na,1,2\n", "column name .* 'x'"),
        ("s.csv", "id,x\n", "no rows"),
        ("s.csv", 'id,x\na,"u\nb,v\n', "Cannot read"),
        ("s.xlsx", "id,x\n", "Cannot read"),
        ("s.cls", "3 2 1\n# a b\n0 1\n", "as many labels"),
    ],
)
def test_refused(write, name, text, message):
    with pytest.raises(InputError, match=message):
        read_samples(write(name, text))
