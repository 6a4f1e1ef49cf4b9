"""Size factors of cells, for a mixed model."""

from __future__ import annotations

from typing import Any

import numpy as np

from nbfast.bulk.experiment import prepare
from nbfast.bulk.given import given_factors, offset_factors
from nbfast.bulk.normalization import unit_geometric_mean
from nbfast.core.errors import InputError, counted, listed
from nbfast.core.runner import Runner
from nbfast.data.counts import Counts
from nbfast.data.labels import Labels
from nbfast.design.build import design_offset
from nbfast.effects.fit_state import Model
from nbfast.fitting.block import MIN_MU


def cell_factors(
    given: Any, umis: np.ndarray, labels: Labels, model: Model, sums: Counts, stratum: np.ndarray
) -> tuple[np.ndarray, str]:
    """A cell has too few counts for a median of ratios. That sizes the `sums`, and totals share it out."""
    offset = design_offset(model.formula.fixed, model.samples)
    method = "total" if given is None and offset is None else given
    if not isinstance(method, str):
        factors, method = given_factors(np.ones(len(umis)) if given is None else given, labels)[0], "given"
    elif not umis.all():
        empty = labels.columns[umis == 0]
        raise InputError(
            f"There are no counts in {counted(len(empty), 'cell')}: {listed(empty)}. Remove those."
        )
    elif method == "total":
        factors = unit_geometric_mean(umis[None])[0]
    else:
        pooled = prepare(sums, None, Runner(), size_factors=method, min_mu=MIN_MU)
        shares = pooled.data.factors[0] / np.bincount(stratum, umis)
        factors = unit_geometric_mean((umis * shares[stratum])[None])[0]
        method = f"{pooled.factor_method} of each group's sums, shared out by total counts"
    if offset is None:
        return factors, method
    return (factors * offset_factors(offset))[0], f"{method}, with the formula's offset"
