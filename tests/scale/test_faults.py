"""Stored counts that are wrong, damaged or changed get a message, and scratch files never stay."""

import os
import shutil
import tempfile

import anndata
import h5py
import pytest
from small_data import stored, with_count

import nbfast
from nbfast.data.by_gene import ByGene


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    "step", [nbfast.sctransform, nbfast.regularized_nb, nbfast.cell_qc, nbfast.cell_cycle]
)
def test_a_late_fractional_count_is_named(step, threads, adata, tmp_path, monkeypatch):
    monkeypatch.setattr("nbfast.data.stored.ENTRIES_PER_CHUNK", 2000)
    path = stored(with_count(adata, 238, 77, 1.5), tmp_path / "a.h5ad")
    for source in (path, anndata.read_h5ad(path, backed="r")[100:, 50:]):
        with pytest.raises(nbfast.InputError, match="gene 'g77' in cell 'c238'"):
            step(source, threads=threads)


def test_lazy_residuals_name_a_fractional_count(adata, tmp_path):
    pytest.importorskip("dask.array")
    path = stored(with_count(adata, 238, 77, 1.5), tmp_path / "a.h5ad")
    lazy = nbfast.regularized_nb(adata, "mito").residuals(path, genes=["g90", "g77", "g50"])
    with pytest.raises(nbfast.InputError, match="gene 'g77' in cell 'c238'"):
        lazy.compute()


def test_ctrl_c_removes_the_scratch_files(adata, tmp_path, scratch, monkeypatch):
    def interrupt(*_):
        assert sum(path.is_file() for path in scratch.rglob("*")) > 1
        raise KeyboardInterrupt

    monkeypatch.setattr(ByGene, "map", interrupt)
    with pytest.raises(KeyboardInterrupt):
        nbfast.sctransform(stored(adata, tmp_path / "a.h5ad"))
    assert not list(scratch.iterdir())


def test_unusable_scratch_space(adata, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(nbfast.InputError, match="TMPDIR"):
        nbfast.sctransform(stored(adata, tmp_path / "a.h5ad"))


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(
    ("name", "place", "value"),
    [("indices", -1, 300), ("indices", 5, -1), ("indptr", 0, 3), ("indptr", 100, 0), ("indptr", -1, 10**8)],
)
def test_damaged_arrays(layout, name, place, value, adata, tmp_path):
    path = stored(anndata.AnnData(adata.X.asformat(layout)), tmp_path / "a.h5ad")
    with h5py.File(path, "r+") as file:
        file["X"][name][place] = value
    with pytest.raises(nbfast.InputError, match="damaged"):
        nbfast.sctransform(path)


def test_a_truncated_h5ad(adata, tmp_path):
    path = stored(adata, tmp_path / "a.h5ad")
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(nbfast.InputError, match=r"a\.h5ad.*cut short"):
        nbfast.sctransform(path)


@pytest.mark.parametrize("harm", [os.remove, lambda path: os.truncate(path, 20)])
@pytest.mark.parametrize("part", ["data/2", "indices/2", "indptr/0"])
def test_a_zarr_that_was_copied_in_part(part, harm, adata, tmp_path):
    path = stored(adata, tmp_path / "a.zarr")
    harm(path / "X" / part)
    for use in (nbfast.cell_qc, nbfast.read_counts):
        with pytest.raises(nbfast.InputError, match=r"a\.zarr.*cut short"):
            use(path)


@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr"])
def test_counts_that_change_or_go_after_the_fit(name, adata, tmp_path):
    pytest.importorskip("dask.array")
    path = stored(adata, tmp_path / name)
    model = nbfast.sctransform(path)
    model.save(tmp_path / "model.h5ad")
    lazy = model.residuals()
    changed = adata.copy()
    changed.X.data[-1] += 1
    for change in (lambda: stored(changed, path), lambda: shutil.move(path, tmp_path / "moved")):
        change()
        for use in (
            lazy.compute,
            model.corrected_counts,
            nbfast.load(tmp_path / "model.h5ad").corrected_counts,
        ):
            with pytest.raises(nbfast.InputError, match="has changed or gone"):
                use()


def test_one_count_changed_within_a_zarr(adata, tmp_path):
    import zarr

    model = nbfast.sctransform(stored(adata, tmp_path / "a.zarr"))
    zarr.open_group(str(tmp_path / "a.zarr"), mode="r+")["X/data"][7] = 99
    with pytest.raises(nbfast.InputError, match="has changed"):
        model.corrected_counts()


@pytest.mark.skipif(os.name != "posix", reason="replaces an open file")
def test_a_backed_file_that_was_replaced(adata, tmp_path):
    backed = anndata.read_h5ad(stored(adata, tmp_path / "a.h5ad"), backed="r")
    stored(adata[::-1].copy(), tmp_path / "b.h5ad").replace(tmp_path / "a.h5ad")
    with pytest.raises(nbfast.InputError, match="has changed"):
        nbfast.cell_qc(backed)
