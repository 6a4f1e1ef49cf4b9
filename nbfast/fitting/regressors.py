"""A table of numeric and categorical regressors by cell, as the sparse kernels read it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, counted, listed
from nbfast.design.factors import as_factor, checked_levels
from nbfast.fitting.layout import Layout, lay_out

PAD = 8  # The kernels read this many cells at a time.
MAX_COEFFICIENTS = 1000
MAX_LOADINGS = 50_000_000  # strata × terms × coefficients, which is 400 MB
# A column is dependent when the earlier ones leave less than this share of its sum of squares.
RANK_TOLERANCE = 1e-12
INTERCEPT = "Intercept"


@dataclass(frozen=True, eq=False)
class Encoding:
    """How a table becomes a design: an intercept, numbers as they are, and factors less their first level.

    Attributes
    ----------
    levels
        For each regressor in order, its levels, or None if it is numeric.
    batch
        The regressor whose levels each get their own copy of all other coefficients.
    centre, scale
        The numeric regressors are centre + scale @ z, with z uncorrelated and of unit variance.
    """

    levels: Mapping[str, tuple[str, ...] | None]
    batch: str | None
    centre: np.ndarray
    scale: np.ndarray

    @property
    def numeric(self) -> list[str]:
        return [name for name, levels in self.levels.items() if levels is None]

    @property
    def factors(self) -> dict[str, tuple[str, ...]]:
        return {name: levels for name, levels in self.levels.items() if levels is not None}

    @property
    def batch_names(self) -> list[str]:
        """The names of one batch's coefficients."""
        names = [INTERCEPT]
        for name, levels in self.levels.items():
            if name != self.batch:
                names += [name] if levels is None else [f"{name}_{x}_vs_{levels[0]}" for x in levels[1:]]
        return names

    @property
    def names(self) -> list[str]:
        if self.batch is None:
            return self.batch_names
        return [
            f"{self.batch}_{level}:{name}" for level in self.factors[self.batch] for name in self.batch_names
        ]

    def codes(self, name: str, table: pd.DataFrame) -> np.ndarray:
        """Number each cell's level of a factor."""
        found, levels = as_factor(table[name]), self.factors[name]
        places = pd.Index(levels).get_indexer(list(map(str, found.categories)))
        if (places < 0).any():
            raise InputError(
                f"The regressor {name!r} has levels that the model was not fitted to: "
                f"{listed(found.categories[places < 0])}. It knows {listed(levels)}. Fit these cells too."
            )
        return places[found.codes]

    @property
    def intercepts(self) -> np.ndarray:
        """Mark each batch's intercept among the coefficients."""
        return np.arange(len(self.names)) % len(self.batch_names) == 0

    @property
    def contrasts(self) -> np.ndarray:
        """Mark the coefficients that set a level against its factor's first."""
        marks = [False]
        for name, levels in self.levels.items():
            if name != self.batch:
                marks += [False] if levels is None else [True] * (len(levels) - 1)
        return np.resize(marks, len(self.names))

    def whiten(self, numbers: np.ndarray) -> np.ndarray:
        """Turn rows of numeric regressors into z. A cell's bits do not depend on its place."""
        z = numbers - self.centre[:, None]
        for k, row in enumerate(z):
            for earlier in range(k):
                row -= self.scale[k, earlier] * z[earlier]
            row /= self.scale[k, k]
        return z


@dataclass(frozen=True, eq=False)
class Regressors:
    """The cells of a table under an encoding.

    Attributes
    ----------
    z
        A row for each numeric regressor, padded to a multiple of `PAD` cells.
    stratum
        Each cell's combination of factor levels.
    loadings
        Strata × terms × coefficients: a cell's design row is (1, z) @ loadings[stratum].
    offset
        A fixed coefficient for each term.
    """

    z: np.ndarray
    stratum: np.ndarray
    loadings: np.ndarray
    offset: np.ndarray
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
        return replace(self, z=_padded(self.z[:, cells]), stratum=self.stratum[cells])

    def with_fixed(self, column: int, coefficient: float) -> Regressors:
        """Turn a numeric regressor's column into an offset."""
        loadings = np.delete(self.loadings, column, axis=2)
        offset = coefficient * self.loadings[0, :, column]
        return replace(self, loadings=loadings, offset=offset, layout=_lay_out(loadings))


def learn_encoding(table: pd.DataFrame, batch: str | None = None) -> Encoding:
    """Decide from its type how each column is coded. The result does not depend on the order of the rows."""
    levels: dict[str, tuple[str, ...] | None] = {}
    for name, column in table.items():
        _check_complete(str(name), column)
        is_number = column.dtype.kind in "iuf" and name != batch
        levels[str(name)] = None if is_number else checked_levels(column, f"The regressor {name!r}")
    numbers = _numbers(table, [name for name, found in levels.items() if found is None])
    if len(numbers):
        numbers = numbers[:, np.lexsort(numbers)]
    centre = numbers.mean(axis=1)
    numbers -= centre[:, None]
    encoding = Encoding(
        levels, batch, centre, cholesky(np.einsum("an,bn->ab", numbers, numbers) / len(table))[0]
    )
    if len(encoding.batch_names) * (len(encoding.factors[batch]) if batch else 1) > MAX_COEFFICIENTS:
        name = max(encoding.factors or levels, key=lambda name: len(levels[name] or ()))
        raise InputError(
            f"The regressors need more than {MAX_COEFFICIENTS:,} coefficients, which is the limit; "
            f"{name!r} has {counted(len(levels[name] or ()), 'level')}. Drop it, or convert it if it "
            "is a number."
        )
    return encoding


def encode(table: pd.DataFrame, encoding: Encoding) -> Regressors:
    """Code a table that has the encoding's columns."""
    for name in encoding.levels:
        _check_complete(name, table[name])
    codes = {name: encoding.codes(name, table) for name in encoding.factors}
    stratum, examples = np.zeros(len(table), np.intp), np.zeros(1, np.intp)
    for name, column in codes.items():
        combined = stratum * len(encoding.factors[name]) + column
        _, examples, stratum = np.unique(combined, return_index=True, return_inverse=True)
    loadings = _loadings(encoding, {name: column[examples] for name, column in codes.items()}, len(examples))
    z = _padded(encoding.whiten(_numbers(table, encoding.numeric)))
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


def cholesky(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the Cholesky factor, with 1 on the diagonal of the dependent columns, and mark those."""
    factor, is_dependent = np.zeros_like(gram), np.zeros(len(gram), bool)
    for k in range(len(gram)):
        left = gram[k:, k] - np.einsum("ij,j->i", factor[k:, :k], factor[k, :k])
        is_dependent[k] = not left[0] > RANK_TOLERANCE * gram[k, k]
        if is_dependent[k]:
            factor[k, k] = 1
        else:
            factor[k:, k] = left / np.sqrt(left[0])
    return factor, is_dependent


def _loadings(encoding: Encoding, codes: Mapping[str, np.ndarray], n_strata: int) -> np.ndarray:
    width, n_terms, strata = len(encoding.batch_names), len(encoding.centre) + 1, np.arange(n_strata)
    if n_strata * n_terms * len(encoding.names) > MAX_LOADINGS:
        raise InputError(
            f"The factors {listed(codes)} occur in {n_strata:,} combinations, too many for "
            f"{len(encoding.names):,} coefficients. Use fewer factors or levels."
        )
    loadings = np.zeros((n_strata, n_terms, len(encoding.names)))
    first = codes[encoding.batch] * width if encoding.batch else np.zeros(n_strata, np.intp)
    loadings[strata, 0, first] = 1
    column, numeric = 1, iter(np.column_stack([encoding.centre, encoding.scale]))
    for name, levels in encoding.levels.items():
        if levels is None:
            loadings[strata, :, first + column] = next(numeric)
            column += 1
        elif name != encoding.batch:
            coded = codes[name] > 0
            loadings[strata[coded], 0, (first + column + codes[name] - 1)[coded]] = 1
            column += len(levels) - 1
    return loadings


def _lay_out(loadings: np.ndarray) -> Layout:
    places = np.nonzero(loadings)
    return lay_out(loadings.shape, places, loadings[places])


def _padded(z: np.ndarray) -> np.ndarray:
    padded = np.zeros((len(z), z.shape[1] + -z.shape[1] % PAD))
    padded[:, : z.shape[1]] = z
    return padded


def _numbers(table: pd.DataFrame, names: list[str]) -> np.ndarray:
    numbers = np.empty((len(names), len(table)))
    for row, name in zip(numbers, names, strict=True):
        if table[name].dtype.kind not in "iuf":
            raise InputError(
                f"The regressor {name!r} was fitted as a number, and is now {table[name].dtype}."
            )
        row[:] = table[name].to_numpy(np.float64)
    return numbers


def _check_complete(name: str, column: pd.Series) -> None:
    is_missing = column.isna().to_numpy()
    if column.dtype.kind == "f" and not is_missing.any():
        is_missing = np.abs(column.to_numpy(np.float64)) > 1e100
    if is_missing.any():
        raise InputError(
            f"The regressor {name!r} is missing or infinite for {counted(int(is_missing.sum()), 'cell')}: "
            f"{listed(column.index[is_missing])}. Fill it in, or remove those cells."
        )
