"""One large job in a process of its own, so that its peak memory is the whole process's."""

import json
import sys
import time
from contextlib import nullcontext
from functools import partial
from importlib import import_module

import anndata
import dask
import h5py
import numpy as np
import pandas as pd
from protocol import memory_mb

import nbfast

N_VARIABLE = 3000


def fitted(job):
    fit = nbfast.regularized_nb if job["method"] == "Mayer" else nbfast.sctransform
    return fit(job["path"], threads=job["threads"])


def components(job, model):
    if job["pca"] == "nbfast":
        return float(model.pca(50).variance.sum())
    with dask.config.set(scheduler="synchronous"):
        adata = anndata.AnnData(model.residuals(genes=model.variable_genes(N_VARIABLE)))
        sys.modules["scanpy"].pp.pca(adata, 50, svd_solver="covariance_eigh")
        return float(adata.obsm["X_pca"].compute().var(axis=0).sum())


def cells(job):
    model = fitted(job)
    # Summing the squares makes Dask compute every residual, and keeps none.
    squares = model.residuals(genes=model.variable_genes(N_VARIABLE)).map_blocks(
        lambda chunk: np.einsum("cg,cg->g", chunk, chunk)[None], chunks=(1, N_VARIABLE), dtype=np.float32
    )
    return float(
        squares.compute(**({} if job["workers"] else {"num_workers": job["threads"]})).sum(dtype=float)
    )


def bulk(job, counts):
    samples = pd.DataFrame({"group": np.resize(["a", "b"], counts.shape[1])})
    fit = nbfast.deseq(
        counts, samples, "~ group", gene_axis=0, threads=job["threads"], client=bool(job["workers"])
    )
    return float(fit.results()["stat"].abs().sum())


def donors(job):
    with h5py.File(job["path"]) as file:
        barcodes = anndata.io.read_elem(file["obs"]).index
    donor = np.arange(len(barcodes)) % 100
    table = pd.DataFrame({"donor": pd.Categorical(donor), "group": np.where(donor % 2, "b", "a")}, barcodes)
    fit = nbfast.mixed(job["path"], table, "~ group + (1 | donor)", threads=job["threads"])
    return float(fit.results()["stat"].abs().sum())


def cluster(n_workers):
    from dask.distributed import Client

    client = Client(
        n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, memory_limit=0
    )
    client.run(warm_up)
    return client


def warm_up():
    nbfast.sctransform(nbfast.datasets.pbmc(), threads=1)
    nbfast.deseq(*nbfast.datasets.pasilla(), "~ condition", threads=1)


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    warm_up()
    if job["pca"] == "scanpy":
        import_module("scanpy")
    counts = np.load(job["path"]) if job["method"] == "deseq" else None
    with cluster(job["workers"]) if job["workers"] else nullcontext():
        began = time.perf_counter()
        model = fitted(job) if job["pca"] else None
        started = time.perf_counter()
        work = {"deseq": partial(bulk, counts=counts), "mixed": donors}.get(job["method"], cells)
        answer = components(job, model) if job["pca"] else work(job)
        times = {"fit": started - began, "seconds": time.perf_counter() - started}
        print(json.dumps({**times, "peak_mb": memory_mb("VmHWM"), "answer": answer}))
