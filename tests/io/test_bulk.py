"""A file for each sample: HTSeq, STAR, and the names of their samples."""

import pytest

from nbfast.core.errors import InputError
from nbfast.data.sample_names import sample_names
from nbfast.io.read_counts import read_counts


def star(forward, reverse):
    summary = "".join(
        f"N_{name}\t900\t900\t900\n" for name in ("unmapped", "multimapping", "noFeature", "ambiguous")
    )
    return f"{summary}g1\t{forward + reverse}\t{forward}\t{reverse}\ng2\t0\t0\t0\n"


@pytest.mark.parametrize("header", ["", "feature\tcount\n"])
@pytest.mark.parametrize("prefix", ["__", ""])
def test_htseq_folder_is_joined_by_gene(write, tmp_path, header, prefix):
    footer = f"{prefix}no_feature\t99\n{prefix}ambiguous\t9\n"
    write("wt.htseq.txt", f"{header}g1\t1\ng2\t2\n{footer}")
    write("ko.htseq.txt.gz", f"{header}g2\t4\ng1\t3\n{footer}")
    write("samples.txt", "sample\tcondition\nwt\tx\n")
    table = read_counts(tmp_path)
    assert table.to_dict() == {"ko": {"g1": 3, "g2": 4}, "wt": {"g1": 1, "g2": 2}}
    assert table.notes == (f"Dropped 2 summary rows: '{prefix}no_feature', '{prefix}ambiguous'.",)


def test_htseq_with_attributes(write):
    table = read_counts(write("a.tsv", "g1\tdnaA\t5\ng2\tdnaN\t6\n__no_feature\t\t7\n"))
    assert table.to_dict() == {"a": {"g1": 5, "g2": 6}}
    assert list(table.annotations.iloc[:, 0]) == ["dnaA", "dnaN"]


@pytest.mark.parametrize("chromosomes", ["121", "X12", "1XY"])
@pytest.mark.parametrize("header", ["", "\t\ta.bam\n"])
def test_htseq_with_chromosomes(write, header, chromosomes):
    rows = "g1\t{}\t5\ng2\t{}\t6\ng3\t{}\t7\n".format(*chromosomes)
    table = read_counts(write("a.tsv", f"{header}{rows}__no_feature\t\t9\n__alignment_not_unique\t\t0\n"))
    assert table.to_dict() == {"a": {"g1": 5, "g2": 6, "g3": 7}}
    assert "".join(map(str, table.annotations.iloc[:, 0])) == chromosomes


def test_mapping_names_the_samples(write):
    table = read_counts({"001": write("x.txt", "g1\t1\n"), "two": str(write("y.txt", "g1\t2\n"))})
    assert table.to_dict("list") == {"001": [1], "two": [2]}


def test_tables_are_joined_under_their_own_names(write):
    first = write("1.csv", "gene,a,b\ng1,1,2\n")
    assert list(read_counts([first, write("2.csv", "gene,c\ng1,3\n")])) == ["a", "b", "c"]
    with pytest.raises(InputError, match=r"sample name .* 'b'"):
        read_counts([first, write("3.csv", "gene,b\ng1,3\n")])
    with pytest.raises(InputError, match="holds 2 samples"):
        read_counts({"a": first})


def test_files_that_do_not_belong_together(write):
    whole, cut = write("a.txt", "g1\t1\ng2\t2\n"), write("b.txt", "g1\t1\n")
    for paths in ([whole, cut], [cut, whole]):
        with pytest.raises(InputError, match=r"b\.txt lacks 1 id .* 'g2'"):
            read_counts(paths)
    with pytest.raises(InputError, match="same file"):
        read_counts([whole, whole])
    with pytest.raises(InputError, match="one kind"):
        read_counts([whole, write("c.tab", star(1, 1))])


@pytest.mark.parametrize(
    ("forward", "reverse", "strand", "count"),
    [(95, 5, "forward", 95), (4, 96, "reverse", 96), (48, 52, "unstranded", 100)],
)
def test_star_strand_comes_from_the_counts(write, tmp_path, forward, reverse, strand, count):
    write("a_1ReadsPerGene.out.tab", star(forward, reverse))
    write("b_1ReadsPerGene.out.tab", star(forward, reverse))
    write("a_1SJ.out.tab", "1\t2\n")
    table = read_counts(tmp_path)
    assert table.to_dict("list") == {"a_1": [count, 0], "b_1": [count, 0]}
    assert f"STAR's {strand} counts" in table.notes[-1]


def test_star_files_of_opposite_strands(write):
    paths = [write("a/ReadsPerGene.out.tab", star(95, 5)), write("b/ReadsPerGene.out.tab", star(5, 95))]
    table = read_counts(paths)
    assert table.loc["g1"].to_dict() == {"a": 95, "b": 95}
    assert "its own strand" in table.notes[-1]
    asked = read_counts(paths, strand="reverse")
    assert list(asked.loc["g1"]) == [5, 95]
    assert "although" in asked.notes[-1]


def test_stranded_and_unstranded_star_files_need_a_choice(write):
    paths = [write("a/ReadsPerGene.out.tab", star(95, 5)), write("b/ReadsPerGene.out.tab", star(50, 52))]
    with pytest.raises(InputError, match=r"a.Reads.* is forward; .*b.Reads.* is unstranded.* strand="):
        read_counts(paths)
    assert list(read_counts(paths, strand="unstranded").loc["g1"]) == [100, 102]


def gdc(forward, reverse):
    return (
        "# gene-model: GENCODE v36\ngene_id\tgene_name\tgene_type\tunstranded\tstranded_first\t"
        "stranded_second\ttpm_unstranded\tfpkm_unstranded\tfpkm_uq_unstranded\n"
        "N_unmapped\t\t\t900\t900\t900\t\t\t\nN_noFeature\t\t\t10\t900\t20\t\t\t\n"
        f"g1\tA\tlncRNA\t{forward + reverse}\t{forward}\t{reverse}\t44.6685\t16.8557\t23.8956\n"
        "g2\tB\tmiRNA\t0\t0\t0\t0.0000\t0.0000\t0.0000\n"
    )


@pytest.mark.parametrize(("forward", "reverse", "count"), [(48, 52, 100), (4, 96, 96)])
def test_gdc_download(write, tmp_path, forward, reverse, count):
    write("MANIFEST.txt", "id\tfilename\n1\ta\n")
    write("1/annotations.txt", "id\tnotes\n1\ta\n")
    write("1/a.rna_seq.augmented_star_gene_counts.tsv", gdc(forward, reverse))
    write("2/b.rna_seq.augmented_star_gene_counts.tsv", gdc(2 * forward, 2 * reverse))
    table = read_counts(tmp_path)
    assert table.to_dict("index") == {"g1": {"a": count, "b": 2 * count}, "g2": {"a": 0, "b": 0}}
    assert list(table.annotations) == ["gene_name", "gene_type"]


@pytest.mark.parametrize("option", [{"strand": "reverse"}, {"strand": "yes"}, {"tx2gene": {"t": "g"}}])
def test_option_that_does_not_apply(write, option):
    with pytest.raises(InputError, match=next(iter(option))):
        read_counts(write("a.txt", "g1\t1\n"), **option)


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["x/a/quant.sf", "x/b/quant.sf.gz"], ["a", "b"]),
        (["a_quant/quant.sf", "b_quant/quant.sf"], ["a", "b"]),
        (["a.genes.results", "b.genes.results"], ["a", "b"]),
        (["a_Aligned.sortedByCoord.out.bam", "b_Aligned.sortedByCoord.out.bam"], ["a", "b"]),
        (["a/accepted_hits.bam", "b/accepted_hits.bam"], ["a", "b"]),
        (["C:\\runs\\a.bam", "C:\\runs\\b.bam"], ["a", "b"]),
        (["a.bam.gbgout", "b.bam.gbgout"], ["a", "b"]),
        (["wt_0.5.txt", "ko_0.5.txt"], ["wt_0.5", "ko_0.5"]),
        (["x/wt/1.txt", "x/wt/2.txt", "x/ko/1.txt"], ["wt_1", "wt_2", "ko_1"]),
        (["a/outs/filtered_feature_bc_matrix.h5", "b/outs/filtered_feature_bc_matrix.h5"], ["a", "b"]),
    ],
)
def test_sample_names(paths, names):
    assert sample_names(paths) == names
