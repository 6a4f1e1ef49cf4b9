"""A DataFrame of counts that remembers what its files said besides the counts."""

from __future__ import annotations

import pandas as pd


class CountTable(pd.DataFrame):
    """Counts with genes in rows, as `read_counts` returns them.

    The attributes follow the table through filtering and reordering, and are joined to it by name.

    Attributes
    ----------
    annotations
        Columns that describe the genes, such as symbols. They are carried into results.
    lengths
        Average transcript lengths by gene and sample. They become offsets.
    notes
        What the reader dropped or chose, a sentence each.
    """

    _metadata = ["annotations", "lengths", "notes"]  # noqa: RUF012
    annotations: pd.DataFrame | None = None
    lengths: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()

    @property
    def _constructor(self) -> type[CountTable]:
        return CountTable
