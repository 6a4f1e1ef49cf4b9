from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

from nbfast import datasets


@pytest.mark.parametrize(
    ("load", "shape", "factor"),
    [(datasets.pasilla, (14_599, 7), "condition"), (datasets.airway, (64_102, 8), "dex")],
)
def test_bulk_sets_are_whole_and_aligned(load, shape, factor):
    counts, samples = load()
    assert counts.shape == shape
    assert (counts.dtypes == np.int64).all()
    assert counts.index.is_unique
    assert list(counts.columns) == list(samples.index)
    assert samples[factor].nunique() == 2


def test_pbmc_holds_raw_counts_under_the_right_labels():
    adata = datasets.pbmc()
    assert (adata.n_obs, adata.X.format, adata.X.dtype) == (900, "csr", np.int32)
    assert adata.var_names.is_unique
    assert adata["AAACATACAACCAC-1"].X.sum() == 2421
    markers = adata[:, ["MS4A1", "GNLY", "PPBP"]].to_df().groupby(adata.obs["celltype"], observed=True).mean()
    assert list(markers.idxmax()) == ["B", "NK", "Megakaryocytes"]


def test_pbmc_has_the_cell_cycle_genes():
    genes = pd.read_csv(files("nbfast.cells") / "cycle_genes.tsv", sep="\t")
    assert genes["phase"].value_counts().to_dict() == {"G2M": 54, "S": 43}
    # The annotation that 10x used lacks three of the symbols.
    assert genes["symbol"].isin(datasets.pbmc().var_names).sum() == 94
