"""Reading the per-cell metrics that quality control needs."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from nbfast.core.arguments import PathLike
from nbfast.core.errors import InputError, listed
from nbfast.core.files import Notes, check_ending, existing
from nbfast.data.headings import folded, summary_rows
from nbfast.io.sample_sheet import column_names, typed
from nbfast.io.text.delimited import TextTable, stripped
from nbfast.io.text.tables_in_text import find_table, load_text
from nbfast.io.text.values import as_numbers, cell_locator, check_ids, check_unique

_HISTOGRAM = "the reads histogram"
# The columns that can supply each metric, the best first. A pair is a numerator and a denominator.
_SOURCES: dict[str, tuple[tuple[str, ...], ...]] = {
    "reads": (("reads",), ("totalReads",), (_HISTOGRAM,), ("NUM_GENIC_READS",), ("PF_BASES",)),
    "alignment_rate": (("alignment_rate",), ("mappedReads", "totalReads"), ("PF_ALIGNED_BASES", "PF_BASES")),
    "pct_usable_bases": (("pct_usable_bases",), ("PCT_USABLE_BASES",)),
    "umis": (("umis",), ("NUM_TRANSCRIPTS",)),
    "genes": (("genes",), ("NUM_GENES",)),
}
_SOURCE_COLUMNS = {name for sources in _SOURCES.values() for source in sources for name in source}
_SHARES = ["alignment_rate", "pct_usable_bases", "PCT_USABLE_BASES"]
_STAND_INS = {
    "NUM_GENIC_READS": "which leaves out reads outside genes",
    "PF_BASES": "which is reads times their length; within a run, the verdicts are the same",
}
_BARCODE_COLUMNS = ("cellbarcode", "barcode", "barcodes", "readgroup", "aggregate", "cell", "cellid")
_PICARD_TABLE = re.compile(rb"^## METRICS CLASS.*\n((?:[^\r\n].*\n?)*)", re.MULTILINE)


@dataclass(frozen=True)
class _Column:
    name: str
    source: tuple[str, ...]
    values: pd.Series
    path: Path

    @property
    def rank(self) -> int:
        return _SOURCES[self.name].index(self.source) if self.name in _SOURCES else 0


def read_metrics(paths: PathLike | Iterable[PathLike]) -> pd.DataFrame:
    """Read per-cell metrics for `cell_qc`, joining the files by barcode.

    Parameters
    ----------
    paths
        One file or several, in any order: Drop-seq tools' DGE summary, per-cell RNA-seq metrics, read quality
        metrics and reads histogram, or a plain table with a column of barcodes.

    Returns
    -------
    pandas.DataFrame
        By barcode, whichever of `reads`, `alignment_rate`, `pct_usable_bases`, `umis` and `genes` the files
        supply, then a plain table's other columns. A barcode that a metric's file lacks has NaN.

    Notes
    -----
    Each metric comes from one source for all cells. A plain table's column of the metric's name is preferred.
    Then `reads` is `totalReads`, the histogram, `NUM_GENIC_READS` or `PF_BASES`, and `alignment_rate` is
    `mappedReads / totalReads` or `PF_ALIGNED_BASES / PF_BASES`, in those orders.
    """
    table = read_cell_tables(paths)
    if not any(name in table for name in _SOURCES):
        raise InputError(f"The files hold no metrics, only {listed(table)}. Name them {listed(_SOURCES)}.")
    return table


def read_cell_tables(paths: PathLike | Iterable[PathLike]) -> pd.DataFrame:
    """Join tables by barcode, whether or not they hold metrics."""
    given = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    if not given:
        raise InputError("No files of metrics were given. If you used a pattern, check that it matches some.")
    notes = Notes()
    files = [_read_file(path, notes) for path in sorted(map(existing, given))]
    barcodes = files[0][0].values.index
    for other in files[1:]:
        barcodes = barcodes.union(other[0].values.index, sort=False)
    columns = [column for file in files for column in file]
    supplied = dict.fromkeys(column.name for column in columns)
    names = [name for name in _SOURCES if name in supplied] + [n for n in supplied if n not in _SOURCES]
    joined = {name: _preferred([c for c in columns if c.name == name], notes) for name in names}
    return pd.DataFrame({name: values.reindex(barcodes) for name, values in joined.items()})


def _read_file(path: Path, notes: Notes) -> list[_Column]:
    data = load_text(path, notes, "metrics")
    check_ending(data, path, notes)
    picard = _PICARD_TABLE.search(data)
    table = find_table(path, picard[1] if picard else data)
    is_histogram = len(table.header) == 2 and table.header[0].isdigit() and not table.header[1].isdigit()
    names = [_HISTOGRAM, "barcode"] if is_histogram else _known_names(table)
    key = _barcode_column(table, names)
    others = [] if picard else [i for i, name in enumerate(names) if name not in _SOURCE_COLUMNS and i != key]
    frame = table.rows([key, *others], headerless=is_histogram)
    ids = stripped(frame[key])
    if names[key] in _SOURCE_COLUMNS or (len(ids) and not any(ids)):
        raise InputError(f"{path} has no barcodes. Give metrics with a row for each cell.")
    check_ids(ids, "barcode", path)
    is_summary = summary_rows(ids)
    if is_summary.any():
        notes.warn(f"Dropped the rows of {path} that are not cells: {listed(ids[is_summary])}.")
    is_cell = ~is_summary & (ids != "all")  # Drop-seq tools' name for the total
    frame, ids = frame[is_cell], ids[is_cell]
    check_unique(ids, "barcode", path)
    barcodes = pd.Index(ids, name="barcode")

    numeric = {name: i for i, name in enumerate(names) if name in _SOURCE_COLUMNS}
    values = as_numbers(frame[list(numeric.values())], cell_locator(path, ids, list(numeric)), table.decimal)
    numbers = pd.DataFrame(values, index=barcodes, columns=list(numeric), dtype=float)
    _check_thousands(numbers, path)
    if (picard or is_histogram) and numbers.iloc[-1:].isna().any(axis=None):
        raise InputError(f"The last row of {path} is incomplete. If the file was cut short, copy it again.")
    columns = [
        _Column(metric, source, _computed(numbers, source), path)
        for metric, sources in _SOURCES.items()
        for source in sources
        if set(source) <= set(numeric)
    ]
    for i in others:
        if table.header[i] or frame[i].notna().any():
            columns.append(
                _Column(names[i], (), typed(stripped(frame[i]), table.decimal).set_axis(barcodes), path)
            )
    if not columns or not len(barcodes):
        raise InputError(
            f"{path} holds no metrics by cell. Its columns are {listed(names)}. "
            f"Give a barcode and any of {listed(_SOURCES)}."
        )
    return columns


def _check_thousands(numbers: pd.DataFrame, path: Path) -> None:
    """Refuse reads or molecules that all lie below 1,000 and have three decimals."""
    for name in numbers.columns.difference(_SHARES):
        values = numbers[name].dropna()
        odd = values[values.round(2) != values]
        if len(odd) and values.max() < 1000 and (odd.round(3) == odd).all():
            raise InputError(
                f"The {name} of {odd.index[0]!r} in {path} could be {odd.iloc[0]} or "
                f"{1000 * odd.iloc[0]:.0f}. Write whole numbers, with no thousands separator."
            )


def _known_names(table: TextTable) -> list[str]:
    """The column names, with "UMIs" or "Alignment rate" spelled as the metrics are."""
    metrics = {folded(name): name for name in _SOURCES}
    written = column_names(table, list(range(len(table.header))))
    names = [name if name in _SOURCE_COLUMNS else metrics.get(folded(name), name) for name in written]
    check_unique(names, "column name", table.path)
    return names


def _barcode_column(table: TextTable, names: list[str]) -> int:
    """Row names that are not just numbers, or a column named for barcodes, or else the first."""
    if not table.header[0] and table.first_row and not table.first_row[0].isdigit():
        return 0
    return next((i for i, name in enumerate(names) if folded(name) in _BARCODE_COLUMNS), 0)


def _computed(numbers: pd.DataFrame, source: tuple[str, ...]) -> pd.Series:
    if len(source) == 1:
        return numbers[source[0]]
    return numbers[source[0]] / numbers[source[1]].replace(0, np.nan)


def _preferred(candidates: list[_Column], notes: Notes) -> pd.Series:
    """Use one source for all cells, since sources differ in scale. Several files may share the cells out."""
    best = min(candidates, key=lambda column: column.rank)
    chosen = [column for column in candidates if column.source == best.source]
    if best.source and best.source[0] in _STAND_INS:
        notes.warn(f"Took reads from {best.source[0]}, {_STAND_INS[best.source[0]]}.")
    elif best.rank:
        notes.inform(f"Took {best.name} from {' / '.join(best.source)}.")
    if len(chosen) == 1:
        return best.values
    values = pd.concat([column.values for column in chosen]).dropna()
    repeated = values[values.index.duplicated(keep=False)]
    disputed = repeated.groupby(level=0).nunique() > 1
    if disputed.any():
        raise InputError(
            f"The files {listed(column.path for column in chosen)} give different {best.name} for "
            f"{listed(disputed.index[disputed], most=3)}. Read each run's files by themselves."
        )
    return values[~values.index.duplicated()]
