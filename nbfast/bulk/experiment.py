"""Bring a user's counts, sample sheet, size factors and weights together, checked and in one order."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nbfast.bulk.block import Data
from nbfast.bulk.normalization import METHODS, count_detected, estimate_factors
from nbfast.core.counts import Counts, Labels
from nbfast.core.errors import InputError, check_choice, counted, listed
from nbfast.core.join import join_rows
from nbfast.core.matrix import Compressed, is_sparse, to_compressed, to_dense
from nbfast.core.resources import check_dense_size
from nbfast.core.runner import Runner, split_evenly
from nbfast.io.inputs import open_counts, open_table

MAX_SAMPLES = 1_000_000  # A thread's working memory is 320 bytes a sample.
VALUES_PER_PIECE = 100_000  # Element-wise results are made in pieces that stay in the cache.


@dataclass(frozen=True, eq=False)
class Experiment:
    """Checked bulk counts, with how their size factors came about."""

    data: Data
    _labels: Labels
    samples: pd.DataFrame
    detected: np.ndarray
    factor_method: str
    controls: np.ndarray | None = None
    lengths: np.ndarray | None = None
    annotations: pd.DataFrame | None = None

    @property
    def labels(self) -> Labels:
        return _detached(self._labels)

    def size_factors(self) -> pd.Series | pd.DataFrame:
        if len(self.data.factors) == 1:
            return pd.Series(self.data.factors[0], self.labels.columns, name="size_factor", copy=True)
        return self.labels.frame(self.data.factors.copy())

    def new_matrix(self) -> np.ndarray:
        check_dense_size(self.data.shape, 8, "Use fewer genes or samples.")
        return np.zeros(self.data.shape)

    def divided(
        self, divisors: np.ndarray, runner: Runner, then: Callable[[np.ndarray], object] | None = None
    ) -> np.ndarray:
        """Divide the counts by one row of divisors or a row for each gene, `then` change them in place."""
        values, counts = self.new_matrix(), self.data.counts

        def fill(rows: slice, _threads: int) -> None:
            piece = counts[rows].to_scipy().toarray() if isinstance(counts, Compressed) else counts[rows]
            np.divide(piece, divisors if len(divisors) == 1 else divisors[rows], out=values[rows])
            if then is not None:
                then(values[rows])

        runner.run("transforming", fill, split_evenly(len(values), VALUES_PER_PIECE // values.shape[1]))
        return values


def prepare(
    counts: Any,
    samples: Any,
    runner: Runner,
    *,
    size_factors: Any = "ratio",
    control_genes: Any = None,
    lengths: Any = None,
    weights: Any = None,
    layer: str | None = None,
    gene_axis: int | None = None,
) -> Experiment:
    """Read and check everything, and estimate the size factors unless they are given."""
    sheet = open_table(samples, "samples")
    source = open_counts(counts, "sample", sheet, layer, gene_axis)
    labels = _detached(source.labels)
    if len(labels.columns) > MAX_SAMPLES:
        raise InputError(
            f"There are {len(labels.columns):,} samples, and the limit is {MAX_SAMPLES:,}. If they are "
            "cells, sum them with pseudobulk."
        )
    if sheet is not None:
        sheet = join_rows(sheet, labels.columns, what="the sample sheet", unit="sample")
    else:
        sheet = pd.DataFrame(index=labels.columns) if source.table is None else source.table
    values = own_copy(source, runner.threads)
    detected = count_detected(values)
    if not detected.any():
        raise InputError("Every count is 0. Check the table that was given.")

    controls = None if control_genes is None else labels.find_genes(control_genes, "control_genes")
    if isinstance(size_factors, str):
        check_choice("size_factors", size_factors, METHODS)
        lengths = source.lengths if lengths is None else lengths
        lengths = None if lengths is None else by_gene_and_sample(lengths, labels, "lengths")
        factors, method = estimate_factors(values, detected, size_factors, controls, lengths, labels, runner)
    elif controls is not None or lengths is not None:
        raise InputError(
            "Size factors that are given are used as they are. Leave out control_genes and lengths."
        )
    else:
        factors, method = given_factors(size_factors, labels), "given"
    if weights is not None:
        weights = np.broadcast_to(given_factors(weights, labels, "weights"), values.shape)
    data = Data(values, factors, weights)
    return Experiment(data, labels, sheet.copy(), detected, method, controls, lengths, _annotations(source))


def own_copy(source: Counts, threads: int) -> np.ndarray | Compressed:
    """Check and copy counts. Sparse ones stay sparse."""
    with source.naming_faults():
        return (to_compressed if is_sparse(source.values) else to_dense)(source.values, threads=threads)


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
            _places(given.index, labels.genes, argument, "gene"),
            _places(given.columns, labels.columns, argument, "sample"),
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
        given = given.iloc[_places(given.index, labels.genes, argument, "gene")]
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


def _detached(labels: Labels) -> Labels:
    """An index can be renamed in place, so a fit shares none with the user's tables."""
    return replace(labels, genes=labels.genes.view(), columns=labels.columns.view())


def _places(found: pd.Index, wanted: pd.Index, argument: str, unit: str) -> np.ndarray:
    if found.equals(wanted) or (isinstance(wanted, pd.RangeIndex) and len(found) == len(wanted)):
        return np.arange(len(wanted))
    missing = wanted[~wanted.isin(found.drop_duplicates(keep=False))]
    if len(missing):
        raise InputError(
            f"{argument} has no single entry for {counted(len(missing), unit)} of the counts: "
            f"{listed(missing)}. Give {argument} with the same names as the counts."
        )
    return found.get_indexer_for(wanted)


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


def _annotations(source: Counts) -> pd.DataFrame | None:
    annotations, genes = source.annotations, source.labels.genes
    if annotations is None:
        return None
    if annotations.index.equals(genes):
        return annotations.copy()
    return annotations[~annotations.index.duplicated()].reindex(genes)
