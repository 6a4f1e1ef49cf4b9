"""Fit again, with another design or fewer samples."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nbfast.bulk.experiment import Experiment
from nbfast.bulk.fit_state import FitState
from nbfast.bulk.given import offset_factors
from nbfast.bulk.normalization import count_detected, estimate_factors
from nbfast.bulk.steps import fit_experiment
from nbfast.core.errors import InputError
from nbfast.core.runner import Runner
from nbfast.data.compressed import Compressed
from nbfast.data.counts import Counts
from nbfast.data.join import join_sheet
from nbfast.data.labels import find_names
from nbfast.design.build import Reference, columns_used, design_offset, reference_levels
from nbfast.design.columns import Sheet
from nbfast.design.formula import parse_formula
from nbfast.fitting.block import BulkCounts


def refitted(
    fit: FitState, design: Any, reduced: Any, reference: Reference, samples: Any, runner: Runner
) -> FitState:
    old, used = fit.experiment.samples, columns_used(design, reduced, fit.design.formula)
    if isinstance(samples, pd.DataFrame):
        sheet, kept = join_sheet(samples.copy(), old.index, used)
    else:
        wanted = old.index if samples is None else samples
        kept = np.unique(find_names(old.index, wanted, "samples", "sample"))
        sheet = old.iloc[kept]
    if not len(kept):
        raise InputError("samples keeps no sample. Give the ids of those to keep.")
    if design is None:
        design = fit.design.for_samples(kept)
        reduced = fit.reduced.for_samples(kept) if reduced is None and fit.reduced else reduced
    levels: dict[str, object] = {}
    for name in (v.name for v in parse_formula(design).variables) if isinstance(design, str) else ():
        # A factor that is unchanged keeps its reference level, or takes the next that is left.
        factor = fit.design.factors.get(name)
        if factor and Sheet(old).column(name).iloc[kept].equals(Sheet(sheet).column(name)):
            levels[name] = factor.levels[factor.codes[kept].min()]
    offsets = design_offset(fit.design.formula, old), design_offset(design, sheet)
    experiment = _of_samples(replace(fit.experiment, samples=sheet), kept, *offsets, runner)
    levels |= reference_levels(reference)
    return fit_experiment(experiment, design, reduced, levels, fit.settings, runner)


def _of_samples(
    whole: Experiment, kept: np.ndarray, old_offset: Any, offset: Any, runner: Runner
) -> Experiment:
    data, method = whole.data, whole.estimator
    if (offset is None) != (old_offset is None):
        raise InputError("An offset is part of the size factors, so refit cannot add or drop it. Use deseq.")
    if len(kept) == data.shape[1] and np.array_equal(offset, old_offset):
        return whole
    source = Counts(data.counts, whole.labels).of_columns(kept)
    counts = source.values if isinstance(data.counts, Compressed) else source.for_bulk()
    weights, lengths = (x if x is None else x.take(kept, 1) for x in (data.weights, whole.lengths))
    detected, labels = count_detected(counts), source.labels
    if method is None:
        factors = (data.factors / offset_factors(old_offset)).take(kept, 1)
    else:
        factors, _ = estimate_factors(counts, detected, method, whole.controls, lengths, labels, runner)
    data = BulkCounts(counts, factors * offset_factors(offset), weights, min_mu=data.min_mu)
    return replace(whole, data=data, _labels=labels, detected=detected, lengths=lengths)
