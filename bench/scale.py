"""Time and memory up to a million cells and ten thousand samples, with threads and with Dask workers."""

from __future__ import annotations

import json
import math
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from bench.harness import HERE, Bench
from bench.inputs import Data, real_cells, resampled_cells, simulated_bulk, simulated_cells
from bench.page import duration, markdown
from nbfast.io.output.atomic import atomic
from nbfast.io.output.stream import write_cells

N_GENES, CELLS_PER_BLOCK = 20_000, 20_000
CELL_COUNTS, SHARED_CELLS, PCA_CELLS = (100_000, 400_000, 1_000_000), 400_000, 200_000
BULK_SHAPES, SHARED_SHAPE = ((60_000, 1000), (60_000, 10_000)), (60_000, 1000)
METHODS = ("sctransform v2", "Mayer")


def tables(bench: Bench) -> Iterator[tuple[str, str]]:
    yield "cells-scale", markdown(_cell_row(bench, method, n) for method in METHODS for n in CELL_COUNTS)
    blood = real_cells(bench.data, "pbmc_facs")
    cases = [(METHODS[0], PCA_CELLS, blood), (METHODS[1], PCA_CELLS, blood)] if blood else []
    cases += [(METHODS[0], n, None) for n in (PCA_CELLS, CELL_COUNTS[-1])]
    yield "components", markdown(_components_row(bench, *case) for case in cases)
    yield "bulk-scale", markdown(_bulk_row(bench, shape) for shape in BULK_SHAPES)
    jobs = {
        f"{method}, {SHARED_CELLS:,} cells": (method, cells_file(bench, SHARED_CELLS)) for method in METHODS
    }
    jobs["deseq, {:,} × {:,}".format(*SHARED_SHAPE)] = "deseq", bulk_file(bench, SHARED_SHAPE)
    yield "sharing", markdown(_sharing_row(name, *job) for name, job in jobs.items())


def cells_file(bench: Bench, n_cells: int, real: Data | None = None, n_genes: int = N_GENES) -> Path:
    """Write simulated cells, or real ones that are drawn again and again and thinned."""
    path = bench.work / f"{'blood' if real else n_genes}-{n_cells}.h5ad"
    if not path.exists():
        make = partial(simulated_cells, n_genes=n_genes) if real is None else partial(resampled_cells, real)
        size = min(n_cells, CELLS_PER_BLOCK)
        blocks = ({"X": make(size, seed=seed)} for seed in range(n_cells // size))
        var = pd.DataFrame(index=range(n_genes if real is None else real.counts.shape[0]))
        with atomic(path) as draft:
            write_cells(draft, pd.DataFrame(index=range(n_cells)), var, {}, blocks)
    return path


def bulk_file(bench: Bench, shape: tuple[int, int]) -> Path:
    path = bench.work / "bulk-{}-{}.npy".format(*shape)
    if not path.exists():
        with atomic(path) as draft:
            np.save(draft, simulated_bulk(*shape).counts)
    return path


def run_large(method: str, path: Path, threads: int = 1, workers: int = 0, pca: str = "") -> dict[str, Any]:
    job = json.dumps(
        {"method": method, "path": str(path), "threads": threads, "workers": workers, "pca": pca}
    )
    command = [sys.executable, str(HERE / "workers/large.py"), job]
    return json.loads(subprocess.check_output(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}))


def _cell_row(bench: Bench, method: str, n_cells: int) -> dict[str, object]:
    path = cells_file(bench, n_cells)
    with h5py.File(path) as file:
        n_entries = len(file["X/data"])
    outcome = run_large(method, path)
    return {
        "Method": method,
        "Cells": n_cells,
        "Non-zeros a cell": round(n_entries / n_cells),
        "Time": duration(outcome["seconds"]),
        "ns a non-zero": f"{outcome['seconds'] * 1e9 / n_entries:.1f}",
        "Peak MB": round(outcome["peak_mb"]),
    }


def _components_row(bench: Bench, method: str, n_cells: int, real: Data | None) -> dict[str, object]:
    path = cells_file(bench, n_cells, real)
    ours = run_large(method, path, pca="nbfast")
    theirs = run_large(method, path, pca="scanpy")["seconds"] if n_cells == PCA_CELLS else None
    return {
        "Method": method,
        "Cells": f"{n_cells:,} {'blood' if real else 'simulated'}",
        "Fit": duration(ours["fit"]),
        "50 components": duration(ours["seconds"]),
        "Peak MB": round(ours["peak_mb"]),
        "scanpy": "" if theirs is None else f"{duration(theirs)} ({theirs / ours['seconds']:.1f}×)",
    }


def _bulk_row(bench: Bench, shape: tuple[int, int]) -> dict[str, object]:
    outcome = run_large("deseq", bulk_file(bench, shape))
    return {
        "Genes": shape[0],
        "Samples": shape[1],
        "Time": duration(outcome["seconds"]),
        "ns a count": f"{outcome['seconds'] * 1e9 / math.prod(shape):.1f}",
        "Input MB": round(4e-6 * math.prod(shape)),
        "Peak MB, with the input": round(outcome["peak_mb"]),
    }


def _sharing_row(name: str, method: str, path: Path) -> dict[str, object]:
    row: dict[str, object] = {"Work": name}
    answers = set()
    for kind in ("threads", "workers"):
        runs = [run_large(method, path, **{kind: n}) for n in (1, 2, 1, 2)]
        one, two = (min(runs[first::2], key=lambda run: run["seconds"]) for first in (0, 1))
        row[f"1 {kind[:-1]}"] = duration(one["seconds"])
        row[f"2 {kind}"] = f"{duration(two['seconds'])} ({one['seconds'] / two['seconds']:.2f}×)"
        answers |= {one["answer"], two["answer"]}
    return row | {"Same answer": "yes" if len(answers) == 1 else "no"}
