"""One gene's counts by group, and where each sample stands in such a plot."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from nbfast.core.arguments import Grouping
from nbfast.core.errors import InputError
from nbfast.data.groups import crossed
from nbfast.data.headings import gene_names
from nbfast.plot.canvas import GREY, INK, SLATE, legend, log_scale, one_axes, plain, points
from nbfast.plot.groups import Fit, by_sample, colors_of, design_groups, is_continuous, levels_of, name_groups
from nbfast.plot.names import find_gene

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PSEUDOCOUNT = 0.5  # As in DESeq2's plotCounts, so that zeros fit on a log scale.
GOLDEN_RATIO = 0.6180339887  # Its multiples spread points evenly, with no random numbers.
MOSTLY = 0.9  # A cohort is paired although a few people gave two samples at one visit.
WIDTH = 0.8  # of a level's place, which the levels of a second factor share


class Places(NamedTuple):
    """Where the samples go across a plot of counts."""

    x: np.ndarray
    colors: list[str]  # by sample
    ticks: list[str]  # the names at 0, 1, 2..., or none for a number
    label: str
    keys: list[tuple[str, str]]  # the colour and name of each level of a second factor
    bars: list[tuple[float, float, np.ndarray]]  # each group's left and right, and its samples
    lines: list[np.ndarray]  # each pair's samples, from left to right


def gene_counts(
    fit: Fit,
    gene: str | int,
    by: Grouping | Sequence[str] = None,
    *,
    pairs: Grouping | bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot one gene's normalized counts, plus 0.5, in each group of samples. Bars mark the medians.

    Parameters
    ----------
    gene
        Its id, or its symbol if the fit has symbols.
    by
        A column of the sample sheet, a Series by sample, or a value for each sample. By default the
        design's last factor. Of two columns, as in ``["minute", "strain"]``, the second is shown by colour.
    pairs
        What joins samples by lines. By default any factor of the design that has one sample in each group.
    """
    experiment = fit.state.experiment
    genes = (
        pd.DataFrame(index=experiment.labels.genes)
        if experiment.annotations is None
        else experiment.annotations
    )
    row, samples, known = find_gene(genes, gene), experiment.samples.index, design_groups(fit)
    is_names = isinstance(by, list | tuple) and all(
        isinstance(each, str) and each in experiment.samples for each in by
    )
    given: Any = by if is_names else [] if by is None else [by]
    if len(given) > 2:
        raise InputError(f"by names {len(given)} columns. Give one or two.")
    groups = [by_sample(each, "by", samples, fit) for each in given] or known[:1]
    joining = known * pairs if isinstance(pairs, bool) else [by_sample(pairs, "pairs", samples, fit)]
    places, ax = places_of(groups, joining, len(samples), isinstance(pairs, bool)), one_axes(ax)
    block = experiment.data.block(np.array([row]))
    heights = (block.counts / block.factors)[0] + PSEUDOCOUNT
    log_scale(ax, "y")
    for line in places.lines:
        ax.plot(places.x[line], heights[line], color=GREY, linewidth=0.8)
    for color in dict.fromkeys(places.colors):
        own = np.array(places.colors) == color
        points(ax, places.x[own], heights[own], color, 6 if len(samples) <= 30 else 3.5, alpha=0.8)
    if places.bars:
        left, right, members = zip(*places.bars, strict=True)
        ax.hlines([np.median(heights[each]) for each in members], left, right, color=INK, linewidth=1.2)
    if places.ticks:
        name_groups(ax, places.ticks)
    if places.keys:
        entries = [(points(ax, [], [], color), plain(name)) for color, name in places.keys]
        legend(ax, entries, loc="upper left", bbox_to_anchor=(1.02, 1), title=plain(groups[1].name))
    ax.set_title(plain(gene_names(genes.iloc[[row]])[0]), loc="left", fontsize=9.5, fontweight="bold", y=1)
    ax.set(xlabel=plain(places.label), ylabel=f"Normalized count + {PSEUDOCOUNT}")
    ax.margins(y=0.1)
    return ax


def places_of(
    groups: list[pd.Series], joining: list[pd.Series], n_samples: int, must_pair: bool = True
) -> Places:
    """Lay out one or two variables, and join the samples by one or all of `joining`, if that pairs them."""
    first = groups[0] if groups else pd.Series(["all samples"] * n_samples)
    colored = groups[-1] if groups and not is_continuous(groups[-1]) else None
    inner, names = (
        levels_of(groups[1]) if groups[1:] and colored is not None else (np.zeros(n_samples, int), [])
    )
    colors = (
        [SLATE] * n_samples if colored is None else [*np.array(colors_of(colored))[levels_of(colored)[0]]]
    )
    bars, ticks = [], list[str]()
    if is_continuous(first):
        x = centre = first.to_numpy(np.float64)
    else:
        (outer, ticks), width = levels_of(first), WIDTH / max(len(names), 1)
        centre = outer + (inner + 0.5) * width - WIDTH / 2
        x = centre.copy()
        for place, members in pd.Series(centre).groupby(centre).indices.items():
            spread = (np.arange(len(members)) * GOLDEN_RATIO) % 1
            x[members] += width / 2 * (spread - spread.mean())
            bars.append((place - 0.38 * width, place + 0.38 * width, members))
    lines: list[np.ndarray] = []
    others = [
        levels_of(each)[0] for each in joining if not must_pair or all(each.name != g.name for g in groups)
    ]
    for codes in [*others, crossed(*others)] if others else []:
        members = [rows for rows in pd.Series(codes).groupby(codes).indices.values() if len(rows) > 1]
        n_paired = sum(len(set(centre[rows])) == len(rows) for rows in members)
        if not lines and (not must_pair or n_paired >= MOSTLY * len(members)):
            lines = [rows[np.argsort(x[rows])] for rows in members]
    keys = list(zip(colors_of(groups[1]), names, strict=True)) if names else []
    return Places(x, colors, ticks, "" if first.name is None else str(first.name), keys, bars, lines)
