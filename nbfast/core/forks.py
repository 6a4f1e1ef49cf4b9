"""Fork only when no other thread holds a lock on nbfast's behalf. The child would wait for it for ever."""

from __future__ import annotations

import os
import sys
import threading
import time
from types import FrameType

# These hold a lock while they run: a first import, a library's cached_property on Python 3.11, and the
# drawing of a report's picture.
_HOLDERS = {"_find_and_load", "cached_property.__get__", "picture"}
MOST_WAIT = 30.0  # Seconds. The other thread may itself be waiting for the one that forks.


def _holds_lock(frame: FrameType | None) -> bool:
    """Whether nbfast called a holder. A program that runs inside its own import is not waited for."""
    is_held = False
    while frame is not None:
        if is_held and frame.f_globals.get("__name__", "").partition(".")[0] == "nbfast":
            return True
        is_held = is_held or frame.f_code.co_qualname in _HOLDERS
        frame = frame.f_back
    return False


def _wait_for_locks() -> None:
    deadline, own = time.monotonic() + MOST_WAIT, threading.get_ident()
    while time.monotonic() < deadline and any(
        thread != own and _holds_lock(frame) for thread, frame in sys._current_frames().items()
    ):
        time.sleep(0.002)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_for_locks)
