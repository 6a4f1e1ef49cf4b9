"""Which samples and genes an analysis has."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, check_count, check_number, counted, listed, log, named
from nbfast.core.runner import Runner
from nbfast.data.compressed import Compressed
from nbfast.data.counts import Counts
from nbfast.data.ids import as_text, find_ids
from nbfast.data.join import join_sheet
from nbfast.design.build import build_design
from nbfast.design.variables import choices


def with_sheet(
    source: Counts, sheet: pd.DataFrame | None, used: Collection[str], exclude: Iterable[str]
) -> tuple[Counts, np.ndarray]:
    """Join any sheet as the counts' table, and leave out samples. Also return the places of those kept."""
    names = source.labels.columns
    kept = np.arange(len(names))
    if unwanted := [str(each) for each in ([exclude] if np.isscalar(exclude) else exclude)]:
        kept, sheet = _without(names, sheet, used, unwanted)
    if sheet is not None:
        sheet, found = join_sheet(sheet, names[kept] if len(kept) < len(names) else names, used)
        kept = kept[found]
    source = source.of_columns(kept) if len(kept) < len(names) else source
    return source if sheet is None else replace(source, table=sheet), kept


def _without(
    names: pd.Index, sheet: pd.DataFrame | None, used: Collection[str], unwanted: list[str]
) -> tuple[np.ndarray, pd.DataFrame | None]:
    """A sample may be named as the counts have it, or as the sheet does."""
    texts, ids = as_text(names), None if sheet is None else find_ids(sheet, names, used)
    is_out, known = texts.isin(unwanted), list(texts)
    if sheet is not None and ids is not None:
        is_named = as_text(ids.values).isin(unwanted)
        is_out[ids.places[is_named & (ids.places >= 0)]] = True
        sheet, known = (
            sheet[~(is_named | (is_out[ids.places] & (ids.places >= 0)))],
            [*known, *as_text(ids.values)],
        )
    elif sheet is not None and len(sheet) == len(names):
        sheet = sheet[~is_out].reset_index(drop=True)
    for name in set(unwanted).difference(known):
        raise InputError(
            f"{named('exclude')} names {name!r}, which is not a sample. {choices('samples', name, texts)}"
        )
    if is_out.all():
        raise InputError(f"{named('exclude')} leaves no sample. Name only those to leave out.")
    log.info(f"Left out {counted(int(is_out.sum()), 'sample')}, as asked: {listed(texts[is_out], 20)}.")
    return np.flatnonzero(~is_out), sheet


def counted_genes(
    source: Counts, design: Any, min_count: float, min_samples: int | None, runner: Runner
) -> np.ndarray:
    """Find the genes that have a count in enough samples: by default, those of the smallest group."""
    check_number("min_count", min_count, 0)
    if min_samples is None:
        factors = list(build_design(design, source.obs).factors.values()) if isinstance(design, str) else []
        if not factors:
            raise InputError(
                f"The design has no groups to set {named('min_samples')} by. Give it with "
                f"{named('min_count')}."
            )
        min_samples = int(np.bincount(factors[-1].codes).min())
    check_count("min_samples", min_samples, 1, len(source.obs))
    values = source.for_bulk(runner.threads)
    values = values.to_scipy() if isinstance(values, Compressed) else values
    rows = (
        np.flatnonzero((values >= min_count).sum(axis=1) >= min_samples)
        if min_count
        else np.arange(values.shape[0])
    )
    rule = f"a count of {min_count:g} or more in {counted(int(min_samples), 'sample')}"
    if not len(rows):
        raise InputError(f"No gene has {rule}. Lower {named('min_count')}.")
    log.info(f"Kept the {len(rows):,} of {counted(values.shape[0], 'gene')} that have {rule}.")
    return rows
