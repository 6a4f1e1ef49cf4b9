"""Line up a table's rows with the samples or cells of the counts, by id."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, counted, listed, log
from nbfast.data.headings import names_ids
from nbfast.data.ids import Ids, Used, as_text, find_ids, is_row_numbers, possible_ids

SHEET = "the sample sheet"
MOST_NAMED = 24  # samples in a note


def named_in(table: pd.DataFrame, names: pd.Index) -> np.ndarray:
    """Mark the names for which a table has a row. If it has no ids for them, none is marked."""
    text = as_text(names)
    ids = find_ids(table, distinct := text.unique(), ())
    return text.isin([] if ids is None else distinct[ids.places[ids.places >= 0]])


def join_rows(table: pd.DataFrame, names: pd.Index, *, what: str, unit: str) -> pd.DataFrame:
    """Give each of the counts' `names` its row of a table, whose ids are in its index or any column.

    Other rows are dropped. Rows are matched by position only if one side has no ids at all. For messages,
    `what` is the table ("the metrics") and `unit` is what a row of it is ("cell").
    """
    ids = _paired(table, names, what, unit, None)
    if ids is None:
        return table.set_axis(names)
    rows = np.flatnonzero(ids.places >= 0)
    _check_unique(as_text(ids.values)[rows] if len(rows) > ids.n_found else names[:0], what, unit)
    if len(rows) < len(names):
        raise _mismatch(ids, names, what, unit)
    _note_spelling(ids, names, what)
    order = np.empty(len(names), np.intp)
    order[ids.places[rows]] = rows
    return table.take(order).set_axis(names)


def join_sheet(
    sheet: pd.DataFrame, names: pd.Index, used: Collection[str]
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a row for each sample that is both in the sheet and in the counts, and the samples' positions.

    A sample may have several rows, such as one for each lane, if they agree in the `used` columns.
    """
    ids = _paired(sheet, names, SHEET, "sample", used)
    if ids is None:
        if not is_row_numbers(names) and len(sheet.columns):
            _note_order(sheet, names, used)
        return sheet.set_axis(names), np.arange(len(names))
    rows = np.flatnonzero(ids.places >= 0)
    kept, firsts, sizes = np.unique(ids.places[rows], return_index=True, return_counts=True)
    if len(kept) < len(names) and (len(rows) < len(sheet) or not _may_select(ids, sizes)):
        raise _mismatch(ids, names, SHEET, "sample")
    _note_spelling(ids, names, SHEET)
    joined = sheet.take(rows[firsts]).set_axis(names[kept])
    if len(rows) > len(kept):
        joined = _merged(joined, sheet.take(rows), np.searchsorted(kept, ids.places[rows]), used)
    if len(kept) < len(names):
        lacking = names.delete(kept)
        log.warning(
            f"Left out {counted(len(lacking), 'column')} of the counts that {SHEET} does not list: "
            f"{listed(lacking, MOST_NAMED)}."
        )
    if len(rows) < len(sheet):
        others = as_text(ids.values)[ids.places < 0].unique()
        log.warning(
            f"Left out {counted(len(others), 'sample')} of {SHEET} that the counts lack: "
            f"{listed(others, MOST_NAMED)}."
        )
    return joined, kept


def _paired(table: pd.DataFrame, names: pd.Index, what: str, unit: str, used: Used) -> Ids | None:
    """Find the table's ids, or return None if its rows are to be taken in order."""
    if not len(table):
        raise InputError(f"There are no rows in {what}. Check the filter that made it.")
    if is_row_numbers(names):
        _warn_if_reordered(table, what, unit)
        reason = f"The counts have no {unit} names"
    elif ids := find_ids(table, names, used):
        if not ids.values.equals(names) or not ids.is_index:
            _check_unique(as_text(names), "the counts", unit)
        return ids
    else:
        for values in possible_ids(table, used):
            if not (isinstance(values, pd.RangeIndex) and values.name is None):
                raise _mismatch(
                    Ids(values, np.full(len(table), -1), values is table.index), names, what, unit
                )
        reason = f"There are no {unit} ids in {what}"
    if len(table) != len(names):
        raise InputError(
            f"{reason}, so rows are matched by position, but {what} has {counted(len(table), 'row')} for "
            f"{counted(len(names), unit)}. Give one row per {unit}, or ids on both sides."
        )
    return None


def _may_select(ids: Ids, sizes: np.ndarray) -> bool:
    """Whether a sheet that lacks samples means to. An id typed twice lacks one too, and so do row numbers."""
    is_labelled = ids.values.dtype.kind == "O" or names_ids(str(ids.values.name))
    if sizes.max() > 1:
        return is_labelled and 2 * (sizes > 1).sum() > len(sizes)
    return is_labelled or ids.values.name is not None


def _merged(
    first: pd.DataFrame, rows: pd.DataFrame, sample: np.ndarray, used: Collection[str]
) -> pd.DataFrame:
    """Keep what a sample's rows agree in."""
    differs = np.zeros(first.shape, bool)
    for place, (name, column) in enumerate(rows.items()):
        differs[:, place] = column.groupby(sample).nunique(dropna=False) > 1
        if str(name) in used and differs[:, place].any():
            culprit = differs[:, place].argmax()
            raise InputError(
                f"Sample {str(first.index[culprit])!r} has several rows in {SHEET}, and they differ in "
                f"{str(name)!r}: {listed(column[sample == culprit].unique())}. Correct them, or give each "
                "sample its own id."
            )
    repeated = first.index[np.bincount(sample) > 1]
    log.warning(f"Merged the rows that {SHEET} has for the same sample: {listed(repeated)}.")
    return first.mask(differs)


def _note_spelling(ids: Ids, names: pd.Index, what: str) -> None:
    if not ids.is_exact:
        rows = np.flatnonzero(ids.places >= 0)
        pairs = dict(zip(as_text(ids.values)[rows], as_text(names)[ids.places[rows]], strict=True))
        examples = [f"{ours!r} is {theirs!r}" for ours, theirs in pairs.items() if ours != theirs][:3]
        log.warning(
            f"Joined {what} to the counts by {ids.source}, in which {', '.join(examples)}, and so on."
        )


def _note_order(sheet: pd.DataFrame, names: pd.Index, used: Collection[str]) -> None:
    shown = [str(name) in used for name in sheet.columns]
    rows = (sheet.loc[:, shown] if any(shown) else sheet.iloc[:, :3]).itertuples(index=False)
    pairs = [
        f"{name} = {', '.join(map(str, row))}" for name, row in zip(names[:MOST_NAMED], rows, strict=False)
    ]
    log.warning(
        f"There are no sample ids in {SHEET}, so its rows are taken in the order of the counts: "
        f"{'; '.join(pairs)}{'; ...' if len(names) > MOST_NAMED else '.'}"
    )


def _warn_if_reordered(table: pd.DataFrame, what: str, unit: str) -> None:
    """Point out a shuffled 0, 1, 2, ...: it may be meant as the row numbers of the counts."""
    for ids in possible_ids(table, ()):
        is_shuffled = ids.dtype.kind in "iu" and not ids.hasnans and not ids.is_monotonic_increasing
        if is_shuffled and ids.max() == len(ids) - 1 and ids.min() == 0 and ids.is_unique:
            source = Ids(ids, np.empty(0), ids is table.index).source
            log.warning(
                f"The counts have no {unit} names, so the rows of {what} are taken in their present order, "
                f"and not in that of {source}. Name the {unit}s on both sides to match by id."
            )
            return


def _check_unique(ids: pd.Index, where: str, unit: str) -> None:
    if not ids.is_unique:
        repeated = listed(ids[ids.duplicated()].unique())
        raise InputError(f"More than one {unit} in {where} is named {repeated}. Give each {unit} its own id.")


def _mismatch(ids: Ids, names: pd.Index, what: str, unit: str) -> InputError:
    text, is_found = as_text(ids.values), ids.places >= 0
    sides = {
        "only in the counts": names.delete(ids.places[is_found]),
        "only in the table": text[~is_found].unique(),
        "more than once in the table": text[text.duplicated() & is_found].unique(),
    }
    sentences = [f"The {unit} ids of the counts and of {what} ({ids.source}) do not match."]
    sentences += (
        f"{counted(len(side), unit)} {at}: {listed(side)}." for at, side in sides.items() if len(side)
    )
    if is_found.any() and not (ids.is_index and ids.values.dtype.kind in "iu"):
        sentences.append(f"Correct the ids, or remove those {unit}s from one side.")
    else:
        way = "reset the index" if ids.is_index else "remove that column"
        sentences.append(f"Add the counts' ids to the table, or if it is in their order, {way}.")
    return InputError(" ".join(sentences))
