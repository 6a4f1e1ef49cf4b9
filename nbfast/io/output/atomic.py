"""Outputs that appear whole or not at all."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from nbfast.core.errors import InputError


class _NoSpaceError(InputError):
    pass


@contextmanager
def needing_space(path: str | os.PathLike[str]) -> Iterator[None]:
    """Name an output that does not fit on its disk, in a quota or under a limit on the size of files."""
    try:
        yield
    except (OSError, InputError) as error:
        # A draft that was refused under its own name is named again.
        cause = error.__cause__ if isinstance(error, _NoSpaceError) else error
        if not isinstance(cause, OSError) or cause.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise _NoSpaceError(
            f"Cannot write {path}: {cause.strerror}. Nothing was changed. Make room, or choose another disk."
        ) from cause


@contextmanager
def scratch_folder(parent: Path, what: str, choice: str) -> Iterator[Path]:
    """Make a folder with the usual permissions. On Windows, what is moved out of tempfile's stays private."""
    folder = parent / f".nbfast-{uuid4().hex[:12]}"
    try:
        folder.mkdir()
    except OSError as error:
        raise InputError(f"Cannot write {what}: {error.strerror}. Choose another {choice}.") from error
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path that takes the place of `path` once it has been written.

    It is a sibling that does not exist yet and has the same suffixes. Make a file or a folder there. After an
    error or Ctrl-C it is removed, and `path` is as it was. Otherwise all that `path` held is replaced.
    """
    target = Path(os.path.realpath(Path(path).expanduser()))
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist. Create it first.")
    # The folder reserves a unique name, and holds whatever is to be deleted at the end.
    with scratch_folder(target.parent, str(path), "place") as discarded, needing_space(path):
        draft = Path(f"{discarded}-{target.name}")
        try:
            yield draft
            _replace(target, draft, discarded / "previous")
        finally:
            # Removing needs no free space, and renaming may.
            if draft.is_dir():
                shutil.rmtree(draft)
            draft.unlink(missing_ok=True)


def _replace(target: Path, draft: Path, previous: Path) -> None:
    if draft.exists() and target.exists() and draft.is_dir() != target.is_dir():
        kind = "folder" if target.is_dir() else "file"
        raise InputError(f"Cannot write {target}: a {kind} has that name. Choose another.")
    try:
        if target.is_dir():  # A rename cannot replace a folder that holds anything.
            target.rename(previous)
        draft.replace(target)
    finally:
        if previous.exists() and not target.exists():
            previous.rename(target)
