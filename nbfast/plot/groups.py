"""Which group each sample is in, and how groups are told apart."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nbfast.bulk.fit import DeseqFit
from nbfast.core.errors import InputError, counted, listed
from nbfast.data.join import join_rows
from nbfast.plot.canvas import PALETTE, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MARKERS = "os^Dv*PX"
LETTERS_PER_INCH, TURNED_NAMES_PER_INCH = 11, 7


def design_groups(fit: DeseqFit) -> list[pd.Series]:
    """List the design's factors, the last one first; without any, the sheet's columns that form groups."""
    sheet = fit.samples
    factors = [
        pd.Series(pd.Categorical.from_codes(factor.codes, factor.levels), sheet.index, name=name)
        for name, factor in fit.design.factors.items()
    ]
    most_levels = min(len(PALETTE), len(sheet) // 2)
    columns = [column for _, column in sheet.items() if 1 < column.astype(str).nunique() <= most_levels]
    return factors[::-1] or columns


def by_sample(given: Any, argument: str, samples: pd.Index, fit: DeseqFit | None) -> pd.Series:
    """Turn a column's name, a Series by sample or a sequence into a value for each sample."""
    if isinstance(given, str):
        if fit is None:
            raise InputError(f"A table has no sample sheet. Give {argument}=samples[{given!r}].")
        columns = {**dict(fit.samples.items()), **{group.name: group for group in design_groups(fit)}}
        if given not in columns:
            raise InputError(
                f"{argument} is {given!r}. Use a column of the sample sheet: {listed(columns, 12)}."
            )
        given = columns[given]
    if isinstance(given, pd.Series):
        joined = join_rows(given.to_frame(), samples, what=argument, unit="sample")
        return joined.iloc[:, 0].rename(given.name)
    if np.shape(given) != samples.shape:
        raise InputError(
            f"{argument} has {counted(np.size(given), 'value')} for {counted(len(samples), 'sample')}. "
            "Give one each."
        )
    return pd.Series(given, samples)


def levels_of(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Number the groups in their own order, with the samples that have none last."""
    codes, levels = pd.factorize(values, sort=True, use_na_sentinel=False)
    return codes, ["missing" if pd.isna(level) else str(level) for level in levels]


def is_continuous(values: pd.Series) -> bool:
    """Tell whether values are better shown on a scale than as groups."""
    return pd.api.types.is_numeric_dtype(values) and values.nunique() > len(PALETTE)


def color_of(code: int) -> str:
    return PALETTE[code % len(PALETTE)]


def name_groups(ax: Axes, levels: list[str]) -> None:
    """Write the groups' names under the places 0, 1, 2..., turned if they would touch."""
    names = [plain(level) for level in levels]
    inches = ax.bbox.width / ax.figure.dpi
    step = math.ceil(len(names) / (TURNED_NAMES_PER_INCH * inches))
    turned: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    is_crowded = len(names) * max(map(len, names)) > LETTERS_PER_INCH * inches
    ax.set_xticks(range(0, len(names), step), names[::step], **(turned if is_crowded else {}))
    ax.set_xlim(-0.6, len(names) - 0.4)
