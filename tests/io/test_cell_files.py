"""10x, AnnData and Drop-seq files."""

import anndata
import h5py
import numpy as np
import pytest

from nbfast.core.errors import InputError
from nbfast.io.formats import dropseq
from nbfast.io.read_counts import read_counts

A, C = "A" * 12, "C" * 12
COUNTS = [[1, 0, 7], [0, 25, 3]]
MTX = "%%MatrixMarket matrix coordinate integer general\n%\n3 2 4\n1 1 1\n3 1 7\n3 2 3\n2 2 25\n"
TYPES = ["Gene Expression", "Gene Expression", "Antibody Capture"]
WIDE = f"GENE\t{A}\t{C}\n007\t1\t0\nNA\t0\t25\ng3\t7\t3\n"
LONG = f"CELL\tGENE\tUMI_COUNT\n{A}\tg3\t7\n{A}\t007\t1\n{C}\tNA\t25\n{C}\tg3\t3\n"


def assert_counts(cells, n_genes=3):
    assert cells.X.format == "csr"
    assert cells.X.dtype == np.int32
    assert cells.X.toarray().tolist() == [row[:n_genes] for row in COUNTS]
    assert list(cells.obs_names) == [A, C]
    assert list(cells.var_names) == ["007", "NA", "g3"][:n_genes]


def write_v2(write, prefix, matrix=MTX, barcodes=f"{A}\n{C}\n"):
    write(f"{prefix}genes.tsv", "007\tX\nNA\tX\ng3\tZ\n")
    write(f"{prefix}barcodes.tsv", barcodes)
    return write(f"{prefix}matrix.mtx", matrix)


def write_h5(path, groups, indices=(0, 2, 1, 2)):
    with h5py.File(path, "w") as file:
        for name in groups:
            ids, symbols = ("features/id", "features/name") if name == "matrix" else ("genes", "gene_names")
            contents = {
                "data": [1, 7, 25, 3],
                "indices": indices,
                "indptr": [0, 2, 4],
                "shape": [3, 2],
                "barcodes": np.array([A, C], "S"),
                ids: np.array(["007", "NA", "g3"], "S"),
                symbols: np.array(["X", "X", "Z"], "S"),
            }
            if name == "matrix":
                contents["features/feature_type"] = np.array(TYPES, "S")
            for key, values in contents.items():
                file[f"{name}/{key}"] = values
    return path


@pytest.mark.parametrize("prefix", ["", "GSM1_", "filtered_gene_bc_matrices/hg19/"])
def test_10x_v2_folder(write, tmp_path, prefix):
    matrix = write_v2(write, prefix)
    assert_counts(read_counts(tmp_path))
    assert list(read_counts(matrix).var["symbol"]) == ["X", "X", "Z"]


TURNED = "%%MatrixMarket matrix coordinate real general\n2 3 4\n1 1 1\n1 3 7\n2 3 3\n2 2 25\n"


@pytest.mark.parametrize(
    "matrix",
    [
        MTX.replace("integer", "unsigned-integer"),
        MTX.replace("matrix coordinate", "Matrix\tCoordinate"),
        "%%MatrixMarket matrix array integer general\n3 2\n1\n0\n7\n0\n25\n3\n",
        TURNED,
    ],
)
def test_forms_of_matrix_market(write, matrix):
    assert_counts(read_counts(write_v2(write, "", matrix)))


@pytest.mark.parametrize(
    "genes",
    [
        "gene_id\tgene_name\n007\tX\nNA\tX\ng3\tZ\n",
        "symbol\tid\tchromosome\nX\t007\t1\nX\tNA\t1\nZ\tg3\t2\n",
        '"V1"\t"V2"\n"1"\t"007"\t"X"\n"2"\t"NA"\t"X"\n"3"\t"g3"\t"Z"\n',
        "\tgene_symbols\n007\tX\nNA\tX\ng3\tZ\n",
    ],
)
def test_lists_with_headers(write, genes):
    matrix = write_v2(write, "", barcodes=f"x\n{A}\n{C}\n")
    write("genes.tsv", genes)
    assert_counts(cells := read_counts(matrix))
    assert list(cells.var["symbol"]) == ["X", "X", "Z"]


def test_first_name_that_only_resembles_a_heading(write):
    assert list(read_counts(write_v2(write, "", barcodes="0\n1\n")).obs_names) == ["0", "1"]


def test_starsolo(write, tmp_path):
    write_v2(write, "", MTX.replace("25", "20"))
    assert_counts(read_counts(write("UniqueAndMult-EM.mtx", MTX.replace("25", "24.6"))))
    assert read_counts(tmp_path).X[1, 1] == 20


def write_alevin(write, entries, genes, n_columns):
    write("alevin/quants_mat_rows.txt", f"{A}\n{C}\n")
    write("alevin/quants_mat_cols.txt", genes.replace(" ", "\n") + "\n")
    banner = TURNED.split("\n")[0]
    write("alevin/quants_mat.mtx", "\n".join([banner, f"2 {n_columns} {len(entries)}", *entries, ""]))


def test_alevin_fry_has_cells_in_rows(write, tmp_path):
    write_alevin(write, ["1 2 4.9"], "g1 g2", 2)
    assert read_counts(tmp_path).X.toarray().tolist() == [[0, 5], [0, 0]]
    write_alevin(write, ["1 1 1", "1 3 7", "2 3 3", "2 2 25"], "007 NA g3", 3)
    assert_counts(read_counts(tmp_path))


@pytest.mark.parametrize("genes", ["007 NA g3", "007 NA g3 007-U NA-U g3-U 007-A NA-A g3-A"])
def test_alevin_fry_by_splicing(write, tmp_path, genes):
    write_alevin(write, ["1 1 1", "1 9 7", "2 6 3", "2 2 20", "2 5 4", "2 8 1"], genes, 9)
    assert_counts(cells := read_counts(tmp_path))
    assert [cells.layers[name][1, 1] for name in ("spliced", "unspliced", "ambiguous")] == [20, 4, 1]


def test_kallisto_bustools(write):
    write("cells_x_genes.barcodes.txt", f"{A}\n{C}\n")
    write("cells_x_genes.genes.txt", "007\nNA\ng3\n")
    assert_counts(read_counts(write("cells_x_genes.mtx", TURNED)))


def test_sparse_dge(write):
    names = f"%%GENES\t007\tNA\n%%GENES\tg3\n%%CELL_BARCODES\t{A}\t{C}\n"
    sparse = write("r1.dge.txt.gz", MTX.replace("%\n", names).replace(" ", "\t"))
    assert_counts(read_counts(sparse))
    assert read_counts([sparse, write("r2.dge.txt", f"GENE\t{A}\ng3\t2\ng4\t5\n")]).n_vars == 4


def test_10x_v3_keeps_gene_expression(write, tmp_path):
    write("v3/matrix.mtx.gz", MTX)
    write("v3/barcodes.tsv.gz", f"{A}\n{C}\n")
    write("v3/features.tsv.gz", "007\tX\t{}\nNA\tX\t{}\ng3\tZ\t{}\n".format(*TYPES))
    for source in (tmp_path / "v3", write_h5(tmp_path / "v3.h5", ["matrix"])):
        assert_counts(read_counts(source), n_genes=2)
        assert_counts(read_counts(source, feature_type=None))
        with pytest.raises(InputError, match="'Antibody Capture'"):
            read_counts(source, feature_type="Peaks")


def test_10x_v2_h5_genomes(tmp_path):
    assert_counts(read_counts(write_h5(tmp_path / "one.h5", ["hg19"])))
    both = write_h5(tmp_path / "two.h5", ["hg19", "mm10"])
    assert_counts(read_counts(both, genome="mm10"))
    with pytest.raises(InputError, match="'hg19', 'mm10'"):
        read_counts(both)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"matrix": MTX.removesuffix("2 2 25\n")}, "cut short"),
        ({"matrix": MTX.replace("2 2 25", "9 2 25")}, "damaged"),
        ({"matrix": MTX.replace("25", "-25")}, f"gene 'NA', cell '{C}' .* negative"),
        ({"matrix": MTX.replace("integer", "real").replace("25", "2.5")}, "not a whole number"),
        ({"matrix": MTX.replace("25", "2.5")}, "not a whole number"),
        ({"matrix": MTX.replace("25", "2x5")}, "damaged"),
        ({"matrix": MTX.replace("general", "symmetric")}, "general"),
        ({"barcodes": f"{A}\n"}, "2 cells"),
        ({"barcodes": f"{A}\n{C}\nG\n"}, "lists that go with it"),
        ({"barcodes": f"{A}\n{A}\n"}, "same barcode"),
    ],
)
def test_bad_10x_folder(write, change, message):
    with pytest.raises(InputError, match=message):
        read_counts(write_v2(write, "", **change))


def test_damaged_hdf5(tmp_path):
    with pytest.raises(InputError, match=r"bad\.h5"):
        read_counts(write_h5(tmp_path / "bad.h5", ["matrix"], indices=(0, 2, 1, 99)))
    whole = write_h5(tmp_path / "whole.h5", ["matrix"]).read_bytes()
    for name in ("cut.h5", "cut.h5ad"):
        (tmp_path / name).write_bytes(whole[: len(whole) // 2])
        with pytest.raises(InputError, match=name):
            read_counts(tmp_path / name)


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_anndata_is_read_as_stored(write, tmp_path, kind):
    stored = read_counts(write_v2(write, ""))
    stored = anndata.AnnData(np.log1p(COUNTS), stored.obs, stored.var, layers={"counts": stored.X.tocsc()})
    getattr(stored, f"write_{kind}")(tmp_path / f"cells.{kind}")
    cells = read_counts(tmp_path / f"cells.{kind}")
    np.testing.assert_array_equal(cells.X, stored.X)
    assert cells.layers["counts"].toarray().tolist() == COUNTS


@pytest.mark.parametrize("piece_bytes", [1, 2**22])
@pytest.mark.parametrize(
    "text",
    [
        WIDE,
        LONG,
        "#DGE\tVERSION:1.1\n#LIBRARY\tx\n" + WIDE,
        WIDE.replace("\n", "\r\n"),
        WIDE.replace("25", "25.0"),
    ],
)
def test_dge(write, monkeypatch, piece_bytes, text):
    monkeypatch.setattr(dropseq, "_PIECE_BYTES", piece_bytes)
    assert_counts(read_counts(write("dge.txt.gz", text)))


def test_dge_is_known_by_its_mark_or_among_its_metrics(write, tmp_path):
    assert read_counts(write("x/dge.txt", "#DGE\nGENE\tone\ng1\t4\n")).X[0, 0] == 4
    write("run/dge.txt.gz", WIDE)
    write("run/reads.txt", f"#INPUT=x\n9\t{A}\n")
    assert_counts(read_counts(tmp_path / "run"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WIDE[:-3], f"no value in gene 'g3', cell '{C}'"),
        (WIDE.replace("25", "x"), f"'x' in row 'NA', column '{C}'"),
        (WIDE.replace("25", "2.5"), "not a whole number"),
        (WIDE.replace("25", "25\t1"), "row 'NA' .* more than"),
        (WIDE.replace("25", "25\t1\t1"), "row 'NA' .* more than"),
        (WIDE.replace(C, A), "same barcode"),
        (WIDE.split("\n")[0], "no rows"),
        (LONG + f"{A}\tg3\t1\n", "'g3' .* twice"),
        (WIDE.replace("g3", "2-Sep"), "spreadsheet"),
        (WIDE.replace("007\t1", "007\t1\t1\t1"), "row '007' .* more than"),
        (LONG + "AAA", "lacks its cell or its gene"),
    ],
)
def test_bad_dge(write, text, message):
    with pytest.raises(InputError, match=message):
        read_counts(write("dge.txt", text))


def test_several_runs_are_pooled(write):
    cells = read_counts([write("r1.dge.txt", WIDE), write("r2.dge.txt", f"GENE\t{A}\ng3\t2\ng4\t5\n")])
    assert list(cells.obs_names) == [f"{A}_r1", f"{C}_r1", f"{A}_r2"]
    assert list(cells.obs["sample"]) == ["r1", "r1", "r2"]
    assert cells[:, ["007", "g3", "g4"]].X.toarray().tolist() == [[1, 7, 0], [0, 3, 0], [0, 2, 5]]


def test_pooled_files_keep_the_genes_that_none_has_filtered_out(write, tmp_path):
    whole = read_counts(write_v2(write, ""))
    whole.obs["sample"] = ["p1", "p2"]
    whole.write_h5ad(tmp_path / "a.h5ad")
    whole[:, ["g3", "007"]].copy().write_h5ad(tmp_path / "b.h5ad")
    dge = write("c.dge.txt", f"GENE\t{A}\ng3\t2\ng4\t5\n")
    cells = read_counts([tmp_path / "a.h5ad", tmp_path / "b.h5ad", dge])
    assert cells.to_df().to_dict("list") == {"007": [1, 0, 1, 0, 0], "g3": [7, 3, 7, 3, 2]}
    assert list(cells.obs["sample"]) == list("aabbc")
    assert list(cells.obs["original_sample"][:4]) == ["p1", "p2"] * 2


def test_pooled_files_without_a_shared_gene(write):
    with pytest.raises(InputError, match="no gene id in common"):
        read_counts([write("r1.dge.txt", WIDE), write("r2.dge.txt", f"GENE\t{A}\ng4\t5\n")])
