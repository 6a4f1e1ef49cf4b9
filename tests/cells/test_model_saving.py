import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cell_cut import cut

import nbfast

SAVED = Path(__file__).parents[1] / "saved"
FITS = {
    "mayer": lambda adata: nbfast.regularized_nb(adata, extra_regressors=["x", "f"]),
    "v1": lambda adata: nbfast.sctransform(adata.X.T, flavor="v1", batch=np.arange(adata.n_obs) % 2),
    "v2": lambda adata: nbfast.sctransform(adata.to_df().T, latent_var=adata.obs["x"] > 0),
}


@pytest.mark.parametrize("name", FITS)
def test_a_loaded_model_has_the_same_bits(name, tmp_path):
    model = FITS[name](cut())
    model.save(tmp_path / "model.h5ad")
    loaded = nbfast.load(tmp_path / "model.h5ad")
    assert (repr(loaded), loaded.clip, loaded.batch) == (repr(model), model.clip, model.batch)
    for take in (
        lambda m: m.genes,
        lambda m: m.coefficients,
        lambda m: m.regressors,
        lambda m: m.residuals(),
    ):
        pd.testing.assert_frame_equal(take(loaded), take(model), check_exact=True)
    pd.testing.assert_series_equal(loaded.depth, model.depth)
    assert (loaded.corrected_counts() != model.corrected_counts()).nnz == 0
    assert loaded.variable_genes().equals(model.variable_genes())


def test_in_a_new_process(tmp_path):
    model = FITS["mayer"](cut())
    model.save(tmp_path / "model.h5ad")
    code = "import sys, nbfast, numpy; numpy.save(sys.argv[2], nbfast.load(sys.argv[1]).residuals())"
    subprocess.run([sys.executable, "-c", code, tmp_path / "model.h5ad", tmp_path / "r.npy"], check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "r.npy"), model.residuals())


@pytest.mark.parametrize("name", FITS)
def test_files_saved_earlier_give_what_they_gave_then(name):
    loaded = nbfast.load(SAVED / f"model_{name}.h5ad")
    with np.load(SAVED / "model_results.npz") as then:
        np.testing.assert_array_equal(loaded.theta, then[f"{name}_theta"])
        np.testing.assert_allclose(loaded.residuals(), then[f"{name}_residuals"], rtol=1e-6, atol=1e-7)
    assert loaded.regressed_out == []
