"""Write an HDF5 file so that a full disk is an ordinary error.

HDF5 does not survive a write that fails: it crashes the process when it closes the file. So it writes through
a file that never fails, and the failure is raised from outside.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

MOST_BYTES_KEPT = 2**24  # A longer write is an array's values, which HDF5 does not read back.


class _UnfailingFile(io.FileIO):
    """After a failure, Ctrl-C included, writes go to memory, where HDF5 can read its structures back."""

    failure: BaseException | None = None

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self.kept: list[tuple[int, bytes]] = []

    def write(self, data: Any) -> int:
        start, whole = self.tell(), memoryview(data).cast("B")
        try:
            rest = whole
            while rest and self.failure is None:
                rest = rest[super().write(rest) :]
        except BaseException as error:
            self.failure = error.with_traceback(None)  # Its frames would outlive HDF5's buffer.
        if self.failure is not None and len(whole) <= MOST_BYTES_KEPT:
            self.kept.append((start, bytes(whole)))
        return len(whole)

    def readinto(self, buffer: Any) -> int:
        start, view = self.tell(), memoryview(buffer).cast("B")
        n_read = super().readinto(view) or 0
        view[n_read:] = bytes(len(view) - n_read)
        for place, data in self.kept:
            first, last = max(start, place), min(start + len(view), place + len(data))
            if first < last:
                view[first - start : last - start] = data[first - place : last - place]
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except BaseException as error:
            self.failure = self.failure or error
            return 0

    def check(self) -> None:
        if self.failure is not None:
            raise self.failure


@contextmanager
def new_hdf5(path: Path, **options: Any) -> Iterator[tuple[Any, Callable[[], None]]]:
    """Give the open file, and a check to call between large writes. It is called at the end in any case."""
    import h5py

    with _UnfailingFile(path) as file:
        try:
            with h5py.File(file, "w", **options) as root:
                yield root, file.check
        finally:
            file.check()
