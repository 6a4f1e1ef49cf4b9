"""The seven rules by which Mayer et al. (2018) removed cells."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from nbfast.cells.covariates import read_groups
from nbfast.cells.min_genes import choose_min_genes
from nbfast.core.arguments import ByCell, Cluster, CountsLike, Paths, TableLike
from nbfast.core.errors import InputError, check_number, counted, listed, log, named
from nbfast.core.runner import Runner
from nbfast.data.cell_tables import as_table
from nbfast.data.counts import Counts
from nbfast.data.join import join_rows
from nbfast.io.inputs import is_path, open_counts
from nbfast.smooth.loess import loess

METRICS = ("reads", "alignment_rate", "pct_usable_bases", "umis", "genes")
LOGGED = ("reads", "umis", "genes")
SPAN = 0.5  # the authors' value
ROUNDING = 1e-12  # Values that differ by no more are equal, and none of them is an outlier.


class Rule(NamedTuple):
    """A rule judges `metric`, or its residual from a curve over `against`."""

    number: int
    reason: str
    metric: str
    against: str | None = None


RULES = (
    Rule(1, "too few genes", "genes"),
    Rule(2, "low alignment rate", "alignment_rate"),
    Rule(3, "unusual number of reads", "reads"),
    Rule(4, "unusual number of UMIs", "umis"),
    Rule(5, "unusual share of usable bases", "pct_usable_bases"),
    Rule(6, "unusual UMIs for its reads", "umis", "reads"),
    Rule(7, "unusual genes for its UMIs", "genes", "umis"),
)


@dataclass(frozen=True, eq=False)
class Judgement:
    """A rule's value for each cell, and the cut-offs of the cell's run.

    Rules 2 to 7 take log10 of reads, UMIs and genes, and are NaN for cells that rule 1 removed.
    """

    rule: Rule
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @property
    def failed(self) -> np.ndarray:
        return (self.value < self.low) | (self.value > self.high)


def cell_qc(
    counts: CountsLike | None = None,
    metrics: TableLike | Paths | None = None,
    *,
    run: ByCell | None = None,
    min_genes: float | Literal["auto"] = "auto",
    n_sd: float = 3,
    layer: str | None = None,
    gene_axis: Literal[0, 1] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    client: Cluster = None,
) -> pd.DataFrame:
    """Judge cells by the seven rules of Mayer et al. (2018), each sequencing run by itself.

    Rule 1 removes cells with too few genes. Among the rest, rules 2 to 7 remove those far from the mean in
    alignment rate (low only), reads, UMIs, usable bases, UMIs given reads, and genes given UMIs.

    Parameters
    ----------
    counts
        Raw counts, as for `regularized_nb`. They supply `umis` and `genes` where `metrics` does not.
    metrics
        A DataFrame by cell, or files for `read_metrics`, with any of `reads`, `alignment_rate`,
        `pct_usable_bases`, `umis` and `genes`. An AnnData's `obs` can supply the first three.
    run
        A column of `metrics` or `obs`, or a label for each cell.
    min_genes
        The fewest detected genes that a cell may have. The paper's is 700. "auto" chooses for each run: above
        any empty droplets or debris, about a third of the other barcodes' lower quartile, and at most 700.
    n_sd
        How many standard deviations from the mean a cell may be.
    layer, gene_axis, threads, progress, client
        As in `deseq`.

    Returns
    -------
    pandas.DataFrame
        By cell: `keep`, `failed_rule` (the first, or 0), `reason`, the metrics, any `run`, and the
        `min_genes` that it was held to. ``attrs["skipped_rules"]`` lists the rules that lacked their metric.
    """
    if not isinstance(min_genes, str):
        check_number("min_genes", min_genes, 0)
    elif min_genes != "auto":
        raise InputError(f"min_genes is {min_genes!r}. Use 'auto', or a number from 0 up.")
    check_number("n_sd", n_sd, 0, open_ends=True)
    known = _metrics_table(metrics)
    if counts is not None:
        cells = open_counts(counts, "cell", known, layer, gene_axis).compressed(threads)
        known = _known_columns(cells, known, Runner.of(threads, progress, client, cells.is_stored))
    elif known is None:
        raise InputError("cell_qc needs counts, metrics or both.")
    table = pd.DataFrame({name: _numbers(known[name]) for name in METRICS if name in known}, known.index)
    if table.columns.empty:
        raise InputError(f"metrics has the columns {listed(known.columns, 20)}. Name some {listed(METRICS)}.")
    if run is not None:
        table["run"] = read_groups(known, run, "run").iloc[:, 0].array
    if "genes" in table:
        table["min_genes"] = _chosen_limits(table) if isinstance(min_genes, str) else max(min_genes, 1)
    table.attrs = {"min_genes": min_genes, "n_sd": n_sd}

    judgements = judge(table)
    failed_rule = np.select([j.failed for j in judgements], [j.rule.number for j in judgements], 0)
    reasons = pd.Categorical.from_codes(failed_rule, ["kept", *(rule.reason for rule in RULES)])
    verdicts = {"keep": failed_rule == 0, "failed_rule": failed_rule, "reason": reasons}
    for place, item in enumerate(verdicts.items()):
        table.insert(place, *item)
    skipped = sorted({rule.number for rule in RULES} - {j.rule.number for j in judgements})
    table.attrs["skipped_rules"] = skipped
    if skipped:
        lacking = listed(name for name in METRICS if name not in table)
        log.warning(f"Skipped QC rules {', '.join(map(str, skipped))}, for lack of {lacking}.")
    if not table["keep"].any():
        log.warning(f"No cell passes QC. Check the counts, and any {named('min_genes')} that you set.")
    return table


def limits_in_words(qc: pd.DataFrame) -> str:
    """Write the limit of rule 1, or its range over the runs."""
    return " to ".join(dict.fromkeys(f"{limit:,g}" for limit in qc["min_genes"].agg(["min", "max"])))


def _chosen_limits(qc: pd.DataFrame) -> np.ndarray:
    genes, limits = _usable(qc["genes"], np.ones(len(qc), bool), False), np.empty(len(qc), np.int64)
    for cells in _by_run(qc, np.arange(len(qc))):
        limits[cells] = limit = choose_min_genes(genes[cells])
        n_below = int((genes[cells] < limit).sum())
        if 2 * n_below > len(cells):
            run = f" of run {str(qc['run'].iloc[cells[0]])!r}" if "run" in qc else ""
            log.warning(
                f"{n_below:,} of the {counted(len(cells), 'barcode')}{run} have under {limit} genes, and are "
                f"taken for empty droplets. If they are cells, set {named('min_genes')}."
            )
    return limits


def _by_run(qc: pd.DataFrame, cells: np.ndarray) -> list[np.ndarray]:
    runs = pd.factorize(qc["run"])[0] if "run" in qc else np.zeros(len(qc), np.intp)
    cells = cells[np.argsort(runs[cells], kind="stable")]
    return np.split(cells, np.flatnonzero(np.diff(runs[cells])) + 1)


def judge(qc: pd.DataFrame) -> list[Judgement]:
    """Apply each rule whose metrics are in a table from `cell_qc`, with the settings that it records."""
    n_cells, judgements, survivors = len(qc), [], np.ones(len(qc), bool)
    if "genes" in qc:
        genes, least = _usable(qc["genes"], survivors, False), qc["min_genes"].to_numpy(np.float64)
        judgements.append(Judgement(RULES[0], genes, least, np.full(n_cells, np.inf)))
        survivors = genes >= least
    values = {name: _usable(qc[name], survivors, name in LOGGED) for name in METRICS if name in qc}
    groups = _by_run(qc, np.flatnonzero(survivors))
    for rule in RULES[1:]:
        if rule.metric in values and (rule.against is None or rule.against in values):
            judgement = Judgement(rule, *np.full((3, n_cells), np.nan))
            for group in groups:
                _judge_run(judgement, values, group, qc.attrs["n_sd"])
            judgements.append(judgement)
    return judgements


def _judge_run(judgement: Judgement, values: dict[str, np.ndarray], cells: np.ndarray, n_sd: float) -> None:
    rule, value = judgement.rule, values[judgement.rule.metric][cells]
    if len(cells) < 2:
        return
    if rule.against is not None:
        x, y = values[rule.against][cells], value
        # Cells too few or too tied for a local curve are judged against one straight line.
        value = y - y.mean()
        for span, degree in ((2.0, 1), (SPAN, 2)):
            with suppress(InputError):
                value = loess(x, y, span, degree).residuals
    reach = max(n_sd * value.std(ddof=1), ROUNDING)
    judgement.value[cells], judgement.low[cells] = value, value.mean() - reach
    judgement.high[cells] = np.inf if rule.metric == "alignment_rate" else value.mean() + reach


def _usable(column: pd.Series, needed: np.ndarray, logged: bool) -> np.ndarray:
    values = column.to_numpy(np.float64)
    is_bad = needed & ~(np.isfinite(values) & ((values > 0) if logged else (values >= 0)))
    if is_bad.any():
        raise InputError(
            f"{column.name} is missing or {'not above' if logged else 'below'} 0 for "
            f"{counted(int(is_bad.sum()), 'cell')}: {listed(column.index[is_bad])}. Give metrics for every "
            "cell, or leave out those cells or that metric."
        )
    return np.log10(np.where(needed, values, 1)) if logged else values


def _metrics_table(metrics: Any) -> pd.DataFrame | None:
    if metrics is None:
        return None
    if is_path(metrics):
        from nbfast.io.formats.metrics import read_metrics

        metrics = read_metrics(metrics if not isinstance(metrics, str | os.PathLike) else [metrics])
    table = as_table(metrics, "metrics")
    spelled = {name: name.strip().lower() for name in table if name.strip().lower() in METRICS}
    return as_table(table.rename(columns=spelled), "metrics")


def _known_columns(cells: Counts, metrics: pd.DataFrame | None, runner: Runner) -> pd.DataFrame:
    """Gather what `obs`, the counts and the metrics say of each cell, the later outranking the earlier."""
    names, totals = cells.labels.columns, cells.totals(runner)
    given = {} if metrics is None else join_rows(metrics, names, what="metrics", unit="cell")
    columns = {name: column.array for name, column in cells.obs.items()}
    columns |= {"umis": totals.cell_umis, "genes": totals.cell_genes}
    return pd.DataFrame(columns | {name: column.array for name, column in given.items()}, names)


def _numbers(column: pd.Series) -> np.ndarray:
    numbers = pd.to_numeric(column if column.dtype.kind != "O" else column.astype(object), errors="coerce")
    if (is_text := numbers.isna() & column.notna()).any():
        raise InputError(
            f"{column.name} is {column[is_text].iloc[0]!r} for cell {str(is_text.idxmax())!r}. Give plain "
            "numbers."
        )
    return (
        numbers.to_numpy(np.float64, na_value=np.nan) if numbers.hasnans else np.array(numbers.tolist()) + 0
    )
