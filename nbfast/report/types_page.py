"""The report of differential expression by type of cell."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nbfast import plot
from nbfast.bulk.checks.findings import Check
from nbfast.data.counts import N_CELLS
from nbfast.inference.table import Results, long_table
from nbfast.report.figures import Picture, simple_picture
from nbfast.report.page import render
from nbfast.report.tables import Table, gene_columns, numbers, texts
from nbfast.workflows.by_type import PseudobulkFits

MOST_PICTURES = 24  # of a comparison: the types with the most calls
MOST_ROWS, FEWEST_ROWS = 2000, 50  # of each type's genes


@dataclass(frozen=True, eq=False)
class Comparison:
    """What the page shows of one contrast."""

    settings: dict[str, Any]
    overview: Table
    skipped: Mapping[Any, str]
    checks: dict[Any, list[str]]
    pictures: list[Picture]
    genes: Table


def types_report(
    fits: PseudobulkFits,
    results: Sequence[tuple[Mapping[Any, Results], Mapping[Any, str]]],
    notes: Iterable[str] = (),
    checks: Iterable[Mapping[Any, Check]] = (),
    *,
    title: str | None = None,
) -> str:
    """Give pseudobulk fits and their results as the text of one HTML page, to save as UTF-8.

    Parameters
    ----------
    results
        What `fits.tables` returned, for each contrast.
    notes
        Messages to show near the top.
    checks
        What `fits.check` returned, for each contrast that was checked.
    title
        The page's heading.
    """
    checks, n_cells = list(checks), fits.n_cells
    columns = [numbers(str(name), column, ",.0f") for name, column in n_cells.items()]
    return render(
        "types.html",
        notes,
        title=title or "Differential expression by type of cell",
        fits=fits,
        first=next(iter(fits.values())),
        comparisons=[_comparison(fits, tables, skipped, checks) for tables, skipped in results],
        samples=Table([texts("Sample", n_cells.index), *columns]),
        most_rows=MOST_ROWS,
        fewest_rows=FEWEST_ROWS,
    )


def _comparison(
    fits: PseudobulkFits,
    tables: Mapping[Any, Results],
    skipped: Mapping[Any, str],
    checks: list[Mapping[Any, Check]],
) -> Comparison:
    settings, summaries = next(iter(tables.values())).attrs, [table.summary() for table in tables.values()]
    long, names = long_table(tables, "type"), list(tables)
    overview = [
        texts("Type", names),
        numbers("Samples", [len(fits[name].samples) for name in names], ",.0f"),
        numbers("Cells", [fits[name].samples[N_CELLS].sum() for name in names], ",.0f"),
        numbers("Significant", [each.significant for each in summaries], ",.0f", "By padj, within the type"),
    ]
    if settings["has_direction"]:
        overview += [
            numbers(kind.title(), [getattr(s, kind) for s in summaries], ",.0f") for kind in ("up", "down")
        ]
    is_called = (long["padj_global"] < settings["alpha"]).groupby(long["type"], observed=True)
    overview.append(numbers("Adjusted over all types", is_called.sum(), ",.0f", "Significant by padj_global"))
    if "padj_permutation" in long:
        overview.append(numbers("By permutation", [each.permutation_calls for each in summaries], ",.0f"))
    most_first = np.argsort([-each.significant for each in summaries], kind="stable")[:MOST_PICTURES]
    caption = "Genes higher up have stronger evidence, and genes farther from the centre change more."
    return Comparison(
        settings,
        Table(overview),
        skipped,
        {
            name: check.summary().splitlines()[1:]
            for each in checks
            for name, check in each.items()
            if check.comparison == settings["comparison"]
        },
        [simple_picture(str(names[k]), caption, plot.volcano, tables[names[k]]) for k in np.sort(most_first)],
        _gene_table(long, settings["alpha"]),
    )


def _gene_table(long: pd.DataFrame, alpha: float) -> Table:
    long = long.dropna(subset="pvalue").sort_values("pvalue", kind="stable")
    rank = long.groupby("type", observed=True).cumcount()
    long = long[(rank < FEWEST_ROWS) | ((rank < MOST_ROWS) & (long["padj"] < alpha))].set_index("gene")
    return Table(
        [
            *gene_columns(long),
            numbers("Mean count", long["baseMean"], ",.1f", "baseMean: the mean normalized sum of a sample"),
            numbers("log2 FC", long["log2FoldChange"], ".3f", "log2FoldChange: 1 is double, -1 half"),
            numbers("p-value", long["pvalue"], ".3g", "pvalue: before adjustment for testing many genes"),
            numbers("Adjusted p", long["padj"], ".3g", "padj: adjusted within the type"),
            numbers("Over all types", long["padj_global"], ".3g", "padj_global: adjusted over all types"),
            texts("Type", long["type"], kind="choice"),
        ]
    )
