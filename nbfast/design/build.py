"""Designs from what the user gives: a formula with the sample sheet, or a matrix."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, counted, listed, log, named
from nbfast.data.ids import find_ids
from nbfast.data.join import join_rows
from nbfast.design.columns import Sheet
from nbfast.design.design import Design, from_formula, from_matrix
from nbfast.design.diagnosis import empty_cells, no_replicates
from nbfast.design.expression import Expression
from nbfast.design.formula import parse_formula, term_text
from nbfast.design.rank import outside_span
from nbfast.design.terms import INTERCEPT, R_INTERCEPT
from nbfast.design.variables import choices

Reference = Mapping[Any, object] | None


def build_design(design: object, samples: pd.DataFrame, reference: Reference = None) -> Design:
    """Build a design of full rank from a formula or a matrix, for a sheet in the order of the counts."""
    levels = reference_levels(reference)
    if isinstance(design, str):
        usable = [v.name for v in parse_formula(design).variables if v.arithmetic is None]
        for name in levels:
            if name not in usable:
                raise InputError(
                    f"{named('reference')} names {name!r}, which is not a factor of the design {design!r}. "
                    f"{choices('columns that it can name', name, usable)} Correct it or leave it out."
                )
    elif levels:
        raise InputError(
            f"{named('reference')} has no effect on a design given as a matrix. Leave it out, or use a "
            "formula."
        )
    built = _build(design, samples, levels)
    for note in empty_cells(built.terms):
        log.warning(note)
    return built


def columns_used(*designs: object) -> set[str]:
    """Name the columns of the sample sheet that some designs read."""
    return {name for design in designs if isinstance(design, str) for name in parse_formula(design).columns}


def check_replicates(design: Design) -> None:
    """Refuse a design that leaves no residual degrees of freedom to estimate dispersions from."""
    n_samples, n_coefficients = design.matrix.shape
    if n_coefficients < n_samples:
        return
    problem = (
        f"has {counted(n_coefficients, 'coefficient')} for {counted(n_samples, 'sample')}, so there are no "
        "replicates to estimate dispersions from"
    )
    still = "Size factors and blind transforms work without replicates."
    if design.formula is None:
        raise InputError(f"The design matrix {problem}. Remove a column, or add samples. {still}")
    reason = no_replicates(design.terms)
    remedy = "Leave out a term that is not to be tested, or add samples."
    raise InputError(f"The design {design.formula!r} {problem}: {reason} {remedy} {still}")


def reduced_design(
    full: Design, reduced: object, samples: pd.DataFrame, reference: Reference = None
) -> Design:
    """Build the null model of a likelihood ratio test, which must lie strictly inside the full one."""
    design = _build(reduced, samples, reference_levels(reference))
    subject = f"The reduced design {design.formula!r}" if design.formula else "The reduced design matrix"
    whole = f"the full design {full.formula!r}" if full.formula else "the full design matrix"
    remedy = "It should be the full design without the terms to be tested."
    if extra := terms_outside(design, full):
        raise InputError(
            f"{subject} is not nested in {whole}, which does not cover {listed(extra)}. {remedy}"
        )
    if _offsets(design) - _offsets(full):
        raise InputError(f"{subject} has an offset that {whole} lacks. Both take the full design's offset.")
    if len(design.names) >= len(full.names):
        raise InputError(f"{subject} is the same model as {whole}, so there is nothing to test. {remedy}")
    return design


def terms_outside(design: Design, other: Design) -> list[str]:
    """Name the terms of a design, or the columns of a matrix, that another design does not cover."""
    is_outside = outside_span(design.matrix, other.matrix)
    terms = [
        term_text(t.expressions) or INTERCEPT for t in design.terms if is_outside[t.start : t.stop].any()
    ]
    return terms or [design.names[i] for i in np.flatnonzero(is_outside)]


def design_offset(design: object, samples: pd.DataFrame) -> np.ndarray | None:
    """Sum a formula's offset() terms, if it has any."""
    formula = parse_formula(design) if isinstance(design, str) else None
    if formula is None or not formula.offsets:
        return None
    return np.sum([Sheet(samples).covariate(offset)[:, 0] for offset in formula.offsets], axis=0)


def _offsets(design: Design) -> set[Expression]:
    return set(parse_formula(design.formula).offsets if design.formula else ())


def reference_levels(reference: Reference) -> dict[str, object]:
    if reference is None:
        return {}
    if not isinstance(reference, Mapping):
        raise InputError(
            f"{named('reference')} is {reference!r}. Map factors to levels, as in {{'condition': 'control'}}."
        )
    return {str(name): level for name, level in reference.items()}


def _build(design: object, samples: pd.DataFrame, reference: Mapping[str, object]) -> Design:
    if isinstance(design, str):
        formula = parse_formula(design)
        return from_formula(formula, Sheet(samples).variables(formula, reference), len(samples))
    names = None
    if isinstance(design, pd.DataFrame):
        table = _joined(design, samples.index)
        if not isinstance(table.columns, pd.RangeIndex):
            names = [INTERCEPT if name == R_INTERCEPT else str(name) for name in table.columns]
        design = table.to_numpy(dtype=np.float64, na_value=np.nan)
    matrix = _as_matrix(design, len(samples))
    if names is None:
        names = [f"x{i + 1}" for i in range(matrix.shape[1])]
        if (matrix[:, 0] == 1).all():
            names[0] = INTERCEPT
    is_bad = ~np.isfinite(matrix)
    if is_bad.any():
        column = int(is_bad.any(axis=0).argmax())
        raise InputError(
            f"Column {names[column]!r} of the design matrix is missing or infinite for "
            f"{listed(samples.index[is_bad[:, column]])}. Correct it, or leave those samples out."
        )
    return from_matrix(matrix, names)


def _joined(table: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
    """Put the rows in order, and drop the column of ids if there is one."""
    joined = join_rows(table, names, what="the design matrix", unit="sample")
    ids = None if isinstance(names, pd.RangeIndex) else find_ids(table, names)
    if ids is not None and not ids.is_index:
        joined = joined.loc[:, joined.columns != ids.values.name]
    joined = joined.infer_objects()
    if text := [name for name, dtype in joined.dtypes.items() if dtype.kind not in "biuf"]:
        raise InputError(
            f"The design matrix must be all numbers, and {listed(text)} is not. To have factors coded, give "
            "this table as the sample sheet, with a formula as the design."
        )
    return joined


def _as_matrix(design: Any, n_samples: int) -> np.ndarray:
    try:
        matrix = np.asarray(design)
    except ValueError:  # Rows of unequal length.
        matrix = np.empty(0)
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"The design is a {type(design).__name__} that is neither a formula, such as '~ condition', "
            "nor a two-dimensional matrix of numbers."
        )
    if len(matrix) != n_samples or not matrix.size:
        raise InputError(
            f"The design matrix is {matrix.shape[0]:,} × {matrix.shape[1]:,}, "
            f"for {counted(n_samples, 'sample')}. It needs a row per sample and a column per coefficient."
        )
    return np.array(matrix, dtype=np.float64, order="C")
