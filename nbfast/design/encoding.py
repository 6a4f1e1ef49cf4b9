"""A design for cells, which is never formed: the coding of its terms, and the scale of its numbers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, counted, listed
from nbfast.design.columns import Sheet, levels_and_codes
from nbfast.design.formula import sum_of
from nbfast.design.rank import cholesky
from nbfast.design.terms import code_terms, coefficient_names, fill_matrix
from nbfast.design.variables import Covariate, Factor, Variable

MAX_COEFFICIENTS = 1000
MAX_LOADINGS = 50_000_000  # strata × terms × coefficients, which is 400 MB
LARGEST_NUMBER = 1e100  # Its square is still finite.


@dataclass(eq=False)
class Encoding:
    """The sum of some columns, coded as for samples. Each level of a `batch` has its own coefficients.

    `levels` has each column's levels, or None if it is numeric. The numeric ones are mean + scale @ z, with z
    uncorrelated and of unit variance. `intercepts` and `contrasts` mark the coefficients that are a batch's
    intercept, and that set a level against the first.
    """

    levels: Mapping[str, tuple[str, ...] | None]
    batch: str | None
    mean: np.ndarray
    scale: np.ndarray

    def __post_init__(self) -> None:
        self.numeric = [name for name, levels in self.levels.items() if levels is None]
        self.factors = {name: levels for name, levels in self.levels.items() if levels is not None}
        variables: dict[str, Variable] = {name: Covariate(name, np.empty((0, 1))) for name in self.numeric}
        variables |= {name: Factor(name, levels, np.empty(0)) for name, levels in self.factors.items()}
        widths = {name: 1 if levels is None else len(levels) - 1 for name, levels in self.levels.items()}
        n_batches = 1 + (widths.pop(self.batch) if self.batch else 0)
        if n_batches * (1 + sum(widths.values())) > MAX_COEFFICIENTS:
            name = max(self.levels, key=lambda name: len(self.levels[name] or ()))
            raise InputError(
                f"The regressors need more than {MAX_COEFFICIENTS:,} coefficients, which is the limit; "
                f"{name!r} has {counted(len(self.levels[name] or ()), 'level')}. Drop it, or convert it if "
                "it is a number."
            )
        self.terms = code_terms(sum_of(widths), variables)
        prefixes = [f"{self.batch}_{level}:" for level in self.factors[self.batch]] if self.batch else [""]
        self.names = [prefix + name for prefix, name in product(prefixes, coefficient_names(self.terms))]
        self.intercepts = np.arange(len(self.names)) % self.terms[-1].stop == 0
        self.contrasts = np.array([bool(t.factors) for t in self.terms for _ in range(t.width)] * n_batches)

    @classmethod
    def of(cls, table: pd.DataFrame, batch: str | None = None) -> Encoding:
        """Decide from its type how each column is coded. The order of the rows does not matter."""
        sheet = Sheet(table, "cell")
        numeric = [name for name in table if table[name].dtype.kind in "iuf" and name != batch]
        levels = {
            name: None if name in numeric else levels_and_codes(sheet.filled(name, keeps_text=True), str)[0]
            for name in table
        }
        numbers = _numbers(table, numeric)
        numbers = numbers[:, np.lexsort(numbers)] if numeric else numbers
        mean = numbers.mean(axis=1)
        numbers -= mean[:, None]
        return cls(levels, batch, mean, cholesky(np.einsum("an,bn->ab", numbers, numbers) / len(table))[0])

    def codes(self, name: str, table: pd.DataFrame) -> np.ndarray:
        """Number each cell's level of a factor."""
        column = Sheet(table, "cell").filled(name) if table[name].hasnans else table[name]
        found, codes = levels_and_codes(column, str)
        places = pd.Index(self.factors[name]).get_indexer(found)
        if (places < 0).any():
            raise InputError(
                f"The regressor {name!r} has levels that the model was not fitted to: "
                f"{listed(np.array(found)[places < 0])}. It knows {listed(self.factors[name])}. Fit these "
                "cells too."
            )
        return places[codes]

    def z(self, table: pd.DataFrame) -> np.ndarray:
        return self.whiten(_numbers(table, self.numeric))

    def whiten(self, numbers: np.ndarray) -> np.ndarray:
        """Turn rows of numeric regressors into z. A cell's bits do not depend on its place."""
        z = numbers - self.mean[:, None]
        for k, row in enumerate(z):
            for earlier in range(k):
                row -= self.scale[k, earlier] * z[earlier]
            row /= self.scale[k, k]
        return z

    def loadings(self, codes: Mapping[str, np.ndarray], n_strata: int) -> np.ndarray:
        """Give strata × terms × coefficients, such that a cell's design row is (1, z) @ its stratum's."""
        if n_strata * (len(self.numeric) + 1) * len(self.names) > MAX_LOADINGS:
            raise InputError(
                f"The factors {listed(codes)} occur in {n_strata:,} combinations, too many for "
                f"{len(self.names):,} coefficients. Use fewer factors or levels."
            )

        def rows(numbers: np.ndarray) -> np.ndarray:
            values = {name: np.full((1, 1), x) for name, x in zip(self.numeric, numbers, strict=True)}
            return fill_matrix(self.terms, n_strata, {**codes, **values})

        at_zero = rows(0 * self.mean)
        shared = np.stack([rows(self.mean), *(rows(slopes) - at_zero for slopes in self.scale.T)], axis=1)
        loadings = np.zeros((*shared.shape[:2], self.intercepts.sum(), shared.shape[2]))
        loadings[np.arange(n_strata), :, codes[self.batch] if self.batch else 0] = shared
        return loadings.reshape(*shared.shape[:2], -1)


def _numbers(table: pd.DataFrame, names: list[str]) -> np.ndarray:
    numbers = np.array([Sheet(table, "cell").numbers(name) for name in names]).reshape(len(names), len(table))
    for name in np.array(names)[np.abs(numbers).max(axis=1) > LARGEST_NUMBER]:
        raise InputError(f"The regressor {str(name)!r} has values above {LARGEST_NUMBER:g}. Rescale it.")
    return numbers
