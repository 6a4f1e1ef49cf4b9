"""Raw matrices, pooled files and the mitochondrial share."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from small_data import simulated_cells, stored

import nbfast
from nbfast import InputError


def with_soup(cells, seed=0):
    """Add empty droplets whose totals have a long tail, up to half of a typical cell's."""
    random, profile = np.random.default_rng(seed), np.asarray(cells.sum(axis=0)).ravel()
    typical = np.median(np.asarray(cells.sum(axis=1)))
    totals = np.append(
        random.lognormal(np.log(typical / 60), 0.3, 20_000), typical * np.geomspace(0.03, 0.45, 500)
    )
    droplets = np.repeat(np.arange(len(totals)), totals.astype(int))
    genes = random.choice(len(profile), len(droplets), p=profile / profile.sum())
    soup = sparse.csr_matrix((np.ones(len(genes), np.int32), (droplets, genes)), (len(totals), len(profile)))
    return anndata.AnnData(sparse.vstack([cells, soup], format="csr"))


def test_large_empty_droplets_go_and_small_cells_stay(tmp_path):
    raw = with_soup(nbfast.datasets.pbmc().X)
    qc = nbfast.cell_qc(raw)
    assert qc["keep"][:900].mean() > 0.97 and qc["keep"][900:].sum() < 0.005 * 900
    assert (qc["reason"] == "like the empty droplets").sum() > 50
    null = qc["ambient_z"][900:].dropna()
    assert abs(null.mean()) < 0.3 and 0.8 < null.std() < 1.2
    on_disk = nbfast.cell_qc(stored(raw, tmp_path / "raw.h5ad"))
    assert np.array_equal(on_disk["failed_rule"], qc["failed_rule"])
    assert "ambient_z" not in nbfast.cell_qc(raw, min_genes=200)


def test_cells_that_look_like_their_soup_are_not_judged_by_it():
    random = np.random.default_rng(0)
    means = np.outer(random.lognormal(0, 0.5, 500), random.lognormal(-1, 1.5, 3000))
    qc = nbfast.cell_qc(with_soup(sparse.csr_matrix(random.poisson(means))))
    assert "ambient_z" not in qc and qc["keep"][:500].mean() > 0.97


def test_pooled_files_are_judged_apart(tmp_path):
    paths = [stored(simulated_cells(seed=k), tmp_path / f"s{k}.h5ad") for k in range(2)]
    pooled = nbfast.read_counts(paths)
    expected = nbfast.cell_qc(pooled, run="sample")
    pd.testing.assert_frame_equal(nbfast.cell_qc(pooled), expected)
    assert list(nbfast.cell_qc(stored(pooled, tmp_path / "pooled.h5ad"))["run"]) == list(expected["run"])
    assert "run" not in nbfast.cell_qc(pooled, run=False)
    assert "run" not in nbfast.cell_qc(anndata.AnnData(pooled.X, pooled.obs))


@pytest.mark.parametrize(
    "name",
    [
        *("MT-CO1", "mt-Nd1", "mt:CoI", "mt-cyb", "MT.ND4", "GRCh38_MT-ATP6", "mm10___mt-Co2"),
        *("HUMAN_MT:10059-10404:MT-ND3", "ENSG00000198804", "ENSG00000210082.2", "ENSMUSG00000064351"),
        *("FBgn0013674", "ENSDARG00000063905"),
    ],
)
def test_mitochondrial_genes_are_found(name):
    others = ["MT1A", "MTOR", "INMT-FAM188B", "MTRNR2L8", "ENSG00000198805", "ENSMUSG00000064362", "细\nmt-"]
    counts = pd.DataFrame(np.arange(1, 25).reshape(8, 3), [*others, name])
    expected = 100 * counts.iloc[-1] / counts.sum()
    np.testing.assert_allclose(nbfast.cell_qc(counts)["pct_mito"], expected)
    by_symbol = anndata.AnnData(counts.to_numpy().T, var={"gene_symbols": list(counts.index)})
    np.testing.assert_allclose(nbfast.cell_qc(by_symbol)["pct_mito"], expected)
    assert "pct_mito" not in nbfast.cell_qc(counts[:-1])


def test_limits_on_the_share():
    adata = nbfast.datasets.pbmc()
    plain, limited, chosen = (nbfast.cell_qc(adata, max_mito=limit) for limit in (None, 4, "auto"))
    assert limited["keep"].equals(plain["keep"] & (plain["pct_mito"] <= 4))
    assert (
        (limited["reason"] == "high mitochondrial share").sum()
        == plain["keep"].sum() - limited["keep"].sum()
        > 0
    )
    share = plain["pct_mito"][plain["failed_rule"] != 1]
    limit = share.median() + 3 * 1.4826 * (share - share.median()).abs().median()
    np.testing.assert_allclose(chosen["max_mito"], limit)
    own = nbfast.cell_qc(adata, mito_genes=["LYZ"])
    np.testing.assert_allclose(own["pct_mito"], 100 * adata.to_df()["LYZ"] / own["umis"])
    nbfast.pp.cell_qc(adata, max_mito="auto")
    assert adata.obs["pct_mito"].equals(adata.obs["qc_pct_mito"])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("kang_bcells", {"max_mito": 10}, "no gene is mitochondrial"),
        ("pbmc", {"max_mito": 10, "mito_genes": []}, "no gene is mitochondrial"),
        ("pbmc", {"mito_genes": ["mt-Co1"]}, "mito_genes names genes that are not in the counts"),
        ("pbmc", {"max_mito": 0.05}, "If 5% was meant, write 5"),
        ("pbmc", {"max_mito": 101}, "between 0 and 100"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(InputError, match=message):
        nbfast.cell_qc(getattr(nbfast.datasets, data)(), **options)


@pytest.mark.parametrize("form", ["csr", "csc", "unsorted", "split", "zeros", "wide"])
def test_sums_do_not_depend_on_how_counts_are_stored(form):
    dense = simulated_cells().X.toarray()
    matrix = sparse.csr_matrix(dense)
    if form in ("unsorted", "split"):
        matrix = sparse.csr_matrix(
            (matrix.data, dense.shape[1] - 1 - matrix.indices, matrix.indptr), dense.shape
        )
        dense = dense[:, ::-1]
    if form == "split":
        matrix, dense = (
            sparse.csr_matrix(
                (matrix.data.repeat(2), matrix.indices.repeat(2), 2 * matrix.indptr), dense.shape
            ),
            2 * dense,
        )
    if form == "zeros":
        matrix.data[matrix.data == 1], dense = 0, dense * (dense != 1)
    if form == "wide":
        matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    matrix, group = matrix.tocsc() if form == "csc" else matrix, np.arange(len(dense)) % 3
    qc = nbfast.cell_qc(matrix, gene_axis=1, threads=2)
    assert np.array_equal(qc["umis"], dense.sum(axis=1)) and np.array_equal(
        qc["genes"], (dense > 0).sum(axis=1)
    )
    sums = nbfast.pseudobulk(matrix, group, gene_axis=1, threads=2).counts
    assert np.array_equal(sums, pd.DataFrame(dense).groupby(group).sum().T)
