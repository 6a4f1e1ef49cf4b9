"""salmon, kallisto and RSEM, against tximport."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nbfast.core.errors import InputError
from nbfast.io.read_counts import read_counts

REFERENCE = Path(__file__).parents[1] / "reference" / "tximport"
SALMON = "Name\tLength\tEffectiveLength\tTPM\tNumReads\nt1.1\t9\t100\t1\t1.25\nt2.1\t9\t200\t3\t2.25\n"


@pytest.mark.parametrize("tool", ["salmon", "kallisto", "rsem"])
def test_equals_tximport(tool):
    expected = pd.read_csv(REFERENCE / "expected.tsv", sep="\t", index_col=["tool", "gene"]).loc[tool]
    tx2gene = pd.read_csv(REFERENCE / "tx2gene.tsv", sep="\t", header=None)
    # Of a transcript's two genes, tximport takes the first.
    table = read_counts(REFERENCE / tool, tx2gene=tx2gene.drop_duplicates(0))
    assert list(table) == list(table.lengths) == ["a", "b", "c"]
    assert list(table.index) == list(table.lengths.index) == list(expected.index)
    np.testing.assert_array_equal(table, expected.filter(like="count"))
    np.testing.assert_allclose(table.lengths, expected.filter(like="length"), rtol=1e-13)
    assert any("Dropped 1 of 16 transcripts" in note for note in table.notes)


def test_rsem_isoforms_name_their_genes():
    assert list(read_counts(REFERENCE / "rsem").index) == [f"G{i}" for i in range(1, 10)]


def test_rsem_genes_pass_through_with_positive_lengths(write):
    text = (
        "gene_id\ttranscript_id(s)\tlength\teffective_length\texpected_count\tTPM\tFPKM\n"
        "g2\tt1,t2\t900\t750.5\t4.50\t1\t1\ng1\tt3\t20\t0.00\t0.00\t0\t0\n"
    )
    table = read_counts(write("a.genes.results", text))
    assert table.to_dict("split") == {"index": ["g2", "g1"], "columns": ["a"], "data": [[4], [0]]}
    assert list(table.lengths["a"]) == [750.5, 1]


@pytest.mark.parametrize(
    "tx2gene",
    [
        "TXNAME,GENEID\nt1.1,007\nt2.1,007\n",
        "t1.1\t007\tX\nt2.1\t007\tX\n",
        "GENEID,TXNAME\n007,t1.1\n007,t2.1\n",
        '"","TXNAME","GENEID"\n"1","t1.1","007"\n"2","t2.1","007"\n',
        "t1,007\nt2,007\n",
        "t1.4,007\nt2.1,007\n",
        "t1.1|x,007\nt2.1|y,007\n",
        "t1.1,007\nt1.1,007\nt2.1,NA\nt2.1,007\nt9,g1\nt9,g2\n",
        "Transcript stable ID,Transcript stable ID version,Gene stable ID\nt1,t1.1,007\nt2,t2.1,007\n",
        "Gene stable ID,Gene stable ID version,Transcript stable ID\n007,007.1,t1\n007,007.1,t2\n",
        "t1,t1.1,007\nt2,t2.1,007\n",
        "tx,length,gene\nt1.1,5,007\nt2.1,6,007\n",
        pd.DataFrame({"gene": "007"}, index=["t1.1", "t2.1"]),
        {"t1.1": "007", "t2.1": "007"},
        pd.DataFrame({"tx": ["t1.1", "t2.1"], "gene": "007"}),
    ],
)
def test_forms_of_tx2gene(write, tx2gene):
    given = write("map.txt", tx2gene) if isinstance(tx2gene, str) else tx2gene
    table = read_counts(write("a/quant.sf", SALMON), tx2gene=given)
    assert table.to_dict() == {"a": {"007": 4}}
    assert table.lengths.loc["007", "a"] == 175


def salmon(*ids):
    return SALMON.split("\n")[0] + "".join(f"\n{name}\t9\t100\t1\t{2**i}" for i, name in enumerate(ids))


@pytest.mark.parametrize("text", ["A.1,A\nB.1,B\nC.1,C\n", "A,A.1\nB,B.1\nC,C.1\n"])
def test_genes_named_like_their_transcripts_stay_the_genes(write, text):
    table = read_counts(write("a/quant.sf", salmon("A.1", "A.2", "B.1", "C.1")), tx2gene=write("m.csv", text))
    assert table["a"].to_dict() == {"A": 1, "B": 4, "C": 8}
    assert any("genes from column" in note and "('A')" in note for note in table.notes)


def test_versions_in_tx2gene_only(write):
    table = read_counts(write("a/quant.sf", salmon("t1", "t2")), tx2gene={"t1.3": "g1", "t2.11": "g2"})
    assert table["a"].to_dict() == {"g1": 1, "g2": 2}


def test_number_that_tells_transcripts_apart_is_no_version(write):
    tx2gene = {"t.1": "g1", "t.2": "g2", "u": "g3"}
    assert read_counts(write("a/quant.sf", salmon("t.3", "u")), tx2gene=tx2gene)["a"].to_dict() == {"g3": 2}


def test_genes_with_the_ids_of_their_transcripts(write):
    tx2gene = write("m.tsv", "Y1\tY1\tA\nY2\tY2\tA\n")
    assert list(read_counts(write("a/quant.sf", salmon("Y1", "Y2")), tx2gene=tx2gene).index) == ["Y1", "Y2"]


def test_genes_named_like_their_transcripts_win_over_symbols(write):
    tx2gene = write("m.tsv", "A.1\tA\tX\nA.2\tA\tX\nB.1\tB\tX\n")
    table = read_counts(write("a/quant.sf", salmon("A.1", "A.2", "B.1")), tx2gene=tx2gene)
    assert table["a"].to_dict() == {"A": 3, "B": 4}


def test_headings_decide_between_columns_that_match_alike(write):
    tx2gene = write("m.csv", "gene_id,tx\nA,A.1\nB,B.1\n")
    assert list(read_counts(write("a/quant.sf", salmon("A.2", "B.2")), tx2gene=tx2gene).index) == ["A", "B"]


def test_tx2gene_must_cover_a_third_of_the_reads(write):
    path = write("a/quant.sf", salmon("t1", "t2", "t3"))
    assert list(read_counts(path, tx2gene={"t1": "g", "t2": "g"})["a"]) == [3]
    with pytest.raises(InputError, match="only 29%"):
        read_counts(path, tx2gene={"t2": "g"})


def test_long_table_equals_a_file_for_each_sample(write):
    files = {path.name[0]: pd.read_csv(path, sep="\t") for path in sorted((REFERENCE / "rsem").iterdir())}
    long = pd.concat(files, names=["sample_name", None]).reset_index(level=0)
    path = write("rsem.merged.isoforms_long.tsv", long.to_csv(sep="\t", index=False))
    table, expected = read_counts(path), read_counts(REFERENCE / "rsem")
    assert table.to_dict("split") == expected.to_dict("split")
    pd.testing.assert_frame_equal(table.lengths, expected.lengths)
    with pytest.raises(InputError, match="names its own samples"):
        read_counts({"x": path})
    with pytest.raises(InputError, match=r"sample 'c' of .* lacks 1 id"):
        read_counts(write("cut.tsv", long[:-1].to_csv(sep="\t", index=False)))


def test_gencode_ids_and_tx2gene_in_the_folder(write, tmp_path):
    write("a/quant.sf", SALMON.replace(".1\t", ".1|g|x\t"))
    write("tx2gene.csv", "tx,gene_id,gene_name\nt1.1,g2,B\nt2.1,g1,A\n")
    table = read_counts(tmp_path)
    assert table["a"].to_dict() == {"g1": 2, "g2": 1}
    assert table.annotations["gene_name"].to_dict() == {"g1": "A", "g2": "B"}


@pytest.mark.parametrize(
    ("text", "tx2gene", "message"),
    [
        (SALMON, None, "give tx2gene"),
        (SALMON, {"other": "g"}, r"none of the transcripts .* 't1\.1'"),
        (SALMON.replace("1.25", "0.05"), {"t1.1": "g"}, r"only 2% of the reads.* 't2\.1'"),
        (SALMON, pd.DataFrame([["t1.1", "g1"], ["t1.1", "g2"]]), r"'g1', 'g2' for 't1\.1'"),
        (
            SALMON,
            pd.DataFrame({"tx_id": ["t1", "t2"], "tx_id_version": ["t1.1", "t2.1"]}),
            "no column of genes",
        ),
        (SALMON, {"t1.1": "1-Mar", "t2.1": "ACTB"}, "spreadsheet"),
        (SALMON + SALMON.split("\n")[1], {"t1.1": "g"}, "same id"),
        (SALMON[:-8], {"t1.1": "g"}, r"no value in row 't2\.1'"),
    ],
)
def test_refused(write, text, tx2gene, message):
    with pytest.raises(InputError, match=message):
        read_counts(write("a/quant.sf", text), tx2gene=tx2gene)
