"""Library calls leave the settings of the process alone, and need not hide any warning."""

import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pytest
from small_data import simulated_bulk, simulated_cells
from threadpoolctl import threadpool_info, threadpool_limits

import nbfast
from nbfast.core.blas import one_blas_thread
from nbfast.core.runner import Runner
from nbfast.io.output.stream import write_cells
from nbfast.report.figures import simple_picture

A_BAR = """
import multiprocessing, threading
from nbfast.core import runner
runner.PROGRESS_DELAY = -1
runner.Runner(1, True).run("fitting", lambda *_: None, range(3))
assert multiprocessing.get_start_method(allow_none=True) is None
assert threading.active_count() == 1
"""


@pytest.fixture
def untouched_filters(monkeypatch):
    """Fail on any warning, and if nbfast changes the filters even for a moment."""
    enter = warnings.catch_warnings.__enter__

    def entered(self):
        assert not sys._getframe(1).f_globals["__name__"].startswith("nbfast")
        return enter(self)

    monkeypatch.setattr(warnings.catch_warnings, "__enter__", entered)
    warnings.simplefilter("error", UserWarning)


def test_writing_names_that_repeat(tmp_path, untouched_filters):
    counts, samples = simulated_bulk()
    counts = counts.rename({"g1": "g0"})
    nbfast.deseq(counts, samples, "~ condition").save(tmp_path / "fit.h5ad")
    assert list(nbfast.load(tmp_path / "fit.h5ad").results().index) == list(counts.index)
    cells = simulated_cells()
    for name in ("a.h5ad", "a.zarr"):
        var = cells.var.rename({"g11": "g10"})
        write_cells(
            tmp_path / name, cells.obs, var, {"text": "a"}, [{"X": cells.X.toarray(), "counts": cells.X}]
        )


def test_large_blocks_reach_a_cluster_whole(untouched_filters):
    distributed = pytest.importorskip("distributed")
    block = np.arange(3_000_000)
    local = {
        "host": "127.0.0.1",
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    cluster = distributed.LocalCluster(n_workers=1, dashboard_address=None, **local)
    with cluster, distributed.Client(cluster):
        (found,) = Runner.of(None, False, True).map("", lambda a, b, _: a + b, [block], 1, block[::-1].copy())
    assert (found == len(block) - 1).all()


def test_pictures_on_two_threads_give_the_style_back(untouched_filters):
    before, has_begun = matplotlib.rcParams.copy(), threading.Event()

    def draw(seconds):
        return simple_picture("", "", lambda _, ax: has_begun.set() or time.sleep(seconds), None).source

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(draw, 0.2)
        assert has_begun.wait(60)
        assert pool.submit(draw, 0.8).result() == first.result()
    assert dict.items(matplotlib.rcParams) == dict.items(before)


def test_a_progress_bar_leaves_multiprocessing_and_threads_alone():
    done = subprocess.run([sys.executable, "-W", "error", "-c", A_BAR], capture_output=True, text=True)
    assert done.returncode == 0 and "fitting" in done.stderr


def test_blas_gets_its_threads_back_after_the_last_holder():
    def counts():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    first, second = one_blas_thread(), one_blas_thread()
    first.__enter__(), first.__exit__(None, None, None)
    with threadpool_limits(2, "blas"):
        before, first = counts(), one_blas_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert counts() <= {1}
        second.__exit__(None, None, None)
        assert counts() == before
