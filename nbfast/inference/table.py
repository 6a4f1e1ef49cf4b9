"""The table of results: a DataFrame that knows what it tested."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, listed
from nbfast.data.count_table import operands
from nbfast.inference.adjustment import benjamini_hochberg
from nbfast.inference.outcome import Outcome

# Where several hold, the first is reported.
STATUSES = (
    "all_zero",
    "too_little_weight",
    "replaced_to_zero",
    "count_outlier",
    "low_count",
    "not_converged",
    "zero_in_both_groups",
    "zero_in_a_group",
    "ok",
)
_STATUS_TYPE = pd.CategoricalDtype(STATUSES)
_UNCHECKED = {"cooks_cutoff": None, "unchecked_samples": 0, "outliers_checked": False}


@dataclass(frozen=True, repr=False)
class Summary:
    """How many genes were called, and how many could not be. Printing it gives a short report."""

    comparison: str
    test: str
    null: str
    alpha: float
    n_expressed: int
    significant: int
    up: int
    down: int
    outliers: int
    low_count: int
    min_mean: float
    fold_change: str  # what up and down refer to
    outliers_checked: bool
    is_robust: bool = False  # whether the test holds despite outlying counts
    could_permute: bool = False
    permutation_calls: int | None = None  # if the table has `padj_permutation`

    def __repr__(self) -> str:
        def line(what: str, n: int) -> str:
            return f"  {what:<26}{n:>7,}{n / max(self.n_expressed, 1):>8.1%}"

        lines = [
            self.comparison,
            f"{self.test} test, null: {self.null}",
            f"Of {self.n_expressed:,} genes with counts, at padj < {self.alpha:g}:",
        ]
        if self.fold_change == self.comparison:
            lines += [line("up", self.up), line("down", self.down)]
        else:
            lines.append(line("significant", self.significant))
        if self.outliers_checked:
            lines.append(line("count outliers", self.outliers))
        elif not self.is_robust:
            lines.append(f"  {'count outliers':<26}{'not checked':>15}")
        lines.append(line(f"filtered (mean < {self.min_mean:.3g})", self.low_count))
        if self.permutation_calls is not None and not self.is_robust:
            lines.append(line("by the permutation test", self.permutation_calls))
        if self.fold_change != self.comparison:
            lines.append(f"The fold changes are those of {self.fold_change}.")
        if self.could_permute and self.permutation_calls is None:
            lines.append(
                "These p-values can be far too small for patients and other varied samples.\n"
                'There are enough samples here for results(..., test="permutation"), which stays valid.'
            )
        return "\n".join(lines)


class Results(pd.DataFrame):
    """A row for each gene. `attrs` records the comparison, the test, its null and the settings.

    They stay with the table when it is filtered, or when other columns are joined to it.
    """

    @property
    def _constructor(self) -> type[Results]:
        return Results

    def __finalize__(self, other: Any, method: str | None = None, **options: Any) -> Results:
        super().__finalize__(other, method, **options)
        if method in ("concat", "merge"):
            # Columns that are added have no settings, and rows of another test would contradict them.
            known = [part.attrs for part in operands(other) if "padj" in getattr(part, "columns", ())]
            self.attrs = dict(known[0]) if known and all(each == known[0] for each in known) else {}
        return self

    def summary(self) -> Summary:
        """Count the genes that are significant, up, down, outliers and filtered out."""
        if missing := [name for name in ("log2FoldChange", "padj", "status") if name not in self]:
            raise InputError(
                f"The table has no column {listed(missing)}. Summarize it before dropping those."
            )
        if "comparison" not in self.attrs:
            raise InputError(
                "The table no longer records one test. Summarize each table before joining them."
            )
        called, status = self["padj"] < self.attrs["alpha"], self["status"]
        permuted = self.get("padj_permutation")
        settings = "comparison", "test", "null", "alpha", "min_mean", "fold_change", "outliers_checked"
        return Summary(
            n_expressed=int((status != "all_zero").sum()),
            significant=int(called.sum()),
            up=int((called & (self["log2FoldChange"] > 0)).sum()),
            down=int((called & (self["log2FoldChange"] < 0)).sum()),
            outliers=int((status == "count_outlier").sum()),
            low_count=int((status == "low_count").sum()),
            permutation_calls=None if permuted is None else int((permuted < self.attrs["alpha"]).sum()),
            **{name: self.attrs[name] for name in settings},
            **{name: self.attrs.get(name, False) for name in ("is_robust", "could_permute")},
        )


def new_results(
    columns: dict[str, Any],
    status: np.ndarray,
    genes: pd.Index,
    annotations: pd.DataFrame | None,
    outcome: Outcome,
    settings: dict[str, Any],
) -> Results:
    """Add the places in `STATUSES` and the annotations to some columns, and record what was tested."""
    columns = columns | {"status": pd.Categorical.from_codes(status, dtype=_STATUS_TYPE, validate=False)}
    for name, column in () if annotations is None else annotations.items():
        columns[f"{name}_annotation" if name in columns else name] = column.array.copy()
    table = Results(columns, genes, copy=False)
    words = "comparison", "null", "method", "has_direction", "thresholds", "is_robust"
    table.attrs = {
        "test": outcome.name,
        **{name: getattr(outcome, name) for name in words},
        **_UNCHECKED,
        **settings,
    }
    return table


def long_table(tables: Mapping[Any, pd.DataFrame], key: str | None) -> pd.DataFrame:
    """Stack tables of the same genes under a column `key` of their names, and adjust over all of them."""
    first = next(iter(tables.values()))
    table = pd.concat([pd.DataFrame(each) for each in tables.values()], ignore_index=True)
    table = table.rename(columns={name: f"{name}_annotation" for name in ("gene", key)})
    # A gene that a table's filter left out stays out.
    tested = table["pvalue"].where(table["padj"].notna()).to_numpy()
    table.insert(list(table).index("padj") + 1, "padj_global", benjamini_hochberg(tested))
    table.insert(0, "gene", first.index[np.tile(np.arange(len(first)), len(tables))])
    if key is not None:
        table.insert(
            0,
            key,
            pd.Categorical.from_codes(np.arange(len(tables)).repeat(len(first)), pd.Index(list(tables))),
        )
    return table
