"""Bring a user's counts, sample sheet, size factors and weights together, checked and in one order."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, get_args

import numpy as np
import pandas as pd

from nbfast.bulk.given import (
    by_gene_and_sample,
    given_factors,
    of_genes,
    of_samples,
    offset_factors,
    read_lengths,
)
from nbfast.bulk.normalization import count_detected, estimate_factors, sample_totals
from nbfast.bulk.selection import counted_genes, with_sheet
from nbfast.core.arguments import FactorMethod
from nbfast.core.errors import InputError, check_choice, either, log, named
from nbfast.core.resources import check_dense_size
from nbfast.core.runner import Runner, split_evenly
from nbfast.data.compressed import Compressed
from nbfast.data.counts import N_CELLS, Counts
from nbfast.data.labels import Labels, find_names
from nbfast.design.build import columns_used, design_offset
from nbfast.fitting.block import MIN_MU, BulkCounts

MAX_SAMPLES = 1_000_000  # A thread's working memory is 384 bytes a sample.
VALUES_PER_PIECE = 100_000  # Element-wise results are made in pieces that stay in the cache.
# Plainly cells: so many, with under this share of their counts above 0, and a total under this.
FEWEST_CELLS, MOST_DETECTED, DEEPEST_CELLS = 100, 2 / 3, 100_000
CELL_MIN_MU = 1e-6  # as DESeq2's authors advise for cells


@dataclass(frozen=True, eq=False)
class Experiment:
    """Checked bulk counts, with how their size factors came about."""

    data: BulkCounts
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

    @property
    def estimator(self) -> str | None:
        """The method that estimated the size factors, unless they were given."""
        return next((name for name in get_args(FactorMethod) if self.factor_method.startswith(name)), None)

    def size_factors(self) -> pd.Series | pd.DataFrame:
        if len(self.data.factors) == 1:
            return pd.Series(self.data.factors[0], self.labels.columns, name="size_factor", copy=True)
        return self.labels.frame(self.data.factors.copy())

    def new_matrix(self, value: float = 0) -> np.ndarray:
        check_dense_size(self.data.shape, 8, "Use fewer genes or samples.")
        return np.full(self.data.shape, value) if value else np.zeros(self.data.shape)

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
    source: Counts,
    sheet: pd.DataFrame | None,
    runner: Runner,
    design: Any = None,
    reduced: Any = None,
    *,
    size_factors: Any = None,
    control_genes: Any = None,
    lengths: Any = None,
    weights: Any = None,
    min_mu: float | None = None,
    exclude: Iterable[str] = (),
    min_count: float | None = None,
    min_samples: int | None = None,
) -> Experiment:
    """Check everything, and estimate the size factors unless they are given.

    The designs say which of the sheet's columns matter, and may have an offset.
    """
    if len(source.labels.columns) > MAX_SAMPLES:
        raise InputError(
            f"There are {len(source.labels.columns):,} samples, and the limit is {MAX_SAMPLES:,}. If they "
            "are cells, sum them with pseudobulk."
        )
    whole = source.labels
    source, kept = with_sheet(source, sheet, columns_used(design, reduced), exclude)
    sheet = source.obs
    if len(kept) < len(whole.columns):
        size_factors, lengths, weights = (
            of_samples(each, whole, kept) for each in (size_factors, lengths, weights)
        )
    if min_count is not None:
        rows = counted_genes(source, design, min_count, min_samples, runner)
        size_factors, lengths, weights = (
            of_genes(each, source.labels, rows) for each in (size_factors, lengths, weights)
        )
        if control_genes is not None:
            control_genes = np.isin(rows, find_names(source.labels.genes, control_genes, "control_genes"))
        source = source.of_genes(rows)
    elif min_samples is not None:
        raise InputError(
            f"{named('min_samples')} says how many samples need {named('min_count')}. Give that too."
        )
    labels, values = _detached(source.labels), source.for_bulk(runner.threads)
    detected = count_detected(values)
    if not detected.any():
        raise InputError("Every count is 0. Check the table that was given.")

    offset = design_offset(design, sheet)
    is_open = min_mu is None or (size_factors is None and offset is None)
    # Most of a cell's means lie under DESeq2's floor, which would bias every fold change towards depth.
    if as_cells := is_open and are_cells(detected, partial(sample_totals, values), sheet):
        log.warning(
            "The counts are so many, sparse and shallow that they are taken as single cells. Unless given, "
            f"size factors are total counts, and the floor under means is {CELL_MIN_MU:g}. Cells of one "
            "donor are not replicates: to compare donors, sum their cells with pseudobulk, or use mixed."
        )
    if min_mu is None:
        min_mu = CELL_MIN_MU if as_cells else MIN_MU
    if size_factors is None and offset is None:
        size_factors = "total" if as_cells else "ratio"
    controls = None if control_genes is None else find_names(labels.genes, control_genes, "control_genes")
    # A matrix of factors stands in for the lengths that were read, as in DESeq2.
    if lengths is False or (lengths is None and getattr(size_factors, "ndim", 1) == 2):
        lengths = None
    elif lengths is None:
        lengths = read_lengths(source.lengths, labels)
    else:
        lengths = by_gene_and_sample(lengths, labels, "lengths")
    if isinstance(size_factors, str):
        check_choice("size_factors", size_factors, FactorMethod)
        factors, method = estimate_factors(values, detected, size_factors, controls, lengths, labels, runner)
    elif controls is not None or lengths is not None:
        raise InputError(
            "Size factors that are given, or an offset, are used as they are, with no control genes and no "
            f"transcript lengths. {either('Leave out control_genes, and pass', 'Add')} "
            f"{named('lengths', False)}."
        )
    else:
        factors = given_factors(np.ones(len(sheet)) if size_factors is None else size_factors, labels)
        method = "given"
    if offset is not None:
        factors, method = factors * offset_factors(offset), f"{method}, with the formula's offset"
    if weights is not None:
        weights = np.broadcast_to(given_factors(weights, labels, "weights"), values.shape)
    annotations = None if source.annotations is None else source.annotations.copy()
    data = BulkCounts(values, factors, weights, min_mu=min_mu)
    return Experiment(data, labels, sheet.copy(), detected, method, controls, lengths, annotations)


def are_cells(detected: np.ndarray, totals: Callable[[], np.ndarray], sheet: pd.DataFrame) -> bool:
    n_samples = len(sheet)
    return bool(
        n_samples >= FEWEST_CELLS
        and N_CELLS not in sheet  # Sums of a few cells are as sparse and shallow, and are samples.
        and detected.sum(dtype=np.int64) < MOST_DETECTED * np.count_nonzero(detected) * n_samples
        and np.median(totals()) < DEEPEST_CELLS
    )


def _detached(labels: Labels) -> Labels:
    """An index can be renamed in place, so a fit shares none with the user's tables."""
    return replace(labels, genes=labels.genes.view(), columns=labels.columns.view())
