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


def results_names(tables: Sequence[pd.DataFrame]) -> list[str]:
    if len(tables) == 1:
        return ["results.tsv"]
    # One likelihood ratio test can come with several fold changes.
    labels = [dict.fromkeys([table.attrs["comparison"], table.attrs["fold_change"]]) for table in tables]
    return [
        f"results_{name}.tsv" for name in file_names([" with fold change ".join(each) for each in labels])
    ]
