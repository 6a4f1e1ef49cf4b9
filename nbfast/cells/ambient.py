"""Tell small cells from large empty droplets by how unlike the ambient RNA they are."""

from __future__ import annotations

import numpy as np

from nbfast.core.runner import Runner
from nbfast.data.compressed import Compressed
from nbfast.data.counts import Counts
from nbfast.data.group_sums import sum_groups

LEAST_Z = 3.1  # About one empty droplet in a thousand exceeds it.
FEWEST_AMBIENT_UMIS, FEWEST_CELLS = 20_000, 20
# Shares of the median cell's UMIs: smaller barcodes are in doubt, and those up to the median are known cells.
DOUBTFUL = 0.5
LEAST_POWER = 0.97  # The test must pass this share of the known cells: a cell line can look like its soup.
PSEUDOCOUNT = 0.1
RARE = 0.5  # Genes with a lower mean in a typical cell get less weight, so that one count cannot decide.


def ambient_z(
    cells: Counts, runs: list[np.ndarray], umis: np.ndarray, is_empty: np.ndarray, runner: Runner
) -> np.ndarray:
    """Score the doubtful barcodes of each run that is mostly empty droplets. The others get NaN."""
    z, pool = np.full(len(umis), np.nan), np.zeros(len(umis), np.intp)
    raw = [
        run
        for run in runs
        if FEWEST_CELLS <= (~is_empty[run]).sum() < len(run) / 2
        and umis[run][is_empty[run]].sum() >= FEWEST_AMBIENT_UMIS
    ]
    if not raw:
        return z
    for number, run in enumerate(raw, 1):
        pool[run[is_empty[run]]] = number
    profiles = sum_groups(cells, np.arange(len(cells.labels.genes)), pool, runner).sums[1:] + PSEUDOCOUNT
    profiles /= profiles.sum(axis=1, keepdims=True)
    is_tested, weights = np.zeros(len(umis), bool), np.empty_like(profiles)
    raw = [run[~is_empty[run]] for run in raw]
    for number, run in enumerate(raw):
        # Half of the UMIs are in barcodes deeper than this, which are cells however many droplets are left.
        ranked = np.sort(umis[run])
        deep = ranked[np.searchsorted(np.cumsum(ranked, dtype=float), ranked.sum(dtype=float) / 2)]
        is_tested[run], pool[run], weights[number] = (
            umis[run] <= deep,
            number,
            1 / (profiles[number] + RARE / deep),
        )
    tested, scores = np.flatnonzero(is_tested), np.full(len(umis), np.inf)
    scored = cells.of_columns(tested).compressed(runner.threads)
    scores[tested] = np.concatenate(
        list(scored.map_cells(runner, "droplets", _scores, profiles, weights, pool[tested]))
    )
    for run in raw:
        passes = scores[run] >= LEAST_Z
        depth = umis[run] / np.median(umis[run][passes] if passes.any() else umis[run])
        known = passes[(depth >= DOUBTFUL) & (depth <= 1)]
        if len(known) and known.mean() >= LEAST_POWER:
            doubtful = run[(depth < DOUBTFUL) & is_tested[run]]
            z[doubtful] = scores[doubtful]
    return z


def _scores(
    counts: Compressed, first: int, profiles: np.ndarray, weights: np.ndarray, pool: np.ndarray, _threads: int
) -> np.ndarray:
    """Standardize the weighted sum of (y - mu)^2 - y, which is 0 on average for draws from the profile."""
    gene, cell = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr)), counts.indices
    y, pool = counts.data.astype(np.float64), pool[first : first + counts.shape[1]]
    total, places = np.maximum(np.bincount(cell, y, len(pool)), 1), (pool[cell], gene)
    added = np.bincount(cell, weights[places] * y * (y - 1 - 2 * total[cell] * profiles[places]), len(pool))
    of_zeros, spread = (
        (weights * profiles**2).sum(axis=1),
        np.sqrt(2 * ((weights * profiles) ** 2).sum(axis=1)),
    )
    return (added / total + total * of_zeros[pool]) / spread[pool]
