import json
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from cell_cut import least_squares_residuals
from report_page import Page
from small_data import simulated_cells, stored, with_count

import nbfast

QC = "qc cells.h5ad --min-genes 90 --out out --no-report"
NORMALIZE = "normalize cells.h5ad --out out.h5ad --no-report"


def assert_written(found, model, counts):
    assert list(found.obs_names) == list(counts.obs_names)
    np.testing.assert_allclose(found.X, model.residuals(genes=found.var_names), rtol=1e-6, atol=1e-6)
    np.testing.assert_array_equal(found.layers["counts"].toarray(), counts[:, found.var_names].X.toarray())
    np.testing.assert_allclose(found.var["theta"], model.theta[found.var_names], rtol=1e-9)


def write_dge(adata, path):
    table = adata.to_df().T.astype(int).to_csv(sep="\t", index_label="GENE", lineterminator="\n")
    Path(path).write_text(f"#DGE\tVERSION:1.1\n{table}")


def test_qc_with_several_metrics_after_one_option(run, cells):
    rng = np.random.default_rng(1)
    metrics = pd.DataFrame(
        {
            "reads": (cells.X.sum(axis=1).A1 * rng.uniform(4, 6, cells.n_obs)).astype(int),
            "alignment_rate": rng.uniform(0.7, 0.9, cells.n_obs).round(3),
            "pct_usable_bases": rng.uniform(0.5, 0.7, cells.n_obs).round(3),
        },
        cells.obs_names.rename("barcode"),
    )
    for name in metrics:
        metrics[[name]].iloc[::-1].to_csv(f"{name}.csv")
    files = " ".join(f"{name}.csv" for name in metrics)
    said = run(f"qc cells.h5ad --metrics {files} --min-genes 90 --n-sd 2 --run donor --out out")
    assert "Skipped" not in said
    expected = nbfast.cell_qc(cells, metrics, min_genes=90, n_sd=2, run="donor")
    found = pd.read_csv("out/qc.tsv", sep="\t", index_col=0)
    assert list(found["failed_rule"]) == list(expected["failed_rule"])
    kept, filtered = cells[expected["keep"]], anndata.read_h5ad("out/filtered.h5ad")
    assert 0 < filtered.n_obs < cells.n_obs
    np.testing.assert_array_equal(filtered.X.toarray(), kept.X.toarray())
    assert list(filtered.obs["reads"]) == list(metrics["reads"][kept.obs_names])
    assert "alignment rate" in Path("out/report.html").read_text(encoding="utf-8").lower()


def test_several_files_are_runs_of_their_own(run, cells):
    write_dge(cells, "a.dge.txt")
    write_dge(simulated_cells(100, seed=1), "b.dge.txt")
    run(QC.replace("cells.h5ad", "a.dge.txt b.dge.txt"))
    pooled = nbfast.read_counts(["a.dge.txt", "b.dge.txt"])
    found = pd.read_csv("out/qc.tsv", sep="\t", index_col=0)
    assert list(found["keep"]) == list(nbfast.cell_qc(pooled, run="sample", min_genes=90)["keep"])
    run(NORMALIZE.replace("cells.h5ad", "a.dge.txt b.dge.txt --batch sample"))
    assert_written(anndata.read_h5ad("out.h5ad"), nbfast.sctransform(pooled, batch="sample"), pooled)


@pytest.mark.parametrize(
    ("options", "method", "settings"),
    [
        ("", "sctransform", {}),
        ("--flavor v1 --regress mito --threads 1", "sctransform", {"flavor": "v1", "regressors": ["mito"]}),
        ("--latent-var mito --regress donor", "sctransform", {"latent_var": "mito", "regressors": "donor"}),
        (
            "--method mayer --regress mito --regress donor",
            "regularized_nb",
            {"extra_regressors": ["mito", "donor"]},
        ),
    ],
)
def test_residuals_are_those_of_python(run, cells, options, method, settings):
    run(f"{NORMALIZE} {options}")
    found = anndata.read_h5ad("out.h5ad")
    assert_written(found, getattr(nbfast, method)(cells, **settings), cells)
    assert list(found.obs["donor"]) == list(cells.obs["donor"])
    assert json.loads(found.uns["nbfast"]["record"])["command"] == "normalize"


@pytest.mark.parametrize("source", ["cells.h5ad", "cells.dge.txt"])
def test_columns_and_the_cell_cycle_are_regressed_out(run, refused, cells, source, monkeypatch):
    monkeypatch.setattr("nbfast.cells.residuals.VALUES_PER_LAZY_CHUNK", 3000)
    write_dge(cells, "cells.dge.txt")
    table = pd.DataFrame({"lane": np.arange(cells.n_obs) % 3}, cells.obs_names.rename("barcode"))
    table.to_csv("lanes.csv")
    line = f"{NORMALIZE} --metrics lanes.csv --cell-cycle --subset --n-top-genes 50".replace(
        "cells.h5ad", source
    )
    assert "C(lane) for groups" in refused(f"{line} --regress lane")
    run(f"{line} --regress 'C(lane)'")
    found, table = (
        anndata.read_h5ad("out.h5ad"),
        table.astype(str).assign(cycle=nbfast.cell_cycle(cells)["score"]),
    )
    expected = least_squares_residuals(nbfast.sctransform(cells).residuals(genes=found.var_names), table)
    np.testing.assert_allclose(found.X, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "of largest residual variance"),
        ("--n-top-genes 37 --subset", "of largest residual variance"),
        ("--method mayer --n-top-genes 37", "of largest residual variance"),
        ("--method mayer", "whose root sum"),
    ],
)
def test_the_report_states_what_was_written(run, cells, options, words):
    run(f"normalize cells.h5ad --out out.h5ad --qc {options}")
    marked = anndata.read_h5ad("out.h5ad").var.query("highly_variable").index
    page = Page(Path("out.report.html").read_text(encoding="utf-8"))
    genes, *_, result = page.tables[0]
    assert {gene for gene, said in zip(genes, result, strict=True) if said == "variable"} == set(marked)
    assert f"The {len(marked)} genes {words}" in page.text and f"{len(marked)} variable genes" in page.text
    assert ("Only their residuals" in page.text) == ("--subset" in options)
    limit = pd.read_csv("out.qc.tsv", sep="\t")["min_genes"][0]
    assert limit == nbfast.cell_qc(cells)["min_genes"].iloc[0] and f"fewer than {limit} detected" in page.text


@pytest.mark.parametrize(("source", "out"), [("in.zarr", "out.h5ad"), ("in.h5ad", "new/out.zarr")])
def test_scanpy_takes_the_variable_genes(run, cells, source, out):
    scanpy = pytest.importorskip("scanpy")
    stored(cells, Path(source))
    for n_genes in (50, 40):
        run(f"normalize {source} --out {out} --subset --n-top-genes {n_genes} --no-report")
    found = anndata.read_zarr(out) if out.endswith("zarr") else scanpy.read_h5ad(out)
    model = nbfast.sctransform(cells)
    assert set(found.var_names) == set(model.variable_genes(40))
    assert_written(found, model, cells)
    scanpy.pp.pca(found, n_comps=3)
    assert found.obsm["X_pca"].shape == (cells.n_obs, 3)


@pytest.mark.parametrize("source", ["cells.h5ad", "cells.dge.txt"])
def test_qc_cell_cycle_and_a_saved_model(run, cells, source):
    write_dge(cells, "cells.dge.txt")
    run(f"normalize {source} --out out.h5ad --method mayer --qc --min-genes 90 --cell-cycle --save-model")
    kept = cells[nbfast.cell_qc(cells, min_genes=90)["keep"]].copy()
    model = nbfast.regularized_nb(kept, extra_regressors=nbfast.cell_cycle(kept)["score"])
    found = anndata.read_h5ad("out.h5ad")
    assert_written(found, model, kept)
    np.testing.assert_array_equal(
        np.asarray(nbfast.load("out.model.h5ad").residuals(genes=found.var_names)), found.X
    )
    assert len(pd.read_csv("out.qc.tsv", sep="\t")) == cells.n_obs > kept.n_obs
    left = run(NORMALIZE).partition("earlier run")[2]
    assert all(name in left for name in ("out.model.h5ad", "out.qc.tsv", "out.report.html"))


@pytest.mark.parametrize("earlier", ["first.zarr", "first.model.h5ad", "theta.tsv"])
def test_theta_is_reused(run, cells, earlier):
    other = simulated_cells(seed=1)
    other.write_h5ad("other.h5ad")
    run("normalize other.h5ad --method mayer --save-model --no-report --out first.zarr")
    theta = nbfast.regularized_nb(other).theta
    if earlier == "theta.tsv":
        theta.iloc[30:32] = np.inf, np.nan
        theta.iloc[::-1].to_csv(earlier, sep="\t", na_rep="NA")
    run(f"{NORMALIZE} --method mayer --theta {earlier}")
    assert_written(anndata.read_h5ad("out.h5ad"), nbfast.regularized_nb(cells, theta=theta), cells)


def test_one_genome_of_several(run, refused, cells):
    with h5py.File("two.h5", "w") as file:
        for genome, part in (("human", cells[:, :200].copy()), ("mouse", cells[:, 200:].copy())):
            genes, barcodes = (np.array(list(names), "S") for names in (part.var_names, part.obs_names))
            arrays = {"data": part.X.data.astype(int), "indices": part.X.indices, "indptr": part.X.indptr}
            arrays |= {"genes": genes, "gene_names": genes, "barcodes": barcodes, "shape": part.shape[::-1]}
            for name, array in arrays.items():
                file[f"{genome}/{name}"] = array
    line = "qc two.h5 --min-genes 5 --out out --no-report"
    assert "with --genome" in refused(line)
    run(f"{line} --genome mouse")
    assert list(anndata.read_h5ad("out/filtered.h5ad").var_names) == list(cells.var_names[200:])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{QC} --min-genes 700", "--min-genes is 700"),
        (f"{QC} --min-genes some", "neither a whole number nor 'auto'"),
        (f"{NORMALIZE} --latent-var lane", "--latent-var names 'lane'"),
        (f"{NORMALIZE} --method mayer --latent-var mito", "--latent-var is for --method sctransform"),
        (f"{QC} --n-sd 0", "--n-sd is 0"),
        (f"{QC} --run lane", "--run names 'lane'"),
        (f"{QC} --layer raw", "layers/raw"),
        (f"{QC} --genome mouse", "Leave --genome out"),
        (f"{QC} --metrics absent.txt", "absent.txt does not exist"),
        (f"{NORMALIZE} --out out.csv", ".h5ad or .zarr"),
        (f"{NORMALIZE} --out cells.h5ad", "would replace the input"),
        (f"{NORMALIZE} --min-genes 5", "Add --qc"),
        (f"{NORMALIZE} --theta cells.h5ad", "--method mayer"),
        (f"{NORMALIZE} --method mayer --theta cells.h5ad", "no column 'theta'"),
        (f"{NORMALIZE} --method mayer --batch donor", "--method sctransform"),
        (f"{NORMALIZE} --batch lane", "--batch names 'lane'"),
        (f"{NORMALIZE} --regress lane", "--regress names 'lane'"),
        (f"{NORMALIZE} --method mayer --regress lane", "--regress names 'lane'"),
    ],
)
def test_bad_options(refused, cells, line, message):
    assert message in refused(line)


@pytest.mark.parametrize("line", [QC, f"{QC} --metrics totals.csv", NORMALIZE, f"{NORMALIZE} --cell-cycle"])
def test_a_fractional_count_is_named(refused, cells, line):
    with_count(cells, 238, 77, 1.5).write_h5ad("cells.h5ad")
    pd.DataFrame({"umis": 500, "genes": 100}, cells.obs_names.rename("barcode")).to_csv("totals.csv")
    assert "gene 'g77' in cell 'c238'" in refused(line)


def test_empty_cells_point_to_qc(refused, cells):
    with_count(cells, 5, slice(None), 0).write_h5ad("cells.h5ad")
    assert "with --qc" in refused(NORMALIZE)


def test_outputs_spare_folders_and_what_an_input_folder_holds(run, refused, cells):
    run(QC)
    assert "input folder" in refused(QC.replace("cells.h5ad", "out"))
    stored(cells, Path("in.zarr"))
    assert "replace the input" in refused("normalize in.zarr --out in.zarr/X/out.h5ad")
    Path("out").rename("mine.zarr")
    assert "replace a folder" in refused(f"{NORMALIZE} --out mine.zarr")
    Path("file.zarr").touch()
    assert "another kind" in refused(f"{NORMALIZE} --out file.zarr --qc --min-genes 90")
