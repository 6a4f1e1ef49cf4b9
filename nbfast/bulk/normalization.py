"""Size factors by the median of ratios (Anders and Huber 2010), and its variants."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nbfast._kernels import matrices
from nbfast.core.errors import InputError, counted, listed, log
from nbfast.core.runner import Runner, split_evenly
from nbfast.data.compressed import Compressed
from nbfast.data.labels import Labels
from nbfast.data.totals import totals_of
from nbfast.fitting.block import dense_rows

VALUES_PER_PIECE = 500_000


@dataclass(frozen=True, eq=False)
class Reference:
    """The genes that samples are measured against, and the log of each one's typical count."""

    rows: np.ndarray
    log_means: np.ndarray
    method: str


def count_detected(counts: np.ndarray | Compressed) -> np.ndarray:
    """For each gene, the number of samples with a count."""
    if isinstance(counts, Compressed):
        return np.diff(counts.indptr)
    if counts.dtype != np.int32:
        return np.count_nonzero(counts, axis=1)
    detected = np.empty(len(counts), np.int32)
    matrices.count_nonzeros(counts, detected)
    return detected


def sample_totals(counts: np.ndarray | Compressed) -> np.ndarray:
    if isinstance(counts, Compressed):
        return totals_of(counts).cell_umis.astype(np.float64)
    return counts.sum(axis=0, dtype=np.float64)


def choose_reference(
    counts: np.ndarray | Compressed,
    detected: np.ndarray,
    method: str,
    controls: np.ndarray | None,
    lengths: np.ndarray | None,
    runner: Runner,
) -> Reference:
    """Take the geometric means of the genes that the method can use."""
    allowed = np.ones(len(detected), bool)
    if controls is not None:
        allowed = np.bincount(controls, minlength=len(detected)) > 0
    rows = np.flatnonzero(allowed & (detected == counts.shape[1]))
    if method != "ratio" or not len(rows):
        rows, method = np.flatnonzero(allowed & (detected > 0)), "poscounts" if method == "ratio" else method
    if not len(rows):
        raise InputError("The control genes have no counts in any sample. Choose genes that are expressed.")
    if method == "total":
        return Reference(rows, np.zeros(len(rows)), method)
    pieces = [rows[piece] for piece in split_evenly(len(rows), VALUES_PER_PIECE // counts.shape[1])]
    log_means = np.concatenate(list(runner.map("gene means", _log_means, pieces, len(pieces), counts)))
    if lengths is not None and method == "ratio":
        log_means -= np.log(lengths[rows]).mean(axis=1)
    return Reference(rows, log_means, method)


def _log_means(rows: np.ndarray, counts: np.ndarray | Compressed, _threads: int) -> np.ndarray:
    # A zero adds nothing to the sum, and still counts in the divisor.
    logs = np.log(np.maximum(dense_rows(counts, rows), 1))
    return np.einsum("gs->g", logs) / counts.shape[1]


def sample_sizes(
    counts: np.ndarray | Compressed,
    reference: Reference,
    lengths: np.ndarray | None,
    labels: Labels,
    runner: Runner,
) -> np.ndarray:
    """For each sample, the median ratio of its positive counts to the reference, or else their total."""
    if reference.method == "total" and lengths is None and isinstance(counts, Compressed):
        ratios = sample_totals(
            counts
            if len(counts.data) == np.diff(counts.indptr)[reference.rows].sum()
            else counts[reference.rows]
        )
        ratios[ratios == 0] = np.nan
    else:
        by_sample = counts.transposed() if isinstance(counts, Compressed) else counts
        pieces = split_evenly(counts.shape[1], max(VALUES_PER_PIECE // len(reference.rows), 16))
        shared = by_sample, reference.rows, np.exp(-reference.log_means), lengths, reference.method == "total"
        ratios = np.concatenate(list(runner.map("size factors", _sizes, pieces, len(pieces), *shared)))
    empty = labels.columns[np.isnan(ratios)]
    if len(empty):
        where = (
            ""
            if len(reference.rows) == np.count_nonzero(count_detected(counts))
            else " in the reference genes"
        )
        raise InputError(
            f"There are no counts{where} in {counted(len(empty), 'sample')}: {listed(empty)}. "
            f"Remove {'it' if len(empty) == 1 else 'them'}."
        )
    return ratios


def _sizes(
    samples: slice,
    counts: np.ndarray | Compressed,
    rows: np.ndarray,
    inverse_means: np.ndarray,
    lengths: np.ndarray | None,
    is_total: bool,
    _threads: int,
) -> np.ndarray:
    if isinstance(counts, Compressed):
        values = counts[samples].to_scipy()[:, rows].toarray()
    else:
        values = counts[:, samples][rows].T
    ratios = np.multiply(values, inverse_means, order="C")
    if lengths is not None:
        ratios /= lengths[rows, samples].T
    if is_total:
        return np.where(ratios.any(axis=1), ratios.sum(axis=1), np.nan)
    medians = np.full(len(ratios), np.nan)
    for sample, row in enumerate(ratios):
        positive = row if row.min() > 0 else row[row > 0]
        if len(positive):
            half = len(positive) // 2
            positive.partition(half)
            # The median is of logarithms, so two middle values give their geometric mean.
            below = positive[half] if len(positive) % 2 else positive[:half].max()
            medians[sample] = np.sqrt(below * positive[half])
    return medians


def estimate_factors(
    counts: np.ndarray | Compressed,
    detected: np.ndarray,
    method: str,
    controls: np.ndarray | None,
    lengths: np.ndarray | None,
    labels: Labels,
    runner: Runner,
) -> tuple[np.ndarray, str]:
    """Return one row of size factors, or one per gene with lengths, and the method that gave them."""
    if lengths is not None:
        lengths = unit_geometric_mean(lengths)
    reference = choose_reference(counts, detected, method, controls, lengths, runner)
    factors = sample_sizes(counts, reference, lengths, labels, runner)[None]
    if reference.method != method:
        log.warning("Every gene has a zero in some sample, so size factors use the method 'poscounts'.")
    if lengths is not None:
        return unit_geometric_mean(lengths * factors), f"{reference.method}, with transcript lengths"
    return factors if reference.method == "ratio" else unit_geometric_mean(factors), reference.method


def unit_geometric_mean(rows: np.ndarray) -> np.ndarray:
    return rows / np.exp(np.log(rows).mean(axis=1, keepdims=True))
