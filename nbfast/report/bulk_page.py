"""The report of a differential expression analysis."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nbfast import plot
from nbfast.bulk.checks.findings import Check
from nbfast.bulk.fit import DeseqFit
from nbfast.core.errors import InputError
from nbfast.inference.table import Results, Summary
from nbfast.plot.canvas import panels
from nbfast.plot.checks import CHECK_SIZE, check_panels, draw_known
from nbfast.plot.comparisons import NOT_SIGNIFICANT, calls, ranking
from nbfast.plot.fits import PSEUDOCOUNT, draw_counts, normalized_rows
from nbfast.plot.groups import MARKERS, design_groups
from nbfast.plot.names import gene_names
from nbfast.plot.samples import N_TOP
from nbfast.report.figures import Picture, picture, simple_picture
from nbfast.report.page import render
from nbfast.report.tables import Table, gene_columns, numbers, texts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

N_TOP_GENES = 4
MOST_COMBINATIONS = 12  # As many as can be named under a small panel.


@dataclass(frozen=True, eq=False)
class Comparison:
    """What the page shows of one table of results."""

    settings: dict[str, Any]
    summary: Summary
    n_called: dict[str, int]
    n_tested: int
    pictures: list[Picture]
    genes: Table


def bulk_report(
    fit: DeseqFit,
    tables: Sequence[Results],
    notes: Iterable[str] = (),
    transformed: pd.DataFrame | None = None,
    checks: Iterable[Check] = (),
) -> str:
    """Give a fit and its results as the text of one HTML page, to save as UTF-8. It stands alone.

    Parameters
    ----------
    tables
        A table from `fit.results` for each contrast.
    notes
        Messages to show near the top, such as choices made while reading the files.
    transformed
        The table from `fit.vst()`, if it is already there.
    checks
        What `fit.check` returned, for each contrast that was checked.
    """
    tables = [tables] if isinstance(tables, pd.DataFrame) else list(tables)
    base_mean = fit.base_mean
    if not all("comparison" in table.attrs and table.index.equals(base_mean.index) for table in tables):
        raise InputError("tables must be this fit's results, whole and in order. Give fit.results(contrast).")
    transformed = fit.vst() if transformed is None else transformed
    transformed = transformed if fit.genes_in_rows else transformed.T
    if not transformed.columns.equals(fit.samples.index):
        raise InputError("transformed does not have this fit's samples. Give fit.vst(), or leave it out.")
    groups = design_groups(fit)
    return render(
        "bulk.html",
        notes,
        fit=fit,
        n_genes=len(base_mean),
        n_expressed=int((base_mean > 0).sum()),
        replaced=fit.replaced,
        checks=[(check.summary().splitlines(), _check_picture(check)) for check in checks],
        comparisons=[_comparison(fit, table, _compared_first(groups, [table])) for table in tables],
        quality=_quality(fit, transformed, _compared_first(groups, tables)),
        samples=_sample_table(fit, groups),
    )


def _check_picture(check: Check) -> Picture | None:
    if not check_panels(check):
        return None
    return picture(
        "",
        "A sample above the dashed line is unlike the others that share its place in the design. Sound "
        "results change little without any one sample, and shuffled labels usually give no calls.",
        lambda figure: draw_known(figure, check),
        CHECK_SIZE,
    )


def _compared_first(groups: list[pd.Series], tables: Sequence[Results]) -> list[pd.Series]:
    compared = [table.attrs["levels"][0] for table in tables if table.attrs["levels"]]
    return sorted(groups, key=lambda group: group.name not in compared)


def _comparison(fit: DeseqFit, table: Results, groups: list[pd.Series]) -> Comparison:
    kinds, order = calls(table), ranking(table)
    pictures = [
        simple_picture(
            "Volcano plot",
            "Genes higher up have stronger evidence and genes farther from the centre change more; the "
            "strongest significant ones are named, and a triangle has a p-value too small to store.",
            plot.volcano,
            table,
        ),
        simple_picture(
            "MA plot",
            "Most genes should lie around zero at every level of expression, and those with few counts need "
            "a larger change to be significant; triangles lie beyond the axis.",
            plot.ma,
            table,
        ),
        picture(
            "Top genes",
            "Each point is a sample and each bar a median, in the genes with the smallest p-values; a result "
            "that rests on a single sample deserves doubt.",
            lambda figure: _draw_top_genes(figure, fit, table, order[:N_TOP_GENES], groups),
        ),
        simple_picture("P-values", _p_value_caption(table), plot.pvalues, table),
    ]
    n_called = {kind: int((kinds == kind).sum()) for kind in kinds.categories[:0:-1]}
    genes = _gene_table(table.iloc[order], kinds[order])
    return Comparison(table.attrs, table.summary(), n_called, int(table["padj"].count()), pictures, genes)


def _p_value_caption(table: Results) -> str:
    if table.attrs["lfc_threshold"]:
        return "A peak near 0 holds the significant genes; one near 1 is normal when testing a threshold."
    return (
        "The tested genes should be flat apart from a peak near 0, which holds the real changes; a hump or a "
        "rise towards 1 can come from very low counts, or from a batch that the design leaves out."
    )


def _draw_top_genes(
    figure: Figure, fit: DeseqFit, table: Results, rows: np.ndarray, groups: list[pd.Series]
) -> None:
    # The effect of an interaction shows only in the combinations of its factors.
    n_combinations = math.prod(group.nunique() for group in groups)
    is_crossed = fit.design.has_interactions and len(groups) == 2 and n_combinations <= MOST_COMBINATIONS
    axes = panels([figure.add_subplot(2, 2, place + 1) for place in range(len(rows))], len(rows))
    for ax, counts, name in zip(axes, normalized_rows(fit, rows), gene_names(table.iloc[rows]), strict=True):
        draw_counts(ax, counts, groups[0] if groups else None, name, groups[1] if is_crossed else None)
        ax.set_xlabel("")
    for ax in axes[:-2]:
        ax.tick_params(labelbottom=False)
    figure.supylabel(f"Normalized count + {PSEUDOCOUNT}", fontsize=9.5)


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
            "Mean count", table["baseMean"], ",.1f", "baseMean: the mean normalized count of all samples"
        ),
        numbers(f"{shrunken}log2 FC", table["log2FoldChange"], ".3f", "log2FoldChange: 1 is double, -1 half"),
        numbers("SE", table["lfcSE"], ".3f", "lfcSE: the uncertainty of the log2 fold change"),
        numbers("p-value", table["pvalue"], ".3g", "pvalue: before adjustment for testing many genes"),
        numbers("Adjusted p", table["padj"], ".3g", "padj: the false discovery rate of calling this gene"),
    ]
    if "padj_permutation" in table:
        hint = "padj_permutation: the same from shuffled labels, which holds however the counts are spread"
        columns.append(numbers("By permutation", table["padj_permutation"], ".3g", hint))
    if "svalue" in table:
        columns.append(numbers("s-value", table["svalue"], ".3g", "svalue: the rate of false signs or sizes"))
    hint = "The call, or why there is none"
    return Table([*columns, texts("Result", np.where(is_ok, verdict, doubt), hint, "choice")])


def _quality(fit: DeseqFit, transformed: pd.DataFrame, groups: list[pd.Series]) -> list[Picture]:
    color = groups[0] if groups else None
    marker = next((group for group in groups[1:] if group.nunique() <= len(MARKERS)), None)
    return [
        picture(
            "Principal components",
            f"Samples that are alike in the {min(N_TOP, len(transformed))} most variable genes lie close "
            "together; one far from its group may be mislabelled or of poor quality.",
            lambda figure: plot.pca(transformed, color, marker=marker, gene_axis=0, ax=figure.subplots()),
        ),
        picture(
            "Distances between samples",
            "Darker squares are more similar pairs, so replicates should form dark blocks along the diagonal "
            "and an outlying sample shows as a pale stripe.",
            lambda figure: plot.distances(transformed, color, gene_axis=0, ax=figure.subplots()),
        ),
        simple_picture(
            "Dispersions",
            "Each gene's own variability between replicates (grey) is drawn towards the trend to give the "
            "value used in tests (blue); the trend should run through the cloud and usually falls.",
            plot.dispersions,
            fit,
        ),
    ]


def _sample_table(fit: DeseqFit, groups: list[pd.Series]) -> Table:
    sheet, factors = fit.samples, fit.size_factors
    shown = {str(group.name): group for group in groups[::-1]}
    shown |= {name: sheet[name] for name in fit.design.variables if name in sheet and name not in shown}
    heading = "Size factor"
    if isinstance(factors, pd.DataFrame):
        heading, factors = "Median size factor", factors.median(axis=int(not fit.genes_in_rows))
    columns = [texts(name, values) for name, values in shown.items()]
    return Table([texts("Sample", sheet.index), *columns, numbers(heading, factors, ".3f")])
