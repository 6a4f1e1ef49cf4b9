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


def add_permutation(fit: DeseqFit, contrast: Any, table: Results, asked: dict[str, Any]) -> None:
    """Add the two columns, for the question that the table's own test asks."""
    if asked.get("test") == "wald":
        fit = replace(fit, state=replace(fit.state, reduced=None))
    shuffling: dict[str, Any] = asked | {"test": "permutation"}
    try:
        permuted = table if shuffling == asked else fit.results(contrast, **shuffling)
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
    state = fit.state
    if wanted is None and len(contrasts) * len(state.rows) * state.replaced.cost(state.strata) > MOST_CHECKED:
        log.warning("The analysis is too large to be checked by default. Add --check, which takes 35 fits.")
        return []
    checks = []
    for contrast in contrasts.values():
        checks.append(fit.check(contrast, **asked))
        say(checks[-1].summary())
    samples = [check.samples.assign(comparison=check.comparison) for check in checks]
    write_tsv(pd.concat(samples), folder / "check_samples.tsv", "sample")
    called = [c.genes[c.genes["padj"] < c.alpha].assign(comparison=c.comparison) for c in checks]
    write_tsv(pd.concat(called), folder / "check_genes.tsv", "gene")
    return checks
