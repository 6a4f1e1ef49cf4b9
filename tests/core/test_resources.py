import math
import os
import subprocess
import sys

import pytest

from nbfast import InputError
from nbfast.core import resources
from nbfast.core.resources import check_dense_size, resolve_threads

FORKS = """
import multiprocessing, threading
import numpy as np, pandas as pd, nbfast

counts = np.random.default_rng(0).negative_binomial(5, 0.05, (3000, 8))
samples = pd.DataFrame({"group": list("aaaabbbb")})

def fit():
    return nbfast.deseq(counts, samples, "~ group", threads=2).results()

def check():
    assert fit().equals(expected)

def check_in_child():
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0, child.exitcode

def keep_fitting():
    while True:
        fit()

expected = fit()
check_in_child()
check()
threading.Thread(target=keep_fitting, daemon=True).start()
for _ in range(5):
    check_in_child()
import os
os._exit(0)
"""


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "_CGROUP", tmp_path)
    for name in ("_cpu_quota", "memory_limit"):
        monkeypatch.setattr(resources, name, getattr(resources, name).__wrapped__)
    return tmp_path


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_fits_after_and_during_its_parents_fit():
    subprocess.run([sys.executable, "-c", FORKS], check=True, timeout=120)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_affinity_is_obeyed():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert resolve_threads(None) == resolve_threads(8) == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_omp_num_threads_is_the_default():
    code = "from nbfast.core.resources import resolve_threads; assert resolve_threads(None) == 1"
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})


@pytest.mark.parametrize(
    ("text", "cores"), [("150000 100000", 2), ("50000 100000", 1), ("max 100000", math.inf)]
)
def test_a_containers_cpu_quota(cgroup, text, cores):
    (cgroup / "cpu.max").write_text(text)
    assert resources._cpu_quota() == cores
    assert resolve_threads(None) <= cores


def test_a_containers_memory_limits_dense_results(cgroup):
    (cgroup / "memory.max").write_text("1000000000\n")
    check_dense_size((10_000, 10_000), 4, "")
    with pytest.raises(InputError, match=r"200,000 × 20,000 result needs 16\.0 GB.*0\.6 GB.*Take fewer"):
        check_dense_size((200_000, 20_000), 4, "Take fewer.")


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2"])
def test_bad_thread_counts(threads):
    with pytest.raises(InputError, match="threads is"):
        resolve_threads(threads)
