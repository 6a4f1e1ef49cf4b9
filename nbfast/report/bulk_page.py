"""The report of a differential expression analysis."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import pandas as pd

from nbfast import plot
from nbfast.bulk.checks.findings import Check
from nbfast.bulk.fit import DeseqFit
from nbfast.core.arguments import PathLike
from nbfast.core.errors import InputError, check_choice, kept_notes
from nbfast.inference.table import Results
from nbfast.io.output.atomic import atomic
from nbfast.plot.checks import check_panels, draw_panel
from nbfast.plot.comparisons import ranking
from nbfast.plot.counts import PSEUDOCOUNT
from nbfast.plot.groups import Fit, design_groups
from nbfast.report.figures import Picture, picture, simple_picture
from nbfast.report.genes_part import comparison, genes_with_counts, overlaps, packed_counts
from nbfast.report.page import render
from nbfast.report.samples_part import samples_part
from nbfast.report.tables import packed
from nbfast.workflows.defaults import add_permutation, default_checks

CHECK_SIZE = (4.0, 3.4)
CHECK_CAPTIONS = {
    "Distance from the design": "A sample above the dashed line is unlike its replicates.",
    "Calls without one sample": "Sound results change little without any one sample.",
    "Calls with shuffled labels": "Shuffled labels should usually give no calls.",
}


def write_report(
    fit: Fit, path: PathLike, contrasts: Any, title: str | None, check: bool | None, options: dict[str, Any]
) -> None:
    """Do what the fits' `report` describes."""
    check_choice("check", check, (None, True, False))
    contrasts = contrasts if _are_several(contrasts, fit.design.names) else [contrasts]
    with atomic(path) as draft, kept_notes() as notes:
        tables, checks = [fit.results(contrast, **options) for contrast in contrasts], []
        if isinstance(fit, DeseqFit):
            for contrast, table in zip(contrasts, tables, strict=True):
                add_permutation(fit, contrast, table, options)
            checks = default_checks(fit, contrasts, tables, options, check)
        draft.write_text(bulk_report(fit, tables, notes, checks=checks, title=title), encoding="utf-8")


def _are_several(contrasts: Any, coefficients: Sequence[str]) -> bool:
    """A list may also be one contrast: a factor and two levels, or a vector."""
    if not isinstance(contrasts, list) or not contrasts:
        return False
    if any(isinstance(each, tuple | list | dict) for each in contrasts):
        return True
    names = [each for each in contrasts if isinstance(each, str)]
    return isinstance(contrasts[0], str) and set(names) <= set(coefficients)


def bulk_report(
    fit: Fit,
    tables: Sequence[Results],
    notes: Iterable[str] = (),
    transformed: pd.DataFrame | None = None,
    checks: Iterable[Check] = (),
    *,
    title: str | None = None,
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
    title
        The page's heading.
    """
    tables, checks = [tables] if isinstance(tables, pd.DataFrame) else list(tables), list(checks)
    experiment, base_mean = fit.state.experiment, fit.base_mean
    if not all("comparison" in table.attrs and table.index.equals(base_mean.index) for table in tables):
        raise InputError("tables must be this fit's results, whole and in order. Give fit.results(contrast).")
    transformed = fit.vst() if transformed is None else transformed
    transformed = transformed if fit.genes_in_rows else transformed.T
    if not transformed.columns.equals(experiment.samples.index):
        raise InputError("transformed does not have this fit's samples. Give fit.vst(), or leave it out.")
    tested = [name for table in tables for name in table.attrs["variables"]]
    groups = sorted(design_groups(fit), key=lambda group: group.name not in tested)
    orders = [ranking(table) for table in tables]
    samples, counted = samples_part(fit, transformed, groups, checks), genes_with_counts(orders, experiment)
    comparisons = [
        comparison(fit, table, order, transformed, groups, counted, len(tables))
        for table, order in zip(tables, orders, strict=True)
    ]
    is_mixed = not isinstance(fit, DeseqFit)
    return render(
        "bulk.html",
        notes,
        is_interactive=True,
        fit=fit,
        is_mixed=is_mixed,
        title=title,
        n_genes=len(base_mean),
        n_expressed=int((base_mean > 0).sum()),
        n_counted=len(counted),
        n_samples=transformed.shape[1],
        n_cells=len(fit.samples) if len(fit.samples) != transformed.shape[1] else 0,
        checks=[
            (check.summary().splitlines(), _check_pictures(check, check is checks[0])) for check in checks
        ],
        samples=samples,
        distances=picture(
            "Distances between samples",
            "Darker squares are more similar pairs, so replicates should form dark blocks along the diagonal "
            "and an outlying sample shows as a pale stripe.",
            lambda f: plot.distances(
                transformed, groups[0] if groups else None, gene_axis=0, ax=f.subplots()
            ),
        ),
        comparisons=comparisons,
        overlaps=overlaps(tables) if tables[1:] else [],
        dispersions=simple_picture(
            "Variances" if is_mixed else "Dispersions",
            "Each gene's dispersion, and the variance between each random term's groups."
            if is_mixed
            else "Each gene's own variability between replicates (pale) is drawn to the trend, to give the "
            "value used in tests (dark); the trend should run through the cloud and usually falls.",
            plot.dispersions,
            fit,
        ),
        counts=packed_counts(experiment, counted),
        pseudocount=PSEUDOCOUNT,
        packed=packed,
    )


def _check_pictures(check: Check, is_first: bool) -> list[Picture]:
    """The distances are the same in every check."""
    headings = [each for each in check_panels(check) if is_first or each != next(iter(CHECK_CAPTIONS))]
    return [
        picture(each, CHECK_CAPTIONS[each], partial(draw_panel, each, check), CHECK_SIZE) for each in headings
    ]
