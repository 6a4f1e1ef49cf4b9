"""A design as JSON. A file may be damaged or hostile, so every field is checked on reading."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nbfast.core.errors import InputError
from nbfast.design.expression import Expression
from nbfast.design.formula import Formula, parse_formula
from nbfast.design.variables import LOGICAL_LEVELS, Covariate, Factor, Variable

# Under '~ 1' nothing else bounds the memory that a few bytes can ask for.
MAX_SAMPLES = 10_000_000


class StoredFormula(NamedTuple):
    formula: Formula
    variables: dict[str, Variable]
    n_samples: int


class StoredMatrix(NamedTuple):
    matrix: np.ndarray
    names: list[str]


def write_formula(formula: str, variables: Mapping[str, Variable], n_samples: int) -> str:
    stored = {
        name: {"levels": v.levels, "codes": v.codes.tolist(), "is_logical": v.is_logical}
        if isinstance(v, Factor)
        else {"values": v.values.tolist()}
        for name, v in variables.items()
    }
    return json.dumps({"n_samples": n_samples, "formula": formula, "variables": stored})


def write_matrix(matrix: np.ndarray, names: Sequence[str]) -> str:
    return json.dumps({"n_samples": len(matrix), "names": names, "matrix": matrix.tolist()})


def read(text: str) -> StoredFormula | StoredMatrix:
    try:
        return _read(json.loads(text))
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"The saved design is damaged: {cause}. Fit the model and save it again.") from None


def _read(stored: Any) -> StoredFormula | StoredMatrix:
    n_samples = stored["n_samples"]
    _require(type(n_samples) is int and 0 < n_samples <= MAX_SAMPLES, "the number of samples")
    if "matrix" in stored:
        names = _labels(stored["names"], "the list of names")
        return StoredMatrix(_array(stored["matrix"], "f", (n_samples, len(names)), "the matrix"), names)
    _require(isinstance(stored["formula"], str), "the formula")
    formula = parse_formula(stored["formula"])
    variables = {e.name: _variable(e, stored["variables"][e.name], n_samples) for e in formula.variables}
    return StoredFormula(formula, variables, n_samples)


def _variable(expression: Expression, stored: Any, n_samples: int) -> Variable:
    name = expression.name
    what = f"the variable {name!r}"
    if "values" in stored:
        _require(not expression.is_grouping, what)
        return Covariate(name, _array(stored["values"], "f", (n_samples, expression.width), what))
    levels = tuple(_labels(stored["levels"], what))
    codes = _array(stored["codes"], "i", (n_samples,), what)
    is_logical = stored["is_logical"]
    _require(expression.arithmetic is None and np.array_equal(np.unique(codes), np.arange(len(levels))), what)
    _require(is_logical is False or (is_logical is True and levels == LOGICAL_LEVELS), what)
    return Factor(name, levels, codes, is_logical)


def _labels(stored: Any, what: str) -> list[str]:
    _require(isinstance(stored, list) and all(isinstance(label, str) for label in stored), what)
    _require(0 < len(stored) == len(set(stored)), what)
    return stored


def _array(stored: Any, kind: str, shape: tuple[int, ...], what: str) -> np.ndarray:
    # As objects first: one long string among the numbers would set the width of every entry.
    entries = np.array(stored, dtype=object)
    expected = float if kind == "f" else int
    _require(entries.shape == shape and all(type(entry) is expected for entry in entries.flat), what)
    array = np.array(stored)
    _require(array.dtype.kind == kind and bool(np.isfinite(array).all()), what)
    return array


def _require(condition: bool, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} is not valid")
