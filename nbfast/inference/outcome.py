"""What every test returns."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Outcome(NamedTuple):
    """A statistic and a p-value for each gene, and the words in which tables and reports tell of them."""

    stat: np.ndarray
    pvalue: np.ndarray
    name: str  # such as "Wald"
    comparison: str
    null: str
    method: str  # completes "Each gene was given ..."
    has_direction: bool  # whether a call says up or down
    thresholds: tuple[float, ...] = ()  # the fold changes at the edges of the null, other than 0
    is_robust: bool = False  # whether it holds despite outlying counts, which then need no cutoff
