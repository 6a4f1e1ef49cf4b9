"""The index tables with which the kernels form and factorize X'WX, touching only what is not zero.

Observations fall into strata. Within one, the design row is a fixed linear map of the terms (1, z), with
z the numeric regressors. Bulk samples have no z: a stratum is a set of equal design rows.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nbfast._kernels import kernels
from nbfast.core.errors import InputError

# Multiplications in one sparse X'WX, or in any factorization. The tables then take 300 MB, and a gene 0.1 s.
MAX_PRODUCTS = 25_000_000
DENSE_GAIN, FEWEST_DENSE_STRATA = 6, 16  # So many dense products take as long as a sparse one.
FEWEST_WIDE_COLUMNS, ROWS_PER_COLUMN = 12, 7
# Single precision needs columns that are far from collinear, and whose products cannot overflow.
LEAST_EIGENVALUE, LONGEST_COLUMN = 1e-3, 1e9


class Sparse(NamedTuple):
    """A matrix in compressed rows."""

    start: np.ndarray
    index: np.ndarray  # type: ignore[assignment]
    value: np.ndarray


class Dense(NamedTuple):
    """Design rows padded with zeros. Unless they are too collinear, also less `centre` as pairs of floats."""

    rows: np.ndarray
    paired_rows: np.ndarray | None
    centre: np.ndarray


@dataclass(frozen=True, eq=False)
class Layout:
    """The fields are described in _kernels/linear.pxi."""

    n_coefficients: int
    n_strata: int
    n_terms: int
    predictors: Sparse
    scores: Sparse
    products: Sparse
    order: np.ndarray
    below_start: np.ndarray
    entry_row: np.ndarray
    entry_column: np.ndarray
    update_start: np.ndarray
    updates: np.ndarray
    dense: Dense | None = None

    @property
    def is_wide(self) -> bool:
        """Whether X'WX is most of the work, and varies so smoothly that few are needed."""
        p = self.n_coefficients
        return self.dense is not None and p >= FEWEST_WIDE_COLUMNS and self.n_strata >= ROWS_PER_COLUMN * p

    @property
    def cost(self) -> int:
        """About how many operations one step's linear algebra takes."""
        dense = 0 if self.dense is None else self.n_strata * len(self.entry_row) // DENSE_GAIN
        return len(self.products.index) + dense + len(self.updates) + 4 * len(self.entry_row)


def lay_out_rows(rows: np.ndarray, last: int | None = None) -> Layout:
    """Lay out strata that have a design row each, and no numeric regressors."""
    (n, p), sizes = rows.shape, np.count_nonzero(rows, axis=1)
    n_products = np.sum(sizes * (sizes + 1) // 2)
    is_faster = n >= FEWEST_DENSE_STRATA and DENSE_GAIN * n_products > n * (p + 2) ** 2 / 2
    if not is_faster and n_products <= MAX_PRODUCTS:
        places = np.nonzero(rows[:, None])
        return lay_out((n, 1, p), places, rows[:, None][places], last)
    full = lay_out((1, 1, p), np.nonzero(np.ones((1, 1, p))), np.ones(p), last)
    return replace(
        full,
        n_strata=n,
        predictors=_in_full(rows),
        scores=_in_full(rows.T),
        products=Sparse(np.zeros_like(full.products.start), full.order[:0], np.empty(0)),
        dense=_dense(rows),
    )


def _in_full(matrix: np.ndarray) -> Sparse:
    n_rows, n_columns = matrix.shape
    index = np.tile(np.arange(n_columns, dtype=np.int32), n_rows)
    return Sparse(_starts(np.full(n_rows, n_columns)), index, np.ravel(matrix))


def _dense(rows: np.ndarray) -> Dense:
    (n, p), has_intercept = rows.shape, (rows[:, 0] == 1).all()
    centre, padding = np.append(0, rows[:, 1:].mean(axis=0)) * has_intercept, (0, -p % kernels.dense_padding)
    centred, paired = rows - centre, None
    products = centred.T @ centred
    lengths = np.sqrt(products.diagonal())
    is_ordinary = lengths.min() > 1 / LONGEST_COLUMN and lengths.max() < LONGEST_COLUMN
    if is_ordinary and np.linalg.eigvalsh(products / np.outer(lengths, lengths))[0] > LEAST_EIGENVALUE:
        floats = np.pad(centred.astype(np.float32, order="C"), ((0, n % 2), padding))
        paired = np.stack([floats[::2], floats[1::2]], axis=2).view(np.float64)[..., 0]
    return Dense(np.ascontiguousarray(np.pad(rows, ((0, 0), padding))), paired, centre)


def lay_out(
    shape: tuple[int, int, int], places: tuple[np.ndarray, ...], values: np.ndarray, last: int | None = None
) -> Layout:
    """Lay out a design given as the non-zeros of an array of strata × terms × coefficients, in that order.

    `last` is a coefficient to eliminate last.
    """
    n_strata, n_terms, p = shape
    stratum, term, column = places
    first, second = _pairs(np.bincount(stratum, minlength=n_strata))
    left, right = column[first], column[second]
    order, below = _eliminate(_distinct(left * p + right), p, last)
    sizes = np.array([len(rows) for rows in below], np.intp)
    entry_row = np.concatenate([np.arange(p), *below]).astype(np.intp)
    entry_column = np.concatenate([np.arange(p), np.repeat(order, sizes)])
    keys = _key(entry_row, entry_column, p)
    by_key = np.argsort(keys)

    def entry(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return by_key[np.searchsorted(keys, _key(a, b, p), sorter=by_key)]

    high, low = np.maximum(term[first], term[second]), np.minimum(term[first], term[second])
    moment = stratum[first] * (n_terms * (n_terms + 1) // 2) + high * (high + 1) // 2 + low
    # Two terms of one column meet on the diagonal in both orders.
    product = values[first] * values[second] * (1 + ((left == right) & (first != second)))
    local = stratum * n_terms + term
    return Layout(
        p,
        n_strata,
        n_terms,
        predictors=_compress(local, column, values, n_strata * n_terms),
        scores=_compress(column, local, values, p),
        products=_compress(entry(left, right), moment, product, len(entry_row)),
        order=order.astype(np.int32),
        below_start=_starts(sizes) + np.int32(p),
        entry_row=entry_row.astype(np.int32),
        entry_column=entry_column.astype(np.int32),
        update_start=_starts(sizes * (sizes + 1) // 2),
        updates=entry(*(entry_row[p + i] for i in _pairs(sizes))).astype(np.int32),
    )


def _distinct(values: np.ndarray) -> np.ndarray:
    ranked = np.sort(values)
    return ranked[np.append(True, ranked[1:] != ranked[:-1])]


def _key(a: np.ndarray, b: np.ndarray, p: int) -> np.ndarray:
    return np.maximum(a, b) * p + np.minimum(a, b)


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(sizes)).astype(np.int32)


def _compress(rows: np.ndarray, columns: np.ndarray, values: np.ndarray, n_rows: int) -> Sparse:
    order = np.argsort(rows, kind="stable")
    return Sparse(
        _starts(np.bincount(rows, minlength=n_rows)), columns[order].astype(np.int32), values[order]
    )


def _pairs(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List every (i, j) with j <= i inside each of consecutive groups."""
    n_pairs = int((sizes * (sizes + 1) // 2).sum())
    if n_pairs > MAX_PRODUCTS:
        raise InputError(
            f"The design is too dense: one step for one gene takes {n_pairs:,} products, and the limit is "
            f"{MAX_PRODUCTS:,}. Use fewer numeric columns, such as their leading principal components."
        )
    items = np.arange(sizes.sum())
    n_partners = items - np.repeat(np.cumsum(sizes) - sizes, sizes) + 1
    return np.repeat(items, n_partners), np.arange(n_pairs) - np.repeat(
        np.cumsum(n_partners) - 1 - items, n_partners
    )


def _eliminate(links: np.ndarray, p: int, last: int | None) -> tuple[np.ndarray, list[list[int]]]:
    """Order the coefficients, and list the later ones that each is linked to when its turn comes.

    The least linked go first, so that the patients of a paired design never become linked to each other.
    """
    left, right = np.divmod(links, p)
    degree = np.bincount(left, minlength=p) + np.bincount(right, minlength=p)
    if last is not None:
        degree[last] = degree.max() + 1
    order = np.argsort(degree, kind="stable")
    turn = np.argsort(order)
    later: list[set[int]] = [set() for _ in range(p)]
    for a, b in zip(turn[left].tolist(), turn[right].tolist(), strict=True):
        if a != b:
            later[min(a, b)].add(max(a, b))
    for linked in later:
        if linked:
            parent = min(linked)
            later[parent] |= linked - {parent}
    columns = order.tolist()
    return order, [[columns[i] for i in sorted(linked)] for linked in later]
