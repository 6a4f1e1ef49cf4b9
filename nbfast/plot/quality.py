"""The rules of cell quality control, a panel for each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nbfast.cells.qc import AMBIENT, LOGGED, MITO, RULES, Judgement, Rule, judge, limits_in_words
from nbfast.core.errors import InputError, listed
from nbfast.plot.canvas import BLUE, INK, RED, SMALL, log_scale, panels, points, say, tick_text
from nbfast.plot.groups import levels_of, name_groups

if TYPE_CHECKING:
    from matplotlib.axes import Axes

N_PANELS = len(RULES) + 1
N_COLUMNS, SIZE = 4, (12.0, 6.6)
N_BINS = 50
CURVE_POINTS = 200
EMPTY_AT = 0.5  # where a barcode without genes is drawn, on a log scale
METRIC_NAMES = {
    "reads": "Reads",
    "alignment_rate": "Alignment rate",
    "pct_usable_bases": "Usable bases",
    "umis": "UMIs",
    "genes": "Genes",
    "ambient_z": "Difference from the empty droplets (z)",
    "pct_mito": "Mitochondrial UMIs (%)",
}
CUT_OFF: dict[str, Any] = {"color": INK, "linewidth": 1}


def qc(qc: pd.DataFrame, *, ax: Sequence[Axes] | None = None) -> np.ndarray:
    """Draw each rule's values and cut-offs, with the cells that fail it in orange, and then the tally.

    One run gives histograms and curves. Several are drawn side by side, each with its own cut-offs.

    Parameters
    ----------
    qc
        The whole table from `cell_qc`.
    ax
        Eight Axes to draw on. By default a new figure.

    Returns
    -------
    numpy.ndarray
        The Axes of rules 1 to 7, and that of the tally.
    """
    judged, axes = judgements_of(qc), panels(ax, N_PANELS, N_COLUMNS, SIZE)
    for rule, each in zip(RULES, axes[:-1], strict=True):
        if rule.number not in judged:
            lacking = [name for name in (rule.against, rule.metric) if name and name not in qc]
            _title(each, f"{_heading(rule)}\nskipped")
            say(each, f"Needs {listed(lacking)}")
        else:
            draw_rule(each, judged[rule.number], qc)
    draw_tally(axes[-1], qc, [rule.number for rule in RULES], list(judged))
    return axes


def draw_rule(ax: Axes, judgement: Judgement, qc: pd.DataFrame) -> None:
    rule, outcome = judgement.rule, f"{judgement.failed.sum():,} fail"
    runs, names = levels_of(qc["run"]) if "run" in qc else (np.zeros(len(qc), int), [""])
    if rule.number == 1:
        outcome += f", under {limits_in_words(qc)}"
    elif rule is MITO and "max_mito" in qc:
        outcome += f", over {limits_in_words(qc, 'max_mito')}%"
    is_unlimited = rule is MITO and "max_mito" not in qc
    _title(ax, "Mitochondrial share\nno limit was set" if is_unlimited else f"{_heading(rule)}\n{outcome}")
    if np.isnan(judgement.value).all():
        say(ax, "Too few cells are left to judge")
    elif len(names) > 1:
        _draw_runs(ax, judgement, runs, names)
    elif rule.against is None:
        _draw_histogram(ax, judgement)
    else:
        _draw_curve(ax, judgement, qc)


def _heading(rule: Rule) -> str:
    return f"{rule.number}. {rule.reason[0].upper()}{rule.reason[1:]}"


def judgements_of(qc: pd.DataFrame) -> dict[int, Judgement]:
    """Work the cut-offs out again, by rule number, and make sure that they are those behind the verdicts."""
    if (
        "n_sd" in getattr(qc, "attrs", ())
        and "keep" in qc
        and len(qc)
        and ("genes" in qc) == ("min_genes" in qc)
    ):
        judged = {judgement.rule.number: judgement for judgement in judge(qc)}
        if (np.any([judgement.failed for judgement in judged.values()], axis=0) != qc["keep"]).all():
            return judged
    raise InputError("qc must be the table as cell_qc returned it, with all of its cells and its attrs.")


def _in_units(judgement: Judgement) -> tuple[np.ndarray, bool]:
    """Return the values and both cut-offs with any logarithm undone, and whether they suit a log scale."""
    rows = np.array([judgement.value, judgement.low, judgement.high])
    if judgement.rule.number == 1:
        return np.maximum(rows, EMPTY_AT), True
    return (10**rows, True) if judgement.rule.metric in LOGGED else (rows, False)


def _draw_histogram(ax: Axes, judgement: Judgement) -> None:
    (values, *limits), is_logged = _in_units(judgement)
    cut_offs = [cut for limit in limits for cut in np.unique(limit[np.isfinite(limit)])]
    known = values[~np.isnan(values)]
    edges = np.histogram_bin_edges(np.log10(known) if is_logged else known, N_BINS)
    if is_logged:
        log_scale(ax, "x")
        edges = 10**edges
    every, failed = (
        np.histogram(part.clip(edges[0], edges[-1]), edges)[0] for part in (known, values[judgement.failed])
    )
    ax.stairs(every, edges, baseline=failed, fill=True, color=BLUE)
    ax.stairs(failed, edges, fill=True, color=RED)
    for cut_off in cut_offs:
        ax.axvline(cut_off, linestyle="--", **CUT_OFF)
    if 2 * failed.sum() > len(known):  # The cells of a raw matrix would vanish beside its empty droplets.
        ax.set_yscale("symlog", linthresh=1)
        ax.yaxis.set_major_formatter(tick_text)
    ax.set(xlabel=METRIC_NAMES[judgement.rule.metric], ylabel="Barcodes", ylim=(0, None))


def _draw_curve(ax: Axes, judgement: Judgement, qc: pd.DataFrame) -> None:
    rule, cells = judgement.rule, np.flatnonzero(~np.isnan(judgement.value))
    x, y = (qc[name].to_numpy(np.float64) for name in (rule.against, rule.metric))
    log_scale(ax, "xy")
    _draw_cells(ax, x, y, judgement)
    cells = cells[np.argsort(x[cells])]
    cells = cells[np.searchsorted(x[cells[:-1]], np.geomspace(x[cells[0]], x[cells[-1]], CURVE_POINTS))]
    for limit in (judgement.low, judgement.high):
        ax.plot(x[cells], y[cells] * 10 ** (limit - judgement.value)[cells], linestyle="--", **CUT_OFF)
    ax.set(xlabel=METRIC_NAMES[str(rule.against)], ylabel=METRIC_NAMES[rule.metric])


def _draw_runs(ax: Axes, judgement: Judgement, runs: np.ndarray, names: list[str]) -> None:
    (values, *limits), is_logged = _in_units(judgement)
    if is_logged:
        log_scale(ax, "y")
    # A generator of its own gives the same picture every time.
    _draw_cells(ax, runs + np.random.default_rng(0).triangular(-0.4, 0, 0.4, len(runs)), values, judgement)
    for limit in limits:
        is_set = np.isfinite(limit)
        by_run = pd.Series(limit[is_set]).groupby(runs[is_set]).first()
        if len(by_run):
            ax.hlines(by_run, by_run.index - 0.45, by_run.index + 0.45, zorder=3, **CUT_OFF)
    name_groups(ax, names)
    ax.set_ylabel(METRIC_NAMES[judgement.rule.metric] + (" / expected" if judgement.rule.against else ""))


def _draw_cells(ax: Axes, x: np.ndarray, y: np.ndarray, judgement: Judgement) -> None:
    failed = judgement.failed
    passed = ~failed & ~np.isnan(judgement.value)
    points(ax, x[passed], y[passed], BLUE, 1.8, alpha=0.35)
    points(ax, x[failed], y[failed], RED, 2.8, alpha=0.85)


def draw_tally(ax: Axes, qc: pd.DataFrame, shown: list[int], applied: list[int]) -> None:
    rules = sorted({*shown, *applied})
    tally = np.bincount(qc["failed_rule"], minlength=AMBIENT.number + 1)[rules]
    _title(ax, f"Removed, by the first rule failed\n{tally.sum():,} of {len(qc):,} barcodes")
    bars = ax.barh(range(len(rules)), tally, color=RED)
    labels = [f"{n:,}" if rule in applied else "skipped" for rule, n in zip(rules, tally, strict=True)]
    ax.bar_label(bars, labels, padding=3, fontsize=SMALL)
    ax.set_yticks(range(len(rules)), [f"Rule {rule}" for rule in rules])
    ax.set(xticks=[], xlim=(0, 1.3 * max(tally.max(), 1)), ylim=(len(rules) - 0.4, -0.6))
    ax.spines["bottom"].set_visible(False)


def _title(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", fontsize=9.5, y=1)
