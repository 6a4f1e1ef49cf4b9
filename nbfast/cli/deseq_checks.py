"""What nbfast deseq adds by default: the permutation test's columns, and the check."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from nbfast.bulk.checks.findings import Check
from nbfast.bulk.fit import DeseqFit
from nbfast.bulk.permutation import NoPermutation
from nbfast.cli.common import say, worded
from nbfast.core.errors import log
from nbfast.inference.table import Results
from nbfast.io.output.tsv import write_tsv

# Genes with counts × samples × comparisons, as `BulkCounts.cost` weighs them: a minute's work for one core.
MOST_CHECKED = 10_000_000


def as_tested(fit: DeseqFit, asked: dict[str, Any]) -> DeseqFit:
    """Drop a reduced design that the test ignores, so that shuffling asks the same question."""
    return replace(fit, state=replace(fit.state, reduced=None)) if asked.get("test") == "wald" else fit


def add_permutation(fit: DeseqFit, contrast: Any, table: Results, asked: dict[str, Any]) -> None:
    """Add the two columns, for the question that the table's own test asks."""
    shuffling: dict[str, Any] = asked | {"test": "permutation"}
    try:
        permuted = table if shuffling == asked else as_tested(fit, asked).results(contrast, **shuffling)
    except NoPermutation as refusal:
        say(worded(f"There is no permutation test of {table.attrs['comparison']}: {refusal.reason}."))
        return
    for name in ("pvalue", "padj"):
        table[f"{name}_permutation"] = permuted[name].to_numpy()


def run_checks(
    fit: DeseqFit, tables: dict[Any, Results], asked: dict[str, Any], wanted: bool | None, folder: Path
) -> list[Check]:
    """Check each test once, though a reduced design's may come with several fold changes."""
    contrasts = {table.attrs["comparison"]: contrast for contrast, table in tables.items()}
    if wanted is None and is_too_large([fit] * len(contrasts)):
        return []
    checks = [fit.check(contrast, **asked) for contrast in contrasts.values()]
    write_checks([({}, check) for check in checks], folder)
    return checks


def is_too_large(fits: list[DeseqFit]) -> bool:
    cost = sum(len(fit.state.rows) * fit.state.replaced.cost(fit.state.strata) for fit in fits)
    if cost > MOST_CHECKED:
        log.warning("The analysis is too large to be checked by default. Add --check, which takes 35 fits.")
    return cost > MOST_CHECKED


def write_checks(checks: list[tuple[dict[str, Any], Check]], folder: Path) -> None:
    """Print the verdicts, and write the tables. Each check comes with any more columns that tell it apart."""
    samples, genes = [], []
    for columns, check in checks:
        say("".join(f"{value}: " for value in columns.values()) + check.summary())
        columns = columns | {"comparison": check.comparison}
        samples.append(check.samples.assign(**columns))
        genes.append(check.genes[check.genes["padj"] < check.alpha].assign(**columns))
    write_tsv(pd.concat(samples), folder / "check_samples.tsv", "sample")
    write_tsv(pd.concat(genes), folder / "check_genes.tsv", "gene")
