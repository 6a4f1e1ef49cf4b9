"""Count tables, as programs and people save them."""

import datetime
import subprocess
import sys

import numpy as np
import openpyxl
import pytest

from nbfast.core.errors import InputError
from nbfast.data.count_table import CountTable
from nbfast.io.read_counts import read_counts

CLEAN = "gene,a,b\n007,1,20\nNA,0,3\n1e5,5,6\n"
EXPECTED = {"index": ["007", "NA", "1e5"], "columns": ["a", "b"], "data": [[1, 20], [0, 3], [5, 6]]}

SAME_TABLE = {
    "plain": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "stray spaces": CLEAN.replace(",", " , "),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Raw counts\n" + CLEAN,
    "title with a comma": "Raw counts, May\n" + CLEAN,
    "padded title and blank rows": "Raw counts,,\n,,\n" + CLEAN.replace("NA", ",,\n\nNA") + ",,\n",
    "comments": '# "made, by\n' + CLEAN + "# end\n",
    "commented header": "#" + CLEAN,
    "empty last columns": CLEAN.replace("\n", ",,\n"),
    "separator after the rows only": CLEAN.replace("\n", ",\n").replace("b,", "b"),
    "write.table": '"a" "b"\n"007" 1 20\n"NA" 0 3\n"1e5" 5 6\n',
    "write.table with tabs": CLEAN.replace("gene,", "").replace(",", "\t"),
    "write.csv": CLEAN.replace("gene", '""'),
    "row numbers": ",gene,a,b\n1,007,1,20\n2,NA,0,3\n3,1e5,5,6\n",
    "empty first column": "," + CLEAN.replace("\n", "\n,"),
    "whole floats": CLEAN.replace("20", "2e+01").replace(",3", ",3.0"),
    "decimal commas": CLEAN.replace(",", ";").replace("20", "20,0"),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "Windows-1252": ("Zählung\n" + CLEAN).encode("cp1252"),
    "totals": "gene,a,b,Total\n007,1,20,21\nNA,0,3,3\n1e5,5,6,11\nTotal,6,29,35\n",
    "annotations": "gene,entrez id,a,Start,b,note\n007,9,1,4,20,x\nNA,8,0,4,3,\n1e5,,5,4,6,y\n",
    "hashes": ",hash,a,b\n007,81e3104049863b72,1,20\n,,,\nNA,ab,0,3\n1e5,cd,5,6\n",
    "stray spaces before quotes": 'gene, x, a, b\n "007", "u", 1, 20\n"NA", "v", 0, 3\n"1e5", "w", 5, 6\n',
    "GENE": CLEAN.replace("gene", "GENE").replace(",", "\t"),
    "GEO series": '!Series_title\t"x"\n\n!begin\n'
    + CLEAN.replace("gene", '"ID_REF"').replace(",", "\t")
    + "!end\n",
    "GCT 1.2": "#1.2\n3\t2\nName\tDescription\ta\tb\n007\t1\t1\t20\nNA\t2\t0\t3\n1e5\t3\t5\t6\n",
    "GCT 1.3": "#1.3\n3\t2\t1\t1\nid\tx\ta\tb\ndose\tna\t1\t2\n007\t1\t1\t20\nNA\t2\t0\t3\n1e5\t3\t5\t6\n",
}


@pytest.mark.parametrize("name", ["counts.txt", "counts.txt.gz"])
@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_same_table(write, name, form):
    table = read_counts(write(name, SAME_TABLE[form]))
    assert isinstance(table, CountTable)
    assert table.to_dict("split") == EXPECTED
    assert set(table.dtypes) == {np.dtype("int64")}


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("counts")
    for row in [["Raw counts"], [], ["gene", "a", "b"], ["007", 1, 20.0], ["NA", 0, 3], [], ["1e5", "5", 6]]:
        sheet.append(row)
    book.save(tmp_path / "counts.xlsx")
    assert read_counts(tmp_path / "counts.xlsx").to_dict("split") == EXPECTED
    sheet.append([datetime.datetime(2024, 9, 2), 1, 1])
    book.save(tmp_path / "counts.xlsx")
    with pytest.raises(InputError, match=r"1 gene name into dates .* '2024-09-02'"):
        read_counts(tmp_path / "counts.xlsx")


@pytest.mark.parametrize("separator", ["\t", ";"])
@pytest.mark.parametrize("mark", [" ", "\u202f", "'", ",", "."])
def test_thousands_that_can_be_nothing_else(write, separator, mark):
    text = "gene;a;b\ng1;70_455;1_234_567\ng2;12_000;3\n".replace("_", mark).replace(";", separator)
    if (separator, mark) in (("\t", "."), (";", ",")):  # These are decimal marks.
        with pytest.raises(InputError, match="thousands separator"):
            read_counts(write("counts.txt", text))
    else:
        assert read_counts(write("counts.txt", text)).to_numpy().tolist() == [[70455, 1234567], [12000, 3]]


def test_featurecounts(write, caplog):
    text = (
        '# Program:featureCounts v2.0.6; Command:"featureCounts" "-a"\n'
        "Geneid\tChr\tStart\tEnd\tStrand\tLength\tbam/wt_1.sorted.bam\tbam/ko_1.sorted.bam\n"
        "g1\t1;1\t5;90\t50;99\t+;+\t56\t3\t4\ng2\t2\t7\t16\t-\t10\t0\t9\n"
    )
    table = read_counts(write("counts.txt", text))
    assert table.to_dict("list") == {"wt_1": [3, 0], "ko_1": [4, 9]}
    assert table.annotations["Length"].to_dict() == {"g1": 56, "g2": 10}
    assert "'Length'" in table.notes[0]
    assert caplog.messages == list(table.notes)


def test_ids_need_not_come_first(write):
    table = read_counts(write("counts.csv", "a,gene_id,b\n1,g1,2\n1,g2,4\n"))
    assert table.to_dict("index") == {"g1": {"a": 1, "b": 2}, "g2": {"a": 1, "b": 4}}


def test_numbers_as_sample_names(write):
    assert list(read_counts(write("counts.csv", "Gene ID,01,2\ng1,1,2\n"))) == ["01", "2"]


def test_lettered_samples_are_not_annotations(write):
    assert list(read_counts(write("counts.csv", "genes,sampleR,sampleS\ng1,1,2\n"))) == ["sampleR", "sampleS"]


def test_repeated_gene_keeps_both_rows(write):
    table = read_counts(write("counts.csv", "gene,symbol,a\ng1,X,1\ng1,Y,2\n"))
    assert list(table.index) == ["g1", "g1"]
    assert list(table.annotations["symbol"]) == ["X", "Y"]


def test_sum_row_in_any_language(write):
    rows = "".join(f"g{i},{i},1\n" for i in range(12))
    assert read_counts(write("a.csv", f"gene,a,b\n{rows}Summe,66,12\n")).index[-1] == "g11"
    assert read_counts(write("b.csv", f"gene,a,b\n{rows}g12,66,13\n")).index[-1] == "g12"


def test_rounding_is_half_to_even(write):
    path = write("counts.csv", "gene,a\ng1,0.5\ng2,1.5\ng3,2.5\ng4,2.51\n")
    assert list(read_counts(path, round_counts=True)["a"]) == [0, 2, 2, 3]


def test_nfcore_counts_are_rounded_but_not_its_tpm(write):
    text = "gene_id\tgene_name\ta\tb\ng1\tX\t2.5\t7.999\ng2\tY\t0\t4.2\n"
    table = read_counts(write("salmon.merged.gene_counts.tsv", text))
    assert table.to_dict("list") == {"a": [2, 0], "b": [8, 4]}
    assert list(table.annotations["gene_name"]) == ["X", "Y"]
    with pytest.raises(InputError, match="not a whole number"):
        read_counts(write("salmon.merged.gene_tpm.tsv", text))


def test_renamed_nfcore_table_is_not_confused_with_thousands_points(write):
    text = "gene_id\tgene_name\ta\tb\ng1\tX\t2.501\t7\ng2\tY\t3\t{}\n"
    assert list(read_counts(write("a.tsv", text.format(1200)))["a"]) == [3, 3]
    with pytest.raises(InputError, match="thousands separator"):
        read_counts(write("b.tsv", text.format(12)))


MANY_ROWS = "gene,a,b\n" + "".join(f"g{i},1,2\n" for i in range(99))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("20", "2.5"), r"2\.5 in row '007', column 'b' .* round_counts"),
        (CLEAN.replace("20", "-2"), "-2 in row '007', column 'b' .* negative"),
        (CLEAN.replace("20", "inf"), "too large"),
        (CLEAN.replace("20", "9" * 25), "too large"),
        (CLEAN.replace("20", "81e3104049863"), "too large"),
        (CLEAN.replace(",3", ",81e3104049863"), "too large"),
        (CLEAN.replace(",3", ",3.5"), r"3\.5 in row 'NA'"),
        (CLEAN.replace("20", ""), "no value in row '007', column 'b'"),
        (CLEAN.replace("20", "NA"), "no value in row '007', column 'b'"),
        (CLEAN.replace("20", "twenty"), "'twenty' in row '007', column 'b' .* not a number"),
        ("gene,a,b\ng1,1,NA\ng2,2,NA\n", "no value in row 'g1', column 'b'"),
        ('gene,a,b\ng1,1,"1,200"\ng2,2,"3,400"\n', "'1,200' in row 'g1', column 'b'"),
        (CLEAN.replace("a,b", "a,a"), "more than once .* 'a'"),
        (CLEAN.replace("gene,a,b", "a,b,"), "Column 3 .* no name"),
        (CLEAN.replace("NA", ""), "row after '007' .* no id"),
        (CLEAN[:-3], "no value in row '1e5'"),
        (MANY_ROWS + "g,1,2,3\n", "row 'g' .* more than the table's 3 columns"),
        ("# note\n" + MANY_ROWS + "g,1,2,3,4\n", "row 'g' .* more than"),
        ('gene,name,a\ng1,"x,1\ng2,y,2\ng3,z",3\n', "quotation mark"),
        ("g1,1,2\ng2,3,4\n", "no header"),
        ("wt_1,wt_2\n1,2\n5,3\n", "looks like counts"),
        ("a,b\n1,2\n1,3\n", "looks like counts"),
        ("sample,condition\na,x\nb,y\n", "no column of counts"),
        ("gene,a,b\n", "no rows"),
        ("", "is empty"),
        (CLEAN.encode("utf-16")[:-1], "UTF-8"),
        (CLEAN.encode() + b"\x81\x8d", "UTF-8"),
        (
            "gene;a;b\ng1;1;12.000\ng2;2;3\n",
            r"'12\.000' in row 'g1', column 'b' .* could be 12\.000 or 12000",
        ),
        (CLEAN.replace("20", "2\0"), "damaged"),
        (SAME_TABLE["GCT 1.2"].removesuffix("1e5\t3\t5\t6\n"), "declares 3 rows"),
        ("Status\ta.bam\nAssigned\t5\n", "featureCounts' summary"),
    ],
)
def test_bad_table_is_refused_by_name(write, text, message):
    path = write("counts.csv", text)
    with pytest.raises(InputError, match=message) as caught:
        read_counts(path)
    assert str(path) in str(caught.value)


def test_cut_through_last_number_is_pointed_out(write):
    assert "cut short" in read_counts(write("counts.csv", "gene,a\ng1,12")).notes[0]


def test_every_cut_of_a_gzipped_file_is_refused(write):
    path = write("counts.csv.gz", CLEAN)
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"counts\.csv\.gz"):
            read_counts(path)


@pytest.mark.parametrize(
    ("source", "message"), [("absent.csv", "does not exist"), ([], "No files"), (3, "path")]
)
def test_bad_source(source, message):
    with pytest.raises(InputError, match=message):
        read_counts(source)


def test_text_table_needs_no_heavy_import(write):
    code = (
        "import sys; from nbfast.io.read_counts import read_counts; read_counts(sys.argv[1]); "
        "sys.exit(str({'scipy', 'anndata', 'h5py', "
        "'openpyxl', 'charset_normalizer'} & set(sys.modules) or '') or 0)"
    )
    subprocess.run([sys.executable, "-c", code, write("counts.csv", CLEAN)], check=True)
