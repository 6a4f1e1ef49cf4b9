"""--round-counts rounds whichever matrix of an h5ad or zarr holds the counts."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from small_data import simulated_cells, stored, with_count

import nbfast

PLACES = {"X": "", "layer": "--layer estimated", "raw": "--layer raw"}


def write_fractional(adata, place, name, layout):
    estimated = adata.X.copy()
    estimated.data += np.random.default_rng(0).uniform(-0.4, 0.4, estimated.nnz).astype(np.float32)
    estimated = estimated.toarray() if layout == "dense" else estimated.asformat(layout)
    written = anndata.AnnData(estimated, adata.obs, adata.var)
    if place == "layer":
        written.layers["estimated"] = estimated
    elif place == "raw":
        written.raw = written.copy()
    if place != "X":
        written.X = adata.X * 3
    stored(written, Path(name))


@pytest.mark.parametrize(
    ("place", "name", "layout"),
    [
        ("X", "a.h5ad", "csr"),
        ("layer", "a.zarr", "dense"),
        ("raw", "a.h5ad", "csc"),
        ("raw", "a.zarr", "csr"),
    ],
)
def test_every_command_rounds(run, refused, place, name, layout):
    adata, counts = simulated_cells(60), f"{name} {PLACES[place]} --no-report"
    write_fractional(adata, place, name, layout)
    adata.obs.rename_axis("id").to_csv("samples.csv")
    lines = (
        f"qc {counts} --min-genes 90 --out qc",
        f"normalize {counts} --save-model --out out.h5ad",
        f"deseq {counts} samples.csv --design '~ donor' --size-factors poscounts --out de",
    )
    for line in lines:
        assert "not a whole number" in refused(line)
        run(f"{line} --round-counts")
    filtered = anndata.read_h5ad("qc/filtered.h5ad")
    np.testing.assert_array_equal(filtered.X.toarray(), adata[filtered.obs_names].X.toarray())
    model = nbfast.sctransform(adata)
    np.testing.assert_allclose(
        anndata.read_h5ad("out.h5ad").X, model.residuals(genes=model.theta.notna()), atol=1e-5
    )
    assert (nbfast.load("out.model.h5ad").corrected_counts() != model.corrected_counts()).nnz == 0
    expected = nbfast.deseq(adata, design="~ donor", size_factors="poscounts").results()
    np.testing.assert_allclose(pd.read_csv("de/results.tsv", sep="\t")["stat"], expected["stat"], atol=1e-6)


def test_a_small_negative_value_is_not_rounded_away(refused, cells):
    with_count(cells, 3, 77, -0.2).write_h5ad("cells.h5ad")
    assert "is negative" in refused("normalize cells.h5ad --round-counts --out out.h5ad")
