"""Differential expression within each type of cell, from the sums of each sample's cells."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd

from nbfast.bulk.checks.findings import Check
from nbfast.bulk.deseq import deseq
from nbfast.bulk.fit import DeseqFit
from nbfast.core.arguments import ByCell, Cluster, ContrastLike, CountsLike, TableLike
from nbfast.core.errors import InputError, check_number, counted, in_python, listed, log, named, noting
from nbfast.core.runner import Runner
from nbfast.data.cell_tables import columns_for
from nbfast.data.counts import N_CELLS, Counts
from nbfast.data.group_sums import summed
from nbfast.data.groups import differs_from_first, group_names, group_sheet, number_groups
from nbfast.data.ids import find_ids
from nbfast.data.join import join_rows
from nbfast.data.labels import find_names
from nbfast.design.build import build_design, columns_used
from nbfast.design.contrast import resolve_contrast
from nbfast.design.design import Design
from nbfast.inference.table import Results, long_table
from nbfast.io.formats.annotation import annotated
from nbfast.io.inputs import open_counts
from nbfast.io.sample_sheet import open_table

ALL_CELLS = "all"
Made = TypeVar("Made")


@dataclass(frozen=True, eq=False, repr=False)
class PseudobulkFits(Mapping[Any, DeseqFit]):
    """What `pseudobulk_deseq` returns: a mapping from each type that was fitted to its `DeseqFit`.

    Attributes
    ----------
    by
        The column of types. Without one it is None, and the only fit is named "all".
    skipped
        The reason for each type that was not fitted.
    n_cells
        The cells of each sample (rows) and type, including those too few to be used.
    min_cells
        The fewest that were used.
    design
        That of all the samples. A type that lacks some may have fewer coefficients.
    """

    _fits: dict[Any, DeseqFit]
    by: str | None
    skipped: dict[Any, str]
    n_cells: pd.DataFrame
    min_cells: float
    design: Design
    _samples: pd.DataFrame

    def results(self, contrast: ContrastLike | None = None, **options: Any) -> pd.DataFrame:
        """Test a contrast in every type. The arguments are those of `DeseqFit.results`.

        Returns
        -------
        pandas.DataFrame
            A row for each type and gene: the type, `gene`, the usual columns, and `padj_global`. That is
            adjusted over all the rows that have a `padj`, which is adjusted within its type. A type that
            cannot give the contrast is left out with a note, and ``attrs["skipped"]`` has every reason.
        """
        tables, skipped = self.tables(contrast, **options)
        table = long_table(tables, self.by)
        table.attrs = {"comparison": next(iter(tables.values())).attrs["comparison"], "skipped": skipped}
        return table

    def tables(
        self, contrast: ContrastLike | None = None, **options: Any
    ) -> tuple[dict[Any, Results], dict[Any, str]]:
        """Give the same results as a table for each type, and the reasons for the types that have none."""
        tables, skipped = self._each(DeseqFit.results, contrast, options)
        return tables, self.skipped | skipped

    def check(self, contrast: ContrastLike | None = None, **options: Any) -> dict[Any, Check]:
        """Give `DeseqFit.check` of each type that can give the contrast."""
        return self._each(DeseqFit.check, contrast, options)[0]

    def _each(
        self, method: Callable[..., Made], contrast: Any, options: dict[str, Any]
    ) -> tuple[dict[Any, Made], dict[Any, str]]:
        wanted = resolve_contrast(self.design, contrast, options.get("at"), self._samples)
        weights = {self.design.names[k]: wanted.vector[k] for k in np.flatnonzero(wanted.vector)}

        def of_type(name: Any) -> Made:
            fit = self._fits[name]
            # A type that lacks a level has other coefficients, so neither a position nor "the last" will do.
            own = (
                contrast
                if wanted.by_levels or fit.design.names == self.design.names
                else wanted.levels or weights
            )
            if (
                found := resolve_contrast(fit.design, own, options.get("at"), fit.samples).label
            ) != wanted.label:
                raise InputError(f"It lacks a level, so it gives {found!r} in place of {wanted.label!r}.")
            return method(fit, own, **options)

        return _for_each(list(self._fits), of_type)

    def __getitem__(self, name: Any) -> DeseqFit:
        if name not in self._fits:
            reason = self.skipped.get(name, f"These were: {listed(self, 20)}.")
            raise KeyError(f"{name!r} was not fitted. {reason}")
        return self._fits[name]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def __repr__(self) -> str:
        lines = [f"Pseudobulk fits of {self.design.formula}" + (f" by {self.by}" if self.by else "")]
        for name, fit in self._fits.items():
            cells = fit.samples[N_CELLS]
            lines.append(f"  {name}: {counted(len(cells), 'sample')}, {counted(cells.sum(), 'cell')}")
        return "\n".join(lines + [f"  {name}: skipped. {why}" for name, why in self.skipped.items()])


def pseudobulk_deseq(
    counts: CountsLike,
    design: str,
    *,
    sample: ByCell,
    by: ByCell | None = None,
    min_cells: float = 10,
    samples: TableLike | None = None,
    exclude: Iterable[str] = (),
    annotations: TableLike | None = None,
    layer: str | None = None,
    gene_axis: Literal[0, 1] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    client: Cluster = None,
    **options: Any,
) -> PseudobulkFits:
    """Sum the cells of each sample and type, and fit DESeq2's model to each type.

    Parameters
    ----------
    counts
        Cells' raw counts, as for `regularized_nb`.
    design
        A formula of columns that have one value in each sample.
    sample
        The column or columns that together name a cell's sample, such as ``["donor", "condition"]``.
    by
        The column of cell types or clusters. By default all cells are of one type.
    min_cells
        A sample with fewer cells of a type is left out of that type's fit.
    samples
        More columns than an AnnData's `obs` has: a table by cell or by sample, or its path.
    exclude
        The names of samples to leave out. Those of several columns are joined by "_".
    annotations, layer, gene_axis, threads, progress, client
        As in `deseq`.
    options
        Others of `deseq`, such as `reference` and `reduced`.

    Examples
    --------
    >>> fits = nbfast.pseudobulk_deseq(adata, "~ donor + condition", sample=["donor", "condition"], by="type")
    >>> table = fits.results(("condition", "stim", "ctrl"))
    """
    check_number("min_cells", min_cells, 0)
    if not isinstance(design, str):
        raise InputError(
            "The design must be a formula, such as '~ condition', since each type has its own samples."
        )
    sheet = open_table(samples, "samples")
    cells = _with_sheet(open_counts(counts, "cell", sheet, layer, gene_axis), sheet, sample)
    cells, keys = annotated(cells, annotations), columns_for(cells.obs, sample, "sample")
    types = pd.DataFrame({"": ALL_CELLS}, keys.index) if by is None else columns_for(cells.obs, by, "by")
    if types.shape[1] != 1 or types.columns[0] in keys:
        raise InputError(
            f"{named('by')} must be one column, and not one of {named('sample')}: the types of cells."
        )
    if len(exclude := [exclude] if isinstance(exclude, str) else list(exclude)):
        group, firsts = number_groups(keys, "sample")
        unwanted = find_names(group_names(keys.iloc[firsts]), exclude, named("exclude"), "sample")
        kept = np.flatnonzero(~np.isin(group, unwanted))
        cells, keys, types = cells.of_columns(kept), keys.iloc[kept], types.iloc[kept]
    known = cells.with_columns(keys).obs
    (in_sample, firsts), (in_type, type_firsts) = number_groups(keys, "sample"), number_groups(types, "by")
    whole = _by_sample(known, in_sample, firsts, columns_used(design, options.get("reduced")), keys)
    full = build_design(design, whole, options.get("reference"))

    present, group = np.unique(in_type * len(firsts) + in_sample, return_inverse=True)
    sizes, names = np.bincount(group), types.iloc[type_firsts, 0].tolist()
    n_cells = np.zeros((len(names), len(firsts)), np.int64)
    n_cells.ravel()[present] = sizes
    sums = summed(
        cells, group, pd.RangeIndex(len(present)), Runner.of(threads, progress, client, cells.is_stored)
    )

    def fit_of(name: Any) -> DeseqFit:
        own = present // len(firsts) == names.index(name)
        if (few := own & (sizes < min_cells)).any():
            ids = whole.index[present[few] % len(firsts)]
            log.warning(
                f"Left out {counted(len(ids), 'sample')} with under {min_cells:g} cells: {listed(ids)}."
            )
        used = np.flatnonzero(own & ~few)
        table = whole.iloc[present[used] % len(firsts)].assign(**{N_CELLS: sizes[used]})
        state = (
            f"It has {min_cells:g} or more cells in {len(used):,} of the {counted(len(firsts), 'sample')}."
        )
        if len(used) < 2:
            raise InputError(state)
        part = replace(sums.of_columns(used), labels=replace(sums.labels, columns=table.index), table=table)
        try:
            return deseq(part, None, design, threads=threads, progress=progress, client=False, **options)
        except InputError as error:
            raise InputError(f"{state} {error.marked}") if len(used) < len(firsts) else error from None

    fits, skipped = _for_each(names, fit_of)
    column = None if by is None else str(types.columns[0])
    tally = pd.DataFrame(n_cells.T, whole.index, pd.Index(names, name=column))
    return PseudobulkFits(fits, column, skipped, tally, min_cells, full, whole)


def _with_sheet(cells: Counts, sheet: pd.DataFrame | None, sample: Any) -> Counts:
    """Join a table by the cells' names or, failing those, by their samples'."""
    if sheet is None:
        return cells
    names = cells.labels.columns
    if len(sheet) >= len(names) or cells.obs.columns.empty or find_ids(sheet, names, exactly=True):
        return cells.with_columns(join_rows(sheet, names, what="samples", unit="cell"))
    keys = columns_for(cells.obs, sample, "sample")
    group, firsts = number_groups(keys, "sample")
    joined = join_rows(sheet, group_names(keys.iloc[firsts]), what="samples", unit="sample")
    return cells.with_columns(joined.drop(columns=list(keys), errors="ignore").iloc[group])


def _by_sample(
    known: pd.DataFrame, group: np.ndarray, firsts: np.ndarray, used: set[str], keys: pd.DataFrame
) -> pd.DataFrame:
    """Make a sheet of the columns that are constant in each sample. The design may use no other."""
    sheet = group_sheet(known, group, firsts, group_names(keys.iloc[firsts]))
    for name in sorted(used.intersection(known).difference(sheet)):
        cell = differs_from_first(known[name], group, firsts).argmax()
        raise InputError(
            f"{name!r} varies within the sample {sheet.index[group[cell]]!r}: it has cells with "
            f"{listed(known[name].iloc[[firsts[group[cell]], cell]])}. A sum of cells needs one value. Add "
            f"it to {named('sample')} if it marks samples of its own, or leave it out of the design."
        )
    return sheet


def _for_each(names: list[Any], make: Callable[[Any], Made]) -> tuple[dict[Any, Made], dict[Any, str]]:
    """Skip the types for which the work is refused. If that is all of them, the fault is the request's."""
    made, errors = {}, {}
    for name in names:
        try:
            with noting(f"{name}: " if len(names) > 1 else ""):
                made[name] = make(name)
        except InputError as error:
            errors[name] = error
    if not made:
        if len({error.marked for error in errors.values()}) == 1:
            raise errors[names[0]]
        raise InputError(
            "No type can be tested. " + " ".join(f"{n}: {e.marked}" for n, e in list(errors.items())[:3])
        )
    for name, refusal in errors.items():
        log.warning(f"{name}: Skipped. {refusal.marked}")
    return made, {name: in_python(refusal.marked) for name, refusal in errors.items()}
