"""Which genes can be fitted."""

from __future__ import annotations

import numpy as np

from nbfast.bulk.experiment import Experiment
from nbfast.core.errors import InputError, counted, listed, log
from nbfast.core.runner import split_evenly
from nbfast.fitting.block import dense_rows

COX_REID_MIN_WEIGHT = 0.01  # DESeq2's weightThreshold
RANK_TOLERANCE = 1e-13  # of eigenvalues: about the square of R's tolerance for a column's norm
VALUES_PER_PIECE = 2_000_000


def usable_genes(experiment: Experiment, matrix: np.ndarray) -> np.ndarray:
    """Find the rows that have counts, and whose weights leave enough samples for the design."""
    data, rows = experiment.data, np.flatnonzero(experiment.detected)
    pieces = data.pieces(len(rows))
    if not any(_varies(dense_rows(data.counts, part)) for part in (rows[:8], *(rows[p] for p in pieces))):
        raise InputError("Every gene has the same count in all samples. Check the table that was given.")
    if data.weights is None:
        return rows
    weights = data.weights
    usable = np.concatenate(
        [
            _weights_suffice(weights[rows[piece]], dense_rows(data.counts, rows[piece]), matrix)
            for piece in split_evenly(len(rows), VALUES_PER_PIECE // matrix.size)
        ]
    )
    if not usable.any():
        raise InputError(
            "The weights leave no gene enough samples to fit the design. Check for zero weights."
        )
    if not usable.all():
        lost = experiment.labels.genes[rows[~usable]]
        log.warning(f"The weights leave too few samples to fit {counted(len(lost), 'gene')}: {listed(lost)}.")
    return rows[usable]


def _varies(counts: np.ndarray) -> bool:
    return bool((counts != counts[:, :1]).any())


def _weights_suffice(weights: np.ndarray, counts: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    usable = np.einsum("gs,gs->g", weights, counts) > 0
    is_kept = weights > COX_REID_MIN_WEIGHT * weights.max(axis=1, keepdims=True)
    doubtful = np.flatnonzero(usable & ~is_kept.all(axis=1))
    rank, _ = _rank_and_columns(weights[doubtful] > 0, matrix)
    kept_rank, n_kept_columns = _rank_and_columns(is_kept[doubtful], matrix)
    usable[doubtful] = (rank == matrix.shape[1]) & (kept_rank == n_kept_columns)
    return usable


def _rank_and_columns(samples: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each set of samples, the design's rank and the number of its columns that are not all zero."""
    scaled = matrix / np.linalg.norm(matrix, axis=0)
    gram = (scaled.T * samples[:, None, :]) @ scaled
    n_columns = np.count_nonzero(np.diagonal(gram, axis1=1, axis2=2), axis=1)
    return (np.linalg.eigvalsh(gram) > RANK_TOLERANCE).sum(axis=1), n_columns
