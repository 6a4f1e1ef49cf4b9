"""Arrangements of the tested columns among the samples that may trade places."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from nbfast.core.runner import split_evenly
from nbfast.data.ids import as_text
from nbfast.design.rank import orthonormal, unit_columns, without
from nbfast.design.split import Split, row_codes

VALUES_PER_BATCH = 2_000_000  # arrangements × samples × tested columns
MOST_COUNTED = 2000  # With more arrangements than this, the few that equal the real one do not matter.
DRAWS_PER_ORDER = 15  # Enough to find every arrangement where there are few.
ROUNDING = 1e-9  # in a squared length of 1


@dataclass(frozen=True, eq=False)
class Shuffles:
    """An arrangement is an order of the samples: sample i takes the values of sample order[i]."""

    split: Split
    basis: np.ndarray  # of the null design
    residual: np.ndarray  # the tested columns without the null design, orthonormal
    ranks: np.ndarray  # of the samples' ids, so that their order in the counts does not matter

    @classmethod
    def of(cls, split: Split, ids: pd.Index) -> Shuffles:
        basis = orthonormal(split.null)
        residual = _orthonormalized(unit_columns(without(split.tested, basis))[None])[0]
        return cls(split, basis, residual, as_text(ids).argsort().argsort())

    def of_residuals(self, n: int) -> Iterator[np.ndarray]:
        """Yield batches of n arrangements of the residual columns, or all if fewer, as orthonormal bases.

        Shuffling the residual keeps the tested columns' correlation with any covariate (Winkler et al. 2014).
        """
        kinds = row_codes(np.hstack([self.split.null, self.split.tested]))
        return (self._bases(self.residual, orders) for orders in self._orders(kinds, n))

    def of_labels(self, n: int) -> list[np.ndarray]:
        """Draw up to n orders that make tests other than the real one, and other than each other."""
        chosen: list[np.ndarray] = []
        seen, labels = self.residual[None], self._labels
        for orders in self._drawn(DRAWS_PER_ORDER * n):
            for order, basis in zip(orders, self._bases(labels, orders), strict=True):
                is_whole = _same_span(basis[None], basis)[0]
                if is_whole and not _same_span(seen, basis).any():
                    chosen.append(order)
                    seen = np.concatenate([seen, basis[None]])
                if len(chosen) == n:
                    return chosen
        return chosen

    def n_distinct(self, *, is_signed: bool) -> float:
        """Count the tests that the labels can make. Swapping two whole groups changes only a sign."""
        if self.split.log_arrangements() > math.log(MOST_COUNTED):
            return math.inf
        n_all = n_same = 0
        for orders in self._orders(row_codes(self.split.tested), MOST_COUNTED):
            bases = self._bases(self._labels, orders)
            is_same = _same_span(bases, self.residual)
            if is_signed:
                is_same &= bases[:, :, 0] @ self.residual[:, 0] > 0
            n_all, n_same = n_all + len(orders), n_same + int(is_same.sum())
        return n_all / n_same

    @property
    def _labels(self) -> np.ndarray:
        return self.split.tested / np.linalg.norm(without(self.split.tested, self.basis), axis=0)

    def _bases(self, columns: np.ndarray, orders: np.ndarray) -> np.ndarray:
        """Give arrangements × samples × columns."""
        moved = columns[orders.T].reshape(len(columns), -1)
        rest = without(moved, self.basis).reshape(len(columns), len(orders), -1)
        return _orthonormalized(rest.transpose(1, 0, 2))

    def _orders(self, kinds: np.ndarray, n: int) -> Iterator[np.ndarray]:
        """Give batches of n orders, the real one first, or of every order of the kinds if there are fewer."""
        if self.split.log_arrangements(kinds) > math.log(n + 0.5):
            return self._drawn(n)
        orders = _every_order(self.split.strata, kinds)
        return (orders[batch] for batch in split_evenly(len(orders), VALUES_PER_BATCH // self.residual.size))

    def _drawn(self, n: int) -> Iterator[np.ndarray]:
        strata, size = self.split.strata, VALUES_PER_BATCH // self.residual.size
        random, by_id = np.random.default_rng(0), np.lexsort((self.ranks, strata))
        for batch in split_evenly(n, size):
            keys = random.random((batch.stop - batch.start, len(strata)))[:, self.ranks]
            orders = np.empty(keys.shape, np.intp)
            orders[:, by_id] = np.argsort(keys + 2 * strata)
            if batch.start == 0:
                orders[0] = np.arange(len(strata))
            yield orders


def _every_order(strata: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """In each stratum, choose places for the first kind, then for the next among the rest, and so on."""
    places = np.arange(len(strata))[None]
    for stratum in range(strata.max() + 1):
        rest = np.flatnonzero(strata == stratum)
        rest = rest[np.argsort(kinds[rest], kind="stable")]
        for size in np.unique(kinds[rest], return_counts=True)[1][:-1]:
            chosen = np.array(list(combinations(range(len(rest)), size)))
            is_left = np.ones((len(chosen), len(rest)), bool)
            np.put_along_axis(is_left, chosen, False, axis=1)
            moved = places[:, rest][:, np.argsort(is_left, kind="stable")]
            places = np.repeat(places, len(chosen), axis=0)
            places[:, rest] = moved.reshape(len(places), -1)
            rest = rest[size:]
    return np.argsort(places)


def _orthonormalized(columns: np.ndarray) -> np.ndarray:
    """For a stack of columns of length about 1. What an arrangement lost to the null design stays 0."""
    squares, turns = np.linalg.eigh(columns.transpose(0, 2, 1) @ columns)
    scales = (squares > ROUNDING) / np.sqrt(np.maximum(squares, ROUNDING))
    return columns * scales[:, None] if columns.shape[2] == 1 else columns @ (turns * scales[:, None])


def _same_span(bases: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return np.square(basis.T @ bases).sum(axis=(1, 2)) > basis.shape[1] - ROUNDING
