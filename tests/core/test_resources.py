import math
import os
import subprocess
import sys

import pytest

from nbfast import InputError
from nbfast.core import resources
from nbfast.core.resources import check_dense_size, resolve_threads


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "_CGROUP", tmp_path)
    monkeypatch.setattr(resources, "_OWN_CGROUPS", tmp_path / "own")
    for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"):
        monkeypatch.delenv(name, raising=False)
    for name in ("_cpu_quota", "memory_limit"):
        monkeypatch.setattr(resources, name, getattr(resources, name).__wrapped__)
    return tmp_path


def set_limits(root, version, group, cores, memory):
    if version == 2:
        files = {"cpu.max": f"{cores * 1000 if cores else 'max'} 1000", "memory.max": memory or "max"}
    else:
        files = {"cpu.cfs_quota_us": cores * 1000 if cores else -1, "cpu.cfs_period_us": 1000}
        files["memory.limit_in_bytes"] = memory or 2**63 - 4096
    for name, value in files.items():
        folder = root / ("" if version == 2 else name.partition(".")[0]) / group
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{value}\n")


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


@pytest.mark.skipif(os.name != "posix", reason="a colon in a name")
@pytest.mark.parametrize("mounted_from", ["", "/docker/abc"])
@pytest.mark.parametrize("tightest", range(4))
@pytest.mark.parametrize("version", [1, 2])
def test_the_tightest_limit_of_nested_groups(cgroup, version, tightest, mounted_from):
    path = f"{mounted_from}/slurm/job:7/step"
    lines = (
        [f"0::{path}"] if version == 2 else [f"4:memory:{path}", f"2:cpuacct,cpu:{path}", "1:pids:/", "0::/"]
    )
    (cgroup / "own").write_text("\n".join(lines) + "\n")
    for depth, group in enumerate(["", "slurm", "slurm/job:7", "slurm/job:7/step"]):
        limits = (3, 10**8) if depth == tightest else (8, 10**9) if depth % 2 else (None, None)
        set_limits(cgroup, version, group, *limits)
    set_limits(cgroup, version, "slurm/job:8", 1, 1000)
    assert (resources._cpu_quota(), resources.memory_limit()) == (3, 10**8)


@pytest.mark.parametrize(
    ("per_task", "on_node", "cores"),
    [("1", "8", 1), ("", "3", 3), ("0", "", math.inf), ("", "4(x2)", math.inf)],
)
def test_slurms_cores_are_the_default(cgroup, monkeypatch, per_task, on_node, cores):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", per_task)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", on_node)
    assert resources._cpu_quota() == cores
    assert resolve_threads(None) <= cores


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2"])
def test_bad_thread_counts(threads):
    with pytest.raises(InputError, match="threads is"):
        resolve_threads(threads)
