"""The names of the genes, and of the samples or cells."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, counted, either, listed
from nbfast.data.compressed import MAX_BULK_COUNT, MAX_COUNT, NotACountError
from nbfast.data.headings import symbol_headings


@dataclass(frozen=True, eq=False)
class Labels:
    """The names on both axes, and which way round the user's counts were."""

    genes: pd.Index
    columns: pd.Index
    unit: str  # "sample" or "cell"
    genes_in_rows: bool = True

    def frame(self, values: np.ndarray, genes: pd.Index | None = None) -> pd.DataFrame:
        """Label an array of genes by columns, and turn it as the counts were turned."""
        genes = self.genes if genes is None else genes
        if self.genes_in_rows:
            return pd.DataFrame(values, genes, self.columns, copy=False)
        return pd.DataFrame(values.T, self.columns, genes, copy=False)

    def numbered(self) -> Labels:
        return replace(self, genes=pd.RangeIndex(len(self.genes)), columns=pd.RangeIndex(len(self.columns)))

    def match_genes(self, fitted: pd.Index) -> np.ndarray:
        """Find the row of each of a fit's genes in these new counts."""
        is_in_order = isinstance(self.genes, pd.RangeIndex) and len(self.genes) == len(fitted)
        return line_up(fitted if is_in_order else self.genes, fitted, "The table of new counts", "gene")

    def not_a_count(self, error: NotACountError, hint: str = "") -> InputError:
        value, limit = error.value, MAX_BULK_COUNT if self.unit == "sample" else MAX_COUNT
        if value != value:
            fault, remedy = "is missing", "Fill in the count, or remove the gene."
        elif value < 0:
            fault, remedy = f"is negative ({value:g})", "Give raw counts, not scaled or corrected values."
        elif value > limit:
            fault, remedy = f"is {value:g}, above the limit of {limit:,}", "Check that these are counts."
        else:
            fault = f"is not a whole number ({value:.10g})"
            remedy = (
                "Give raw counts, not normalized or log-transformed values. Round estimated counts with "
                f"{either('read_counts(round_counts=True)', '--round-counts')}."
            )
        return InputError(
            f"The count of gene {str(self.genes[error.row])!r} in {self.unit} "
            f"{str(self.columns[error.column])!r} {fault}. {hint or remedy}"
        )


def checked_labels(genes: pd.Index, columns: pd.Index, unit: str, genes_in_rows: bool) -> Labels:
    if not len(genes) or not len(columns):
        raise InputError(
            f"The counts have {counted(len(genes), 'gene')} and {counted(len(columns), unit)}. "
            "Check the filter that made them."
        )
    if unit == "sample" and not columns.is_unique:
        raise InputError(
            f"More than one sample in the counts is named {listed(columns[columns.duplicated()].unique())}. "
            "Give each its own id, or add technical replicates together with pseudobulk."
        )
    return Labels(genes, columns, unit, genes_in_rows)


def find_names(known: pd.Index, wanted: Any, argument: str, unit: str = "gene") -> np.ndarray:
    """Find the places of genes or samples given by name or by a mask. A name that occurs twice gives both."""
    if isinstance(wanted, pd.Series) and wanted.dtype.kind == "b" and not wanted.index.equals(known):
        wanted = wanted.index[wanted]
    names = pd.Index([wanted] if np.isscalar(wanted) else wanted)
    if names.dtype.kind == "b":
        if len(names) != len(known):
            raise InputError(
                f"{argument} is a mask of {len(names):,} for {counted(len(known), unit)}. "
                f"Give one entry per {unit}, or names."
            )
        return np.flatnonzero(names)
    rows = known.get_indexer_for(names if known.is_unique else names.unique())
    if (rows < 0).any():
        raise InputError(
            f"{argument} names {unit}s that are not in the counts: "
            f"{listed(names[~names.isin(known)])}. The counts' {unit}s are named like "
            f"{listed(known[:3])}."
        )
    return rows


def find_genes(genes: pd.DataFrame, wanted: Any, argument: str = "genes") -> np.ndarray:
    """Find rows of a table of genes by a mask, or by ids, for which symbols may stand."""
    names = pd.Index([wanted] if np.isscalar(wanted) else wanted)
    if names.dtype.kind != "O":
        return find_names(genes.index, wanted, argument)
    for heading in symbol_headings(genes.columns):
        symbols = genes[heading][genes[heading].isin(names[~names.isin(genes.index)])].dropna()
        if not symbols.is_unique:
            shared = symbols[symbols == symbols[symbols.duplicated()].iloc[0]]
            raise InputError(f"{shared.iloc[0]!r} names several genes: {listed(shared.index)}. Use one.")
        id_of = dict(zip(symbols, symbols.index, strict=True))
        names = pd.Index([id_of.get(name, name) for name in names]) if id_of else names
    return find_names(genes.index, names, argument)


def line_up(found: pd.Index, wanted: pd.Index, what: str, unit: str) -> np.ndarray:
    """Find each wanted name among those of an argument. If none is named, the order counts."""
    if found.equals(wanted) or (isinstance(wanted, pd.RangeIndex) and len(found) == len(wanted)):
        return np.arange(len(wanted))
    if len(missing := wanted[~wanted.isin(found.drop_duplicates(keep=False))]):
        raise InputError(
            f"{what} has no single entry for {counted(len(missing), unit)}: {listed(missing)}. Give the same "
            f"{unit}s, in the same order if some names repeat."
        )
    return found.get_indexer_for(wanted)
