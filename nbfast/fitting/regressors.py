"""A table of numeric and categorical regressors by cell, as the sparse kernels read it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, listed
from nbfast.design.encoding import Encoding
from nbfast.design.rank import cholesky
from nbfast.fitting.layout import Layout, lay_out

PAD = 8  # The kernels read this many cells at a time.


@dataclass(frozen=True, eq=False)
class Regressors:
    """The cells of a table under an encoding. A cell's design row is (1, z) @ loadings[stratum]."""

    z: np.ndarray  # a row for each numeric regressor, padded to a multiple of PAD cells
    stratum: np.ndarray  # each cell's combination of levels
    loadings: np.ndarray  # strata × terms × coefficients
    offset: np.ndarray  # a fixed coefficient for each term
    layout: Layout

    @property
    def shared_strata(self) -> np.ndarray:
        """For each `PAD` cells, their stratum if they have one in common, else -1."""
        if self.layout.n_strata == 1:
            return np.zeros(self.z.shape[1] // PAD, np.int32)
        groups = np.pad(self.stratum, (0, -len(self.stratum) % PAD), "edge").reshape(-1, PAD)
        return np.where((groups == groups[:, :1]).all(axis=1), groups[:, 0], -1).astype(np.int32)

    def cells(self, first: int, n_cells: int) -> Regressors:
        cells = slice(first, first + n_cells)
        return replace(self, z=padded(self.z[:, cells]), stratum=self.stratum[cells])

    def terms(self, beta: np.ndarray) -> np.ndarray:
        """Each gene's linear predictor as strata × terms × genes."""
        from scipy.sparse import csr_array

        layout = self.layout
        start, index, value = layout.predictors
        terms = csr_array((value, index, start), shape=(len(start) - 1, layout.n_coefficients)) @ beta.T
        return terms.reshape(layout.n_strata, layout.n_terms, -1) + self.offset[:, None]

    def without_levels(self, cells: slice | np.ndarray = slice(None)) -> Regressors:
        """Put some cells in one stratum, whose coefficients are its terms."""
        z, loadings = self.z[:, : len(self.stratum)][:, cells], np.eye(len(self.offset))[None]
        return Regressors(
            padded(z), np.zeros(z.shape[1], np.int32), loadings, 0 * self.offset, _of_terms(len(self.offset))
        )

    def with_fixed(self, column: int, coefficient: float) -> Regressors:
        """Turn a numeric regressor's column into an offset."""
        loadings = np.delete(self.loadings, column, axis=2)
        offset = coefficient * self.loadings[0, :, column]
        return replace(self, loadings=loadings, offset=offset, layout=_lay_out(loadings))


def encode(table: pd.DataFrame, encoding: Encoding) -> Regressors:
    """Code a table that has the encoding's columns."""
    codes = {name: encoding.codes(name, table) for name in encoding.factors}
    stratum, examples = np.zeros(len(table), np.intp), np.zeros(1, np.intp)
    for name, column in codes.items():
        combined = stratum * len(encoding.factors[name]) + column
        _, examples, stratum = np.unique(combined, return_index=True, return_inverse=True)
    loadings = encoding.loadings({name: column[examples] for name, column in codes.items()}, len(examples))
    z = padded(encoding.z(table))
    return Regressors(z, stratum.astype(np.int32), loadings, np.zeros(len(z) + 1), _lay_out(loadings))


def check_rank(regressors: Regressors, names: list[str]) -> None:
    """Refuse a design in which a coefficient cannot be told from the earlier ones."""
    stratum, loadings = regressors.stratum, regressors.loadings
    terms = [np.ones(len(stratum)), *regressors.z[:, : len(stratum)]]
    moments = np.array([[np.bincount(stratum, a * b) for a in terms] for b in terms]).transpose(2, 0, 1)
    gram = loadings.reshape(-1, len(names)).T @ (moments @ loadings).reshape(-1, len(names))
    dependent = np.flatnonzero(cholesky(gram)[1])
    if len(dependent):
        raise InputError(
            f"The regressors cannot be fitted: {listed(names[k] for k in dependent)} is constant, or follows "
            "from the other columns. Drop that regressor, or merge levels or batches that have too few cells."
        )


@cache
def _of_terms(n_terms: int) -> Layout:
    """Every piece of a large file asks for this one."""
    return _lay_out(np.eye(n_terms)[None])


def _lay_out(loadings: np.ndarray) -> Layout:
    places = np.nonzero(loadings)
    return lay_out(loadings.shape, places, loadings[places])


def padded(z: np.ndarray) -> np.ndarray:
    wider = np.zeros((len(z), z.shape[1] + -z.shape[1] % PAD))
    wider[:, : z.shape[1]] = z
    return wider
