"""A median for the paths where `np.median`'s second partition and NaN check would show."""

from __future__ import annotations

import numpy as np


def median(values: np.ndarray) -> float:
    """The median of a vector that is not empty and has no NaN."""
    half = len(values) // 2
    parted = np.partition(values, half)
    return float(parted[half] if len(values) % 2 else (parted[:half].max() + parted[half]) / 2)
