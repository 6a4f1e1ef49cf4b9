"""Every way of asking for a comparison, brought to one vector of weights."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, counted, either, listed, named
from nbfast.data.id_spellings import r_name
from nbfast.design.conditions import At, level_difference
from nbfast.design.design import Design
from nbfast.design.expression import NUMBER
from nbfast.design.terms import INTERCEPT, R_INTERCEPT, CodedTerm
from nbfast.design.variables import MOST_CHOICES, Factor, choices

# Weights such as 0.1 + 0.2 - 0.3 leave this much, relative to the largest, where none was meant.
ROUNDING = 1e-12
_FORMS = (
    "A contrast is (factor, numerator, denominator), a coefficient's name or a sum of them, a "
    "{coefficient: weight} mapping, a vector of weights, or two lists of names to add and to subtract."
)

_WEIGHTED = re.compile(rf"(?:({NUMBER}) *\* *)?(.*)", re.DOTALL)

Levels = tuple[str, str, str]


@dataclass(frozen=True, eq=False)
class Contrast:
    """A comparison to test."""

    vector: np.ndarray  # a weight for each coefficient
    label: str
    levels: Levels | None  # (factor, numerator, denominator) if it is such a difference, however written
    coefficient: int | None  # its position, if it is exactly one with weight 1
    by_levels: bool  # whether it was asked for as (factor, numerator, denominator)
    compared: np.ndarray | None  # marks any samples compared: a gene that is 0 in all has no fold change


def resolve_contrast(
    design: Design, contrast: Any = None, at: At | None = None, samples: pd.DataFrame | None = None
) -> Contrast:
    """Turn any of the `_FORMS` into weights on the coefficients. `samples` is the design's sheet.

    None is the last coefficient, or the last level against the first if the design has no intercept.
    """
    if isinstance(contrast, np.ndarray | pd.Index) or (
        isinstance(contrast, pd.Series) and isinstance(contrast.index, pd.RangeIndex)
    ):
        contrast = contrast.tolist()
    by_levels = isinstance(contrast, list | tuple) and len(contrast) == 3 and isinstance(contrast[0], str)
    levels: Levels | None
    compared: np.ndarray | None
    if at:
        if not by_levels:
            remedy = either("Give the contrast as (factor, level, baseline)", "Name them with --contrast")
            raise InputError(f"{named('at')} is for two levels. {remedy}.")
        factor, above, below = _find_levels(design, *contrast)
        vector, where = level_difference(design, factor, (above, below), at, samples)
        levels, compared = (
            (factor.name, factor.levels[above], factor.levels[below]),
            np.isin(factor.codes, (above, below)),
        )
    else:
        vector = _from_levels(design, *contrast) if by_levels else _vector(design, contrast)
        if not vector.any():
            raise InputError(f"The contrast gives no weight to any coefficient. {_coefficients(design)}")
        levels, where, compared = _comparison(design, vector)
    used = np.flatnonzero(vector)
    vector.flags.writeable = False
    coefficient = int(used[0]) if len(used) == 1 and vector[used[0]] == 1 else None
    label = "{}: {} vs {}".format(*levels) + where if levels else _sum_in_words(design, vector, used)
    return Contrast(vector, label, levels, coefficient, by_levels, compared)


def level_pairs(design: Design, name: str, versus: object = None) -> list[Levels]:
    """List every other level against one, or else each level against all before it."""
    factor = design.factor(name)
    levels, base = factor.levels, None if versus is None else factor.find(versus)
    if base is None:
        return [(factor.name, above, below) for below, above in combinations(levels, 2)]
    return [(factor.name, level, levels[base]) for k, level in enumerate(levels) if k != base]


def _vector(design: Design, contrast: Any) -> np.ndarray:
    if contrast is None:
        return _default(design)
    if isinstance(contrast, str):
        return _from_weights(
            design, [(contrast, 1)] if contrast in design.names else _summands(design, contrast)
        )
    if isinstance(contrast, Mapping | pd.Series):
        return _from_weights(design, contrast.items())
    if isinstance(contrast, list | tuple):
        if all(_is_weight(entry) for entry in contrast):
            if len(contrast) != len(design.names):
                raise InputError(
                    f"The contrast has {counted(len(contrast), 'weight')}, and needs one for each of "
                    f"{counted(len(design.names), 'coefficient')}. {_coefficients(design)}"
                )
            return _from_weights(design, zip(design.names, contrast, strict=True))
        sides = [[side] if isinstance(side, str) else side for side in contrast]
        if len(sides) <= 2 and all(isinstance(side, list | tuple) for side in sides):
            signed = [(name, sign) for side, sign in zip(sides, (1, -1), strict=False) for name in side]
            if all(isinstance(name, str) for name, _ in signed):
                return _from_weights(design, signed)
    raise InputError(f"The contrast {contrast!r:.200} is not understood. {_FORMS}")


def _summands(design: Design, text: str) -> list[tuple[object, Any]]:
    """Read a sum such as "a + 0.5 * b - c". Signs have spaces around them, and a name may hold one too."""
    pieces, found = (
        re.split(
            r"(?<= )([-+]) +", " + " + text.strip() if text.lstrip()[:2] != "- " else " " + text.strip()
        ),
        [],
    )
    signs, parts = pieces[1::2], pieces[2::2]
    while parts:
        joined = [
            parts[0] + "".join(f"{s} {p}" for s, p in zip(signs[1:n], parts[1:n], strict=True))
            for n in range(1, min(len(parts), 8) + 1)
        ]
        read = [_WEIGHTED.fullmatch(each.strip()).groups() for each in joined]  # type: ignore[union-attr]
        n = max((n for n, (_, name) in enumerate(read) if name in design.names), default=0)
        found.append((read[n][1], float(signs[0] + (read[n][0] or "1"))))
        signs, parts = signs[n + 1 :], parts[n + 1 :]
    return found


def tested_variables(design: Design, weights: np.ndarray) -> tuple[str, ...]:
    """Name the columns in the terms to which any row of weights gives some, the last first."""
    terms = [term for term in design.terms if np.atleast_2d(weights)[:, term.start : term.stop].any()]
    return tuple(
        dict.fromkeys(column for term in terms for each in term.expressions[::-1] for column in each.columns)
    )


def _default(design: Design) -> np.ndarray:
    factor = design.terms[-1].main_factor if design.terms else None
    if factor and not design.has_intercept:
        return _from_levels(design, factor.name, factor.levels[-1], factor.levels[0])
    return _from_weights(design, [(design.names[-1], 1)])


def _find_levels(
    design: Design, name: str, numerator: object, denominator: object
) -> tuple[Factor, int, int]:
    factor = design.factor(name)
    above, below = factor.find(numerator), factor.find(denominator)
    if above == below:
        raise InputError(
            f"The contrast compares {factor.name} {factor.levels[above]!r} with itself. Choose two of "
            f"{listed(factor.levels, MOST_CHOICES)}."
        )
    return factor, above, below


def _from_levels(design: Design, name: str, numerator: object, denominator: object) -> np.ndarray:
    factor, above, below = _find_levels(design, name, numerator, denominator)
    term = next((term for term in design.terms if term.main_factor is factor), None)
    if term is None:
        raise InputError(
            f"{factor.name!r} is only in interactions in the design {design.formula!r}, so its effect "
            f"depends on another variable. Say at which value with {named('at')}, or give the contrast by "
            f"coefficient. {_coefficients(design)}"
        )
    weights = np.zeros(len(factor.levels))
    weights[[above, below]] = 1, -1
    vector = np.zeros(len(design.names))
    vector[term.start : term.stop] = weights[term.parts[0].first_level :]
    return vector


def _from_weights(design: Design, weights: Iterable[tuple[object, Any]]) -> np.ndarray:
    positions = {name: i for i, name in enumerate(design.names)}
    vector = np.zeros(len(positions))
    seen = set()
    for key, weight in weights:
        name = str(key)
        position = positions[name] if name in positions else _find_r_spelling(design, name)
        if position in seen:
            raise InputError(
                f"The contrast names {design.names[position]!r} twice. Name each coefficient once."
            )
        if not _is_weight(weight) or not abs(weight) < np.inf:
            raise InputError(f"The contrast gives {name!r} the weight {weight!r}. Use a finite number.")
        seen.add(position)
        vector[position] = weight
    return vector


def _is_weight(value: object) -> bool:
    return isinstance(value, int | float | np.integer | np.floating | np.bool_)


def _find_r_spelling(design: Design, name: str) -> int:
    """Match a name as DESeq2 prints it, or as model.matrix does, with ':' in an interaction."""
    wanted = INTERCEPT if name == R_INTERCEPT else name.replace(":", ".")
    matches = [i for i, known in enumerate(design.names) if wanted in (known, r_name(known))]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(
            f"{name!r} could be any of {listed(design.names[i] for i in matches)}. Use one of those."
        )
    message = f"The design has no coefficient {name!r}. {choices('coefficients', name, design.names)}"
    for factor in design.factors.values():
        if name.startswith(factor.name):
            example = (factor.name, factor.levels[-1], factor.levels[0])
            raise InputError(f"{message} Any two levels can be compared in the form {example!r}.")
    raise InputError(message)


def _coefficients(design: Design) -> str:
    return f"The coefficients are {listed(design.names, MOST_CHOICES)}."


def _comparison(design: Design, vector: np.ndarray) -> tuple[Levels | None, str, np.ndarray | None]:
    """Find the pair of levels that the weights compare, where that holds, and the samples compared."""
    used = np.flatnonzero(vector)
    term = next((term for term in design.terms if term.start <= used[0] and used[-1] < term.stop), None)
    if term and (factor := term.main_factor):
        weights = _level_weights(term, vector)
        levels, where = _level_pair(factor, weights), ""
        if levels and design.has_interactions:
            levels = None
            with suppress(InputError):  # If the reference levels have no such pair, the names must do.
                difference, where = level_difference(design, factor, (weights.argmax(), weights.argmin()))
                levels = _level_pair(factor, weights) if np.array_equal(difference, vector) else None
        return levels, where, (weights != 0)[factor.codes] if _has_both_signs(weights) else None
    compared = design.matrix[:, used].sum(axis=1) != 0
    return None, "", compared if _has_both_signs(vector) and compared.any() else None


def _level_weights(term: CodedTerm, vector: np.ndarray) -> np.ndarray:
    weights = vector[term.start : term.stop]
    if not term.parts[0].first_level:
        return weights
    total = weights.sum()
    return np.concatenate([[-total if abs(total) > ROUNDING * np.abs(weights).max() else 0], weights])


def _level_pair(factor: Factor, weights: np.ndarray) -> Levels | None:
    if sorted(weights[weights != 0].tolist()) != [-1, 1]:
        return None
    return factor.name, factor.levels[weights.argmax()], factor.levels[weights.argmin()]


def _has_both_signs(weights: np.ndarray) -> bool:
    return bool(weights.min() < 0 < weights.max())


def _sum_in_words(design: Design, vector: np.ndarray, used: np.ndarray) -> str:
    pieces = []
    for i in sorted(used, key=lambda i: vector[i] < 0):
        size = "" if abs(vector[i]) == 1 else f"{abs(vector[i]):g} * "
        pieces.append(f"{'-' if vector[i] < 0 else '+'} {size}{design.names[i]}")
    return " ".join(pieces).removeprefix("+ ")
