"""The table of results: a DataFrame that knows what it tested."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

# Where several hold, the first is reported.
STATUSES = (
    "all_zero",
    "too_little_weight",
    "replaced_to_zero",
    "count_outlier",
    "low_count",
    "not_converged",
    "zero_in_both_groups",
    "ok",
)


@dataclass(frozen=True, repr=False)
class Summary:
    """How many genes were called, and how many could not be. Printing it gives a short report."""

    comparison: str
    test: str
    null: str
    alpha: float
    n_expressed: int
    up: int
    down: int
    outliers: int
    low_count: int
    min_mean: float

    def __repr__(self) -> str:
        counts = {
            "up": self.up,
            "down": self.down,
            "count outliers": self.outliers,
            f"filtered (mean < {self.min_mean:.3g})": self.low_count,
        }
        return "\n".join(
            [
                self.comparison,
                f"{self.test} test, null: {self.null}",
                f"Of {self.n_expressed:,} genes with counts, at padj < {self.alpha:g}:",
                *(f"  {what:<26}{n:>7,}{n / max(self.n_expressed, 1):>8.1%}" for what, n in counts.items()),
            ]
        )


class Results(pd.DataFrame):
    """A row for each gene. `attrs` records the comparison, the test, its null and the settings."""

    @property
    def _constructor(self) -> type[Results]:
        return Results

    def summary(self) -> Summary:
        """Count the genes that are up, down, outliers and filtered out."""
        called, status = self["padj"] < self.attrs["alpha"], self["status"]
        return Summary(
            self.attrs["comparison"],
            self.attrs["test"],
            self.attrs["null"],
            self.attrs["alpha"],
            int((status != "all_zero").sum()),
            int((called & (self["log2FoldChange"] > 0)).sum()),
            int((called & (self["log2FoldChange"] < 0)).sum()),
            int((status == "count_outlier").sum()),
            int((status == "low_count").sum()),
            self.attrs["min_mean"],
        )
