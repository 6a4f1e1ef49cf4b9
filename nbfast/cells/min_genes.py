"""The fewest genes that a cell may have, chosen from the barcodes of one run."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

PAPERS_MIN_GENES = 700  # Mayer et al. (2018). No run is held to more.
BELOW_QUARTILE = 3  # Blood's smallest cells have half the genes of the lower quartile.
BELOW_PEAK = 2
FEWEST_CELLS = 20  # Fewer barcodes, far above the rest, are clumps of cells and not the run's only cells.
FEW_GENES = 200  # the customary limit, as in scanpy's and Seurat's tutorials
SMALL_CELL = 350  # Monocytes and neutrophils can have so few genes, and empty droplets seldom have more.
OUTNUMBERING = 5
GAP, CLEAR_GAP, WIDE_GAP = 4, 5, 10  # Ratios of genes. Blood's cell types are up to 3.4 times apart.
DEEPEST_SHARE = 0.03
STEP, BANDWIDTH = 0.01, 0.06  # in log10 genes


def choose_min_genes(genes: np.ndarray) -> int:
    """Set aside any empty droplets or debris, and go well below the lower quartile of the rest."""
    genes = np.sort(genes[genes >= 1])
    if not len(genes):
        return 1
    valleys = _valleys(genes)
    edge = _edge_of_cells(genes, valleys)
    # In some raw matrices the cells shade into the empty droplets, with no valley between.
    deep = genes[np.searchsorted(np.cumsum(genes, dtype=float), (1 - DEEPEST_SHARE) * genes.sum(dtype=float))]
    if np.median(genes[genes >= edge]) < min(deep / (2 * WIDE_GAP), FEW_GENES):
        edge = deep / GAP
    cells = genes[genes >= edge]
    # A cell type that is under a quarter of the cells can still show as a peak of its own.
    peaks = [np.median(p) for p in np.split(cells, np.searchsorted(cells, valleys)) if len(p) >= FEWEST_CELLS]
    types = [typical / BELOW_PEAK for typical in peaks if GAP * typical > np.median(cells)]
    least = min([np.quantile(cells, 0.25) / BELOW_QUARTILE, *types])
    return min(math.ceil(max(edge, least)), PAPERS_MIN_GENES)


def _edge_of_cells(genes: np.ndarray, valleys: np.ndarray) -> float:
    """Go down from the deepest barcodes, a peak at a time, to the first peak that is not of cells."""
    starts = np.searchsorted(genes, valleys)
    for start, lower in pairwise(np.unique([0, *starts])[::-1]):
        cells = genes[start:]
        if len(cells) >= FEWEST_CELLS and _are_no_cells(genes[lower:start], cells, genes):
            return float(valleys[starts == start][0])
    return 0.0


def _valleys(genes: np.ndarray) -> np.ndarray:
    """Find the dips in the density of log genes. Weighing by genes makes a peak of a shoulder of cells."""
    reach = round(4 * BANDWIDTH / STEP)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) * STEP / BANDWIDTH) ** 2)
    density = np.convolve(np.bincount(np.rint(np.log10(genes) / STEP).astype(np.intp), genes), kernel)
    is_rising = np.diff(density[reach:-reach]) > 0
    return 10 ** (STEP * (np.flatnonzero(is_rising[1:] & ~is_rising[:-1]) + 1))


def _are_no_cells(peak: np.ndarray, cells: np.ndarray, genes: np.ndarray) -> bool:
    typical = np.median(peak)
    gap = np.median(cells) / typical
    if len(peak) > OUTNUMBERING * len(cells):
        # Empty droplets, or small cells beside a few large ones? Only droplets have a crowd far below.
        has_crowd = np.searchsorted(genes, typical / WIDE_GAP) > len(peak) / 2
        return bool(gap > GAP and (typical < SMALL_CELL or has_crowd))
    return bool(gap > (CLEAR_GAP if typical < FEW_GENES else WIDE_GAP))
