"""Every way in: containers, readers, whole commands, and CPU levels. One thread throughout."""

from __future__ import annotations

import compileall
import logging
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
import scipy.sparse

import nbfast
from bench.harness import HERE, ONE_THREAD, Bench
from bench.inputs import simulated_bulk, simulated_cells
from bench.page import duration, markdown, times
from nbfast._kernels import runnable_levels

ENOUGH_SECONDS = 1.0


def tables(bench: Bench) -> Iterator[tuple[str, str]]:
    logging.getLogger("nbfast").setLevel(logging.ERROR)
    compileall.compile_dir(Path(nbfast.__file__).parent, quiet=1)  # as pip does on installing
    folder = bench.work / "interfaces"
    folder.mkdir(parents=True, exist_ok=True)
    counts, samples = nbfast.datasets.airway()
    counts.to_csv(folder / "airway.tsv.gz", sep="\t")
    samples.to_csv(folder / "samples.tsv", sep="\t")
    cells = _named(simulated_cells(5000))
    cells.write_h5ad(folder / "cells.h5ad")
    yield "containers", markdown(_container_rows(counts, samples, cells, folder))
    yield "other-functions", markdown(_function_rows(counts, samples, cells, folder))
    yield "readers", markdown(_reader_rows(bench, cells, folder))
    yield "commands", markdown(_command_rows(folder))
    yield "levels", markdown(map(_level_row, runnable_levels()))


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The median time after a warm-up, over at least `repeats` runs."""
    work()
    runs: list[float] = []
    while len(runs) < repeats or (sum(runs) < ENOUGH_SECONDS and len(runs) < 15):
        started = time.perf_counter()
        work()
        runs.append(time.perf_counter() - started)
    return statistics.median(runs)


def _named(matrix: Any) -> anndata.AnnData:
    cells = anndata.AnnData(
        matrix, pd.DataFrame({"donor": np.arange(matrix.shape[0]) % 12}).rename(index=str)
    )
    symbols = pd.read_csv(Path(nbfast.__file__).parent / "cells/cycle_genes.tsv", sep="\t")["symbol"]
    cells.var_names = [*symbols, *(f"g{i}" for i in range(len(symbols), cells.n_vars))]
    return cells


def _container_rows(
    counts: pd.DataFrame, samples: pd.DataFrame, cells: Any, folder: Path
) -> Iterator[dict[str, object]]:
    def forms(adata: Any, path: Path) -> dict[str, Any]:
        by_cell = scipy.sparse.csr_matrix(adata.X)
        dense = by_cell.toarray()
        frame = pd.DataFrame(dense.T.astype(np.int64), adata.var_names, adata.obs_names)
        inside = {"dense": dense, "CSR": by_cell, "CSC": by_cell.tocsc()}
        wrapped = {f"AnnData, {name}": anndata.AnnData(x, adata.obs, adata.var) for name, x in inside.items()}
        return {"DataFrame": frame, **wrapped, "File": path}

    def scaled(model: nbfast.CellModel) -> object:
        residuals = model.residuals(genes=model.variable_genes(3000))
        return residuals if isinstance(residuals, pd.DataFrame) else residuals.compute(num_workers=1)

    bulk = forms(anndata.AnnData(counts.T.astype(np.float32)), folder / "airway.tsv.gz")
    single = forms(cells, folder / "cells.h5ad")
    work: dict[str, tuple[dict[str, Any], Callable[[Any], object]]] = {
        "airway: deseq + results": (
            bulk,
            lambda x: nbfast.deseq(x, samples, "~ cell + dex", threads=1).results(),
        ),
        "airway: vst": (bulk, partial(nbfast.vst, threads=1)),
        "cells: sctransform + 3,000 genes": (single, lambda x: scaled(nbfast.sctransform(x, threads=1))),
        "cells: regularized_nb + 3,000 genes": (
            single,
            lambda x: scaled(nbfast.regularized_nb(x, threads=1)),
        ),
        "cells: cell_qc": (single, partial(nbfast.cell_qc, threads=1)),
        "cells: cell_cycle": (single, partial(nbfast.cell_cycle, threads=1)),
        "cells: pseudobulk": (single, partial(nbfast.pseudobulk, by=cells.obs["donor"], threads=1)),
    }
    for name, (inputs, function) in work.items():
        yield {"Work": name, **{form: duration(seconds(partial(function, x))) for form, x in inputs.items()}}


def _function_rows(
    counts: pd.DataFrame, samples: pd.DataFrame, cells: Any, folder: Path
) -> Iterator[dict[str, object]]:
    import scanpy as sc

    fit, copy = nbfast.deseq(counts, samples, "~ cell + dex", threads=1), cells.copy()
    donors = anndata.AnnData(cells.X, cells.obs.astype("category"))
    lists = {"s_genes": list(cells.var_names[:43]), "g2m_genes": list(cells.var_names[43:97])}
    pairs: dict[str, tuple[Callable[[], object], Callable[[], object] | None]] = {
        "cells: pp.sctransform, beside analytic Pearson residuals": (
            partial(nbfast.pp.sctransform, copy, n_pcs=None, threads=1),
            partial(sc.experimental.pp.normalize_pearson_residuals, cells, inplace=False),
        ),
        "cells: cell_qc": (
            partial(nbfast.cell_qc, cells, threads=1),
            partial(sc.pp.calculate_qc_metrics, cells, percent_top=None),
        ),
        "cells: cell_cycle": (
            partial(nbfast.cell_cycle, cells, threads=1),
            partial(sc.tl.score_genes_cell_cycle, copy, **lists),
        ),
        "cells: pseudobulk": (
            partial(nbfast.pseudobulk, donors, "donor", threads=1),
            partial(sc.get.aggregate, donors, "donor", "sum"),
        ),
        "airway: one more contrast": (partial(fit.results, ("cell", "N61311", "N080611")), None),
        "airway: normalized_counts": (fit.normalized_counts, None),
        "airway: save": (partial(fit.save, folder / "fit.h5ad"), None),
        "airway: load": (partial(nbfast.load, folder / "fit.h5ad"), None),
    }
    for name, (ours, theirs) in pairs.items():
        yield _beside(name, "scanpy", seconds(ours), theirs and seconds(theirs))


def _beside(name: str, peer: str, ours: float, theirs: float | None) -> dict[str, object]:
    row: dict[str, object] = {"Work": name, "nbfast": duration(ours)}
    return row if theirs is None else row | {peer: duration(theirs), "Ratio": times(theirs / ours)}


def _reader_rows(bench: Bench, cells: Any, folder: Path) -> Iterator[dict[str, object]]:
    import scanpy as sc

    table = partial(pd.read_csv, sep="\t", index_col=0)
    pd.DataFrame(simulated_bulk(20_000, 500).counts).add_prefix("s").add_prefix("g", axis=0).to_csv(
        folder / "wide.tsv", sep="\t"
    )
    barcodes = ["".join(bases) for bases in np.random.default_rng(0).choice(list("ACGT"), (1000, 12))]
    dge = pd.DataFrame(cells.X[:1000].T.toarray().astype(int), cells.var_names.rename("GENE"), barcodes)
    dge.to_csv(folder / "dge.txt.gz", sep="\t", compression={"method": "gzip", "compresslevel": 1})
    files: dict[str, tuple[Path, Callable[[Path], object]]] = {
        "airway, gzipped TSV": (folder / "airway.tsv.gz", table),
        "20,000 × 500, TSV": (folder / "wide.tsv", table),
        "1,000 cells, Drop-seq DGE": (folder / "dge.txt.gz", table),
        "5,000 cells, h5ad": (folder / "cells.h5ad", sc.read_h5ad),
    }
    if bench.data is not None:
        files["pbmc3k, 10x folder"] = bench.data / "cells/pbmc3k", sc.read_10x_mtx
        files["1,107 cells, 10x .h5"] = (
            bench.data / "formats/10x_v3/filtered_feature_bc_matrix.h5",
            sc.read_10x_h5,
        )
    for name, (path, peer) in files.items():
        if path.exists():
            yield _beside(
                name,
                "pandas or scanpy",
                seconds(partial(nbfast.read_counts, path)),
                seconds(partial(peer, path)),
            )


def _process(*command: object, repeats: int = 5) -> float:
    run = partial(
        subprocess.run, list(map(str, command)), env=os.environ | ONE_THREAD, check=True, capture_output=True
    )
    return seconds(run, repeats)


def _command_rows(folder: Path) -> Iterator[dict[str, object]]:
    python, files = sys.executable, (folder / "airway.tsv.gz", folder / "samples.tsv")
    deseq = (
        "deseq",
        *files,
        "--design",
        "~ cell + dex",
        "--contrast",
        "dex",
        "trt",
        "untrt",
        "--out",
        folder / "out",
    )
    normalize = ("normalize", folder / "cells.h5ad", "--subset", "--out", folder / "normalized.h5ad")
    in_r = shutil.which("Rscript") and _process(
        "Rscript", HERE / "peers/deseq_command.R", *files, folder / "r.tsv", repeats=1
    )
    importing = (_process(python, "-c", f"import {name}") for name in ("nbfast", "numpy"))
    yield _beside("`import nbfast`, beside `import numpy`", "Peer", *importing)
    ours = _process(python, "-m", "nbfast", *deseq, "--no-report", "--no-check")
    yield _beside(
        "`nbfast deseq --no-report --no-check` on airway, beside Rscript", "Peer", ours, in_r or None
    )
    others = {
        "`nbfast deseq` with its check and report": deseq,
        "`nbfast qc --no-report`, 5,000 cells": (
            "qc",
            folder / "cells.h5ad",
            "--min-genes",
            200,
            "--no-report",
            "--out",
            folder / "qc",
        ),
        "`nbfast normalize --subset --no-report`, 5,000 cells": (*normalize, "--no-report"),
        "`nbfast demo`": ("demo", folder / "demo"),
    }
    for name, arguments in others.items():
        yield _beside(name, "Peer", _process(python, "-m", "nbfast", *arguments, repeats=2), None)


def _level_row(level: str) -> dict[str, object]:
    command = [sys.executable, "-m", "bench.interfaces"]
    found = subprocess.check_output(
        command, env=os.environ | ONE_THREAD | {"NBFAST_CPU": level}, text=True, cwd=HERE.parent
    )
    names = "airway: deseq + results", "cells: sctransform fit", "cells: regularized_nb fit"
    return {"Level": level, **dict(zip(names, found.splitlines(), strict=True))}


if __name__ == "__main__":
    _airway, _cells = nbfast.datasets.airway(), _named(simulated_cells(5000))
    print(duration(seconds(lambda: nbfast.deseq(*_airway, "~ cell + dex").results())))
    for _fit in (nbfast.sctransform, nbfast.regularized_nb):
        print(duration(seconds(partial(_fit, _cells))))
