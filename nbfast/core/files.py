"""Opening files, and telling the user what happened to them."""

from __future__ import annotations

import bz2
import gzip
import logging
import lzma
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from nbfast.core.errors import InputError, in_python, log

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
ENCODING = "utf-8-sig"  # UTF-8, with or without the byte-order mark that Excel writes
# What Windows programs write besides. With more to choose from, one letter would be too little to tell by.
_OTHER_ENCODINGS = ["utf_16", "utf_32", "cp1252"]
_NOT_TEXT = "is not UTF-8 text. If it is a table, save it as CSV UTF-8 or .xlsx; if gzipped, name it .gz."


class Notes:
    """What a reader dropped or chose. Each sentence is logged once, however many files it applies to."""

    def __init__(self) -> None:
        self.sentences: list[str] = []

    def warn(self, sentence: str) -> None:
        self._add(logging.WARNING, sentence)

    def inform(self, sentence: str) -> None:
        self._add(logging.INFO, sentence)

    def _add(self, level: int, sentence: str) -> None:
        if in_python(sentence) not in self.sentences:
            self.sentences.append(in_python(sentence))
            log.log(level, sentence)


def existing(path: object) -> Path:
    """Check that an argument is the path of something."""
    if not isinstance(path, str | os.PathLike) or path == "":
        raise InputError(f"Expected the path of a file or folder, but got {path!r:.60}.")
    found = Path(path).expanduser()
    with reading(found):
        if not found.exists():
            raise InputError(f"{found} does not exist. Check the path.")
    return found


def plain_name(path: Path) -> str:
    """The file's name without the suffix of its compression."""
    return path.stem if path.suffix.lower() in _OPENERS else path.name


def open_bytes(path: Path) -> IO[bytes]:
    """Open a file, compressed or not."""
    return _OPENERS.get(path.suffix.lower(), open)(path, "rb")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a parser's failure into an InputError that names the file."""
    try:
        yield
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(f"{path} {_NOT_TEXT}") from error
    except (PermissionError, IsADirectoryError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give a file that you can open.") from error
    except MemoryError as error:
        raise InputError(f"{path} does not fit in memory, or is damaged: {error}") from error
    except Exception as error:  # On damaged files, HDF5, zip and XML parsers raise nearly every type.
        cause = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
        if "unable to lock" in cause or "already open for write" in cause:  # HDF5's words
            raise InputError(
                f"{path} is locked: another program has it open for writing. Close it there, or read a copy. "
                "If the disk has no locks, set HDF5_USE_FILE_LOCKING=FALSE."
            ) from error
        raise InputError(
            f"Cannot read {path}: {cause}. It is damaged, cut short or not what its name says. "
            "Copy or export it again."
        ) from error


def as_utf8(data: bytes, path: Path, notes: Notes) -> bytes:
    """Text in UTF-8, whichever of the usual encodings it was saved in."""
    if not data.isascii() and data.decode(errors="ignore").encode() != data:
        from charset_normalizer import from_bytes

        # A table looks too little like prose for the library's test of that, which the threshold turns off.
        match = from_bytes(data, cp_isolation=_OTHER_ENCODINGS, threshold=math.inf).best()
        if match is None:
            raise InputError(f"{path} {_NOT_TEXT}")
        data = str(match).encode()
        notes.inform(f"Read {path} as text in the encoding {match.encoding}.")
    if b"\0" in data:  # pandas would end a number there without a word.
        raise InputError(f"{path} is damaged or {_NOT_TEXT}")
    return data


def check_ending(data: bytes, path: Path, notes: Notes) -> None:
    """Point out the only trace that a cut through the last number leaves."""
    if data and not data.endswith((b"\n", b"\r")):
        notes.warn(f"{path} ends without a line break. Check that it was not cut short.")
