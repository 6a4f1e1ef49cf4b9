"""Barcodes by rank, and cells on their principal components."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, check_count, listed
from nbfast.data.cell_tables import columns_for
from nbfast.data.components import Components
from nbfast.plot.canvas import BLUE, GREY, MOST_POINTS, legend, log_scale, one_axes, plain, points
from nbfast.plot.groups import colors_of, is_continuous, levels_of
from nbfast.plot.samples import BESIDE, MOST_IN_LEGEND, colorbar

if TYPE_CHECKING:
    from matplotlib.axes import Axes

N_RANKS = 600  # on a curve


def barcode_ranks(qc: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw each run's barcodes in falling order of UMIs, in colour where most are kept and grey elsewhere.

    In a raw matrix the cells end at a cliff, and the empty droplets form a plateau below it. `qc` is the
    table from `cell_qc`.
    """
    if not {"umis", "keep"} <= set(getattr(qc, "columns", ())):
        raise InputError("qc must be a table from cell_qc that has 'umis'. Give cell_qc the counts.")
    runs, names = levels_of(qc["run"]) if "run" in qc else (np.zeros(len(qc), int), ["kept"])
    ax, entries, colors = one_axes(ax), [], colors_of(qc["run"]) if "run" in qc else [BLUE]
    log_scale(ax, "xy")
    for code, rows in pd.Series(runs).groupby(runs).indices.items():
        umis, keep = qc["umis"].to_numpy()[rows], qc["keep"].to_numpy()[rows]
        order = np.argsort(-umis, kind="stable")[: max(np.count_nonzero(umis > 0), 1)]
        ranks = np.unique(np.geomspace(1, len(order), N_RANKS).round().astype(np.intp))
        is_kept = 2 * np.add.reduceat(keep[order].astype(int), ranks - 1) > np.diff(
            ranks, append=len(order) + 1
        )
        totals = np.maximum(umis[order[ranks - 1]], 1)
        (removed,) = ax.plot(ranks, totals, color=GREY, linewidth=1.5)
        (line,) = ax.plot(ranks, np.where(is_kept, totals, np.nan), color=colors[code], linewidth=2.2)
        entries.append((line, plain(names[code])))
    shown = entries if len(entries) <= MOST_IN_LEGEND else []
    legend(ax, [*shown, (removed, "removed")], loc="lower left")
    ax.set(xlabel="Rank of the barcode", ylabel="UMIs")
    return ax


def components(
    components: Components, color: Any = None, *, pcs: tuple[int, int] = (1, 2), ax: Axes | None = None
) -> Axes:
    """Plot the cells on two of the components from `model.pca`.

    Parameters
    ----------
    color
        A Series by cell, or a value for each cell: groups, or numbers for a scale.
    pcs
        The numbers of the two components, from 1.
    """
    from matplotlib.colors import to_rgba_array

    if not isinstance(components, Components):
        raise InputError(f"components is a {type(components).__name__}. Give what model.pca() returns.")
    scores = components.scores
    for number in pcs:
        check_count("pcs", number, 1, scores.shape[1])
    if isinstance(color, str):
        raise InputError(f"Components have no table of cells. Give color=adata.obs[{listed([color])}].")
    # A fixed shuffle keeps any one group from covering the rest.
    shown = np.random.default_rng(0).permutation(len(scores))[:MOST_POINTS]
    x, y = (scores.iloc[:, number - 1].to_numpy()[shown] for number in pcs)
    ax = one_axes(ax)
    paint: dict[str, Any] = {"color": BLUE}
    column = None if color is None else columns_for(scores[[]], color, "color").iloc[:, 0]
    is_scale = column is not None and is_continuous(column)
    if column is not None and is_scale:
        paint = {"c": column.to_numpy(np.float64)[shown]}
    elif column is not None:
        (codes, names), colors = levels_of(column), colors_of(column)
        paint = {"c": to_rgba_array(colors)[codes[shown]]}
        if len(names) <= MOST_IN_LEGEND:
            keys = [(points(ax, [], [], colors[code]), plain(name)) for code, name in enumerate(names)]
            legend(ax, keys, title=plain(column.name), **BESIDE)
    size = np.clip(12_000 / len(shown), 1, 12)
    cloud = ax.scatter(x, y, s=size, linewidths=0, alpha=0.7, rasterized=True, **paint)
    if column is not None and is_scale:
        colorbar(ax, cloud, plain(column.name))
    names = [f"PC{number} ({components.variance_ratio.iloc[number - 1]:.1%} of variance)" for number in pcs]
    ax.set(xlabel=names[0], ylabel=names[1])
    return ax


def draw_variances(components: Components, *, ax: Axes) -> None:
    ratio = 100 * components.variance_ratio.to_numpy()
    points(one_axes(ax), np.arange(len(ratio)) + 1, ratio, BLUE, 4.5, alpha=1)
    ax.set(xlabel="Component", ylabel="Variance (%)", ylim=(0, None))
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
