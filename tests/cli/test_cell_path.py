"""From a raw matrix to components and genes by type, on the command line."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import nbfast

BY_TYPE = "--sample donor --sample condition --by kind --design '~ donor + condition' --out out"


@pytest.fixture
def kang():
    cells = nbfast.datasets.kang_bcells()[:, :1200].copy()
    cells.obs["kind"] = np.where(np.arange(cells.n_obs) % 100, np.resize(["<a>", "b/c"], cells.n_obs), "rare")
    cells.write_h5ad("kang.h5ad")
    return cells


@pytest.mark.parametrize("out", ["n.h5ad", "n.zarr"])
def test_normalize_stores_what_pp_does(run, out):
    adata = nbfast.datasets.pbmc()[:400].copy()
    adata.write_h5ad("cells.h5ad")
    run(
        "normalize cells.h5ad --qc --max-mito 4% --regress pct_mito --clip seurat --corrected --n-pcs 7 "
        f"--out {out}"
    )
    nbfast.pp.cell_qc(adata, max_mito=4, subset=True)
    nbfast.pp.sctransform(adata, regressors="pct_mito", clip="seurat", corrected=True, n_pcs=7)
    found, expected = (
        (anndata.read_zarr if "zarr" in out else anndata.read_h5ad)(out),
        adata[:, adata.var["theta"].notna()],
    )
    assert found.var_names.equals(expected.var_names) and found.n_vars < adata.n_vars
    np.testing.assert_allclose(found.X, expected.layers["residuals"], atol=1e-4)
    np.testing.assert_allclose(found.obsm["X_pca"], expected.obsm["X_pca"], atol=1e-2)
    np.testing.assert_allclose(found.varm["PCs"], expected.varm["PCs"], atol=1e-4)
    assert (found.layers["log_corrected"] != expected.layers["log_corrected"]).nnz == 0
    page = Path("n.report.html").read_text(encoding="utf-8")
    assert 'id="components"' in page and "4% of their UMIs were mitochondrial" in page and "±3.5" in page


def test_a_mitochondrial_filter_needs_such_genes(run, refused, kang):
    assert "--mito-genes" in refused("qc kang.h5ad --max-mito auto --out out")
    assert "--mito-genes" in refused("normalize kang.h5ad --regress pct_mito --out n.h5ad")
    run("qc kang.h5ad --max-mito auto --mito-genes ISG15,NOC2L --out out --no-report")
    assert "pct_mito" in anndata.read_h5ad("out/filtered.h5ad").obs


def test_genes_by_type(run, kang):
    said = run(f"deseq kang.h5ad {BY_TYPE} --vst --save-fit")
    fits = nbfast.pseudobulk_deseq(kang, "~ donor + condition", sample=["donor", "condition"], by="kind")
    table, expected = pd.read_csv("out/results.tsv", sep="\t"), fits.results()
    assert list(table["kind"]) == list(expected["kind"]) and list(table["gene"]) == list(expected["gene"])
    np.testing.assert_allclose(table["padj_global"], expected["padj_global"], rtol=1e-12)
    np.testing.assert_allclose(
        table["padj_permutation"], fits.results(test="permutation")["padj"], rtol=1e-12
    )
    assert "rare: Skipped" in said and set(pd.read_csv("out/check_samples.tsv", sep="\t")["kind"]) == set(
        fits
    )
    assert nbfast.load("out/fit_b_c.h5ad").samples.index.equals(fits["b/c"].samples.index)
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "&lt;a&gt;" in page and "<a>" not in page and "<b>rare</b> was skipped" in page


def test_a_table_of_cells_beside_the_counts(run, kang):
    kang.obs.assign(donor="d" + kang.obs["donor"].astype(str)).to_csv("cells.csv")
    anndata.AnnData(kang.X, kang.obs[[]], kang.var).write_h5ad("bare.h5ad")
    run(f"deseq bare.h5ad cells.csv {BY_TYPE} --no-report --no-check")
    assert pd.read_csv("out/n_cells.tsv", sep="\t", index_col=0).to_numpy().sum() == kang.n_obs


def test_refusals(refused, kang):
    assert "Add it to --sample" in refused("deseq kang.h5ad --sample donor --design '~ condition' --out out")
    assert "--sample" in refused("deseq kang.h5ad --by kind --design '~ condition' --out out")
    assert "sample sheet" in refused("deseq kang.h5ad --design '~ condition' --out out")
