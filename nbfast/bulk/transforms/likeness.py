"""Distances between samples, from transformed counts or from the counts themselves, and a map of them."""

from __future__ import annotations

import numpy as np

from nbfast.bulk.transforms.views import pieces
from nbfast.core.runner import Runner, split_evenly
from nbfast.fitting.block import BulkCounts, dense_rows

# Both are PoiClaClu's values.
POWERS = np.linspace(0.01, 1, 50)
PRIOR_COUNT = 1.0
CACHED_VALUES = 30_000


def euclidean_distances(values: np.ndarray) -> np.ndarray:
    """Measure between the columns."""
    products = np.zeros((values.shape[1],) * 2)
    for rows in pieces(values):
        centred = values[rows] - values[rows].mean(axis=1, keepdims=True)
        products += centred.T @ centred
    squares = np.diag(products)
    return np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0))


def poisson_distances(data: BulkCounts, rows: np.ndarray, runner: Runner) -> np.ndarray:
    """Witten's (2011) log likelihood ratio for each pair. `rows` are the genes that have counts."""
    n_genes, n_samples = data.shape
    blocks = [rows[piece] for piece in split_evenly(len(rows), CACHED_VALUES // n_samples)]

    def powered(block: np.ndarray, power: float) -> np.ndarray:
        return dense_rows(data.counts, block).T.astype(np.float64, order="C") ** power

    def pearson(power: float) -> float:
        """The chi-square of the table against independence."""
        totals, ratios = np.zeros((2, n_samples))
        for values in (powered(block, power) for block in blocks):
            totals += values.sum(axis=1)
            ratios += (values**2 / values.sum(axis=0)).sum(axis=1)
        return totals.sum() * (np.sum(ratios[totals > 0] / totals[totals > 0]) - 1)

    # The counts are raised to the power that leaves them as dispersed as Poisson's.
    found = list(runner.map("distances", lambda power, _threads: pearson(power), POWERS, len(POWERS)))
    power = POWERS[np.argmin(np.abs(np.subtract(found, (n_genes - 1) * (n_samples - 1))))]
    totals = np.sum([powered(block, power).sum(axis=1) for block in blocks], axis=0)

    def halves(block: np.ndarray, _threads: int) -> np.ndarray:
        """Each sample's side of each pair's ratio."""
        values, sides = powered(block, power), np.empty((n_samples, n_samples))
        for side, own, total in zip(sides, values, totals, strict=True):
            expected = (values + own) * (total / np.maximum(totals + total, 1))[:, None]
            change = (own + PRIOR_COUNT) / (expected + PRIOR_COUNT)
            side[:] = np.einsum("sg,g->s", np.log(change), own) + np.einsum("sg,sg->s", expected, 1 - change)
        return sides

    sides = sum(runner.map("distances", halves, blocks, len(blocks)), np.zeros((n_samples, n_samples)))
    return sides + sides.T


def classical_scaling(distances: np.ndarray) -> np.ndarray:
    """Place the samples on the plane that keeps their distances best."""
    products = -0.5 * distances**2
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    sizes, axes = (each[..., :-3:-1] for each in np.linalg.eigh(products))
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]]) * np.sqrt(np.maximum(sizes, 0))
