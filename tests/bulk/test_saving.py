"""A fit as a file."""

import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from bulk_simulation import answers, assert_same_answers, simulate

import nbfast
from nbfast import InputError
from nbfast.store.container import open_saved, write_saved
from nbfast.store.migrations import MIGRATIONS
from nbfast.store.schema import FORMAT_VERSION

SAVED = Path(__file__).parents[1] / "saved"


@pytest.fixture
def path(tmp_path):
    nbfast.deseq(*simulate(), "~ group").save(tmp_path / "fit.h5ad")
    return tmp_path / "fit.h5ad"


def test_a_file_of_the_first_format_gives_its_stored_results():
    fit, stored = nbfast.load(SAVED / "fit.h5ad"), pd.read_csv(SAVED / "fit_results.csv", index_col=0)
    table = fit.results()
    assert table.index.tolist() == stored.index.tolist()
    assert table["status"].tolist() == stored["status"].tolist()
    found = np.column_stack(
        [table.iloc[:, :6], fit.results(shrink="apeglm").iloc[:, 1:3], fit.vst().iloc[:, 0]]
    )
    np.testing.assert_allclose(found, stored.drop(columns="status"), rtol=1e-6, atol=1e-9)


def test_files_of_the_second_format_give_their_stored_results():
    fit, model = nbfast.load(SAVED / "fit_2.h5ad"), nbfast.load(SAVED / "model_2.h5ad")
    found = runpy.run_path(str(SAVED / "version_2.py"))["answers"](fit, model)
    with np.load(SAVED / "results_2.npz") as stored:
        for name in stored:
            np.testing.assert_allclose(found[name], stored[name], rtol=1e-5, atol=1e-6, err_msg=name)


def test_a_new_process_gives_the_same_bits(tmp_path):
    counts, samples = simulate("ABC", 7)
    counts.iloc[3, 0] = 100_000
    fit, contrast = nbfast.deseq(counts, samples, "~ group", reference={"group": "C"}), ("group", "B", "A")
    fit.save(tmp_path / "fit.h5ad")
    script = (
        f"import pickle, sys; sys.path[:] = {sys.path!r}; import nbfast, bulk_simulation;"
        f"pickle.dump(bulk_simulation.answers(nbfast.load(sys.argv[1]), {contrast}), sys.stdout.buffer)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "fit.h5ad"], capture_output=True, check=True
    )
    assert_same_answers(pickle.loads(done.stdout), answers(fit, contrast))


def test_labels_sheets_and_matrix_designs_come_back_as_they_were(tmp_path):
    counts, samples = simulate()
    counts.index = ["007", "NA", "a/b", "a/b", "gène", *counts.index[5:]]
    samples = samples.assign(
        day=pd.date_range("2020-01-01", periods=12),
        note=["x", None] * 6,
        dose=pd.array([1, None] * 6, "Int64"),
        batch=pd.Categorical(samples["batch"], ["y", "x", "unused"]),
    )
    matrix = np.column_stack([np.ones(12), samples["group"] == "B"])
    fit = nbfast.deseq(counts, samples, matrix, reduced=matrix[:, :1], control_genes=["g9", "g10", "007"])
    fit.save(tmp_path / "fit.h5ad")
    loaded = nbfast.load(tmp_path / "fit.h5ad")
    pd.testing.assert_frame_equal(loaded.samples, samples)
    pd.testing.assert_frame_equal(loaded.results(), fit.results(), check_exact=True)
    pd.testing.assert_frame_equal(loaded.vst(counts + 1), fit.vst(counts + 1), check_exact=True)


def test_the_trend_that_was_asked_for_is_saved(tmp_path):
    counts, samples = simulate()
    nbfast.deseq(counts, samples, "~ group", fit_type="mean").save(tmp_path / "fit.h5ad")
    assert nbfast.load(tmp_path / "fit.h5ad").vst().equals(nbfast.vst(counts, fit_type="mean"))


def test_other_programs_can_open_the_file(path):
    np.testing.assert_array_equal(anndata.read_h5ad(path).X.T, simulate()[0])


def test_a_later_format_is_refused(path):
    with h5py.File(path, "r+") as file:
        file["uns/nbfast/format_version"][()] = 99
    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        nbfast.load(path)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=path.name):
        nbfast.load(path)


@pytest.mark.parametrize("item", ["X", "uns/nbfast/alpha", "uns/nbfast/rows", "uns/nbfast/document"])
def test_a_flipped_bit_is_noticed(path, item):
    with h5py.File(path) as file:
        offset = file[item].id.get_offset()
    contents = bytearray(path.read_bytes())
    contents[offset + 8] ^= 1
    path.write_bytes(contents)
    with pytest.raises(InputError, match="checksum"):
        nbfast.load(path)


def test_an_h5ad_of_counts_is_not_a_fit(tmp_path):
    anndata.AnnData(simulate()[0].T).write_h5ad(tmp_path / "counts.h5ad")
    with pytest.raises(InputError, match="read_counts"):
        nbfast.load(tmp_path / "counts.h5ad")


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("rows", lambda rows: rows + 1, "rows is out of range"),
        ("alpha", lambda alpha: alpha[1:], "alpha is float64 of shape"),
        ("beta", lambda beta: beta[:, :1], "beta is float64 of shape"),
        ("factors", lambda factors: factors.astype(np.float32), "factors is float32"),
    ],
)
def test_arrays_that_break_the_schema_are_refused_despite_a_good_checksum(path, name, change, message):
    with open_saved(path) as saved:
        saved.arrays[name] = change(saved.arrays[name])
    write_saved(path, saved, pd.DataFrame(index=saved.labels.genes))
    with pytest.raises(InputError, match=message):
        nbfast.load(path)


def test_every_older_format_has_a_migration():
    assert list(MIGRATIONS) == list(range(1, FORMAT_VERSION))


def test_a_negative_replacement_is_refused(tmp_path):
    (counts, samples), path = simulate("ABC", 7), tmp_path / "fit.h5ad"
    counts.iloc[3, 0] = 100_000
    nbfast.deseq(counts, samples, "~ group").save(path)
    with open_saved(path) as saved:
        saved.arrays["replaced_value"][0] = -1
    write_saved(path, saved, pd.DataFrame(index=saved.labels.genes))
    with pytest.raises(InputError, match="replaced_value is out of range"):
        nbfast.load(path)
