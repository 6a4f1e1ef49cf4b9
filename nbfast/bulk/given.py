"""Size factors, weights and lengths that come from outside, lined up with the counts and checked."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, counted, listed
from nbfast.data.compressed import is_sparse
from nbfast.data.count_table import aligned_lengths
from nbfast.data.join import join_rows
from nbfast.data.labels import Labels, line_up

WIDEST_OFFSET = 30  # Sizes that differ 1e13-fold are a logarithm forgotten.


def of_samples(given: Any, labels: Labels, kept: np.ndarray) -> Any:
    """Cut values that have no names, and so follow all the counts' samples, down to the kept ones."""
    if isinstance(given, pd.DataFrame | pd.Series) and not isinstance(given.axes[-1], pd.RangeIndex):
        return given
    if given is None or isinstance(given, str | bool | Mapping):
        return given
    values = _numbers(given, "An argument by sample")
    axis = int(values.ndim == 2 and labels.genes_in_rows)
    return values.take(kept, axis) if values.ndim and values.shape[axis] == len(labels.columns) else given


def of_genes(given: Any, labels: Labels, rows: np.ndarray) -> Any:
    """Cut a matrix without names down to some genes. One with names is joined by those."""
    if np.ndim(given) != 2 or isinstance(given, pd.DataFrame):
        return given
    values, axis = _numbers(given, "An argument by gene"), int(not labels.genes_in_rows)
    return values.take(rows, axis) if values.shape[axis] == len(labels.genes) else given


def read_lengths(lengths: pd.DataFrame | None, labels: Labels) -> np.ndarray | None:
    """Take the lengths that came with the counts, which must still cover all of them."""
    if lengths is None:
        return None
    table = aligned_lengths(lengths, labels.genes, labels.columns)
    is_lost = table.isna().to_numpy()
    if is_lost.any():
        is_whole = is_lost.all(axis=0).any()
        names = labels.columns[is_lost.all(axis=0)] if is_whole else labels.genes[is_lost.any(axis=1)]
        raise InputError(
            "The counts were read with transcript lengths, and after the changes to the table there are none "
            f"for {counted(len(names), 'sample' if is_whole else 'gene')}: {listed(names)}. Read all the "
            "files in one call, and add up replicates with pseudobulk; or give lengths, or lengths=False."
        )
    return _checked(_numbers(table, "lengths"), labels, "lengths")


def offset_factors(offset: np.ndarray | None) -> np.ndarray | int:
    """Turn an offset into a row of factors around 1, which keeps normalized counts on the counts' scale."""
    if offset is None:
        return 1
    if np.ptp(offset) > WIDEST_OFFSET:
        raise InputError(
            f"The formula's offset runs from {offset.min():g} to {offset.max():g}, and is added to the "
            "natural log of the mean. Give the log of a size, as in offset(log(depth))."
        )
    return np.exp(offset - offset.mean())[None]


def given_factors(given: Any, labels: Labels, argument: str = "size_factors") -> np.ndarray:
    """Return one row for a value by sample, or a row for each gene."""
    if isinstance(given, Mapping):
        given = pd.Series(given)
    if not hasattr(given, "ndim"):
        given = _numbers(given, argument)
    if given.ndim == 2:
        return by_gene_and_sample(given, labels, argument)
    if isinstance(given, pd.Series):
        given = join_rows(given.to_frame(), labels.columns, what=argument, unit="sample").iloc[:, 0]
    values = _numbers(given, argument)
    if values.shape != labels.columns.shape:
        raise InputError(
            f"{argument} has {counted(values.size, 'value')} for {counted(len(labels.columns), 'sample')}. "
            "Give one per sample, or a matrix shaped like the counts."
        )
    return _checked(values[None], labels, argument)


def by_gene_and_sample(given: Any, labels: Labels, argument: str) -> np.ndarray:
    if isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex):
        if not labels.columns.isin(given.columns).any() and labels.columns.isin(given.index).any():
            given = given.T
        given = given.iloc[
            line_up(given.index, labels.genes, argument, "gene"),
            line_up(given.columns, labels.columns, argument, "sample"),
        ]
        return _checked(_numbers(given, argument), labels, argument)
    values = _numbers(given, argument)
    shape = (len(labels.genes), len(labels.columns))[:: 1 if labels.genes_in_rows else -1]
    if values.shape != shape:
        raise InputError(
            f"{argument} has shape {values.shape}, and the counts {shape}. "
            "Give a matrix shaped like the counts, or a DataFrame with their names."
        )
    return _checked(values if labels.genes_in_rows else values.T, labels, argument)


def positive_by_gene(given: Any, labels: Labels, argument: str) -> np.ndarray:
    """Return a value for each gene, from a Series by name or a sequence in order."""
    if isinstance(given, pd.Series):
        given = given.iloc[line_up(given.index, labels.genes, argument, "gene")]
    values = _numbers(given, argument)
    if values.shape != labels.genes.shape:
        raise InputError(
            f"{argument} has {values.size:,} values for {len(labels.genes):,} genes. Give one each."
        )
    if not (values > 0).all():
        raise InputError(
            f"{argument} is missing or not above 0 for {listed(labels.genes[~(values > 0)])}. Fill it in."
        )
    return values


def _numbers(given: Any, argument: str) -> np.ndarray:
    try:
        return np.array(given.toarray() if is_sparse(given) else given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{argument} must hold only numbers: {error}.") from None


def _checked(values: np.ndarray, labels: Labels, argument: str) -> np.ndarray:
    may_be_zero = argument == "weights"
    # Beyond these, a normalized count's square leaves the range of floating point.
    valid = (values >= (0 if may_be_zero else 1e-100)) & (values < 1e100)
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        gene = f" and gene {str(labels.genes[row])!r}" if len(values) > 1 else ""
        raise InputError(
            f"{argument} has {values[row, column]:g} for sample {str(labels.columns[column])!r}{gene}. "
            f"Give finite values {'from 0 up' if may_be_zero else 'above 0'}."
        )
    return np.ascontiguousarray(values)
