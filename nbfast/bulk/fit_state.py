"""A bulk fit as plain data. Results, transforms, refits and saving are functions of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nbfast.bulk.dispersion.prior import DispersionPrior
from nbfast.bulk.dispersion.search import is_outlier
from nbfast.bulk.dispersion.trend import Trend
from nbfast.bulk.estimates import Estimates
from nbfast.bulk.experiment import Experiment
from nbfast.bulk.shrinkage.normal_prior import Shrunken
from nbfast.core.arguments import FitType
from nbfast.core.runner import Runner
from nbfast.design.design import Design
from nbfast.fitting.block import BulkCounts
from nbfast.fitting.coefficients import mean_counts
from nbfast.fitting.strata import Basis, Strata


class Settings(NamedTuple):
    """The choices of `deseq` that a refit keeps. `fit_type` is as asked for, before any fall-back."""

    fit_type: FitType
    min_for_replace: float
    beta_prior: bool


@dataclass(frozen=True, eq=False)
class FitState:
    """`estimates` and `shrunken` have an entry for each of `rows`, the genes that were fitted."""

    experiment: Experiment
    design: Design
    reduced: Design | None
    settings: Settings
    trend: Trend
    prior: DispersionPrior
    replaced: BulkCounts  # the counts, with any outliers replaced
    rows: np.ndarray
    estimates: Estimates
    shrunken: Shrunken | None
    basis: Basis
    strata: Strata
    normal_fits: dict[bool, Shrunken] = field(default_factory=dict)  # kept for the next contrast

    def every_gene(self, values: np.ndarray, others: Any = np.nan) -> np.ndarray:
        column = np.full((len(self.experiment.detected), *values.shape[1:]), others, values.dtype)
        column[self.rows] = values
        return column

    def base_means(self) -> np.ndarray:
        """A gene with too little weight to be fitted still has a mean, which counts in the filter."""
        means, experiment = self.every_gene(self.estimates.base_mean, 0), self.experiment
        if len(self.rows) < np.count_nonzero(experiment.detected):
            lost = np.setdiff1d(np.flatnonzero(experiment.detected), self.rows)
            means[lost] = experiment.data.map(Runner(), "means", mean_counts, lost, (), self.strata)
        return means

    def dispersions(self) -> pd.DataFrame:
        estimates = self.estimates
        columns = {"gene_wise": estimates.gene_wise, "trend": estimates.trend, "final": estimates.alpha}
        table = {name: self.every_gene(values) for name, values in columns.items()}
        table["outlier"] = self.every_gene(
            is_outlier(estimates.gene_wise, estimates.trend, self.prior), False
        )
        return pd.DataFrame(table, self.experiment.labels.genes)
