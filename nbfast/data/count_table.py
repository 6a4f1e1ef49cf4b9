"""A DataFrame of counts that remembers what its files said besides the counts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pandas as pd


class CountTable(pd.DataFrame):
    """Counts with genes in rows, as `read_counts` returns them.

    The attributes follow their genes and samples when the table is filtered, reordered, renamed, turned or
    joined to another. Where the lengths cannot follow, `deseq` stops. A plain DataFrame, an array or an
    AnnData that is made from the table has none of them.

    Attributes
    ----------
    annotations
        Columns that describe the genes, such as symbols. They are carried into results.
    lengths
        Average transcript lengths by gene and sample. They become offsets.
    notes
        What the reader dropped or chose, a sentence each.
    """

    _metadata = ["annotations", "lengths", "notes", "_gene_axis"]  # noqa: RUF012
    annotations: pd.DataFrame | None = None
    lengths: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()
    _gene_axis = 0

    @property
    def _constructor(self) -> Callable[..., CountTable]:
        def derive(*arguments: Any, **options: Any) -> CountTable:
            table = CountTable(*arguments, **options)
            if self.lengths is not None:
                table.lengths = _NO_LENGTHS  # For the operations that never call __finalize__.
            return table

        return derive

    def __finalize__(self, other: Any, method: str | None = None, **options: Any) -> CountTable:
        if method != "rename":  # The renamed copy already has its own.
            super().__finalize__(other, method, **options)
        if method == "transpose":
            self._gene_axis = 1 - other._gene_axis
        elif method in ("concat", "merge"):
            self._gather(operands(other))
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("index", "columns"):
            return super().__setattr__(name, value)
        old = getattr(self, name)
        super().__setattr__(name, value)
        axis = int(name == "columns") ^ self._gene_axis
        self.lengths = _relabelled(self.lengths, old, getattr(self, name), axis)
        if axis == 0:
            self.annotations = _relabelled(self.annotations, old, getattr(self, name), 0)

    def _gather(self, parts: list[Any]) -> None:
        """Join the attributes of the tables that were joined."""
        tables = [part for part in parts if isinstance(part, CountTable)]
        self._gene_axis = tables[0]._gene_axis if tables else 0
        self.notes = tuple(dict.fromkeys(note for table in tables for note in table.notes))
        turn = slice(None, None, -1 if self._gene_axis else 1)
        axes, sizes = self.axes[turn], [pd.DataFrame(part).shape[turn] for part in parts]
        stacked = next((k for k in (1, 0) if sum(size[k] for size in sizes) == len(axes[k])), None)
        if any(table.lengths is not None for table in tables):
            self.lengths = _NO_LENGTHS
            if stacked is not None:
                pieces = [aligned(_own_lengths(part, turn), axes[1 - stacked], 1 - stacked) for part in parts]
                self.lengths = pd.concat(pieces, axis=stacked).set_axis(axes[stacked], axis=stacked)
        described = [aligned(t.annotations, t.axes[turn][0]) for t in tables if t.annotations is not None]
        if described and described[0].index.equals(axes[0]):
            self.annotations = described[0]
        elif described:
            every = pd.concat(described)
            self.annotations = every[~every.reset_index(allow_duplicates=True).duplicated().to_numpy()]


_NO_LENGTHS = pd.DataFrame(dtype=float)


def operands(operation: Any) -> list[Any]:
    """The tables behind a concat or a merge, from what pandas 2 or 3 passes to __finalize__."""
    for name in ("input_objs", "objs"):
        if hasattr(operation, name):
            return list(getattr(operation, name))
    return [operation.left, operation.right]


def aligned(table: pd.DataFrame, labels: pd.Index, axis: int = 0) -> pd.DataFrame:
    """Order a table by some labels. One that it lacks, or has twice in another order, gets no values."""
    own = table.axes[axis]
    if own.equals(labels):
        return table
    single = table.take((~own.duplicated(keep=False)).nonzero()[0], axis=axis)
    return single.reindex(labels.to_flat_index(), axis=axis).set_axis(labels, axis=axis)


def aligned_lengths(lengths: pd.DataFrame, genes: pd.Index, samples: pd.Index) -> pd.DataFrame:
    return aligned(aligned(lengths, genes), samples, 1).astype(float)


def _own_lengths(part: Any, turn: slice) -> pd.DataFrame:
    lengths = part.lengths if isinstance(part, CountTable) and part.lengths is not None else _NO_LENGTHS
    return aligned_lengths(lengths, *pd.DataFrame(part).axes[turn])


def _relabelled(table: pd.DataFrame | None, old: pd.Index, new: pd.Index, axis: int) -> pd.DataFrame | None:
    if table is None or old.equals(new) or not table.axes[axis].isin(old.to_flat_index()).any():
        return table
    return aligned(table, old, axis).set_axis(new, axis=axis)
