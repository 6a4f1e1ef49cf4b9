"""The options that make results fit to hand over: choices of samples and genes, names, and other files."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import nbfast

DESIGN = "~ batch + condition"
BASE = f"deseq counts.tsv samples.csv --design '{DESIGN}' --no-report --no-check --out out"
NAMES = ["-Dox", "=1+1", "MARCH1", "1e5"]


def table(name="results"):
    return pd.read_csv(f"out/{name}.tsv", sep="\t", index_col=0)


def test_samples_and_genes_are_left_out_before_the_fit(run, refused, bulk):
    counts, samples = bulk
    said = run(f"{BASE} --exclude s0 --exclude s5 --min-count 10")
    counts = counts.drop(columns=["s0", "s5"])
    kept = counts.index[(counts >= 10).sum(axis=1) >= 3]
    assert table().index.equals(kept) and ((counts >= 10).sum(axis=1) >= 4).sum() < len(kept) < len(counts)
    expected = nbfast.deseq(counts.loc[kept], samples.loc[counts.columns], DESIGN).results()
    np.testing.assert_allclose(table()["pvalue"], expected["pvalue"], rtol=1e-9)
    assert "Left out 2 samples" in said and "10 or more in 3 samples" in said
    assert "--exclude names 'S0'" in refused(f"{BASE} --exclude S0")
    assert "Lower --min-count" in refused(f"{BASE} --min-count 1000000000")


def test_all_pairs_fill_a_workbook_in_which_text_stays_text(run, bulk):
    counts, samples = bulk
    counts.rename(index=dict(zip(counts.index, NAMES, strict=False))).to_csv("counts.tsv", sep="\t")
    samples.replace({"drug": "-Dox", "heat": "=1+1"}).to_csv("samples.csv")
    run(f"{BASE} --all-pairs --xlsx")
    book = openpyxl.load_workbook("out/results.xlsx")
    texts = [pd.read_csv(path, sep="\t", dtype={"gene": str}) for path in Path("out").glob("results_*.tsv")]
    assert len(book.worksheets) == 4 and len(texts) == 3
    for sheet in book.worksheets[1:]:
        assert [(cell.value, cell.data_type) for cell in sheet["A"][1:5]] == [(name, "s") for name in NAMES]
        changes = np.array([cell.value for cell in sheet["C"][1:]], float)
        assert sum(np.allclose(changes, each["log2FoldChange"], equal_nan=True) for each in texts) == 1
    assert {cell.data_type for row in book["Contents"] for cell in row} == {"s"}


def test_a_sum_of_coefficients_is_the_comparison_at_another_level(run, bulk):
    summed = "condition_drug_vs_control + batchy.conditiondrug"
    run(f"{BASE.replace('batch +', 'batch *')} --coefficient '{summed}'")
    fit = nbfast.deseq(*bulk, "~ batch * condition")
    expected = fit.results(("condition", "drug", "control"), at={"batch": "y"})
    np.testing.assert_allclose(table()["stat"], expected["stat"], atol=1e-6)


def write_gtf(genes):
    lines = [
        f'chr1\tx\t{kind}\t1\t9\t.\t+\t.\tgene_id "{gene}.{k % 3 + 1}"; gene_name "N{k // 2}";\n'
        for k, gene in enumerate(genes)
        for kind in ("gene", "exon")
    ]
    Path("genes.gtf").write_text("##format: gtf\n" + "".join(lines))
    return "genes.gtf"


def write_biomart(genes):
    rows = [f"t{k}{copy},{gene},N{k // 2}\n" for k, gene in enumerate(genes) for copy in "ab"]
    Path("mart.csv").write_text("transcript,Gene stable ID,symbol\n" + "".join(reversed(rows)))
    return "mart.csv"


def write_bare(genes):
    Path("names.tsv").write_text("".join(f"{gene}.9\tN{k // 2}\n" for k, gene in enumerate(genes)))
    return "names.tsv"


@pytest.mark.parametrize("write", [write_gtf, write_biomart, write_bare])
@pytest.mark.parametrize("version", ["", ".2"])
def test_annotations_join_by_id_and_name_the_ranks(run, bulk, write, version):
    genes = [f"ENSG{k:011}" for k in range(300)]
    bulk[0].set_axis([gene + version for gene in genes]).to_csv("counts.tsv", sep="\t")
    said = run(f"{BASE} --annotation {write(genes[:-2])} --rnk")
    found = table()
    assert found["symbol"][:-2].tolist() == [f"N{k // 2}" for k in range(298)]
    assert found["symbol"][-2:].isna().all() and "lacks 2 of the 300 genes" in said
    ranks = pd.read_csv("out/results.rnk", sep="\t", header=None, index_col=0)[1]
    assert ranks.index.is_unique and ranks.is_monotonic_decreasing and len(ranks) == 151
    assert ranks["N0"] == pytest.approx(max(found["stat"][:2], key=abs))
    assert "results.rnk" in Path("out/settings.json").read_text()


def test_an_annotation_of_other_genes_is_refused(refused, bulk):
    assert "none of the genes" in refused(f"{BASE} --annotation {write_gtf(['ENSMUSG01', 'ENSMUSG02'])}")


def test_a_batch_is_taken_out_of_the_transform(run, bulk):
    run(f"{BASE} --vst --remove batch")
    np.testing.assert_allclose(table("vst"), nbfast.deseq(*bulk, DESIGN).vst(remove="batch"), rtol=1e-9)
    assert np.allclose(*table("vst").T.groupby(bulk[1]["batch"]).mean().to_numpy())
