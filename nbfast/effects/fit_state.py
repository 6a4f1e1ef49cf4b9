"""A mixed model's fit as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nbfast.bulk.experiment import Experiment
from nbfast.design.design import Design
from nbfast.design.random_terms import MixedFormula, RandomTerm
from nbfast.effects.priors import Priors
from nbfast.effects.search import Estimates


@dataclass(frozen=True, eq=False)
class Model:
    """The formula, its fixed and random parts, and the sheet that they were read from."""

    formula: MixedFormula
    design: Design
    terms: tuple[RandomTerm, ...]
    samples: pd.DataFrame

    @property
    def group_columns(self) -> set[str]:
        return {*self.design.factors, *(each.name for term in self.terms for each in term.written.groups)}


@dataclass(frozen=True, eq=False)
class MixedState:
    """`estimates` and `priors` have an entry for each gene whose mean is above 0.

    For cells, `experiment` has the sums of each combination of groups. Then `examples` has a cell of each of
    those, and `cell_factors` the cells' size factors.
    """

    model: Model
    experiment: Experiment
    examples: np.ndarray | None
    cell_factors: np.ndarray | None
    base_mean: np.ndarray
    estimates: Estimates
    priors: Priors | None

    def every_gene(self, values: np.ndarray, others: Any = np.nan) -> np.ndarray:
        column = np.full((len(self.base_mean), *values.shape[1:]), others, values.dtype)
        column[self.base_mean > 0] = values
        return column

    def variance_table(self, logs: np.ndarray) -> pd.DataFrame:
        terms, values = self.model.terms, self.every_gene(np.exp(logs))
        columns = {term.name: values[:, k] / term.unit**2 for k, term in enumerate(terms)}
        return pd.DataFrame({"dispersion": values[:, -1]} | columns, self.experiment.labels.genes)
