"""A Dask cluster gives the same bits as one process."""

import os
from itertools import count

import anndata
import numpy as np
import pandas as pd
import pytest
from small_data import simulated_bulk, stored, with_count

import nbfast
from nbfast.core import runner

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster


def n_tasks(cluster):
    return cluster.scheduler.n_tasks


def answer(method, source, client=None):
    if method == "deseq":
        return nbfast.deseq(*simulated_bulk(), "~ batch + condition", client=client).results()
    return getattr(nbfast, method)(source, client=client).genes


@pytest.mark.parametrize("method", ["deseq", "regularized_nb", "sctransform"])
def test_workers_give_the_same_bits(method, cluster, adata, tmp_path):
    for source in (adata, stored(adata, tmp_path / "a.h5ad")):
        expected, before = answer(method, source), n_tasks(cluster)
        with distributed.Client(cluster) as client:
            pd.testing.assert_frame_equal(answer(method, source, client), expected, check_exact=True)
        assert n_tasks(cluster) - before > 8


def test_an_open_client_takes_only_cells_on_disk(cluster, adata, tmp_path):
    path, before = stored(adata, tmp_path / "a.h5ad"), n_tasks(cluster)
    with distributed.Client(cluster):
        answer("deseq", None)
        answer("sctransform", adata)
        answer("sctransform", path, client=False)
        assert n_tasks(cluster) == before
        answer("sctransform", path)
        assert n_tasks(cluster) > before
    with pytest.raises(nbfast.InputError, match="no Dask client is open"):
        answer("deseq", None, client=True)


def test_workers_regress_out_to_the_same_bits(cluster, adata, tmp_path):
    path, names = stored(adata, tmp_path / "a.h5ad"), ["mito", "donor"]
    expected = nbfast.sctransform(adata, regressors=names).residuals()
    with distributed.Client(cluster):
        np.testing.assert_array_equal(
            nbfast.sctransform(path, regressors=names).residuals().compute(), expected
        )


def test_blocks_run_in_the_workers_processes(cluster):
    with distributed.Client(cluster) as client:
        found = set(runner.Runner.of(None, False, True).map("", lambda *_: os.getpid(), range(8), 8))
        assert found <= set(client.run(os.getpid).values())


def test_a_persisted_array(cluster, adata):
    matrix = da.from_array(adata.X, chunks=(70, 160), asarray=False)
    expected = nbfast.sctransform(anndata.AnnData(matrix, adata.obs, adata.var))
    residuals = expected.residuals().compute()
    with distributed.Client(cluster):
        model = nbfast.sctransform(anndata.AnnData(matrix.persist(), adata.obs, adata.var))
        pd.testing.assert_frame_equal(model.genes, expected.genes, check_exact=True)
        np.testing.assert_array_equal(model.residuals().compute(), residuals)


def test_fits_inside_tasks_that_fill_the_cluster(cluster, adata, in_memory, tmp_path):
    with distributed.Client(cluster) as client:
        for task in client.map(nbfast.sctransform, [stored(adata, tmp_path / "a.h5ad")] * 2, pure=False):
            pd.testing.assert_frame_equal(
                task.result(60).genes, in_memory["sctransform"].genes, check_exact=True
            )


def test_a_bad_count_on_a_worker_is_named(cluster, adata, tmp_path):
    path = stored(with_count(adata, 238, 77, 1.5), tmp_path / "a.h5ad")
    with distributed.Client(cluster), pytest.raises(nbfast.InputError, match="gene 'g77' in cell 'c238'"):
        nbfast.sctransform(path)


@pytest.mark.parametrize("method", ["deseq", "sctransform"])
def test_a_worker_is_lost_mid_run(method, cluster, adata, tmp_path, monkeypatch):
    path = stored(adata, tmp_path / "a.h5ad")
    expected, n_sent, lost = answer(method, path), count(), tmp_path / "lost"

    def die_once(call):
        def task(*arguments):
            if not lost.exists():
                lost.touch()
                os._exit(1)
            return call(*arguments)

        return task

    with distributed.Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        submit = client.submit
        monkeypatch.setattr(
            client,
            "submit",
            lambda call, *futures, **options: submit(
                die_once(call) if next(n_sent) == 3 else call, *futures, **options
            ),
        )
        pd.testing.assert_frame_equal(answer(method, path, client), expected, check_exact=True)
    assert lost.exists()


def test_workers_find_the_same_components(cluster, adata, tmp_path, monkeypatch):
    monkeypatch.setattr("nbfast.cells.zeros.FEWEST_CELLS", 0)
    lazy = adata.copy()
    lazy.X = da.from_array(adata.X.toarray(), (100, -1))
    for source in (stored(adata, tmp_path / "a.h5ad"), lazy):
        model = nbfast.sctransform(source, flavor="v1")
        expected, before = model.pca(5).scores, n_tasks(cluster)
        with distributed.Client(cluster):
            pd.testing.assert_frame_equal(model.pca(5).scores, expected, check_exact=True)
        assert n_tasks(cluster) > before
