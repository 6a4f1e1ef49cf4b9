"""The index tables with which the kernels form and factorize X'WX, touching only what is not zero.

Observations fall into strata. Within one, the design row is a fixed linear map of the terms (1, z), with
z the numeric regressors. Bulk samples have no z: a stratum is a set of equal design rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nbfast.core.errors import InputError

# Multiplications in one X'WX, or in its factorization. The tables then take 300 MB, and a gene 0.1 s.
MAX_PRODUCTS = 25_000_000


class Sparse(NamedTuple):
    """A matrix in compressed rows."""

    start: np.ndarray
    index: np.ndarray  # type: ignore[assignment]
    value: np.ndarray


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
    update_start: np.ndarray
    updates: np.ndarray

    @property
    def cost(self) -> int:
        """About how many operations one step's linear algebra takes."""
        return len(self.products.index) + len(self.updates) + 4 * len(self.entry_row)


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
    sizes = np.array([len(rows) for rows in below])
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
