"""What reports and the command add to an analysis unasked: the permutation test's columns, and the check."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from nbfast.bulk.checks.findings import Check
from nbfast.bulk.fit import DeseqFit
from nbfast.bulk.permutation import NoPermutation
from nbfast.core.errors import log, named
from nbfast.inference.table import Results

# Genes with counts × samples × comparisons, as `BulkCounts.cost` weighs them: a minute's work for one core.
MOST_CHECKED = 10_000_000
QUESTION = ("at", "alpha", "test", "lfc_threshold", "alternative")  # the options of `results` that define it


def question(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in QUESTION if name in options}


def as_tested(fit: DeseqFit, options: dict[str, Any]) -> DeseqFit:
    """Drop a reduced design that the test ignores, so that shuffling asks the same question."""
    return replace(fit, state=replace(fit.state, reduced=None)) if options.get("test") == "wald" else fit


def add_permutation(fit: DeseqFit, contrast: Any, table: Results, options: dict[str, Any]) -> str | None:
    """Add the two columns, for the question that the table's own test asks. Or else return why not."""
    shuffling: dict[str, Any] = question(options) | {"test": "permutation"}
    try:
        is_same = options.get("test") == "permutation"
        permuted = table if is_same else as_tested(fit, options).results(contrast, **shuffling)
    except NoPermutation as refusal:
        return refusal.reason
    join_permutation(table, permuted)
    return None


def join_permutation(table: Results, permuted: Results) -> None:
    for name in ("pvalue", "padj"):
        table[f"{name}_permutation"] = permuted[name].to_numpy()


def default_checks(
    fit: DeseqFit,
    contrasts: Sequence[Any],
    tables: Sequence[Results],
    options: dict[str, Any],
    wanted: bool | None,
) -> list[Check]:
    return [
        fit.check(contrast, **question(options)) for contrast in to_check([fit], contrasts, tables, wanted)
    ]


def to_check(
    fits: Iterable[DeseqFit], contrasts: Sequence[Any], tables: Sequence[pd.DataFrame], wanted: bool | None
) -> list[Any]:
    """Check each test once, though a reduced design's may come with several fold changes."""
    distinct = {table.attrs["comparison"]: each for each, table in zip(contrasts, tables, strict=True)}
    cost = len(distinct) * sum(
        len(fit.state.rows) * fit.state.replaced.cost(fit.state.strata) for fit in fits
    )
    if wanted is None and cost > MOST_CHECKED:
        log.warning(
            f"The analysis is too large to be checked by default. Add {named('check', True)}, which takes 35 "
            "fits."
        )
        return []
    return [] if wanted is False else [*distinct.values()]
