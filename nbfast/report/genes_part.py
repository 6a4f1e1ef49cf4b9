"""What a report shows of the genes: each comparison's table and pictures, their overlap, and the counts."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nbfast import plot
from nbfast.bulk.experiment import Experiment
from nbfast.bulk.fit import DeseqFit
from nbfast.bulk.transforms.views import without_effects
from nbfast.core.errors import InputError
from nbfast.data.headings import gene_names
from nbfast.inference.table import Results, Summary
from nbfast.plot.comparisons import NOT_SIGNIFICANT, calls
from nbfast.plot.counts import PSEUDOCOUNT, places_of
from nbfast.plot.groups import Fit, sheet_groups
from nbfast.plot.heatmaps import heatmap_size
from nbfast.report.figures import Picture, picture, simple_picture
from nbfast.report.tables import Table, gene_columns, numbers, packed_bytes, texts

# The most that a page holds: rows of all tables, and counts. Past these it has the genes of smallest p-value.
MOST_ROWS, FEWEST_ROWS, MOST_COUNTS = 200_000, 2000, 6_500_000
MOST_FINE_COUNTS, FINE_LEVELS, COARSE_LEVELS = 1_000_000, 30_000, 100  # the steps of a gene's log counts
N_TOP_GENES, MOST_OVERLAPS = 30, 15
MOST_COMBINATIONS = 24  # of two factors' levels, in a plot of counts


@dataclass(frozen=True, eq=False)
class Comparison:
    """What the page shows of one table of results. `data` is for its script."""

    settings: dict[str, Any]
    summary: Summary
    n_called: dict[str, int]
    n_tested: int
    pictures: list[Picture]
    genes: Table
    data: dict[str, Any]


def genes_with_counts(rankings: list[np.ndarray], experiment: Experiment) -> np.ndarray:
    """Choose the genes whose counts the page holds, in rising order, given each table's `ranking`."""
    best = np.full(len(experiment.detected), np.inf)
    for order in rankings:
        best = np.minimum(best, np.argsort(order))
    rows = np.argsort(best, kind="stable")
    rows = rows[(experiment.detected[rows] > 0) & np.isfinite(best[rows])]
    return np.sort(rows[: MOST_COUNTS // len(experiment.samples)])


def packed_counts(experiment: Experiment, rows: np.ndarray) -> dict[str, Any]:
    """Put each gene's log counts on even steps between its least and its greatest."""
    n_samples = len(experiment.samples)
    n_levels = FINE_LEVELS if len(rows) * n_samples <= MOST_FINE_COUNTS else COARSE_LEVELS
    steps, ends = (
        np.empty((len(rows), n_samples), "<u2" if n_levels > 255 else "u1"),
        np.empty((len(rows), 2), "<f4"),
    )
    for piece in experiment.data.pieces(len(rows)):
        block = experiment.data.block(rows[piece])
        logs = np.log(block.counts / block.factors + PSEUDOCOUNT)
        low, high = logs.min(axis=1, keepdims=True), logs.max(axis=1, keepdims=True)
        step = np.maximum(high - low, 1e-9) / n_levels
        steps[piece], ends[piece] = np.rint((logs - low) / step), np.hstack([low, step])
    return {
        "width": steps.itemsize,
        "steps": packed_bytes(steps.tobytes()),
        "ends": packed_bytes(ends.tobytes()),
    }


def comparison(
    fit: Fit,
    table: Results,
    order: np.ndarray,
    transformed: pd.DataFrame,
    groups: list[pd.Series],
    counted: np.ndarray,
    n_tables: int,
) -> Comparison:
    """`order` is the table's `ranking`, `groups` are the design's, and `counted` is `genes_with_counts`."""
    kinds, shown = calls(table), _shown_by(fit, table, groups)
    pictures = [simple_picture("P-values", _p_value_caption(table), plot.pvalues, table)]
    if len(top := order[kinds[order] != NOT_SIGNIFICANT][:N_TOP_GENES]):
        array, without = transformed.iloc[top].to_numpy(copy=True), ""
        others = [name for name in fit.design.variables if name not in _crossed_with(fit, table)]
        if others and isinstance(fit, DeseqFit):
            with suppress(InputError):
                without_effects(array, others, fit.design, fit.samples)
                without = f", without the effects of {' and '.join(others)}"
        values = pd.DataFrame(array, gene_names(table.iloc[top]), transformed.columns)
        options: dict[str, Any] = {
            "color": shown[-1] if shown else None,
            "cluster_samples": False,
            "gene_axis": 0,
        }
        caption = (
            "The significant genes of smallest p-value, as variance-stabilized counts on a scale near log2"
            f"{without}. A result that rests on a single sample deserves doubt."
        )
        is_all = np.ones(len(top), bool)
        draw = lambda figure: plot.heatmap(values, is_all, ax=figure.subplots(), **options)  # noqa: E731
        pictures.insert(0, picture("Top genes", caption, draw, heatmap_size(len(top))))
    order = order[: max(MOST_ROWS // n_tables, FEWEST_ROWS)]
    places = places_of(shown, groups, transformed.shape[1])
    data = {
        "counted": np.where(np.isin(order, counted), np.searchsorted(counted, order), -1).tolist(),
        "calls": kinds.codes[order].tolist(),
        "kinds": list(kinds.categories),
        "thresholds": list(table.attrs["thresholds"]),
        "x": np.nan_to_num(places.x).round(6).tolist(),
        **{name: getattr(places, name) for name in ("colors", "ticks", "label", "keys")},
        "bars": [[left, right, members.tolist()] for left, right, members in places.bars],
        "lines": [line.tolist() for line in places.lines],
    }
    n_called = {kind: int((kinds == kind).sum()) for kind in kinds.categories[:0:-1]}
    genes = _gene_table(table.iloc[order], kinds[order])
    return Comparison(
        table.attrs, table.summary(), n_called, int(table["padj"].count()), pictures, genes, data
    )


def _crossed_with(fit: Fit, table: Results) -> list[str]:
    """Name what is tested, and under an interaction also the variables that it is crossed with."""
    tested = table.attrs["variables"]
    terms = [
        t.expressions for t in fit.design.terms if any(c in tested for e in t.expressions for c in e.columns)
    ]
    return [
        *dict.fromkeys([*tested, *(name for term in terms for e in term for name in (*e.columns, e.name))])
    ]


def _shown_by(fit: Fit, table: Results, groups: list[pd.Series]) -> list[pd.Series]:
    by_name = {each.name: each for each in [*sheet_groups(fit), *groups]}
    shown = [by_name[name] for name in _crossed_with(fit, table) if name in by_name][:2]
    if len(shown) == 2 and shown[0].nunique() * shown[1].nunique() > MOST_COMBINATIONS:
        return shown[:1]
    # The one with fewer levels takes the colours.
    return sorted(shown, key=lambda each: each.nunique())[::-1] or groups[:1]


def _p_value_caption(table: Results) -> str:
    if table.attrs["lfc_threshold"]:
        return "A peak near 0 holds the significant genes; one near 1 is normal when testing a threshold."
    return (
        "The tested genes should be flat apart from a peak near 0, which holds the real changes; a hump or a "
        "rise towards 1 can come from very low counts, or from a batch that the design leaves out."
    )


def _gene_table(table: pd.DataFrame, kinds: pd.Categorical) -> Table:
    status = table["status"].astype("category").cat.rename_categories(lambda name: name.replace("_", " "))
    verdict, is_ok = np.asarray(kinds, object), (status == "ok").to_numpy()
    doubt = status.to_numpy(object)
    doubtful = ~is_ok & (kinds != NOT_SIGNIFICANT)
    doubt[doubtful] = verdict[doubtful] + ", " + doubt[doubtful]
    shrunken = "Shrunken " if table.attrs["shrink"] else ""
    columns = [
        *gene_columns(table),
        numbers(
            "Mean count", table["baseMean"], ",.2f", "baseMean: the mean normalized count of all samples"
        ),
        numbers(f"{shrunken}log2 FC", table["log2FoldChange"], ".3f", "log2FoldChange: 1 is double, -1 half"),
        numbers("SE", table["lfcSE"], ".3f", "lfcSE: the uncertainty of the log2 fold change"),
        numbers("p-value", table["pvalue"], ".3g", "pvalue: before adjustment for testing many genes"),
        numbers("Adjusted p", table["padj"], ".3g", "padj: the false discovery rate of calling this gene"),
    ]
    if "padj_permutation" in table:
        hint = "padj_permutation: the same from shuffled labels, which holds however the counts are spread"
        columns.append(numbers("Shuffled, adjusted p", table["padj_permutation"], ".2g", hint))
    if "svalue" in table:
        columns.append(numbers("s-value", table["svalue"], ".2g", "svalue: the rate of false signs or sizes"))
    hint = "The call, or why there is none"
    return Table([*columns, texts("Result", np.where(is_ok, verdict, doubt), hint, "choice")])


def overlaps(tables: list[Results]) -> list[tuple[list[str], int]]:
    """Count the genes of each pattern of calls over the comparisons, the commonest first."""
    kinds = pd.DataFrame(
        {k: calls(table).rename_categories({NOT_SIGNIFICANT: ""}) for k, table in enumerate(tables)}
    )
    kinds = kinds[(kinds != "").any(axis=1)].astype(str)
    return [(list(pattern), int(n)) for pattern, n in kinds.value_counts().head(MOST_OVERLAPS).items()]
