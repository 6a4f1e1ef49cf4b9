"""A column of labels by cell, as the levels of a factor."""

from __future__ import annotations

import pandas as pd

from nbfast.core.errors import InputError, counted, listed
from nbfast.design.levels import MISSING_MARKS, sorted_levels


def as_factor(column: pd.Series) -> pd.Categorical:
    """Levels are told apart by their text, in a Categorical's own order or else sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind != "O":
        return pd.Categorical(column).remove_unused_categories()
    found = pd.Categorical(column.astype(str).where(column.notna()))
    return found.reorder_categories(sorted_levels(found.categories))


def checked_levels(column: pd.Series, subject: str) -> tuple[str, ...]:
    """Name the levels. Refuse one that stands for no value, and two that differ only in spaces."""
    factor = as_factor(column)
    levels = tuple(map(str, factor.categories))
    tidied: dict[str, str] = {}
    for code, level in enumerate(levels):
        tidy = " ".join(level.split())
        if tidy in MISSING_MARKS:
            cells = column.index[factor.codes == code]
            raise InputError(
                f"{subject} is missing ({level!r}) for {counted(len(cells), 'cell')}: {listed(cells)}. Fill "
                "it in or remove those cells, or rename the group if it is one."
            )
        if tidied.setdefault(tidy, level) != level:
            raise InputError(
                f"{subject} has the levels {tidied[tidy]!r} and {level!r}, which differ only in spaces. "
                "Spell them alike, or tell them apart."
            )
    return levels
