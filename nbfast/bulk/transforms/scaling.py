"""Counts on comparable scales: normalized, per million, and per kilobase and million."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from nbfast.bulk.experiment import Experiment
from nbfast.bulk.given import positive_by_gene
from nbfast.bulk.normalization import choose_reference, sample_sizes, sample_totals, unit_geometric_mean
from nbfast.core.errors import InputError, check_flags
from nbfast.core.runner import Runner
from nbfast.data.labels import find_names


def normalized_counts(experiment: Experiment, genes: Any, runner: Runner) -> pd.DataFrame:
    if genes is not None:
        rows = find_names(experiment.labels.genes, genes, "genes")
        rising, places = np.unique(rows, return_inverse=True)
        block = experiment.data.block(rising)
        return experiment.labels.frame((block.counts / block.factors)[places], experiment.labels.genes[rows])
    return experiment.labels.frame(experiment.divided(experiment.data.factors, runner))


def fpm(experiment: Experiment, robust: bool, runner: Runner) -> pd.DataFrame:
    millions = _library_sizes(experiment, robust, runner)[None] / 1e6
    return experiment.labels.frame(experiment.divided(millions, runner))


def fpkm(experiment: Experiment, lengths: Any, robust: bool, runner: Runner) -> pd.DataFrame:
    if lengths is None and experiment.lengths is None and experiment.annotations is not None:
        lengths = experiment.annotations.get("Length")
    if lengths is not None:
        bases = positive_by_gene(lengths, experiment.labels, "lengths")[:, None]
    elif experiment.lengths is not None:
        bases = experiment.lengths
    else:
        raise InputError("FPKM needs each gene's length in bases. Pass a Series as lengths.")
    sizes = _library_sizes(experiment, robust, runner)
    if robust and experiment.lengths is not None:
        # Dividing the result by its own size factors cancels each sample's total but for their mean.
        factors = _ratio_factors(experiment, np.broadcast_to(bases, experiment.data.shape), runner)
        sizes = factors * sizes / unit_geometric_mean(sizes[None])[0]
    values = experiment.divided(sizes[None] / 1e9, runner)
    values /= bases
    return experiment.labels.frame(values)


def _library_sizes(experiment: Experiment, robust: bool, runner: Runner) -> np.ndarray:
    check_flags(robust=robust)
    totals, factors = sample_totals(experiment.data.counts), experiment.data.factors
    if not robust or experiment.lengths is not None:
        return np.maximum(totals, 1)
    by_sample = factors[0] if len(factors) == 1 else _ratio_factors(experiment, None, runner)
    return by_sample * np.exp(np.log(totals[totals > 0]).mean())


def _ratio_factors(experiment: Experiment, lengths: np.ndarray | None, runner: Runner) -> np.ndarray:
    counts = experiment.data.counts
    reference = choose_reference(counts, experiment.detected, "ratio", None, lengths, runner)
    return sample_sizes(counts, reference, lengths, experiment.labels, runner)
