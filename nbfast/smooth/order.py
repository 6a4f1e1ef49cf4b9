"""A quick median and a quick stable order."""

from __future__ import annotations

import numpy as np

MAD_TO_SD = 1.4826  # for a normal distribution, as R rounds it


def median(values: np.ndarray) -> float:
    """The median of a vector that is not empty and has no NaN."""
    half = len(values) // 2
    parted = np.partition(values, half)
    return float(parted[half] if len(values) % 2 else (parted[:half].max() + parted[half]) / 2)


def stable_order(values: np.ndarray) -> np.ndarray:
    """The order that sorts a vector without NaN, with ties in their own order."""
    order = np.argsort(values)
    # Ordering the ties afterwards is several times quicker than a stable sort of floats.
    runs = np.cumsum(np.diff(values.take(order), prepend=-np.inf) > 0, dtype=np.int64) * len(values)
    return np.sort(runs + order) - runs
