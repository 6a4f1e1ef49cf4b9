"""SIGTERM and SIGHUP unwind a command as Ctrl-C does, so that it removes its drafts and scratch files."""

from __future__ import annotations

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

RETRY_DELAY = 0.1  # Seconds


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """A signal that is ignored, as SIGHUP is under nohup, stays so."""
    received: list[int] = []
    other_hook = sys.unraisablehook

    def stop(number: int, _frame: object) -> None:
        if not received:  # A closing terminal sends a second SIGHUP, which would cut the cleaning short.
            received.append(number)
            sys.exit(128 + number)

    def stop_again(lost: Any) -> None:
        # Python drops an exception that is raised in a finalizer, and h5py runs many.
        if issubclass(lost.exc_type, SystemExit | KeyboardInterrupt):
            number = received.pop() if received else signal.SIGINT
            threading.Timer(RETRY_DELAY, _thread.interrupt_main, [number]).start()
        else:
            other_hook(lost)

    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            restore.callback(setattr, sys, "unraisablehook", other_hook)
            sys.unraisablehook = stop_again
            for number in (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    restore.callback(signal.signal, number, signal.signal(number, stop))
        yield
