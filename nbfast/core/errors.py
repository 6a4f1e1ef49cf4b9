"""The one exception for bad input, and the wording that messages share."""

from __future__ import annotations

import logging
import math
from collections.abc import Collection, Iterable
from itertools import islice
from numbers import Real
from typing import Any

# Choices made for the user, such as rows dropped or another trend. Python shows level WARNING by default.
log = logging.getLogger("nbfast")


class InputError(ValueError):
    """The input cannot be used. The message names the cause, the place and the remedy."""


def listed(names: Iterable[object], most: int = 5) -> str:
    """Quote the first few names, and count the rest."""
    remaining = iter(names)
    shown = ", ".join(repr(str(name)) for name in islice(remaining, most))
    n_more = sum(1 for _ in remaining)
    return f"{shown} and {n_more:,} more" if n_more else shown


def counted(n: int, noun: str) -> str:
    """Write "1 gene" or "2,000 genes"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def check_choice(argument: str, value: object, choices: Collection[object]) -> None:
    """Refuse a value that is not one of the choices."""
    if not (value is None or isinstance(value, str | int)) or value not in choices:
        raise InputError(f"{argument} is {value!r}. Use one of {', '.join(map(repr, choices))}.")


def check_number(
    argument: str, value: Any, least: float, most: float = math.inf, *, open_ends: bool = False
) -> None:
    """Refuse what is not a finite number within a range."""
    is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not is_number or not (least < value < most if open_ends else least <= value <= most):
        lower = f"above {least:g}" if open_ends else f"from {least:g} up"
        span = f"between {least:g} and {most:g}" if most < math.inf else lower
        raise InputError(f"{argument} is {value!r}. Use a number {span}.")


def check_flags(**flags: object) -> None:
    """Refuse values such as the text "False", which Python would take as true."""
    for name, value in flags.items():
        check_choice(name, getattr(value, "tolist", lambda v=value: v)(), (True, False))
