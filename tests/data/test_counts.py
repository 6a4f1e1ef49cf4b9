import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from nbfast import InputError
from nbfast.data.compressed import to_compressed
from nbfast.data.labels import find_names
from nbfast.data.views import view_counts

FRAME = pd.DataFrame(np.arange(12).reshape(4, 3), list("ghij"), list("abc"))
TABLE = pd.DataFrame({"x": [1.5, 2.5, 3.5]}, list("cba"))


def read(counts, *arguments, **options):
    view = view_counts(counts, "sample", *arguments, **options)
    with view.naming_faults():
        return view.labels.frame(to_compressed(view.values).to_scipy().toarray()), view.labels


@pytest.mark.parametrize(
    ("counts", "genes_in_rows"),
    [
        (FRAME, True),
        (FRAME.T, False),
        (FRAME.astype({"a": float, "b": "Int64", "c": object}), True),
        (FRAME.astype(pd.SparseDtype(int, 0)), True),
        (FRAME.to_numpy(), True),
        (FRAME.to_numpy().T.tolist(), False),
        (sp.csr_matrix(FRAME.T), False),
        (anndata.AnnData(FRAME.T), False),
    ],
)
def test_finds_the_genes_and_turns_results_back(counts, genes_in_rows):
    frame, labels = read(counts, TABLE)
    assert (labels.genes_in_rows, len(labels.genes)) == (genes_in_rows, 4)
    np.testing.assert_array_equal(frame, FRAME if genes_in_rows else FRAME.T)


def with_value(value):
    frame = FRAME.astype(object if isinstance(value, str) else float)
    frame.loc["i", "b"] = value
    return frame


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        (with_value(np.nan), {}, "gene 'i' in sample 'b' is missing"),
        (with_value(-2), {}, "gene 'i' in sample 'b' is negative"),
        (with_value(0.5).T, {"gene_axis": 1}, "gene 'i' in sample 'b' is not a whole number"),
        (with_value(1e17), {}, "above the limit"),
        (with_value("many"), {}, "Column 'b' of the counts holds text: 'many' in row 'i'"),
        (np.ma.masked_equal(FRAME.to_numpy(), 4), {"gene_axis": 0}, "is missing"),
        (FRAME[:0], {}, "0 genes"),
        (FRAME[["a", "b", "a"]], {}, "named 'a'"),
        (FRAME, {"layer": "raw"}, "only an AnnData has layers"),
        (FRAME, {"gene_axis": 2}, "gene_axis is 2"),
        (FRAME.to_numpy(), {}, "Pass gene_axis"),
        (np.ones((3, 3)), {"table": TABLE}, "Pass gene_axis"),
        (np.ones(3), {}, "Give a table of numbers"),
        ([[1, 2], [3]], {}, "Give a table of numbers"),
        (anndata.AnnData(FRAME), {"layer": "raw"}, "no layer 'raw'"),
        (anndata.AnnData(obs=TABLE), {}, "has no X"),
    ],
)
def test_refuses(counts, options, message):
    with pytest.raises(InputError, match=message):
        read(counts, **options)


DAMAGE = {
    "index too high": ("indices", lambda a: np.append(a[:-1], 99)),
    "index wraps at 32 bits": ("indices", lambda a: np.append(a[:-1], np.int64(2**32))),
    "negative index": ("indices", lambda a: np.append(a[:-1], -1)),
    "indptr falls": ("indptr", lambda a: a[[0, 2, 1, *range(3, len(a))]]),
    "indptr starts late": ("indptr", lambda a: np.append(1, a[1:])),
    "indptr overruns": ("indptr", lambda a: np.append(a[:-1], 99)),
    "indptr too short": ("indptr", lambda a: a[:-1]),
    "data too short": ("data", lambda a: a[:-1]),
}


@pytest.mark.parametrize("gene_axis", [0, 1])
@pytest.mark.parametrize(
    ("form", "damage"),
    [
        *((form, name) for form in ("csr", "csc", "bsr") for name in DAMAGE),
        *(("coo", name) for name in ("index too high", "negative index", "data too short")),
    ],
)
def test_damaged_sparse_matrices(form, damage, gene_axis):
    matrix, (part, change) = sp.csr_matrix(FRAME).asformat(form), DAMAGE[damage]
    if form == "bsr":
        matrix = matrix.tobsr((1, 1))
    part = "col" if form == "coo" and part == "indices" else part
    setattr(matrix, part, change(getattr(matrix, part)))
    with pytest.raises(InputError, match="sparse matrix is damaged"):
        read(matrix, gene_axis=gene_axis)


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_anndata(damage):
    adata, (part, change) = anndata.AnnData(sp.csr_matrix(FRAME)), DAMAGE[damage]
    setattr(adata.X, part, change(getattr(adata.X, part)))
    with pytest.raises(InputError, match="sparse matrix is damaged"):
        read(adata)


def test_find_genes():
    labels = read(FRAME.set_axis(list("ghgj")))[1]
    assert find_names(labels.genes, ["j", "g"], "genes").tolist() == [3, 0, 2]
    assert find_names(labels.genes, pd.Series([True, False], ["h", "j"]), "genes").tolist() == [1]
    assert find_names(labels.genes, [False, False, True, True], "genes").tolist() == [2, 3]


def test_match_genes():
    assert read(FRAME)[1].match_genes(pd.Index(["j", "g"])).tolist() == [3, 0]
    with pytest.raises(InputError, match="no single entry for 1 gene: 'g'"):
        read(FRAME.set_axis(list("ghgj")))[1].match_genes(pd.Index(["j", "g"]))
