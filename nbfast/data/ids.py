"""Find where a table keeps the ids of some samples or cells."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError
from nbfast.data.headings import names_ids
from nbfast.data.id_spellings import match_spellings

# The columns that are known to hold data. None says that all do, but for any column of ids.
Used = Collection[str] | None


class Ids(NamedTuple):
    """A table's index or column of ids, and each row's place among the names sought, or -1."""

    values: pd.Index
    places: np.ndarray
    is_index: bool
    is_exact: bool = True

    @property
    def source(self) -> str:
        return "its index" if self.is_index else f"its column {str(self.values.name)!r}"

    @property
    def n_found(self) -> int:
        return int(np.count_nonzero(np.bincount(self.places + 1)[1:]))


def find_ids(table: pd.DataFrame, names: pd.Index, used: Used = None, *, exactly: bool = False) -> Ids | None:
    """Find the index, or else the column, that holds the most of some names. None if nothing holds any.

    They are compared as text, so 1 matches "1". Unless `exactly`, other spellings match if that matches more.
    """
    if not is_row_numbers(table.index) and table.index.equals(names):
        return Ids(table.index, np.arange(len(names)), True)
    wanted = as_text(names).unique()
    best = _exact_ids(table, wanted)
    if exactly or (best is not None and best.n_found == len(wanted)):
        return best
    # Where some ids match as they are, no other column may hide the mistake in the rest.
    offered = [best.values] if best else _loose_candidates(table, used)
    matches = [_respelled(ids, ids is table.index, wanted) for ids in offered]
    most = max((match.n_found for match in matches), default=0)
    if most <= (best.n_found if best else 0):
        return best
    first, *others = (match for match in matches if match.n_found == most)
    for other in others:
        if not np.array_equal(first.places, other.places):
            raise _in_two_orders(first.values, other.values)
    return first


def possible_ids(table: pd.DataFrame, used: Used) -> Iterator[pd.Index]:
    """List the index and the columns that could be ids, whatever they match."""
    for ids in _candidates(table):
        is_index = ids is table.index or isinstance(table.index, pd.MultiIndex)
        is_spare = used is not None and str(ids.name) not in used
        is_named = names_ids(str(ids.name))
        if ids.dtype.kind == "O" or is_spare or (is_named and used is None) or is_index:
            n_distinct = as_text(ids).nunique()
            if is_index or n_distinct == len(ids) or (is_spare and is_named and 2 * n_distinct > len(ids)):
                yield ids


def is_row_numbers(index: pd.Index) -> bool:
    return isinstance(index, pd.RangeIndex) and index.start == 0 and index.step == 1 and index.name is None


def as_text(ids: pd.Index) -> pd.Index:
    values = np.asarray(ids, dtype=object)
    if pd.api.types.infer_dtype(values, skipna=False) != "string":
        # One blank cell turns a column of whole numbers into floats.
        text = [str(v).removesuffix(".0") if isinstance(v, float) else str(v) for v in values.tolist()]
        return pd.Index(text, dtype=object)
    return ids if ids.dtype == object else pd.Index(values, dtype=object)


def _candidates(table: pd.DataFrame) -> Iterator[pd.Index]:
    if isinstance(table.index, pd.MultiIndex):
        yield from map(table.index.get_level_values, range(table.index.nlevels))
    elif not is_row_numbers(table.index):
        yield table.index
    for name, column in table.items():
        if column.dtype.kind in "iuO" or (column.dtype.kind == "f" and _is_whole(column)):
            yield pd.Index(column.array, name=name, tupleize_cols=False)


def _is_whole(column: pd.Series) -> bool:
    values = column.to_numpy(dtype=np.float64, na_value=0)
    return bool((values == np.rint(values)).all())


def _exact_ids(table: pd.DataFrame, wanted: pd.Index) -> Ids | None:
    best, most = None, 0
    for ids in _candidates(table):
        n_found = _overlap(ids, wanted)
        if n_found > most:
            best, most = ids, n_found
            if ids is table.index and n_found == len(wanted):
                break
        elif best is not None and n_found == len(wanted) and not as_text(ids).equals(as_text(best)):
            raise _in_two_orders(best, ids)
    # A column of distinct ids with a few wrong is a mistake to report; chance overlap is not.
    is_mistake = best is not None and best.is_unique and 2 * most > len(wanted)
    is_numbered = most < len(wanted) == len(table) and is_row_numbers(table.index)
    if is_numbered and not is_mistake and as_text(table.index).equals(wanted):
        best = table.index
    return None if best is None else Ids(best, wanted.get_indexer(as_text(best)), best is table.index)


def _overlap(ids: pd.Index, wanted: pd.Index) -> int:
    distinct = (as_text(ids) if ids.dtype == object else ids).unique()
    n_found = int((wanted.get_indexer(as_text(distinct)) >= 0).sum())
    # Batch numbers or counts overlap numbered samples by chance.
    is_chance = (
        ids.dtype.kind in "iuf" and len(distinct) < len(ids) and 2 * n_found <= min(len(ids), len(wanted))
    )
    return 0 if is_chance else n_found


def _loose_candidates(table: pd.DataFrame, used: Used) -> list[pd.Index]:
    """Any text may be ids in another spelling. Numbers are in every name, so they must look like ids."""
    possible = list(possible_ids(table, used))
    offered = []
    for ids in _candidates(table):
        if ids.dtype.kind == "O":
            is_offered = not all(map(str.isdigit, as_text(ids))) or ids.is_unique or names_ids(str(ids.name))
        elif len(possible) == 1 and possible[0].name == ids.name:
            is_offered = True
        else:
            is_counter = as_text(ids).equals(as_text(pd.RangeIndex(1, len(ids) + 1)))
            is_first = len(table.columns) > 0 and ids.name == table.columns[0] and ids.is_unique
            is_offered = not is_counter and (names_ids(str(ids.name)) or (is_first and used is not None))
        if is_offered and not (used and str(ids.name) in used):
            offered.append(ids)
    return offered


def _respelled(ids: pd.Index, is_index: bool, wanted: pd.Index) -> Ids:
    codes, distinct = pd.factorize(as_text(ids))
    places = match_spellings(distinct.tolist(), wanted.tolist())
    # Groups A and B would find the samples "xA" and "xB", and a few matches among many may be chance.
    if 2 * (places >= 0).sum() <= min(len(ids) if len(distinct) < 3 else len(distinct), len(wanted)):
        places[:] = -1
    return Ids(ids, places[codes], is_index, is_exact=False)


def _in_two_orders(first: pd.Index, second: pd.Index) -> InputError:
    return InputError(
        f"Columns {str(first.name)!r} and {str(second.name)!r} both hold the ids, in different orders. "
        "Make the right one the table's index, or remove the other."
    )
