"""Counts in `raw`, in old files, in HTSeq's h5ad, with fractions, and in files that are locked."""

import subprocess
import sys
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix, issparse
from small_data import simulated_bulk, stored

import nbfast
from nbfast import InputError
from nbfast.io.inputs import open_counts

LAYOUTS = {"csr": lambda x: x.tocsr(), "csc": lambda x: x.tocsc(), "dense": lambda x: x.toarray()}
WAYS = {
    "memory": lambda a, _: a,
    "h5ad": lambda a, folder: stored(a, folder / "a.h5ad"),
    "zarr": lambda a, folder: stored(a, folder / "a.zarr"),
    "backed": lambda a, folder: anndata.read_h5ad(stored(a, folder / "a.h5ad"), backed="r"),
    "read": lambda a, folder: nbfast.read_counts(stored(a, folder / "a.h5ad")),
}
HTSEQ_TALLIES = ["__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique"]


def processed(adata, layout="csr", genes=slice(250, 50, -1)):
    """Log values of some genes in X, and the counts of all in raw."""
    whole = anndata.AnnData(LAYOUTS[layout](adata.X), adata.obs, adata.var)
    result = anndata.AnnData(adata[:, genes].X.log1p(), adata.obs, adata.var.iloc[genes])
    result.raw = whole
    return result


def as_anndata(counts, layout):
    names = (pd.DataFrame(index=axis.astype(object)) for axis in counts.T.axes)
    return anndata.AnnData(LAYOUTS[layout](csr_matrix(counts.T.to_numpy())), *names)


def assert_same_genes(found, expected):
    pd.testing.assert_frame_equal(found.genes, expected.genes, rtol=1e-9, check_index_type=False)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("way", WAYS)
def test_raw_is_named_and_read_with_its_own_genes(way, layout, adata, in_memory, tmp_path):
    source = WAYS[way](processed(adata, layout), tmp_path)
    with pytest.raises(InputError, match=r"not a whole number.*layer='raw'"):
        nbfast.sctransform(source)
    with pytest.raises(InputError, match="layers are: 'raw'"):
        nbfast.sctransform(source, layer="counts")
    assert_same_genes(nbfast.sctransform(source, layer="raw"), in_memory["sctransform"])
    is_streamed = way in ("h5ad", "zarr", "backed") and layout != "csc"
    assert open_counts(source, "cell", layer="raw").is_stored == is_streamed


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("way", ["memory", "backed"])
def test_raw_of_a_view_has_its_cells_and_every_gene(way, layout, adata, tmp_path):
    view = WAYS[way](processed(adata, layout), tmp_path)[30:200, :40]
    assert_same_genes(nbfast.sctransform(view, layer="raw"), nbfast.sctransform(adata[30:200].copy()))


@pytest.mark.parametrize("way", WAYS)
def test_a_layer_called_raw_wins(way, adata, in_memory, tmp_path):
    both = anndata.AnnData(adata.X / 3, adata.obs, adata.var, layers={"raw": adata.X})
    both.raw = anndata.AnnData(adata.X[:, :100] * 2, adata.obs, adata.var[:100])
    assert_same_genes(nbfast.sctransform(WAYS[way](both, tmp_path), layer="raw"), in_memory["sctransform"])


def test_pp_stores_the_residuals_of_raw_only_under_the_same_genes(adata, in_memory):
    same = processed(adata, genes=slice(None))
    nbfast.pp.sctransform(same, layer="raw")
    np.testing.assert_allclose(same.layers["residuals"], in_memory["sctransform"].residuals(), atol=1e-6)
    for genes in (slice(100), slice(None, None, -1)):
        with pytest.raises(InputError, match=r"other genes.*raw\.to_adata"):
            nbfast.pp.sctransform(processed(adata, genes=genes), layer="raw")


def write_as_before_0_7(adata, path):
    def records(index, **columns):
        return np.rec.fromarrays([np.array(list(index), "S"), *columns.values()], names=["index", *columns])

    with h5py.File(path, "w") as file:
        for key, matrix in (("X", adata.X), ("raw.X", adata.raw.X)):
            if not issparse(matrix):
                file[key] = matrix
                continue
            for part in ("data", "indices", "indptr"):
                file[f"{key}/{part}"] = getattr(matrix, part)
            file[key].attrs.update(h5sparse_format=matrix.format, h5sparse_shape=matrix.shape)
        file["obs"] = records(adata.obs_names, donor=adata.obs["donor"].cat.codes)
        file["var"], file["raw.var"] = records(adata.var_names), records(adata.raw.var_names)
        file["uns/donor_categories"] = np.array(list(adata.obs["donor"].cat.categories), "S")
    return path


@pytest.mark.filterwarnings("ignore::anndata.OldFormatWarning")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_from_before_anndata_0_7(layout, adata, tmp_path):
    old = processed(adata, layout)
    old.X = old.X.expm1().rint()
    path = write_as_before_0_7(old, tmp_path / "old.h5ad")
    for source in (path, anndata.read_h5ad(path, backed="r"), nbfast.read_counts(path)):
        for layer, expected in (("raw", adata), (None, old)):
            pd.testing.assert_frame_equal(
                nbfast.pseudobulk(source, "donor", layer=layer).counts,
                nbfast.pseudobulk(expected, "donor").counts,
                check_index_type=False,
                check_column_type=False,
                check_names=False,
            )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_htseqs_tallies_are_not_genes(layout, tmp_path, caplog):
    counts, samples = simulated_bulk()
    tallies = pd.DataFrame(np.arange(60).reshape(5, 12) * 1000, HTSEQ_TALLIES, counts.columns)
    written = as_anndata(pd.concat([counts[:9], tallies[:1], counts[9:], tallies[1:]]).astype("f4"), layout)
    written.var["gene_name"] = pd.Categorical(written.var_names.str.upper().astype(object))
    path, expected = (
        stored(written, tmp_path / "out.h5ad"),
        nbfast.deseq(counts, samples, "~ condition").results(),
    )
    for source in (path, nbfast.read_counts(path)):
        found = nbfast.deseq(source, samples, "~ condition").results()
        assert list(found["gene_name"]) == list(counts.index.str.upper())
        pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=1e-7, check_index_type=False)
    assert caplog.text.count("Dropped 5 summary rows: '__no_feature'") == 2
    opened = open_counts(path, "sample")
    assert list(opened.annotations.index) == list(opened.gene_table.index) == list(counts.index)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_read_counts_rounds_what_could_be_counts(layout, tmp_path, caplog):
    values = np.array([[0.4, 1.5, 2.5], [3.7, 0, 9]])
    matrix = LAYOUTS[layout](csr_matrix(values))
    written = anndata.AnnData(
        matrix, layers={"estimated": matrix, "scaled": values - 1, "whole": values // 1}
    )
    written.raw = written
    path = stored(written, tmp_path / "a.h5ad")
    found = nbfast.read_counts(path, round_counts=True)
    for each in (found.X, found.layers["estimated"], found.raw.X):
        assert csr_matrix(each).toarray().tolist() == [[0, 2, 2], [4, 0, 9]]
    np.testing.assert_array_equal(found.layers["scaled"], values - 1)
    assert "in 'X', 'raw/X', 'layers/estimated' of" in caplog.text
    np.testing.assert_array_equal(csr_matrix(nbfast.read_counts(path).X).toarray(), values)


@pytest.mark.parametrize("layout", ["csr", "dense"])
def test_the_bulk_analysis_gets_the_stored_values(layout, tmp_path):
    counts = simulated_bulk(1500)[0]
    counts.iloc[5, 7] = 2**40
    backed = anndata.read_h5ad(stored(as_anndata(counts, layout), tmp_path / "a.h5ad"), backed="r")
    for source, expected in ((backed.filename, counts), (backed[1::2, 9:2:-1], counts.iloc[9:2:-1, 1::2])):
        values = open_counts(source, "sample").values
        assert issparse(values) == (layout == "csr")
        np.testing.assert_array_equal(csr_matrix(values).toarray(), expected)


def test_an_index_out_of_range_is_found_before_genes_are_selected(tmp_path):
    counts = simulated_bulk()[0].rename({"g3": "__no_feature"})
    for layout in ("csr", "csc"):
        path = stored(as_anndata(counts, layout), tmp_path / "a.h5ad")
        with h5py.File(path, "r+") as file:
            file["X/indices"][5] = 10**9
        with pytest.raises(InputError, match="damaged"):
            open_counts(path, "sample")


@pytest.mark.skipif(sys.platform == "win32", reason="locks differ")
@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("a.h5ad", nbfast.read_counts),
        ("a.h5ad", nbfast.sctransform),
        ("a.h5", nbfast.read_counts),
        ("a.h5ad", nbfast.load),
    ],
)
def test_a_file_open_for_writing_elsewhere_is_locked(name, use, adata, tmp_path):
    path = Path(stored(adata, tmp_path / "a.h5ad")).rename(tmp_path / name)
    holder = "import h5py, sys; file = h5py.File(sys.argv[1], 'r+'); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", holder, path], stdin=-1, stdout=-1) as process:
        process.stdout.readline()
        with pytest.raises(InputError, match=f"{name} is locked: another program") as caught:
            use(path)
    assert "damaged" not in str(caught.value)


def test_a_file_of_only_tallies_is_refused(tmp_path):
    var = pd.DataFrame(index=["__no_feature", "__ambiguous"])
    anndata.AnnData(np.ones((4, 2), np.int32), var=var).write_h5ad(tmp_path / "a.h5ad")
    with pytest.raises(nbfast.InputError, match="have 0 genes"):
        nbfast.sctransform(tmp_path / "a.h5ad")
