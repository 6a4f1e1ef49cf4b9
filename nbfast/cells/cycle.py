"""The cell-cycle score of Mayer et al. (2018): each phase's genes against genes of like expression."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from nbfast.core.arguments import Cluster, CountsLike
from nbfast.core.errors import InputError, counted, either, listed, log
from nbfast.core.runner import Runner
from nbfast.data.compressed import Compressed
from nbfast.data.counts import Counts
from nbfast.io.inputs import open_counts

# All of these are the authors' values.
MIN_CELLS = 5
N_QUANTILES = 50
MOST_GENES = 40
IN_PHASE = 2

# The names that three of the listed genes have been given since.
RENAMED = {"CENPU": "MLF1IP", "PIMREG": "FAM64A", "JPT1": "HN1"}

# How references of two species mark their genes: Drop-seq's, Cell Ranger's and Ensembl's.
SPECIES = {"human": r"(?:HUMAN|HG\d+|GRCH\d+)_+|ENSG(?=\d)", "mouse": r"(?:MOUSE|MM\d+|GRCM\d+)_+|ENSMUSG"}
_PREFIX = re.compile(r"^(?:HUMAN|MOUSE|(?:HG|MM|GRC[HM])\d+)_+")


@dataclass(frozen=True, eq=False)
class _Background:
    """A phase's genes, the bins that they fall in, and the other genes in those bins."""

    genes: np.ndarray
    n_drawn: np.ndarray  # by bin
    pool: np.ndarray
    pool_bin: np.ndarray


def cell_cycle(
    counts: CountsLike,
    *,
    s_genes: Iterable[str] | None = None,
    g2m_genes: Iterable[str] | None = None,
    layer: str | None = None,
    gene_axis: Literal[0, 1] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    client: Cluster = None,
) -> pd.DataFrame:
    """Score each cell's place in the cell cycle, as Mayer et al. (2018) did.

    A phase's score is its genes' mean log10(count + 1), as a z-score among random sets of genes with like
    means. The authors drew 100 sets. This takes the exact mean and SD over all, so no seed matters.
    In a mixture of human and mouse, each species' cells are scored apart, on its own genes.

    Parameters
    ----------
    counts
        Raw counts, as for `regularized_nb`. Genes are matched by name or by a column of symbols, in any case.
    s_genes, g2m_genes
        By default the lists of Tirosh et al. (2016), which suit human and mouse.
    layer, gene_axis, threads, progress, client
        As in `deseq`.

    Returns
    -------
    pandas.DataFrame
        By cell: `s_score`, `g2m_score`, their difference `score` (the regressor), and `phase`, which is "S"
        or "G2M" when only that score is above 2, and otherwise "neither".
    """
    cells = open_counts(counts, "cell", None, layer, gene_axis).compressed(threads)
    runner = Runner.of(threads, progress, client, cells.is_stored)
    lists, species = _gene_lists(s_genes, g2m_genes), _species(cells.labels.genes)
    s, g2m = _score(cells, lists, runner) if len(species) < 2 else _score_apart(cells, species, lists, runner)
    codes = np.select([(s > IN_PHASE) & (g2m <= IN_PHASE), (g2m > IN_PHASE) & (s <= IN_PHASE)], [1, 2])
    phase = pd.Categorical.from_codes(codes, ["neither", "S", "G2M"])
    return pd.DataFrame(
        {"s_score": s, "g2m_score": g2m, "score": s - g2m, "phase": phase}, cells.labels.columns
    )


def _score(cells: Counts, wanted: list[set[str]], runner: Runner) -> np.ndarray:
    totals = cells.totals(runner)
    rows = np.flatnonzero(totals.gene_cells >= MIN_CELLS)
    lists = _matches(cells, rows, totals.mean, wanted)
    log_mean = np.log10(totals.mean[rows])
    bins = np.full(len(totals.mean), -1)
    bins[rows] = np.searchsorted(np.unique(np.quantile(log_mean, np.linspace(0, 1, N_QUANTILES))), log_mean)
    backgrounds = [_background(genes[: min(MOST_GENES, *map(len, lists))], bins) for genes in lists]
    return np.hstack(list(cells.map_cells(runner, "cell cycle", _scores, backgrounds)))


def _species(genes: pd.Index) -> dict[str, np.ndarray]:
    """Find the rows of each species that the genes' names show."""
    names = pd.Index(list(map(str, genes)), dtype=object)
    rows = {name: np.flatnonzero(names.str.match(mark, case=False)) for name, mark in SPECIES.items()}
    return {name: found for name, found in rows.items() if len(found)}


def _score_apart(
    cells: Counts, species: dict[str, np.ndarray], wanted: list[set[str]], runner: Runner
) -> np.ndarray:
    """Give each cell to the species of most of its UMIs."""
    parts = {name: cells.of_genes(rows) for name, rows in species.items()}
    owner = np.argmax([part.totals(runner).cell_umis for part in parts.values()], axis=0)
    scores = np.zeros((2, len(owner)))
    for number, (name, part) in enumerate(parts.items()):
        own = np.flatnonzero(owner == number)
        try:
            scores[:, own] = _score(part.of_columns(own), wanted, runner) if len(own) else 0
        except InputError:
            if 2 * len(own) >= len(owner):
                raise
            log.warning(f"Too few {name} cell-cycle genes are seen, so {counted(len(own), 'cell')} get 0.")
    return scores


def _gene_lists(s_genes: Iterable[str] | None, g2m_genes: Iterable[str] | None) -> list[set[str]]:
    bundled = pd.read_csv(Path(__file__).with_name("cycle_genes.tsv"), sep="\t")
    lists = [
        bundled["symbol"][bundled["phase"] == phase] if given is None else given
        for phase, given in (("S", s_genes), ("G2M", g2m_genes))
    ]
    return [set(_spelled([names] if isinstance(names, str) else names)) for names in lists]


def _spelled(names: Iterable[Any]) -> list[str]:
    """Drop-seq's mixed-species references write MOUSE_Mcm5, or MOUSE_8:75109528-75128439:Mcm5."""
    upper = (_PREFIX.sub("", str(name).upper().rpartition(":")[2]) for name in names)
    return [RENAMED.get(name, name) for name in upper]


def _matches(cells: Counts, rows: np.ndarray, mean: np.ndarray, lists: list[set[str]]) -> list[np.ndarray]:
    """Find each list's genes, the highest mean first, by whichever names match most."""
    genes = cells.labels.genes
    best: list[np.ndarray] = []
    for column in (genes, *(column for _, column in cells.symbols.items())):
        names = _spelled(np.asarray(column)[rows])
        found = [_highest_first(rows, names, mean, wanted) for wanted in lists]
        best = max(best, found, key=lambda matches: min(map(len, matches), default=0))
    if not best:
        raise InputError(
            f"No S or no G2/M gene has counts in {MIN_CELLS} cells. The counts' genes are named like "
            f"{listed(genes[:3])}. Give gene symbols as names or in var['symbol']"
            f"{either(', or pass s_genes and g2m_genes')}."
        )
    return best


def _highest_first(rows: np.ndarray, names: list[str], mean: np.ndarray, wanted: set[str]) -> np.ndarray:
    """Ties go by name, so that the order of the genes does not matter."""
    found = [(-mean[row], name, row) for row, name in zip(rows, names, strict=True) if name in wanted]
    return np.array([row for *_, row in sorted(found)], int)


def _background(genes: np.ndarray, bins: np.ndarray) -> _Background:
    others = np.setdiff1d(np.flatnonzero(bins >= 0), genes)
    genes = genes[np.isin(bins[genes], bins[others])]
    if not len(genes):
        raise InputError(
            "No other genes are expressed like the cell-cycle genes. Give the counts of all genes."
        )
    used, n_drawn = np.unique(bins[genes], return_counts=True)
    pool = others[np.isin(bins[others], used)]
    return _Background(genes, n_drawn, pool, np.searchsorted(used, bins[pool]))


def _scores(counts: Compressed, _first: int, backgrounds: list[_Background], _threads: int) -> np.ndarray:
    from scipy.sparse import csr_array

    logs = replace(counts, data=np.log10(counts.data + 1.0)).to_scipy()
    squares = replace(counts, data=logs.data**2).to_scipy()
    scores = []
    for background in backgrounds:
        n_drawn, sizes = background.n_drawn, np.bincount(background.pool_bin)
        # The variance of a sum drawn without replacement, per unit of a bin's own variance.
        spread = n_drawn * np.where(sizes > n_drawn, (sizes - n_drawn) / np.maximum(sizes - 1, 1), 1)
        shares = 1 / sizes[background.pool_bin]
        averaging = csr_array(
            (shares, (background.pool_bin, background.pool)), shape=(len(sizes), counts.shape[0])
        )
        means = (averaging @ logs).toarray()
        variance = (spread @ averaging) @ squares - np.einsum("b,bc->c", spread, means**2)
        excess = logs[background.genes].sum(axis=0) - np.einsum("b,bc->c", n_drawn, means)
        # A cell with no count in the pool is given the variance that one count would bring.
        least = math.log10(2) ** 2 * (spread / sizes * (1 - 1 / np.maximum(sizes, 2))).min()
        scores.append(excess / np.sqrt(np.maximum(variance, least)))
    return np.array(scores)
