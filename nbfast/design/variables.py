"""Variables with their values: factors and covariates, and how a user's label finds its level."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np

from nbfast.core.errors import InputError, counted, listed
from nbfast.design.expression import is_number

LOGICAL_LEVELS = ("FALSE", "TRUE")
# Enough to choose from in a message, without flooding it.
MOST_CHOICES = 30
MOST_LEVELS_DESCRIBED = 8


@dataclass(frozen=True, eq=False)
class Factor:
    """A variable that puts the samples or cells in groups."""

    name: str
    levels: tuple[str, ...]  # the reference first
    codes: np.ndarray  # each row's position in `levels`
    is_logical: bool = False  # a plain True/False column, whose coefficient R names differently

    def __post_init__(self) -> None:
        self.codes.flags.writeable = False

    def find(self, level: object) -> int:
        """Give the position of a level, matched by its text, or else as a truth value or a number."""
        text = label(level)
        if text in self.levels:
            return self.levels.index(text)
        matches = [i for i, known in enumerate(self.levels) if _meaning(known) == _meaning(text)]
        if len(matches) != 1:
            raise InputError(
                f"{self.name!r} has no level {str(level)!r}. {choices('levels', text, self.levels)}"
            )
        return matches[0]

    def relevel(self, level: object) -> Factor:
        """Move a level to the front. The others keep their order."""
        first = self.find(level)
        if first == 0:
            return self
        levels = (self.levels[first], *self.levels[:first], *self.levels[first + 1 :])
        codes = np.where(self.codes == first, 0, self.codes + (self.codes < first))
        return replace(self, levels=levels, codes=codes, is_logical=False)

    def describe(self) -> str:
        levels = f"{counted(len(self.levels), 'level')} ({listed(self.levels, MOST_LEVELS_DESCRIBED)})"
        return f"{self.name}: factor with {levels}, reference {self.levels[0]!r}"


@dataclass(frozen=True, eq=False)
class Covariate:
    """A variable fitted as a slope. `values` has a row per sample; only curves have more columns."""

    name: str
    values: np.ndarray

    def describe(self) -> str:
        if self.values.shape[1] > 1:
            return f"{self.name}: numeric, {self.values.shape[1]} columns"
        return f"{self.name}: numeric, from {self.values.min():.4g} to {self.values.max():.4g}"


Variable = Factor | Covariate


def label(value: object) -> str:
    """Write a value as a level: text as it is, truth values as R does, and 3.0 as 3."""
    if isinstance(value, bool | np.bool_):
        return LOGICAL_LEVELS[bool(value)]
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0") if value else "0"  # -0.0 is the same level as 0.0.
    return str(value)


def reads_as_number(text: str) -> bool:
    return is_number(text.strip().removeprefix("-"))


def choices(noun: str, wanted: str, known: Iterable[str]) -> str:
    """List what may be chosen, and point out the nearest."""
    known = list(known)
    if not known:
        return f"There are no {noun}."
    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(wanted.casefold(), by_folded, n=1)
    hint = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    return f"The {noun} are {listed(known, MOST_CHOICES)}.{hint}"


def _meaning(text: str) -> str | float:
    if text.upper() in LOGICAL_LEVELS:
        return text.upper()
    return float(text) if reads_as_number(text) else text
