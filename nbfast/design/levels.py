"""The rules by which a column of samples or cells becomes groups."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from nbfast.data.headings import folded, names_groups

# What spreadsheets and programs write in place of a value. "None" and "unknown" can be real groups.
MISSING_MARKS = (
    *("", "NA", "N/A", "n/a", "NaN", "nan", "<NA>", "NULL"),
    *("#N/A", "#NV", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!"),
)
MIN_AMBIGUOUS_VALUES = 3  # With two values, a slope and a pair of groups are the same model.
FEW_GROUPS = 12
MANY_VALUES = 100  # More whole numbers, that do not start at 0 or 1, are a count for each cell.
_TALLIES = re.compile("genes|features?|umis?|reads|counts?|transcripts")


def sorted_levels(labels: Iterable[str]) -> list[str]:
    """Sort as a dictionary does, and R in an English locale: letter case and accents only break ties."""

    def key(text: str) -> tuple[str, str]:
        letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
        return "".join(letters).casefold(), text.swapcase()

    return sorted(labels, key=key)


def could_be_groups(name: str, values: np.ndarray, unit: str) -> bool:
    """Whether a column of numbers may number patients or batches, rather than measure something."""
    if (values != np.rint(values)).any():
        return False
    distinct, sizes = np.unique(values, return_counts=True)
    if len(distinct) < MIN_AMBIGUOUS_VALUES or sizes.max() == 1:
        return False
    # In enough cells every count of genes or reads repeats, as the number of a group does.
    if unit == "cell":
        is_tally = len(distinct) > MANY_VALUES and distinct[0] not in (0, 1) and not names_groups(name)
        if is_tally or _TALLIES.search(folded(name)):
            return False
    if sizes.min() > 1 or names_groups(name):
        return True
    if 2 * sizes[sizes > 1].sum() <= len(values):
        return False
    # A cohort's ages repeat too, but by chance: there are many, and their groups are of every size.
    is_even = 2 * np.bincount(sizes)[2:].max() > len(distinct)
    is_numbering = 0 <= distinct[0] <= 1 and distinct[-1] - distinct[0] < len(distinct)
    return bool(len(distinct) <= FEW_GROUPS or is_even or is_numbering)
