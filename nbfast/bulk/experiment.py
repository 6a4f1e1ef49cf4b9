"""Bring a user's counts, sample sheet, size factors and weights together, checked and in one order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nbfast.bulk.given import by_gene_and_sample, given_factors, of_samples, offset_factors, read_lengths
from nbfast.bulk.normalization import METHODS, count_detected, estimate_factors, sample_totals
from nbfast.core.errors import InputError, check_choice, log
from nbfast.core.resources import check_dense_size
from nbfast.core.runner import Runner, split_evenly
from nbfast.data.compressed import Compressed, to_bulk
from nbfast.data.counts import N_CELLS, Counts, Labels
from nbfast.data.join import join_sheet
from nbfast.design.build import columns_used, design_offset
from nbfast.fitting.block import MIN_MU, Data
from nbfast.io.inputs import open_counts, open_table

MAX_SAMPLES = 1_000_000  # A thread's working memory is 384 bytes a sample.
VALUES_PER_PIECE = 100_000  # Element-wise results are made in pieces that stay in the cache.
# Plainly cells: so many, with under this share of their counts above 0, and a total under this.
FEWEST_CELLS, MOST_DETECTED, DEEPEST_CELLS = 100, 2 / 3, 100_000
CELL_MIN_MU = 1e-6  # as DESeq2's authors advise for cells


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
    design: Any = None,
    reduced: Any = None,
    *,
    size_factors: Any = None,
    control_genes: Any = None,
    lengths: Any = None,
    weights: Any = None,
    min_mu: float | None = None,
    layer: str | None = None,
    gene_axis: int | None = None,
) -> Experiment:
    """Read and check everything, and estimate the size factors unless they are given.

    The designs say which of the sheet's columns matter, and may have an offset.
    """
    sheet = open_table(samples, "samples")
    source = open_counts(counts, "sample", sheet, layer, gene_axis)
    if len(source.labels.columns) > MAX_SAMPLES:
        raise InputError(
            f"There are {len(source.labels.columns):,} samples, and the limit is {MAX_SAMPLES:,}. If they "
            "are cells, sum them with pseudobulk."
        )
    if sheet is None:
        sheet = pd.DataFrame(index=source.labels.columns) if source.table is None else source.table
    else:
        sheet, kept = join_sheet(sheet, source.labels.columns, columns_used(design, reduced))
        if len(kept) < len(source.labels.columns):
            size_factors, lengths, weights = (
                of_samples(given, source.labels, kept) for given in (size_factors, lengths, weights)
            )
            source = source.of_columns(kept)
    labels, values = _detached(source.labels), own_copy(source, runner.threads)
    detected = count_detected(values)
    if not detected.any():
        raise InputError("Every count is 0. Check the table that was given.")

    offset = design_offset(design, sheet)
    is_open = min_mu is None or (size_factors is None and offset is None)
    are_cells = is_open and _are_cells(values, detected, sheet)
    if min_mu is None:
        min_mu = CELL_MIN_MU if are_cells else MIN_MU
    if size_factors is None and offset is None:
        size_factors = "total" if are_cells else "ratio"
    controls = None if control_genes is None else labels.find_genes(control_genes, "control_genes")
    # A matrix of factors stands in for the lengths that were read, as in DESeq2.
    if lengths is False or (lengths is None and getattr(size_factors, "ndim", 1) == 2):
        lengths = None
    elif lengths is None:
        lengths = read_lengths(source.lengths, labels)
    else:
        lengths = by_gene_and_sample(lengths, labels, "lengths")
    if isinstance(size_factors, str):
        check_choice("size_factors", size_factors, METHODS)
        factors, method = estimate_factors(values, detected, size_factors, controls, lengths, labels, runner)
    elif controls is not None or lengths is not None:
        raise InputError(
            "Size factors that are given, or an offset, are used as they are, with no control genes and no "
            "transcript lengths. Leave out control_genes, and pass lengths=False (--no-lengths)."
        )
    else:
        factors = given_factors(np.ones(len(sheet)) if size_factors is None else size_factors, labels)
        method = "given"
    if offset is not None:
        factors, method = factors * offset_factors(offset), f"{method}, with the formula's offset"
    if weights is not None:
        weights = np.broadcast_to(given_factors(weights, labels, "weights"), values.shape)
    annotations = None if source.annotations is None else source.annotations.copy()
    data = Data(values, factors, weights, min_mu=min_mu)
    return Experiment(data, labels, sheet.copy(), detected, method, controls, lengths, annotations)


def own_copy(source: Counts, threads: int) -> np.ndarray | Compressed:
    """Check and copy counts. Sparse ones stay sparse."""
    with source.naming_faults():
        return to_bulk(source.values, threads)


def _are_cells(counts: np.ndarray | Compressed, detected: np.ndarray, sheet: pd.DataFrame) -> bool:
    """Most of a cell's means lie under DESeq2's floor, which would bias every fold change towards depth."""
    n_samples = counts.shape[1]
    are_cells = bool(
        n_samples >= FEWEST_CELLS
        and N_CELLS not in sheet  # Sums of a few cells are as sparse and shallow, and are samples.
        and detected.sum(dtype=np.int64) < MOST_DETECTED * np.count_nonzero(detected) * n_samples
        and np.median(sample_totals(counts)) < DEEPEST_CELLS
    )
    if are_cells:
        log.warning(
            "The counts are so many, sparse and shallow that they are taken as single cells. Unless given, "
            f"size factors are total counts, and the floor under means is {CELL_MIN_MU:g}. Cells of one "
            "donor are not replicates: to compare donors, sum their cells with pseudobulk."
        )
    return are_cells


def _detached(labels: Labels) -> Labels:
    """An index can be renamed in place, so a fit shares none with the user's tables."""
    return replace(labels, genes=labels.genes.view(), columns=labels.columns.view())
