"""The compiled kernels, at the highest CPU level that this machine runs.

Importing a level that the CPU lacks kills the process, so nothing may import them all.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
from typing import TYPE_CHECKING

from nbfast._kernels import machine

LEVELS = ("baseline", "avx2", "avx512")


def runnable_levels() -> list[str]:
    """List the levels that were built and that this CPU can run, lowest first."""
    supported = LEVELS[: machine.cpu_level() + 1]
    return [name for name in supported if importlib.util.find_spec(f"{__name__}.{name}")]


def _choose_level() -> str:
    """NBFAST_CPU can lower the level, never raise it."""
    runnable = runnable_levels()
    wanted = os.environ.get("NBFAST_CPU")
    return wanted if wanted in runnable else runnable[-1]


level = _choose_level()

if TYPE_CHECKING:
    from nbfast._kernels import baseline as kernels
else:
    kernels = importlib.import_module(f"{__name__}.{level}")

__all__ = ["kernels", "level", "runnable_levels"]
