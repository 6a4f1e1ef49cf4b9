"""Which columns of a table are samples, and which rows are genes."""

import pandas as pd
import pytest

from nbfast.core.errors import InputError
from nbfast.io.read_counts import read_counts

COUNTS = {"a": [1, 2], "b": [30, 40]}
FEATURECOUNTS = "Geneid\tChr\tStart\tEnd\tStrand\tLength\tphase\t{}\t{}\ng1\t1\t5\t9\t+\t5\t2\t1\t30\n"


def sheet(*names):
    return pd.DataFrame({"sample": names, "group": "x"})


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        *((name, (41, 52)) for name in ("GC", "GC (%)", "level", "a_FPKM", "FPKM.a", "a TPM", "a (CPM)")),
        *((name, (0.5, 2.25)) for name in ("GC", "a_FPKM", "TPM_a", "a_normalized", "padj", "log2FC")),
    ],
)
def test_numeric_annotation_is_known_by_its_heading(write, heading, values):
    table = read_counts(write("c.csv", "gene,a,{},b\ng1,1,{},30\ng2,2,{},40\n".format(heading, *values)))
    assert table.to_dict("list") == COUNTS
    assert list(map(float, table.annotations[heading])) == list(values)


def test_samples_that_only_resemble_annotations(write):
    names = ["WT_PM", "ctr_PKM", "TPM_kd", "GC_1", "norm_1", "Total_RNA"]
    assert list(read_counts(write("c.csv", f"gene,{','.join(names)}\ng1,1,2,3,4,5,6\n"))) == names


def test_estimates_of_samples_that_resemble_annotations(write):
    path = write("c.csv", "gene,d8_Tpm_1,d8_Tpm,norm_1,a_count,TPM.a\ng1,1.2,2.2,3.2,4.2,0.7\n")
    assert list(read_counts(path, round_counts=True)) == ["d8_Tpm_1", "d8_Tpm", "norm_1", "a_count"]


def test_table_of_normalized_values_alone_is_refused(write):
    with pytest.raises(InputError, match="not TPM"):
        read_counts(write("c.csv", "gene,a_TPM,b_TPM\ng1,1.5,2\n"), round_counts=True)


@pytest.mark.parametrize(
    "text",
    [
        FEATURECOUNTS.format("a.bam", "b.bam"),
        '# Program:featureCounts; Command:"--extraAttributes" "tag,phase" "-o"\n'
        + FEATURECOUNTS.format(*"ab"),
    ],
)
def test_extra_attributes_of_featurecounts(write, text):
    table = read_counts(write("c.txt", text))
    assert table.to_dict("list") == {"a": [1], "b": [30]}
    assert "phase" in table.annotations


@pytest.mark.parametrize("values", [(0.5, 2), (-1, 2), ("", 2), ("NA", 2)])
def test_sheet_tells_samples_from_annotations(write, values):
    path = write("c.csv", "gene,GC,x,Total,c,Length\ng1,1,{},30,5,9\ng2,2,{},40,6,9\n".format(*values))
    for samples in (sheet("GC", "Total"), write("s.csv", "id,group\nGC,x\nTotal,y\n")):
        table = read_counts(path, samples=samples)
        assert table.to_dict("list") == {"GC": [1, 2], "Total": [30, 40], "c": [5, 6]}
        assert list(table.annotations) == ["x", "Length"]


def test_sheet_names_alignment_files_by_their_samples(write):
    text = FEATURECOUNTS.replace("phase\t{}\t{}", "x/a.bam\tscore\tx/b.bam").replace("\t1\t30", "\t0.5\t30")
    assert list(read_counts(write("c.txt", text), samples=sheet("a", "b"))) == ["a", "b"]


@pytest.mark.parametrize("samples", [sheet("a", "b"), sheet("u", "v")])
def test_sheet_hides_no_fault_in_a_sample(write, samples):
    with pytest.raises(InputError, match=r"2\.5 in row 'g1', column 'b'"):
        read_counts(write("c.csv", "gene,a,b\ng1,1,2.5\n"), samples=samples)


def test_estimates_of_samples_outside_the_sheet_are_no_annotations(write):
    table = read_counts(write("c.csv", "gene,a,b\ng1,1.2,2.6\n"), samples=sheet("a"), round_counts=True)
    assert table.to_dict("list") == {"a": [1], "b": [3]}


def test_genes_in_columns_are_all_kept_when_the_sheet_names_the_rows(write):
    table = read_counts(write("c.csv", "sample,ALB,GC\na,1,2\nb,3,4\n"), samples=sheet("a", "b"))
    assert list(table) == ["ALB", "GC"]


def test_coordinates_before_the_ids(write):
    assert read_counts(write("c.csv", "Chr,gene,a,b\n1,g1,1,30\n1,g2,2,40\n")).to_dict("list") == COUNTS


def test_sample_with_dashes_for_zeros_is_not_taken_for_text(write):
    with pytest.raises(InputError, match="'-' in row 'g1', column 'b'"):
        read_counts(write("c.csv", "gene,a,b\ng1,1,-\ng2,2,-\ng3,3,5\n"))


@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize(
    "name", ["Total counts", "total_reads", "TOTAL:", "Total (all genes)", "Library size", "colSums", "Sum"]
)
def test_row_of_totals_anywhere(write, name, position):
    rows = ["SUM1,1,30\n", "TotA,2,40\n"]
    rows.insert(position, f"{name},99,99\n")
    assert read_counts(write("c.csv", "gene,a,b\n" + "".join(rows))).to_dict("list") == COUNTS


@pytest.mark.parametrize(("excess", "shape"), [(0, (12, 3)), (1, (13, 4))])
def test_first_row_and_last_column_that_are_sums(write, excess, shape):
    rows = "".join(f"g{i},{i},1,2,{i + 3 + excess * (i == 5)}\n" for i in range(12))
    path = write("c.csv", f"gene,a,b,c,Gesamt\nAlle,66,12,24,102\n{rows}")
    assert read_counts(path).shape == shape
    assert "Gesamt" in read_counts(path, samples=sheet("a", "Gesamt"))


def test_sum_of_estimates_is_known_before_rounding(write):
    rows = "".join(f"g{i},1.4\n" for i in range(12))
    assert len(read_counts(write("c.csv", f"gene,a\n{rows}Summe,16.8\n"), round_counts=True)) == 12


@pytest.mark.parametrize(
    "name",
    ["2-Sep", "01-Mar", "Sep-02", "2-Sep-24", "1. Mär", "2024-09-02", "9/2/24", "02.09.2024", "2.31E+19"],
)
def test_gene_name_turned_into_a_date(write, name):
    with pytest.raises(InputError, match="spreadsheet has turned 1 gene name") as caught:
        read_counts(write("c.csv", f"gene,a\nACTB,1\n{name},2\n"))
    assert repr(name) in str(caught.value)


@pytest.mark.parametrize(
    "ids", [["SEPT2", "MARCH1", "Oct-4", "sep-1", "7SK", "2310009E13", "5-HT2A", "1-2"], ["1-Mar", "2-Mar"]]
)
def test_ids_that_are_no_accident(write, ids):
    assert list(read_counts(write("c.csv", "id,a\n" + "".join(f"{i},1\n" for i in ids))).index) == ids
