"""What a report shows of the samples: their depths, their distances from the design, and their components."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nbfast.bulk.checks.distances import OUTLYING, USELESS_GENES, find_distant, well_counted
from nbfast.bulk.checks.findings import Check, mislabelled
from nbfast.bulk.normalization import sample_totals
from nbfast.bulk.transforms.views import N_TOP, sample_components
from nbfast.data.components import Components
from nbfast.plot.canvas import GREY, PALETTE, SLATE
from nbfast.plot.groups import Fit, colors_of, is_continuous, levels_of, sheet_groups, shown_matrix
from nbfast.report.tables import Table, numbers, texts

N_COMPONENTS, N_EXPLAINED = 8, 5
MOST_COLUMNS = 40  # of the sheet, to colour by
SCALE = "YlGn", 0.25  # a colour map for numbers, and where it starts to be dark enough


@dataclass(frozen=True, eq=False)
class Samples:
    """`data` is for the page's script."""

    table: Table
    is_outlier: list[bool]  # by row of the table
    has_distances: bool
    n_top: int
    components: list[str]
    explained: list[tuple[str, list[float]]]
    colorings: list[str]
    data: dict[str, Any]
    limit: float = OUTLYING


def samples_part(
    fit: Fit, transformed: pd.DataFrame, groups: list[pd.Series], checks: list[Check]
) -> Samples:
    """`groups` are the design's, the compared ones first."""
    experiment, found = fit.state.experiment, _judged(fit, transformed, checks)
    components = sample_components(transformed, N_COMPONENTS)
    totals, others = sample_totals(experiment.data.counts), sheet_groups(fit)[:MOST_COLUMNS]
    columns = [*groups, *(each for each in others if all(each.name != group.name for group in groups))]
    columns.append(pd.Series(totals / 1e6, name="millions of counts"))
    shares = [f"{name} ({share:.0%})" for name, share in components.variance_ratio.items()]
    order = np.lexsort((-found["distance"].fillna(0).to_numpy(), ~found["is_outlier"].to_numpy()))
    shown = [texts("Sample", experiment.samples.index), *(texts(str(g.name), g) for g in groups)]
    shown.append(numbers("Counts", totals, ",.0f", "The library size: the sum over genes"))
    shown.append(
        numbers("Size factor", np.median(experiment.data.factors, axis=0), ".3f", "Counts are divided by it")
    )
    if has_distances := bool(found["distance"].count()):
        shown.append(
            numbers("Distance", found["distance"], ".2f", "From the design, as a multiple of the median")
        )
        shown.append(texts("Verdict", found["verdict"]))
    data = {
        "names": [str(name) for name in experiment.samples.index],
        "totals": totals.tolist(),
        "isOutlier": found["is_outlier"].tolist(),
        "scores": components.scores.T.to_numpy().round(4).tolist(),
        "components": shares,
        "colorings": [
            _coloring(column, column is columns[-1] or is_continuous(column)) for column in columns
        ],
    }
    return Samples(
        Table(shown).of_rows(order),
        found["is_outlier"].iloc[order].tolist(),
        has_distances,
        min(N_TOP, len(transformed)),
        shares,
        [(str(each.name), _explained(each, components, each is columns[-1])) for each in columns],
        [str(each.name) for each in columns],
        data,
    )


def _judged(fit: Fit, transformed: pd.DataFrame, checks: list[Check]) -> pd.DataFrame:
    """Take the checks' findings, or without a check the distances alone, which cost little."""
    table = pd.DataFrame(
        {"distance": np.nan, "is_outlier": False, "verdict": ""}, range(transformed.shape[1])
    )
    if checks:
        table["distance"] = checks[0].samples["distance"].to_numpy()
    elif len(rows := well_counted(fit.base_mean.to_numpy() * len(fit.samples) / len(table))) >= USELESS_GENES:
        table["distance"] = find_distant(transformed.to_numpy()[rows], shown_matrix(fit)).distance
    table.loc[table["distance"] >= OUTLYING, ["is_outlier", "verdict"]] = True, "outlier"
    for samples in (check.samples.reset_index(drop=True) for check in checks):
        other = samples["looks_like"][mislabelled(samples)]
        table.loc[other.index, "is_outlier"], table.loc[other.index, "verdict"] = True, "looks like " + other
    return table


def _coloring(values: pd.Series, is_number: bool) -> dict[str, Any]:
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    if not is_number:
        (codes, names), colors = levels_of(values), colors_of(values)
        keys = list(zip(colors, names, strict=True)) if len(names) <= len(PALETTE) else []
        by_sample = [colors[code] if keys else SLATE for code in codes]
        return {"colors": by_sample, "values": [names[code] for code in codes], "keys": keys}
    x = values.to_numpy(np.float64, na_value=np.nan)
    low, high = np.nanmin(x), np.nanmax(x)

    def color(value: float) -> str:
        place = SCALE[1] + (1 - SCALE[1]) * (value - low) / (high - low or 1)
        return to_hex(colormaps[SCALE[0]](place)) if np.isfinite(place) else GREY

    keys = [(color(value), f"{value:.3g}") for value in np.linspace(low, high, 4)]
    return {"colors": [*map(color, x)], "values": [f"{value:.4g}" for value in x], "keys": keys}


def _explained(values: pd.Series, components: Components, is_number: bool) -> list[float]:
    """Give the adjusted R² of each component on one column, from the samples that have a value."""
    is_known = values.notna().to_numpy()
    values, scores = values[is_known], components.scores.iloc[is_known, :N_EXPLAINED]
    scores = scores - scores.mean()
    if is_number or is_continuous(values):
        x = values.to_numpy(np.float64) - values.mean()
        n_fitted, fitted = 2, np.outer(x, x @ scores.to_numpy() / (x @ x or 1))
    else:
        codes = levels_of(values)[0]
        n_fitted, fitted = codes.max() + 1, scores.groupby(codes).transform("mean").to_numpy()
    left = ((scores - fitted) ** 2).sum() / (scores**2).sum().replace(0, np.nan)
    return (1 - left * (len(scores) - 1) / max(len(scores) - n_fitted, 1)).clip(0, 1).fillna(0).tolist()
