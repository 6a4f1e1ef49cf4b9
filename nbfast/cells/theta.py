"""A theta that the user supplies, lined up with the genes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nbfast.cells.model import CellModel
from nbfast.core.errors import InputError, listed, named


def theta_by_gene(theta: Any, genes: pd.Index) -> np.ndarray:
    """Take a model, values by gene name, values in order, or one number. NaN marks a gene without one."""
    if isinstance(theta, CellModel):
        theta = theta.theta
    elif isinstance(theta, Mapping):
        theta = pd.Series(theta)
    if isinstance(theta, pd.Series) and not theta.index.equals(genes):
        theta = theta[~theta.index.duplicated(keep=False)]
        if not genes.isin(theta.index).any():
            raise InputError(
                f"{named('theta')} is for genes named like {listed(theta.index[:3])}, and the counts have "
                f"{listed(genes[:3])}. Use the same gene ids."
            )
        theta = theta.reindex(genes)
    try:
        values = np.broadcast_to(np.asarray(np.nan if theta is None else theta, np.float64), len(genes))
    except (TypeError, ValueError):
        raise InputError("theta must be a model, a Series by gene, a number, or one for each gene.") from None
    if (values <= 0).any():
        raise InputError(
            f"{named('theta')} is not above 0 for {listed(genes[values <= 0])}. Use infinity for Poisson."
        )
    return values
