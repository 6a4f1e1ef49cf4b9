"""Line up a table's rows with the samples or cells of the counts, by id."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, counted, listed, log

# Near misses are sought among this many ids a side, so that a message about millions of cells is quick.
MOST_COMPARED = 5_000


def ids_of(table: pd.DataFrame, names: pd.Index) -> pd.Index | None:
    """Find the index, or else the column, of a table that holds the most of some ids.

    Parameters
    ----------
    table
        A row per sample or cell.
    names
        The ids sought. They are compared as text, so 1 matches "1".

    Returns
    -------
    pandas.Index or None
        `table.index` itself, or the column's values under its name. None if nothing holds any of the ids.
    """
    has_index = not _is_row_numbers(table.index)
    if has_index and table.index.equals(names):
        return table.index
    wanted = _as_text(names).unique()
    best, most = None, 0
    for ids in _candidates(table):
        n_found = _overlap(ids, wanted)
        if n_found > most:
            best, most = ids, n_found
            if ids is table.index and n_found == len(wanted):
                break
        elif best is not None and n_found == len(wanted) and not _as_text(ids).equals(_as_text(best)):
            raise InputError(
                f"Columns {str(best.name)!r} and {str(ids.name)!r} both hold all the ids, in different "
                "orders. Make the right one the table's index, or remove the other."
            )
    if most < len(wanted) == len(table) and not has_index and _as_text(table.index).equals(wanted):
        # A column of distinct ids with a few wrong is a mistake to report; chance overlap is not.
        return best if best is not None and best.is_unique and 2 * most > len(wanted) else table.index
    return best


def named_in(table: pd.DataFrame, names: pd.Index) -> np.ndarray:
    """Mark the names for which a table has a row. If it has no ids for them, none is marked."""
    ids = ids_of(table, names)
    return np.zeros(len(names), bool) if ids is None else _as_text(names).isin(_as_text(ids))


def join_rows(
    table: pd.DataFrame, names: pd.Index, *, what: str, unit: str, allow_extra: bool = False
) -> pd.DataFrame:
    """Put a table's rows in the order of the counts.

    Rows are matched by position only if one side has no names at all.

    Parameters
    ----------
    table
        A row per sample or cell, with the ids in its index or in any column.
    names
        The ids in the counts.
    what, unit
        For messages: the table ("the sample sheet") and what a row of it is ("sample").
    allow_extra
        Whether to drop rows that the counts lack, rather than refuse them.

    Returns
    -------
    pandas.DataFrame
        All the table's columns, indexed by `names`.
    """
    if _is_row_numbers(names):
        _warn_if_reordered(table, what, unit)
        return _by_position(table, names, what, unit, f"The counts have no {unit} names")
    ids = ids_of(table, names)
    if ids is None:
        ids = _likely_ids(table)
        if ids is None:
            return _by_position(table, names, what, unit, f"There are no {unit} ids in {what}")
    if ids is table.index and ids.equals(names):
        return table.set_axis(names)
    wanted, found = _as_text(names), _as_text(ids)
    _check_unique(wanted, "the counts", unit)
    places = wanted.get_indexer(found)
    rows = np.flatnonzero(places >= 0)
    order = np.full(len(wanted), -1)
    order[places[rows]] = rows
    is_missing = order < 0
    if len(rows) > len(wanted) - is_missing.sum():
        _check_unique(found[rows], what, unit)
    if is_missing.any() or (len(rows) < len(found) and not allow_extra):
        raise _mismatch(wanted[is_missing], found[places < 0], f"{what} ({_source(table, ids)})", unit)
    return table.take(order).set_axis(names)


def r_name(text: str) -> str:
    """Spell a name as R's make.names does."""
    dotted = re.sub(r"[^\w.]", ".", text)
    return dotted if re.match(r"[^\W\d_]|\.(?!\d)", text) else f"X{dotted}"


def _is_row_numbers(index: pd.Index) -> bool:
    return isinstance(index, pd.RangeIndex) and index.start == 0 and index.step == 1 and index.name is None


def _as_text(ids: pd.Index) -> pd.Index:
    values = np.asarray(ids, dtype=object)
    if pd.api.types.infer_dtype(values, skipna=False) != "string":
        # One blank cell turns a column of whole numbers into floats.
        text = [str(v).removesuffix(".0") if isinstance(v, float) else str(v) for v in values.tolist()]
        return pd.Index(text, dtype=object)
    return ids if ids.dtype == object else pd.Index(values, dtype=object)


def _candidates(table: pd.DataFrame) -> Iterator[pd.Index]:
    if isinstance(table.index, pd.MultiIndex):
        yield from map(table.index.get_level_values, range(table.index.nlevels))
    elif not _is_row_numbers(table.index):
        yield table.index
    for name, column in table.items():
        if column.dtype.kind == "b" or (column.dtype.kind == "f" and not _is_whole(column)):
            continue
        yield pd.Index(column.array, name=name, tupleize_cols=False)


def _is_whole(column: pd.Series) -> bool:
    values = column.to_numpy(dtype=np.float64, na_value=0)
    return bool((values == np.rint(values)).all())


def _overlap(ids: pd.Index, wanted: pd.Index) -> int:
    distinct = (_as_text(ids) if ids.dtype == object else ids).unique()
    n_found = int((wanted.get_indexer(_as_text(distinct)) >= 0).sum())
    # Batch numbers or counts overlap numbered samples by chance.
    is_chance = (
        ids.dtype.kind in "iuf" and len(distinct) < len(ids) and 2 * n_found <= min(len(ids), len(wanted))
    )
    return 0 if is_chance else n_found


def _likely_ids(table: pd.DataFrame) -> pd.Index | None:
    """Pick what a table offers as ids, when none of them match."""
    for ids in _candidates(table):
        if ids.dtype.kind == "O" and _as_text(ids).is_unique:
            return ids
    return None if isinstance(table.index, pd.RangeIndex) and table.index.name is None else table.index


def _warn_if_reordered(table: pd.DataFrame, what: str, unit: str) -> None:
    """Point out a shuffled 0, 1, 2, ...: it may be meant as the row numbers of the counts."""
    for ids in _candidates(table):
        is_shuffled = ids.dtype.kind in "iu" and not ids.hasnans and not ids.is_monotonic_increasing
        if is_shuffled and ids.max() == len(ids) - 1 and ids.min() == 0 and ids.is_unique:
            log.warning(
                f"The counts have no {unit} names, so the rows of {what} are taken in their present order, "
                f"and not in that of {_source(table, ids)}. Name the {unit}s on both sides to match by id."
            )
            return


def _source(table: pd.DataFrame, ids: pd.Index) -> str:
    return "its index" if ids is table.index else f"its column {str(ids.name)!r}"


def _by_position(table: pd.DataFrame, names: pd.Index, what: str, unit: str, reason: str) -> pd.DataFrame:
    if len(table) != len(names):
        raise InputError(
            f"{reason}, so rows are matched by position, but {what} has {counted(len(table), 'row')} for "
            f"{counted(len(names), unit)}. Give one row per {unit}, or ids on both sides."
        )
    return table.set_axis(names)


def _check_unique(ids: pd.Index, where: str, unit: str) -> None:
    if not ids.is_unique:
        repeated = listed(ids[ids.duplicated()].unique())
        raise InputError(f"More than one {unit} in {where} is named {repeated}. Give each {unit} its own id.")


def _mismatch(missing: pd.Index, extra: pd.Index, where: str, unit: str) -> InputError:
    sentences = [f"The {unit} ids of the counts and of {where} do not match."]
    if len(missing):
        sentences.append(f"{counted(len(missing), unit)} only in the counts: {listed(missing)}.")
    if len(extra):
        sentences.append(f"{counted(len(extra), unit)} only in the table: {listed(extra)}.")
    remedy = f"Correct the ids, or keep only the {unit}s that are in both."
    return InputError(" ".join([*sentences, _near_miss(missing, extra) or remedy]))


def _near_miss(missing: pd.Index, extra: pd.Index) -> str | None:
    ours, theirs = missing[:MOST_COMPARED].tolist(), extra[:MOST_COMPARED].tolist()
    spellings: dict[str, Callable[[str], str]] = {
        "in letter case or surrounding spaces": lambda text: text.strip().casefold(),
        "in leading zeros": lambda text: text.lstrip("0"),
        "as R's make.names rewrites names (check.names=FALSE stops that)": r_name,
    }
    for cause, normalized in spellings.items():
        known = {normalized(text): text for text in theirs}
        for text in ours:
            if normalized(text) in known:
                return f"{text!r} and {known[normalized(text)]!r} differ only {cause}. Spell them alike."
    for longer, shorter in ((ours, set(theirs)), (theirs, set(ours))):
        for text in longer:
            for cut in re.finditer(r"[\W_]", text):
                if text[: cut.start()] in shorter:
                    return f"{text!r} has the extra suffix {text[cut.start() :]!r}. Remove it from the ids."
                if text[cut.end() :] in shorter:
                    return f"{text!r} has the extra prefix {text[: cut.end()]!r}. Remove it from the ids."
    if theirs and all(text.isdigit() for text in theirs):
        return "If those are only row numbers, add a column of ids, or reset the index to match by position."
    return None
