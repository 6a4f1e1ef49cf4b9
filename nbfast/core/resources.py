"""How many threads and how much memory this process may use."""

from __future__ import annotations

import math
import os
import sys
from contextlib import suppress
from functools import cache
from numbers import Integral
from pathlib import Path

from nbfast._kernels import machine
from nbfast.core.errors import InputError

_CGROUP = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")


class _Fork:
    """A child hangs in its first parallel loop if it was forked while OpenMP's threads existed."""

    released = True
    is_stuck_child = False

    @classmethod
    def before(cls) -> None:
        cls.released = machine.release_threads()

    @classmethod
    def in_child(cls) -> None:
        cls.is_stuck_child |= machine.has_openmp and not cls.released


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_Fork.before, after_in_child=_Fork.in_child)


def resolve_threads(threads: int | None) -> int:
    """Use what was asked for, or all that OpenMP's settings allow, within the cores granted."""
    if threads is not None and (not isinstance(threads, Integral) or threads < 1):
        raise InputError(f"threads is {threads!r}. Use a whole number from 1 up, or None for all cores.")
    if _Fork.is_stuck_child:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(min(threads or min(_default_threads() or cores, _cpu_quota()), cores))


def _default_threads() -> int:
    """Give 0 for no opinion. A build without OpenMP heeds its variable too."""
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return machine.default_threads() or (int(first) if first.isdecimal() else 0)


def _cgroups(controller: str) -> list[Path]:
    """The folders of this process's control group and of all above it, in versions 2 and 1."""
    paths: dict[str, str] = {}
    with suppress(OSError, ValueError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            paths |= dict.fromkeys(controllers.split(","), path)
    folders = []
    for name in ("", controller):
        root, parts = _CGROUP / name, Path(paths.get(name, "/")).parts[1:]
        # A container may see the host's path, though only the end of it is mounted.
        while parts and not os.path.isdir(root.joinpath(*parts)):  # noqa: PTH112 (Path's raises if denied)
            parts = parts[1:]
        folders += [root.joinpath(*parts[:depth]) for depth in range(len(parts) + 1)]
    return folders


@cache
def _cpu_quota() -> float:
    """The cores of this container or job. Slurm may grant some without binding the job to them."""
    limits = [math.inf]
    with suppress(KeyError, ValueError):
        limits.append(int(os.environ.get("SLURM_CPUS_PER_TASK") or os.environ["SLURM_CPUS_ON_NODE"]))
    for folder in _cgroups("cpu"):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                quota, period = (int(word) for name in files for word in (folder / name).read_text().split())
                limits.append(math.ceil(quota / period))
    return min(limit for limit in limits if limit > 0)


@cache
def memory_limit() -> float:
    """The bytes of memory in this machine, container or job. Infinite where the system does not say."""
    limits = [math.inf]
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    if sys.platform == "win32":
        import ctypes

        status = (ctypes.c_uint64 * 8)(64)  # A MEMORYSTATUSEX starts with its size, and then has the total.
        if ctypes.windll.kernel32.GlobalMemoryStatusEx(status):
            limits.append(status[1])
    for folder in _cgroups("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                limits.append(int((folder / name).read_text()))
    return min(limits)


def check_dense_size(shape: tuple[int, int], itemsize: int, remedy: str) -> None:
    """Refuse a dense result that would take most of the memory, before any work is done."""
    size, limit = shape[0] * shape[1] * itemsize, 0.6 * memory_limit()
    if size > limit:
        raise InputError(
            f"A dense {shape[0]:,} × {shape[1]:,} result needs {size / 1e9:,.1f} GB, and the limit here is "
            f"{limit / 1e9:,.1f} GB (60% of the memory). {remedy}"
        )
