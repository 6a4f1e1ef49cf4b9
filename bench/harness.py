"""Run one tool on one case, in a process of its own with one thread."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from bench.inputs import Data

HERE = Path(__file__).parent
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
NOT_INSTALLED = 3  # a worker's exit status


@dataclass(frozen=True)
class Outcome:
    """What a worker left in its folder."""

    folder: Path
    seconds: float
    peak_mb: float
    version: str

    def table(self) -> pd.DataFrame:
        return pd.read_csv(self.folder / "table.csv", index_col=0)

    def matrix(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The numbers of the genes that have a row, and the rows."""
        if not (self.folder / "matrix.bin").exists():
            return None
        rows = self.table().index.str[1:].astype(int).to_numpy()
        return rows, np.fromfile(self.folder / "matrix.bin").reshape(len(rows), -1)


@dataclass(frozen=True)
class Bench:
    """Where things are."""

    data: Path | None
    work: Path
    peer_python: str
    with_peers: bool

    def write_job(self, task: str, data: Data, options: dict[str, Any]) -> Path:
        """Write an input that Python and R both read at once, in a folder named by its content."""
        arrays = {name: np.asfortranarray(matrix, np.float64) for name, matrix in data.matrices.items()}
        if scipy.sparse.issparse(data.counts):
            counts = scipy.sparse.csc_matrix(data.counts).sorted_indices()
            arrays |= {name: getattr(counts, name).astype(np.int32) for name in ("data", "indices", "indptr")}
        else:
            arrays["counts"] = np.asfortranarray(data.counts, np.int32)
        files = {f"{name}.bin": array.tobytes("F") for name, array in arrays.items()}
        files["table.csv"] = data.table.to_csv(index=False).encode()
        files["job.json"] = json.dumps({"task": task, "shape": data.counts.shape, **options}).encode()
        folder = self.work / hashlib.sha256(b"".join(files.values())).hexdigest()[:16]
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)
        return folder

    def run(self, tool: str, job: Path, *, timed: bool) -> Outcome | None:
        """Return None if the tool is not installed. An untimed peer's earlier answer is reused."""
        out = job / tool.replace(" ", "-")
        if timed or tool == "nbfast" or not (out / "outcome.json").exists():
            shutil.rmtree(out, ignore_errors=True)
            out.mkdir()
            command = {
                "nbfast": [sys.executable, HERE / "workers/ours.py"],
                "R": ["Rscript", HERE / "peers/worker.R"],
            }.get(tool, [self.peer_python, HERE / "workers/python_peers.py"])
            if shutil.which(str(command[0])) is None:
                return None
            arguments = [*map(str, command), str(job), str(out), "timed" if timed else "once"]
            done = subprocess.run(
                arguments, env=os.environ | ONE_THREAD, capture_output=True, text=True, check=False
            )
            if done.returncode == NOT_INSTALLED:
                return None
            if done.returncode:
                raise RuntimeError(f"{tool} failed on {job}:\n{done.stderr[-2000:]}")
        return Outcome(out, **json.loads((out / "outcome.json").read_text()))
