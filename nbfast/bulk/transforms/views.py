"""Ways to look at transformed counts: without a batch, and by their principal components."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, check_count, listed, named
from nbfast.core.runner import split_evenly
from nbfast.data.components import Components, component_names
from nbfast.design.columns import Sheet
from nbfast.design.design import Design
from nbfast.design.formula import parse_formula, sum_of
from nbfast.design.rank import unit_columns, without
from nbfast.design.variables import Factor, Variable

N_TOP, N_COMPONENTS = 500, 10  # The first is DESeq2's ntop.
VALUES_PER_PIECE = 2_000_000  # Genes are taken in pieces, so that the table is never copied whole.
CONFOUNDED = 1e-7


def without_effects(
    values: np.ndarray, remove: str | Sequence[str], design: Design, samples: pd.DataFrame
) -> None:
    """Take some variables' effects from genes by samples in place, and spare the rest of the design."""
    names = [remove] if isinstance(remove, str) else list(remove)
    if design.formula is None:
        raise InputError(f"{named('remove')} needs a design that is a formula, to tell what must be kept.")
    found = [variable for name in dict.fromkeys(names) for variable in _variables(name, design, samples)]
    if not found:
        return
    gone = {variable.name for variable in found}
    unwanted = np.hstack([_centred_columns(variable) for variable in found])
    terms = [term for term in design.terms if not any(e.name in gone for e in term.expressions)]
    kept = np.hstack(
        [np.ones((len(samples), 1)), *(design.matrix[:, term.start : term.stop] for term in terms)]
    )
    basis, sizes, _ = np.linalg.svd(unit_columns(kept), full_matrices=False)
    left = without(unit_columns(unwanted), basis[:, sizes > CONFOUNDED])
    if np.linalg.matrix_rank(left, CONFOUNDED) < left.shape[1]:
        raise InputError(
            f"The effect of {listed(names)} cannot be told from that of the rest of {design.formula!r}, so "
            "removing it would remove that too. Remove something else, or refit without the term."
        )
    solver = np.linalg.pinv(left).T
    for rows in pieces(values):
        values[rows] -= values[rows] @ solver @ unit_columns(unwanted).T


def _variables(name: str, design: Design, samples: pd.DataFrame) -> list[Variable]:
    """Find a column as the design has it, or else read it as a formula would."""
    used = {
        e.name: e for term in design.terms for e in term.expressions if name in (e.text, e.name, *e.columns)
    }
    if used:
        return [design.variables[each] for each in used]
    formula = sum_of([name]) if name in samples or "(" not in name else parse_formula(name)
    return list(Sheet(samples).variables(formula, {}).values())


def _centred_columns(variable: Variable) -> np.ndarray:
    """A factor's effects sum to 0 over its levels, and a number's is 0 at its mean."""
    if not isinstance(variable, Factor):
        return variable.values - variable.values.mean(axis=0)
    marks = np.eye(len(variable.levels))[variable.codes]
    return marks[:, :-1] - marks[:, -1:]


def sample_components(
    table: pd.DataFrame, n_comps: int = N_COMPONENTS, n_top: int | None = N_TOP
) -> Components:
    """Centre the most variable rows of genes by samples, and find as many of the components as there are."""
    check_count("n_comps", n_comps, 1)
    check_count("n_top", 2 if n_top is None else n_top, 2)
    values = table.to_numpy(np.float64)
    rows = most_variable(values, n_top)
    top = values[rows] - values[rows].mean(axis=1, keepdims=True)
    left, singular, right = np.linalg.svd(top, full_matrices=False)
    n = min(int(n_comps), len(singular), max(values.shape[1] - 1, 2))
    shares = singular[:n] ** 2 / (np.sum(singular**2) or 1)
    return labelled_components(left[:, :n], singular[:n], right[:n], shares, table.index[rows], table.columns)


def labelled_components(
    left: np.ndarray,
    singular: np.ndarray,
    right: np.ndarray,
    shares: np.ndarray,
    genes: pd.Index,
    samples: pd.Index,
) -> Components:
    """Take the singular value decomposition of genes by samples."""
    signs, names = (
        np.sign(left[np.abs(left).argmax(axis=0), np.arange(len(singular))]),
        component_names(len(singular)),
    )
    return Components(
        pd.DataFrame(right.T * singular * signs, samples, names),
        pd.DataFrame(left * signs, genes, names),
        pd.Series(singular**2 / (len(samples) - 1), names, name="variance"),
        pd.Series(shares, names, name="variance_ratio"),
    )


def most_variable(values: np.ndarray, n: int | None) -> np.ndarray:
    variance = np.concatenate([values[rows].var(axis=1) for rows in pieces(values)])
    return np.argsort(-variance, kind="stable")[: None if n is None else int(n)]


def pieces(values: np.ndarray) -> list[slice]:
    return split_evenly(len(values), VALUES_PER_PIECE // values.shape[1])
