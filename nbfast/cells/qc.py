"""The seven rules by which Mayer et al. (2018) removed cells, and two for mitochondria and droplets."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from nbfast.cells.ambient import LEAST_Z, ambient_z
from nbfast.cells.covariates import read_groups
from nbfast.cells.min_genes import choose_min_genes
from nbfast.cells.mito import mito_mask
from nbfast.core.arguments import ByCell, Cluster, CountsLike, Genes, Paths, TableLike
from nbfast.core.errors import InputError, check_number, counted, listed, log, named
from nbfast.core.runner import Runner
from nbfast.data.cell_tables import as_table
from nbfast.data.counts import SAMPLE, Counts
from nbfast.data.group_sums import sum_groups
from nbfast.data.join import join_rows
from nbfast.io.inputs import is_path, open_counts
from nbfast.smooth.loess import loess
from nbfast.smooth.order import MAD_TO_SD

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
MITO = Rule(8, "high mitochondrial share", "pct_mito")
AMBIENT = Rule(9, "like the empty droplets", "ambient_z")
LEAST_MITO_LIMIT = 1.0  # Percent. Nuclei have nearly none, and one count must not make an outlier.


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
    run: ByCell | Literal[False] | None = None,
    min_genes: float | Literal["auto"] = "auto",
    n_sd: float = 3,
    max_mito: float | Literal["auto"] | None = None,
    mito_genes: Genes | None = None,
    layer: str | None = None,
    gene_axis: Literal[0, 1] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    client: Cluster = None,
) -> pd.DataFrame:
    """Judge cells by the seven rules of Mayer et al. (2018), each sequencing run by itself.

    Rule 1 removes barcodes with too few genes, such as the empty droplets of a raw matrix. Among the rest,
    rules 2 to 7 remove those far from the mean in alignment rate (low only), reads, UMIs, usable bases, UMIs
    given reads, and genes given UMIs. On request, rule 8 removes those of high mitochondrial share. In a
    raw matrix under ``min_genes="auto"``, rule 9 removes small barcodes whose genes are like the empty ones'.

    Parameters
    ----------
    counts
        Raw counts, as for `regularized_nb`. They supply `umis` and `genes` where `metrics` does not.
    metrics
        A DataFrame by cell, or files for `read_metrics`, with any of `reads`, `alignment_rate`,
        `pct_usable_bases`, `umis` and `genes`. An AnnData's `obs` can supply the first three.
    run
        A column of `metrics` or `obs`, or a label for each cell. By default `sample`, for files that
        `read_counts` pooled. False judges all cells together.
    min_genes
        The fewest detected genes that a cell may have. The paper's is 700. "auto" chooses for each run: above
        any empty droplets or debris, about a third of the other barcodes' lower quartile, and at most 700.
    n_sd
        How many standard deviations from the mean a cell may be.
    max_mito
        The highest percentage of a cell's UMIs that may be mitochondrial. "auto" chooses for each run: `n_sd`
        robust standard deviations above the median, and at least 1. By default there is no limit.
    mito_genes
        Their ids, symbols or a mask. By default those of human, mouse, fly and zebrafish are found, by
        symbol or Ensembl id.
    layer, gene_axis, threads, progress, client
        As in `deseq`.

    Returns
    -------
    pandas.DataFrame
        By cell: `keep`, `failed_rule` (the first, or 0), `reason`, the metrics, `pct_mito` if there are
        such genes, any `run`, and the `min_genes` and any `max_mito` that it was held to.
        ``attrs["skipped_rules"]`` lists the rules that lacked their metric.
    """
    _check_limit("min_genes", min_genes, math.inf)
    _check_limit("max_mito", "auto" if max_mito is None else max_mito, 100)
    check_number("n_sd", n_sd, 0, open_ends=True)
    known = _metrics_table(metrics)
    if counts is not None:
        cells = open_counts(counts, "cell", known, layer, gene_axis)
        is_given = known is not None and MITO.metric in known
        is_mito = mito_mask(cells, mito_genes, max_mito is not None and not is_given)
        runner = Runner.of(threads, progress, client, cells.is_stored)
        known = _known_columns(cells, known, is_mito, runner)
        run = SAMPLE if run is None and cells.is_pooled and SAMPLE in known else run
    elif known is None:
        raise InputError("cell_qc needs counts, metrics or both.")
    table = pd.DataFrame({name: _numbers(known[name]) for name in METRICS if name in known}, known.index)
    if table.columns.empty:
        raise InputError(f"metrics has the columns {listed(known.columns, 20)}. Name some {listed(METRICS)}.")
    if MITO.metric in known:
        table[MITO.metric] = _numbers(known[MITO.metric])
    if run is not None and run is not False:
        table["run"] = read_groups(known, run, "run").iloc[:, 0].array
    if "genes" in table:
        table["min_genes"] = _chosen_limits(table) if isinstance(min_genes, str) else max(min_genes, 1)
    if counts is not None and min_genes == "auto":
        is_empty, runs = (
            (table["genes"] < table["min_genes"]).to_numpy(),
            _by_run(table, np.arange(len(table))),
        )
        if not np.isnan(z := ambient_z(cells, runs, table["umis"].to_numpy(), is_empty, runner)).all():
            table[AMBIENT.metric] = z
    table.attrs = {"min_genes": min_genes, "n_sd": n_sd}
    if max_mito is not None:
        table["max_mito"], table.attrs["max_mito"] = _mito_limits(table, max_mito, n_sd), max_mito

    judgements = judge(table)
    failed_rule = np.select([j.failed for j in judgements], [j.rule.number for j in judgements], 0)
    reasons = pd.Categorical.from_codes(
        failed_rule, ["kept", *(rule.reason for rule in (*RULES, MITO, AMBIENT))]
    )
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


def limits_in_words(qc: pd.DataFrame, name: str = "min_genes") -> str:
    """Write a limit, or its range over the runs."""
    return " to ".join(dict.fromkeys(f"{round(limit, 2):,g}" for limit in qc[name].agg(["min", "max"])))


def cell_totals(cells: Counts, is_mito: np.ndarray, runner: Runner) -> dict[str, np.ndarray]:
    """Give `umis`, `genes` and, if any gene is marked, `pct_mito`. An empty barcode's is 0."""
    each = np.arange(len(cells.labels.columns))
    sums, genes = sum_groups(cells, is_mito.astype(np.intp), each, runner, counts_genes=True)
    totals = {"umis": sums.sum(axis=1), "genes": genes.astype(np.int64)}
    return totals | ({MITO.metric: 100 * sums[:, 1] / np.maximum(totals["umis"], 1)} if is_mito.any() else {})


def _check_limit(argument: str, value: Any, most: float) -> None:
    if not isinstance(value, str):
        check_number(argument, value, 0, most)
    elif value != "auto":
        raise InputError(f"{argument} is {value!r}. Use 'auto', or a number from 0 up.")


def _mito_limits(qc: pd.DataFrame, limit: float | str, n_sd: float) -> np.ndarray:
    if MITO.metric not in qc:
        raise InputError(f"{named('max_mito')} needs counts, or a column {MITO.metric!r} in the metrics.")
    is_cell = (qc["genes"] >= qc["min_genes"]).to_numpy() if "genes" in qc else np.ones(len(qc), bool)
    if AMBIENT.metric in qc:
        is_cell = is_cell & ~(qc[AMBIENT.metric] < LEAST_Z).to_numpy()
    share = _usable(qc[MITO.metric], is_cell, False)
    if not isinstance(limit, str):
        if 0 < limit < 1 and 2 * (share[is_cell] > limit).sum() > is_cell.sum():
            raise InputError(
                f"{named('max_mito', limit)} is {limit:g}% of the UMIs, which most cells are above. If "
                f"{100 * limit:g}% was meant, write {100 * limit:g}."
            )
        return np.full(len(qc), float(limit))
    limits = np.empty(len(qc))
    for run in _by_run(qc, np.arange(len(qc))):
        values = share[run[is_cell[run]]]
        middle = np.median(values) if len(values) else 0
        spread = MAD_TO_SD * np.median(np.abs(values - middle)) if len(values) else 0
        limits[run] = max(middle + n_sd * spread, LEAST_MITO_LIMIT)
    return limits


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
    if AMBIENT.metric in qc:
        limits = np.full(n_cells, LEAST_Z), np.full(n_cells, np.inf)
        judgements.append(Judgement(AMBIENT, qc[AMBIENT.metric].to_numpy(), *limits))
        survivors &= ~judgements[-1].failed
    values = {name: _usable(qc[name], survivors, name in LOGGED) for name in METRICS if name in qc}
    groups = _by_run(qc, np.flatnonzero(survivors))
    for rule in RULES[1:]:
        if rule.metric in values and (rule.against is None or rule.against in values):
            judgement = Judgement(rule, *np.full((3, n_cells), np.nan))
            for group in groups:
                _judge_run(judgement, values, group, qc.attrs["n_sd"])
            judgements.append(judgement)
    if "max_mito" in qc:
        share = np.where(survivors, qc[MITO.metric], np.nan)
        judgements.append(Judgement(MITO, share, np.full(n_cells, -np.inf), qc["max_mito"].to_numpy()))
    return sorted(judgements, key=lambda judgement: judgement.rule.number)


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


def _known_columns(
    cells: Counts, metrics: pd.DataFrame | None, is_mito: np.ndarray, runner: Runner
) -> pd.DataFrame:
    """Gather what `obs`, the counts and the metrics say of each cell, the later outranking the earlier."""
    names = cells.labels.columns
    given = {} if metrics is None else join_rows(metrics, names, what="metrics", unit="cell")
    columns = {name: column.array for name, column in cells.obs.items() if name != MITO.metric}
    columns |= cell_totals(cells, is_mito, runner)
    return pd.DataFrame(columns | {name: column.array for name, column in given.items()}, names)


def _numbers(column: pd.Series) -> np.ndarray:
    numbers = pd.to_numeric(column if column.dtype.kind != "O" else column.astype(object), errors="coerce")
    if (is_text := numbers.isna() & column.notna()).any():
        raise InputError(
            f"{column.name} is {column[is_text].iloc[0]!r} for cell {str(is_text.idxmax())!r}. Give plain "
            "numbers."
        )
    is_whole = numbers.dtype.kind in "iub" and not numbers.hasnans
    return numbers.to_numpy(np.int64) if is_whole else numbers.to_numpy(np.float64, na_value=np.nan)
