"""Keep BLAS to one thread for a while, so that `threads` alone sets the cores used, and never the bits."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np


class _Limit:
    """The limit is the whole process's, so the first thread in sets it and the last one out lifts it."""

    lock = threading.Lock()
    n_holders = 0
    limiter: Any = None

    @classmethod
    def in_child(cls) -> None:
        if cls.n_holders:
            cls.limiter.restore_original_limits()
        cls.n_holders = 0
        cls.lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_Limit.lock.acquire, after_in_parent=_Limit.lock.release, after_in_child=_Limit.in_child
    )


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401 (SciPy brings a BLAS of its own, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    libraries = _libraries()
    with _Limit.lock:
        if not _Limit.n_holders:
            _Limit.limiter = libraries.limit(limits=1)
        _Limit.n_holders += 1
    try:
        with np.errstate(all="ignore"):  # ARM's matrix unit sets every flag of error, whatever it computes.
            yield
    finally:
        with _Limit.lock:
            _Limit.n_holders -= 1
            if not _Limit.n_holders:
                _Limit.limiter.restore_original_limits()
