"""What the Python workers share: reading a job, measuring, and writing the outcome. It needs no nbfast."""

import json
import statistics
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

WARM_UP_GENES = 300
ENOUGH_SECONDS, MOST_REPEATS = 1.5, 15


def read_job(folder):
    """Return the options and the inputs, with genes g0, g1, ... and columns c0, c1, ..."""
    job = json.loads((folder / "job.json").read_text())
    genes, columns = (
        pd.Index([f"{letter}{i}" for i in range(n)]) for letter, n in zip("gc", job["shape"], strict=True)
    )
    inputs = {"table": pd.read_csv(folder / "table.csv", float_precision="round_trip").set_axis(columns)}
    for name, dtype in {"counts": np.int32, "weights": float, "lengths": float}.items():
        if (folder / f"{name}.bin").exists():
            values = np.fromfile(folder / f"{name}.bin", dtype).reshape(job["shape"], order="F")
            inputs[name] = pd.DataFrame(
                values.astype(np.int64 if name == "counts" else float), genes, columns
            )
    if "counts" not in inputs:
        import anndata
        import scipy.sparse

        data, indices, indptr = (
            np.fromfile(folder / f"{n}.bin", np.int32) for n in ("data", "indices", "indptr")
        )
        matrix = scipy.sparse.csr_matrix((data.astype(np.float32), indices, indptr), job["shape"][::-1])
        inputs["counts"] = anndata.AnnData(matrix, inputs["table"], pd.DataFrame(index=genes))
    return job, inputs


def pydeseq2_script(package, job, inputs):
    """Fit and test as a script would, with the classes of PyDESeq2 or of nbfast.pydeseq2."""
    options = {"n_cpus": 1, "quiet": True}
    data = import_module(f"{package}.dds").DeseqDataSet(
        counts=inputs["counts"].T, metadata=inputs["table"], design=job["design"], **options
    )
    data.deseq2()
    stats = import_module(f"{package}.ds").DeseqStats(data, contrast=job["contrast"], alpha=0.1, **options)
    stats.summary()
    return stats


def few_genes(inputs):
    """Cut the inputs down to well-expressed genes, for a warm-up."""
    counts = inputs["counts"]
    is_bulk = isinstance(counts, pd.DataFrame)
    totals = np.asarray(counts.sum(axis=1) if is_bulk else counts.X.sum(axis=0)).ravel()
    rows = np.sort(np.argsort(-totals)[: 4 * WARM_UP_GENES : 4])
    if not is_bulk:
        return inputs | {"counts": counts[:, rows].copy()}
    return {name: value if name == "table" else value.iloc[rows] for name, value in inputs.items()}


def memory_mb(field):
    """Read VmRSS or VmHWM on Linux."""
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return next((int(line.split()[1]) / 1000 for line in lines if line.startswith(field)), float("nan"))


def measured(work):
    """Return the result, the seconds, and the peak memory above what was held before."""
    if sys.platform == "linux":
        Path("/proc/self/clear_refs").write_text("5")  # Restarts this process's high-water mark.
    before, started = memory_mb("VmRSS"), time.perf_counter()
    result = work()
    return result, time.perf_counter() - started, memory_mb("VmHWM") - before


def serve(tasks, version):
    """Run the job on the command line.

    A task does its untimed set-up, and returns the work to time and a function that turns the work's result
    into a table and a matrix.
    """
    folder, out, timed = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3] == "timed"
    job, inputs = read_job(folder)
    task = tasks[job["task"]]
    if timed:
        task(job, few_genes(inputs))[0]()
    work, export = task(job, inputs)
    result, seconds, peak = measured(work)
    table, matrix = export(result)
    table.to_csv(out / "table.csv")
    if matrix is not None:
        np.asarray(matrix, np.float64).tofile(out / "matrix.bin")
    del result, matrix
    times = [seconds]
    while timed and sum(times) < ENOUGH_SECONDS and len(times) < MOST_REPEATS:
        times.append(measured(task(job, inputs)[0])[1])
    outcome = {"seconds": statistics.median(times), "peak_mb": peak, "version": version()}
    (out / "outcome.json").write_text(json.dumps(outcome))
