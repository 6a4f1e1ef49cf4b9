"""Groups of cells or samples: their numbers, their names, and the columns that are constant in them."""

from __future__ import annotations

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, counted, listed
from nbfast.data.counts import N_CELLS


def number_groups(keys: pd.DataFrame, argument: str) -> tuple[np.ndarray, np.ndarray]:
    """Number the groups in sorted order, and find the first cell of each."""
    if keys.columns.empty:
        raise InputError(
            f"{argument} is empty. Name the columns that define a group, such as ['donor', 'day']."
        )
    for name, column in keys.items():
        if column.hasnans:
            missing = column.index[column.isna()]
            raise InputError(
                f"{name!r} is missing for {counted(len(missing), 'cell')}: {listed(missing)}. "
                "Label those cells, or remove them."
            )
    group = crossed(*(pd.Categorical(column).codes for _, column in keys.items()))
    return group, first_rows(group)


def crossed(*codes: np.ndarray) -> np.ndarray:
    """Number the combinations of some codes that occur, in sorted order."""
    combined = np.zeros(len(codes[0]), np.intp)
    for each in codes:
        combined = pd.factorize(combined * (int(each.max()) + 1) + each, sort=True)[0]
    return combined


def first_rows(group: np.ndarray) -> np.ndarray:
    firsts = np.full(group.max() + 1, len(group))
    np.minimum.at(firsts, group, np.arange(len(group)))
    return firsts


def group_names(keys: pd.DataFrame) -> pd.Index:
    names = pd.Index(["_".join(map(str, labels)) for labels in keys.itertuples(index=False)])
    # ("a_b", "c") and ("a", "b_c") would collide.
    return names if names.is_unique else pd.Index([f"{name}_{k + 1}" for k, name in enumerate(names)])


def differs_from_first(column: pd.Series, group: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    codes = pd.factorize(column)[0]
    return codes != codes[firsts][group]


def group_sheet(table: pd.DataFrame, group: np.ndarray, firsts: np.ndarray, names: pd.Index) -> pd.DataFrame:
    """Give a row for each group: the columns that are constant within every one, and its size."""
    is_constant = [not differs_from_first(column, group, firsts).any() for _, column in table.items()]
    return table.iloc[firsts, is_constant].set_axis(names).assign(**{N_CELLS: np.bincount(group)})
