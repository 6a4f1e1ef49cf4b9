"""The one exception for bad input, and the wording that messages share."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from numbers import Real
from pathlib import PurePath
from typing import Any, get_args

# An argument within a message: its name, how Python writes it, and what follows its option in a command.
_MARKED = re.compile("\x02(.*?)\x1f(.*?)\x1f(.*?)\x03", re.DOTALL)
_PREFIX: ContextVar[str | None] = ContextVar("prefix", default="")
_KEPT: ContextVar[list[str] | None] = ContextVar("kept", default=None)


class InputError(ValueError):
    """The input cannot be used. The message names the cause, the place and the remedy.

    Attributes
    ----------
    arguments
        The arguments that the message names, in order.
    """

    def __init__(self, message: str) -> None:
        super().__init__(in_python(message))
        self.marked = message
        self.arguments = tuple(dict.fromkeys(name for name, *_ in _MARKED.findall(message) if name))


def named(argument: str, value: object = ...) -> str:
    """Name an argument in a message, perhaps with a value, so that a command can name its option instead."""
    suffix = "" if value is ... or isinstance(value, bool) else f" {value}"
    return f"\x02{argument}\x1f{argument}{'' if value is ... else f'={value!r}'}\x1f{suffix}\x03"


def either(python: str, command: str = "") -> str:
    """Word part of a message in one way for Python, and in another for the command line."""
    return f"\x02\x1f{python}\x1f{command}\x03"


def in_python(message: str) -> str:
    return _MARKED.sub(r"\2", message)


def in_command(message: str, option_of: Callable[[str], str]) -> str:
    return _MARKED.sub(lambda found: (found[1] and option_of(found[1])) + found[3], message)


@contextmanager
def noting(prefix: str | None) -> Iterator[None]:
    """Start this thread's notes with what they are about. None drops them."""
    token = _PREFIX.set(None if _PREFIX.get() is None else prefix)
    try:
        yield
    finally:
        _PREFIX.reset(token)


@contextmanager
def kept_notes() -> Iterator[list[str]]:
    """Collect this thread's notes as they are also logged."""
    notes: list[str] = []
    token = _KEPT.set(notes)
    try:
        yield notes
    finally:
        _KEPT.reset(token)


def _word_for_python(record: logging.LogRecord) -> bool:
    marked = (_PREFIX.get() or "") + record.getMessage()
    record.marked, record.msg, record.args = marked, in_python(marked), ()
    if _PREFIX.get() is not None and (kept := _KEPT.get()) is not None:
        kept.append(record.msg)
    return _PREFIX.get() is not None


# Choices made for the user, such as rows dropped or another trend. Python shows level WARNING by default.
log = logging.getLogger("nbfast")
log.addFilter(_word_for_python)


def listed(names: Iterable[object], most: int = 5) -> str:
    """Quote the first few names, and count the rest."""
    remaining = iter(names)
    shown = ", ".join(_quoted(name) for name in islice(remaining, most))
    n_more = sum(1 for _ in remaining)
    return f"{shown} and {n_more:,} more" if n_more else shown


def _quoted(name: object) -> str:
    # repr would double the backslashes of a Windows path.
    return f"'{name}'" if isinstance(name, PurePath) else repr(str(name))


def counted(n: int, noun: str) -> str:
    """Write "1 gene" or "2,000 genes"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def check_choice(argument: str, value: object, choices: Any) -> None:
    """Refuse a value that is not one of the choices, which may be given as a `Literal` type."""
    choices = get_args(choices) or choices
    if not (value is None or isinstance(value, str | int)) or value not in choices:
        raise InputError(f"{named(argument)} is {value!r}. Use one of {', '.join(map(repr, choices))}.")


def check_number(
    argument: str, value: Any, least: float, most: float = math.inf, *, open_ends: bool = False
) -> None:
    """Refuse what is not a finite number within a range."""
    is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not is_number or not (least < value < most if open_ends else least <= value <= most):
        lower = f"above {least:g}" if open_ends else f"from {least:g} up"
        span = f"between {least:g} and {most:g}" if most < math.inf else lower
        raise InputError(f"{named(argument)} is {value!r}. Use a number {span}.")


def check_count(argument: str, value: Any, least: int, most: float = math.inf) -> None:
    """Refuse what is not a whole number within a range."""
    check_number(argument, value, least, most)
    if value % 1:
        raise InputError(f"{named(argument)} is {value!r}. Use a whole number.")


def check_flags(**flags: object) -> None:
    """Refuse values such as the text "False", which Python would take as true."""
    for name, value in flags.items():
        check_choice(name, value.tolist() if hasattr(value, "tolist") else value, (True, False))
