"""salmon, kallisto and RSEM, against tximport."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nbfast.core.errors import InputError
from nbfast.io.counts import read_counts

REFERENCE = Path(__file__).parents[1] / "reference" / "tximport"
SALMON = "Name\tLength\tEffectiveLength\tTPM\tNumReads\nt1.1\t9\t100\t1\t1.25\nt2.1\t9\t200\t3\t2.25\n"


@pytest.mark.parametrize("tool", ["salmon", "kallisto", "rsem"])
def test_equals_tximport(tool):
    expected = pd.read_csv(REFERENCE / "expected.tsv", sep="\t", index_col=["tool", "gene"]).loc[tool]
    table = read_counts(REFERENCE / tool, tx2gene=REFERENCE / "tx2gene.tsv")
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
        {"t1.1": "007", "t2.1": "007"},
        pd.DataFrame({"tx": ["t1.1", "t2.1"], "gene": "007"}),
    ],
)
def test_forms_of_tx2gene(write, tx2gene):
    given = write("map.txt", tx2gene) if isinstance(tx2gene, str) else tx2gene
    table = read_counts(write("a/quant.sf", SALMON), tx2gene=given)
    assert table.to_dict() == {"a": {"007": 4}}
    assert table.lengths.loc["007", "a"] == 175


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
        (SALMON[:-8], {"t1.1": "g"}, r"no value in row 't2\.1'"),
    ],
)
def test_refused(write, text, tx2gene, message):
    with pytest.raises(InputError, match=message):
        read_counts(write("a/quant.sf", text), tx2gene=tx2gene)
