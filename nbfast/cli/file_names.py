"""Names for the files of comparisons and types."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def file_names(labels: Sequence[str]) -> list[str]:
    """Make labels safe, and distinct also where case is ignored."""
    names = [re.sub(r"[^\w.+-]+", "_", label)[:100] for label in labels]
    if len({name.casefold() for name in names}) < len(names):
        return [f"{number}_{name}" for number, name in enumerate(names, 1)]
    return names


def titles_of(tables: Sequence[pd.DataFrame]) -> list[str]:
    # One joint test can come with several fold changes.
    labels = [dict.fromkeys([table.attrs["comparison"], table.attrs["fold_change"]]) for table in tables]
    titles = [" with fold change ".join(each) for each in labels]
    return (
        titles if len(set(titles)) == len(titles) else [f"{k} {title}" for k, title in enumerate(titles, 1)]
    )


def results_names(tables: Sequence[pd.DataFrame]) -> list[str]:
    return (
        ["results.tsv"]
        if len(tables) == 1
        else [f"results_{name}.tsv" for name in file_names(titles_of(tables))]
    )
