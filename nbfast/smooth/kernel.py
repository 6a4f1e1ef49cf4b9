"""Gaussian kernel smoothing and its bandwidth, with the numbers of R's ksmooth and bw.SJ."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from nbfast.core.errors import InputError, counted
from nbfast.smooth.polynomial import run_starts
from nbfast.smooth.roots import zeroin

# bw.SJ counts pairs in this many bins, and widens its search at most this often and by this factor.
N_BINS = 1000
MAX_WIDENINGS = 99
WIDENING = 1.2
MAX_SQUARED_DISTANCE = 1000  # in bandwidths; farther pairs are left out

# ksmooth puts the kernel's quartiles at a quarter of the bandwidth, and cuts it at 4 sigma.
SIGMA_PER_BANDWIDTH = 0.3706506
REACH = 4
# The axis is cut into boxes, so that a target reaches some boxes wholly and two in part.
BOXES_IN_REACH = 16
BOX_WIDTH = REACH / BOXES_IN_REACH
# Polynomial terms that give every weight to 1e-10 of itself, in whole boxes and in the two cut ones.
N_TERMS = 8
N_EDGE_TERMS = 5


def sheather_jones(x: np.ndarray) -> float:
    """The solve-the-equation bandwidth of Sheather and Jones (1991) for finite values, as R's ``bw.SJ``.

    Raises InputError if the values are too few or too tied to have one.
    """
    n = len(x)
    too_tied = InputError(
        f"No bandwidth can be chosen from {counted(n, 'value')} with so little spread. "
        "Give more distinct values."
    )
    if n < 2:
        raise too_tied
    ranked = np.sort(x)
    lower_quartile, upper_quartile = np.interp([0.25 * (n - 1), 0.75 * (n - 1)], np.arange(n), ranked)
    scale = min(ranked.std(ddof=1), (upper_quartile - lower_quartile) / 1.349)
    if not scale > 0:
        raise too_tied

    bin_width = 1.01 * (ranked[-1] - ranked[0]) / N_BINS
    bins = (ranked / bin_width).astype(np.int64)
    counts = np.bincount(bins - bins[0]).astype(np.float64)
    # Ordered pairs by distance, each point with itself included. Whole numbers sum exactly in any order.
    pairs = np.correlate(counts, counts, "full")[len(counts) - 1 :]
    pairs[1:] *= 2
    squared_distances = (np.arange(len(pairs)) * bin_width) ** 2

    def roughness(bandwidth: float, order: int) -> float:
        """The estimated integral of the density's squared second (order 4) or third (6) derivative."""
        t = squared_distances / bandwidth**2
        t = t[: t.searchsorted(MAX_SQUARED_DISTANCE)]
        hermite = (t - 6) * t + 3 if order == 4 else 15 - ((t - 15) * t + 45) * t
        total = np.einsum("i,i,i", pairs[: len(t)], hermite, np.exp(-t / 2))
        return total / (n * (n - 1) * bandwidth ** (order + 1) * math.sqrt(2 * math.pi))

    # The constants from here on are the paper's, as R rounds them.
    third = roughness(1.23 * scale * n ** (-1 / 9), 6)
    if not 0 < third < math.inf:
        raise too_tied
    pilot = 1.357 * (roughness(1.24 * scale * n ** (-1 / 7), 4) / third) ** (1 / 7)

    @cache
    def excess(bandwidth: float) -> float:
        return (2 * math.sqrt(math.pi) * n * roughness(pilot * bandwidth ** (5 / 7), 4)) ** -0.2 - bandwidth

    upper = 1.144 * scale * n**-0.2
    lower = 0.1 * upper
    for attempt in range(MAX_WIDENINGS + 1):
        if excess(lower) * excess(upper) <= 0:
            return float(zeroin(excess, lower, upper, tolerance=0.1 * lower))
        if attempt % 2:
            lower /= WIDENING
        else:
            upper *= WIDENING
    raise too_tied


def gaussian_smooth(x: np.ndarray, values: np.ndarray, at: np.ndarray, bandwidth: float) -> np.ndarray:
    """Gaussian-weighted means of the rows of `values`, as R's ``ksmooth(kernel="normal")`` of each column.

    `x` (n) and `values` (n × k) are finite, and neither `x` nor `at` need be sorted. The result has a row
    for each of `at`, NaN where no x is within 4 sigma. This is a fast Gauss transform (Greengard and
    Strain 1991) that keeps the hard cut, so time is linear after sorting.
    """
    smoothed = np.full((len(at), values.shape[1]), np.nan)
    if len(x) == 0:
        return smoothed
    sigma = SIGMA_PER_BANDWIDTH * bandwidth
    cut = REACH * sigma
    rows = np.flatnonzero((at + cut >= x.min()) & (at - cut <= x.max()))
    if len(rows) == 0:
        return smoothed
    sources = _Boxed.of(x, x.min(), sigma)
    targets = _Boxed.of(at.take(rows), x.min(), sigma)

    # The last row sums the weights themselves.
    masses = np.ones((values.shape[1] + 1, len(x)))
    masses[:-1] = values.take(sources.order, axis=0).T
    if len(sources.x) < len(x):
        masses = np.add.reduceat(masses, sources.tie_starts, axis=1)

    sums = _whole_boxes(sources, masses, targets)
    _add_cut_box(sums, sources, masses, targets, -1, sources.x.searchsorted(targets.x - cut, "left"))
    _add_cut_box(sums, sources, masses, targets, 1, sources.x.searchsorted(targets.x + cut, "right"))
    means = sums[:-1] / np.where(sums[-1] > 0, sums[-1], np.nan)
    n_tied = np.diff(targets.tie_starts, append=len(rows))
    smoothed[rows.take(targets.order)] = np.repeat(means.T, n_tied, axis=0)
    return smoothed


@dataclass(frozen=True, eq=False)
class _Boxed:
    """The distinct points of a vector, sorted into boxes. Only boxes that hold a point are listed."""

    order: np.ndarray
    tie_starts: np.ndarray
    x: np.ndarray
    offsets: np.ndarray  # from the centre of the point's box, in sigmas
    boxes: np.ndarray
    bounds: np.ndarray  # where each box begins in x, and where the last ends

    @classmethod
    def of(cls, x: np.ndarray, origin: float, sigma: float) -> _Boxed:
        order = np.argsort(x)
        ranked = x.take(order)
        tie_starts = run_starts(ranked)
        distinct = ranked.take(tie_starts)
        position = (distinct - origin) / (sigma * BOX_WIDTH)
        box = np.rint(position)
        starts = run_starts(box)
        offsets = (position - box) * BOX_WIDTH
        return cls(order, tie_starts, distinct, offsets, box.take(starts), np.append(starts, len(distinct)))

    def by_point(self, by_box: np.ndarray) -> np.ndarray:
        return np.repeat(by_box, np.diff(self.bounds), axis=-1)


@cache
def _translations() -> np.ndarray:
    """For each whole box in reach, the kernel as a polynomial in the target's and the source's offset."""
    nodes = BOX_WIDTH / 2 * np.cos(np.pi * (np.arange(N_TERMS) + 0.5) / N_TERMS)
    interpolate = np.linalg.inv(np.vander(nodes, increasing=True))
    gaps = BOX_WIDTH * np.arange(1 - BOXES_IN_REACH, BOXES_IN_REACH)
    kernel = np.exp(-0.5 * (gaps[:, None, None] + nodes - nodes[:, None]) ** 2)
    return np.einsum("ti,gis->gts", interpolate, np.einsum("gij,sj->gis", kernel, interpolate))


def _whole_boxes(sources: _Boxed, masses: np.ndarray, targets: _Boxed) -> np.ndarray:
    """The weighted sums over the boxes that lie wholly within each target's reach."""
    n_boxes = len(sources.boxes)
    moments = np.zeros((N_TERMS, len(masses), n_boxes + 1))  # the extra box stands for the empty ones
    term = masses.copy()
    for moment in moments:
        moment[:, :n_boxes] = np.add.reduceat(term, sources.bounds[:-1], axis=1)
        term *= sources.offsets

    wanted = targets.boxes + np.arange(1 - BOXES_IN_REACH, BOXES_IN_REACH)[:, None]
    found = sources.boxes.searchsorted(wanted)
    found[sources.boxes.take(found, mode="clip") != wanted] = n_boxes
    coefficients = np.zeros((N_TERMS, len(masses), len(targets.boxes)))
    for translation, boxes in zip(_translations(), found, strict=True):
        coefficients += np.einsum("ts,skb->tkb", translation, moments.take(boxes, axis=2))

    sums = targets.by_point(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        sums *= targets.offsets
        sums += targets.by_point(coefficient)
    return sums


def _add_cut_box(
    sums: np.ndarray, sources: _Boxed, masses: np.ndarray, targets: _Boxed, side: int, limits: np.ndarray
) -> None:
    """Add the sources of the box below (side −1) or above (1) in which each target's reach ends.

    With offsets s and t, the weight is a factor in s, times one in t, times exp(st). The last has a short
    Taylor series, and each of its terms is a difference of running totals over the sources.
    """
    box = targets.boxes + side * BOXES_IN_REACH
    first, last = (sources.bounds.take(sources.boxes.searchsorted(box, end)) for end in ("left", "right"))
    inner = first if side > 0 else last
    limits = np.clip(limits, targets.by_point(first), targets.by_point(last))
    s, t, gap = sources.offsets, targets.offsets, side * REACH
    term = masses * np.exp(-s * (gap + s / 2))
    factor = side * np.exp(-0.5 * (gap - t) ** 2)
    totals = np.zeros((len(masses), len(s) + 1))
    for power in range(1, N_EDGE_TERMS + 1):
        np.cumsum(term, axis=1, out=totals[:, 1:])
        part = totals.take(limits, axis=1)
        part -= targets.by_point(totals.take(inner, axis=1))
        part *= factor
        sums += part
        term *= s
        factor *= t / power
