"""Per-cell metrics."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from nbfast.core.errors import InputError
from nbfast.io.formats.metrics import read_metrics


def picard(*rows):
    table = "".join(row.replace(",", "\t") + "\n" for row in rows)
    return f"## htsjdk\n# Started\n\n## METRICS CLASS\tx\n{table}\n## HISTOGRAM\tx\nposition\tn\n0\t1\n"


FILES = {
    "summary": picard("CELL_BARCODE,NUM_GENIC_READS,NUM_TRANSCRIPTS,NUM_GENES", "AA,60,30,3", "CC,70,40,4"),
    "rna": picard(
        "PF_BASES,PF_ALIGNED_BASES,RIBOSOMAL_BASES,PCT_USABLE_BASES,SAMPLE,READ_GROUP",
        "2000,1000,,0.25,CC,CC",
        "1000,900,,0.5,AA,AA",
    ),
    "quality": picard("aggregate,totalReads,mappedReads", "all,300,200", "AA,100,80", "CC,200,120"),
    "histogram": "#INPUT=x.bam\tTAG=XC\tREAD_QUALITY=10\n90\tCC\n75\tAA\n1\tGG\n",
}


@pytest.fixture
def files(write):
    return {name: write(f"{name}.txt.gz", text) for name, text in FILES.items()}


def test_all_four_files_in_any_order(files):
    expected = pd.DataFrame(
        {
            "reads": [100, 200, np.nan],
            "alignment_rate": [0.8, 0.6, np.nan],
            "pct_usable_bases": [0.5, 0.25, np.nan],
            "umis": [30, 40, np.nan],
            "genes": [3, 4, np.nan],
        },
        index=pd.Index(["AA", "CC", "GG"], name="barcode"),
    )
    for paths in permutations(files.values()):
        pd.testing.assert_frame_equal(read_metrics(paths).sort_index(), expected)


@pytest.mark.parametrize(
    ("names", "reads"), [(["rna", "summary", "histogram"], 75), (["rna", "summary"], 60), (["rna"], 1000)]
)
def test_preference_for_reads(files, names, reads):
    metrics = read_metrics([files[name] for name in names])
    assert metrics.loc["AA", ["reads", "alignment_rate"]].tolist() == [reads, 0.9]


def test_summary_without_picard_lines(write):
    metrics = read_metrics(write("s.txt", "CELL_BARCODE\tNUM_GENES\tNUM_TRANSCRIPTS\nAA\t3\t30\n"))
    assert metrics.to_dict("index") == {"AA": {"umis": 30, "genes": 3}}


def test_plain_table_wins_and_keeps_its_columns(write, files):
    table = write("t.csv", "run,barcode,Reads\n01,CC,5.5\n02,AA,6\n")
    metrics = read_metrics([files["quality"], table])
    assert metrics.loc["CC"].to_dict() == {"reads": 5.5, "alignment_rate": 0.6, "run": "01"}


def test_german_spreadsheet_with_a_total(write):
    text = "cell;reads;alignment_rate\nAA;70.455;0,855\nCC;12.000;0,5\nTotal;82.455;\n"
    assert read_metrics(write("m.csv", text)).to_dict("index") == {
        "AA": {"reads": 70455, "alignment_rate": 0.855},
        "CC": {"reads": 12000, "alignment_rate": 0.5},
    }


def test_files_of_one_kind_share_out_the_cells(write, files):
    assert len(read_metrics([files["histogram"], write("a.txt", "5\tTT\n1\tGG\n")])) == 4
    with pytest.raises(InputError, match="different reads for 'GG'"):
        read_metrics([files["histogram"], write("b.txt", "5\tTT\n2\tGG\n")])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (picard("PF_BASES,PF_ALIGNED_BASES,READ_GROUP", "9,8,"), "no barcodes"),
        (FILES["summary"].split("\t40")[0], "incomplete"),
        ("cell,reads\nAA,1\nAA,2\n", "same barcode"),
        ("cell,reads\nAA,many\n", "'many' in row 'AA', column 'reads'"),
        ("cell;reads\nAA;70.455\nCC;12\n", r"could be 70\.455 or 70455"),
        ("cell\treads\nAA\t70.455\nCC\t12\n", r"could be 70\.455 or 70455"),
        ("cell,depth\nAA,1\n", "no metrics"),
    ],
)
def test_refused(write, text, message):
    with pytest.raises(InputError, match=message):
        read_metrics(write("m.txt", text))
