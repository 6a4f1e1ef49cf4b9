"""A mixed design as the kernels read it. The random effects' columns are never formed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from nbfast.data.groups import crossed, first_rows
from nbfast.design.design import Design
from nbfast.design.random_terms import RandomTerm
from nbfast.design.terms import fill_matrix
from nbfast.design.variables import Covariate
from nbfast.fitting.layout import Layout, lay_out
from nbfast.fitting.nodes import REACHES, node_ladder
from nbfast.fitting.regression import Regression
from nbfast.fitting.regressors import Regressors, padded
from nbfast.fitting.strata import Strata

GENTLE_SLOPE = 0.15
NODE_ERROR = 0.06  # See fitting.nodes. Estimates then move by under a hundredth of their standard errors.


def cell_strata(design: Design, terms: Sequence[RandomTerm]) -> np.ndarray:
    """Number the combinations of all the groups."""
    return crossed(*(term.codes for term in terms), *(factor.codes for factor in design.factors.values()))


def for_samples(design: Design, terms: Sequence[RandomTerm]) -> Strata:
    rows = np.column_stack([design.matrix, *(x for t in terms for x in (t.values / t.unit, t.codes))])
    samples, start = Strata.order(rows)
    first = samples[start[:-1]]
    values = np.column_stack([design.matrix[first], *(t.values[first] / t.unit for t in terms)])
    return Strata(samples, start, _lay_out(values[:, None, :], terms, first))


def for_cells(
    design: Design, terms: Sequence[RandomTerm], stratum: np.ndarray, log_size: np.ndarray
) -> Regression:
    """Write each column as a mark of strata times a number by cell, which is one of a few regressors."""
    first = first_rows(stratum)
    ones = {
        name: np.ones((1, v.values.shape[1]))
        for name, v in design.variables.items()
        if isinstance(v, Covariate)
    }
    marks = fill_matrix(
        design.terms, len(first), ones | {name: f.codes[first] for name, f in design.factors.items()}
    )
    numbers = [
        [
            part.variable.values[:, k]
            for part, k in zip(term.parts, row, strict=True)
            if isinstance(part.variable, Covariate)
        ]
        for term in design.terms
        for row in term.choices
    ]
    numbers += [[term.values / term.unit] for term in terms]
    z: list[np.ndarray] = []

    def in_terms(x: np.ndarray) -> dict[int, np.ndarray | float]:
        if np.array_equal(x, x[first][stratum]):
            return {0: x[first]}
        standard = (x - x.mean()) / x.std()
        place = next((k for k, known in enumerate(z) if np.allclose(known, standard, 0, 1e-12)), len(z))
        z[place : place + 1] = [standard]
        return {0: x.mean(), 1 + place: x.std()}

    parts = [in_terms(np.prod(each, axis=0)) if each else {0: 1.0} for each in numbers]
    # An offset is the same function of the regressors in every stratum.
    scale = log_size.std()
    z += [(log_size - log_size.mean()) / scale] if scale else []
    offset = np.zeros(1 + len(z))
    offset[-1], offset[0] = scale, log_size.mean()
    loadings = np.zeros((len(first), 1 + len(z), len(parts)))
    for column, part in enumerate(parts):
        for place, value in part.items():
            loadings[:, place, column] = value
    loadings[:, :, : marks.shape[1]] *= marks[:, None, :]
    points = padded(np.reshape(z, (len(z), len(stratum))))
    regressors = Regressors(
        points, stratum.astype(np.int32), loadings, offset, _lay_out(loadings, terms, first)
    )
    # Most genes follow little but depth, and each is visited many times, so a smaller first set pays.
    gentle = scale + GENTLE_SLOPE
    return Regression(
        regressors,
        node_ladder(regressors, (gentle, *(reach for reach in REACHES if reach > gentle)), NODE_ERROR),
    )


def _lay_out(loadings: np.ndarray, terms: Sequence[RandomTerm], first: np.ndarray) -> Layout:
    """The loadings end with one column for each random term, which stands for that of the stratum's group."""
    stratum, place, column = np.nonzero(loadings)
    values, n_columns = loadings[stratum, place, column], loadings.shape[2] - len(terms)
    for is_own, term in [(column == n_columns + k, term) for k, term in enumerate(terms)]:
        column[is_own] = n_columns + term.codes[first][stratum[is_own]]
        n_columns += term.n_levels
    return lay_out((loadings.shape[0], loadings.shape[1], n_columns), (stratum, place, column), values)
