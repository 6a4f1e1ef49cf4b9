"""Which group each sample is in, and how groups are told apart."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nbfast.bulk.fit import DeseqFit
from nbfast.core.errors import InputError, counted, listed
from nbfast.data.join import join_rows
from nbfast.effects.fit import MixedFit
from nbfast.plot.canvas import PALETTE, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MARKERS = "os^Dv*PX"
LETTERS_PER_INCH, TURNED_NAMES_PER_INCH = 11, 7


Fit = DeseqFit | MixedFit
FEW_LEVELS = 8  # Numbers with no more values than this are shown as groups.


def design_groups(fit: Fit) -> list[pd.Series]:
    """List the design's factors, the last one first; without any, the sheet's columns that form groups."""
    columns = _variables(fit)
    few = [each for each in columns if 1 < each.nunique() <= min(FEW_LEVELS, len(each) // 2)]
    return [each for each in columns if each.attrs["is_factor"]] or few


def sheet_groups(fit: Fit) -> list[pd.Series]:
    """List the variables that tell samples apart, other than ids."""
    columns = [each for each in _variables(fit) if each.nunique() > 1]
    return [each for each in columns if is_continuous(each) or each.nunique() < each.count() * 0.75]


def shown_matrix(fit: Fit) -> np.ndarray:
    """Give the fixed design's rows for the samples that plots show. Sums of cells get their factors alone."""
    if isinstance(fit, DeseqFit):
        return fit.state.basis.matrix
    if fit.state.examples is None:
        return fit.design.matrix
    is_kept = [len(term.factors) == len(term.parts) for term in fit.design.terms for _ in range(term.width)]
    return np.column_stack(
        [np.ones(len(fit.state.examples)), fit.design.matrix[fit.state.examples][:, is_kept]]
    )


def _variables(fit: Fit) -> list[pd.Series]:
    """List the design's groups and then the other columns. Each has colours of its own."""
    sheet, examples = fit.state.experiment.samples, None if isinstance(fit, DeseqFit) else fit.state.examples
    rows = slice(None) if examples is None else examples
    found = {
        name: pd.Series(pd.Categorical.from_codes(factor.codes[rows], factor.levels), sheet.index, name=name)
        for name, factor in reversed(fit.design.factors.items())
    }
    grouping = set(found) if isinstance(fit, DeseqFit) else fit.state.model.group_columns
    for name, column in sorted(sheet.items(), key=lambda item: item[0] not in grouping):
        is_text = name in grouping or column.dtype == object
        found.setdefault(name, column.map(str, na_action="ignore") if is_text else column.copy())
    first = 0
    for name, column in found.items():
        column.attrs = {"first_color": first, "is_factor": name in grouping}
        first += (
            0 if is_continuous(column) or column.nunique() > len(PALETTE) else column.nunique(dropna=False)
        )
    return list(found.values())


def by_sample(given: Any, argument: str, samples: pd.Index, fit: Fit | None) -> pd.Series:
    """Turn a column's name, a Series by sample or a sequence into a value for each sample."""
    if isinstance(given, str):
        if fit is None:
            raise InputError(f"A table has no sample sheet. Give {argument}=samples[{given!r}].")
        columns = {each.name: each for each in _variables(fit)}
        if given not in columns:
            raise InputError(
                f"{argument} is {given!r}. Use a column of the sample sheet: {listed(columns, 12)}."
            )
        given = columns[given]
    if isinstance(given, pd.Series):
        joined = join_rows(given.to_frame(), samples, what=argument, unit="sample")
        found = joined.iloc[:, 0].rename(given.name)
        found.attrs = given.attrs
        return found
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
    return pd.api.types.is_numeric_dtype(values) and values.nunique() > FEW_LEVELS


def colors_of(values: pd.Series) -> list[str]:
    """Give a colour for each of `levels_of` the values."""
    first = values.attrs.get("first_color", 0)
    return [PALETTE[(first + code) % len(PALETTE)] for code in range(values.nunique(dropna=False))]


def name_groups(ax: Axes, levels: list[str]) -> None:
    """Write the groups' names under the places 0, 1, 2..., turned if they would touch."""
    names = [plain(level) for level in levels]
    inches = ax.bbox.width / ax.figure.dpi
    step = math.ceil(len(names) / (TURNED_NAMES_PER_INCH * inches))
    turned: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    is_crowded = len(names) * max(map(len, names)) > LETTERS_PER_INCH * inches
    ax.set_xticks(range(0, len(names), step), names[::step], **(turned if is_crowded else {}))
    ax.set_xlim(-0.6, len(names) - 0.4)
