"""Random terms, written as in lme4: (1 | g), (1 | g:h), (1 | g/h) and (0 + x | g). All are independent."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nbfast.core.errors import InputError, counted
from nbfast.data.groups import crossed
from nbfast.design.columns import Sheet
from nbfast.design.design import Design
from nbfast.design.expression import Expression, quoted
from nbfast.design.formula import TOKEN, Term, parse_formula, term_text
from nbfast.design.rank import orthonormal
from nbfast.design.variables import Covariate, Factor

MOST_TERMS = 2
WITHIN_TOLERANCE = 1e-9  # A unit column with less than this sum of squares within the groups has none.


class Written(NamedTuple):
    """A random term as the formula has it."""

    groups: Term
    slope: Expression | None

    @property
    def text(self) -> str:
        return f"({'1' if self.slope is None else f'0 + {self.slope.text}'} | {term_text(self.groups)})"


class MixedFormula(NamedTuple):
    fixed: str
    random: tuple[Written, ...]

    @property
    def text(self) -> str:
        return " + ".join([self.fixed, *(term.text for term in self.random)])

    @property
    def columns(self) -> list[str]:
        variables = [v for term in self.random for v in (*term.groups, term.slope) if v is not None]
        return [
            *dict.fromkeys([*parse_formula(self.fixed).columns, *(c for v in variables for c in v.columns)])
        ]


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """Each row's group, and for a slope its values, which are otherwise 1."""

    written: Written
    codes: np.ndarray
    values: np.ndarray

    @property
    def name(self) -> str:
        groups, slope = ":".join(v.name for v in self.written.groups), self.written.slope
        return groups if slope is None else f"{slope.name} | {groups}"

    @property
    def n_levels(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def unit(self) -> float:
        """The root mean square of the values, in which a variance is fitted."""
        return float(np.sqrt(np.mean(self.values**2)))

    def freedom(self, design: Design) -> int:
        """Count the groups' effects, less those that the fixed effects can stand in for."""
        basis, squares = orthonormal(design.matrix), np.bincount(self.codes, self.values**2)
        between = np.array([np.bincount(self.codes, self.values * column) for column in basis.T])[
            :, squares > 0
        ]
        explained = np.linalg.eigvalsh(between / squares[squares > 0] @ between.T)
        return between.shape[1] - int((explained > 1 - WITHIN_TOLERANCE).sum())


def split_formula(text: str) -> MixedFormula:
    """Take the random terms out of a formula."""
    body, random, fixed, depth, start, end = text.strip().removeprefix("~"), [], "", 0, 0, 0
    for token in TOKEN.finditer(body):
        start = token.start() if token[0] == "(" and not depth else start
        depth += (token[0] == "(") - (token[0] == ")")
        if token[0] == "|" and not depth:
            raise InputError(f"In {text[:200]!r}, put the random term in brackets, as in (1 | patient).")
        if token[0] == ")" and not depth and "|" in TOKEN.findall(body[start : token.end()]):
            before, after = fixed + body[end:start], body[token.end() :].lstrip()
            if before.rstrip()[-1:] not in ("", "+") or after[:1] not in ("", "+", "-"):
                raise InputError(
                    f"In {text[:200]!r}, a random term can only be added, as in + (1 | patient)."
                )
            random += _read(body[start + 1 : token.start()])
            fixed, end = before.rstrip().removesuffix("+"), token.end()
    fixed = " ".join([fixed.strip(), body[end:].strip()]).strip().removeprefix("+")
    return MixedFormula(parse_formula(fixed or "1").text, tuple(dict.fromkeys(random)))


def _read(text: str) -> list[Written]:
    bars = [token for token in TOKEN.finditer(text) if token[0] == "|"]
    left, right = text[: bars[0].start()].strip(), text[bars[-1].end() :].strip()
    if not left or not right or text[bars[0].start() : bars[-1].end()] not in ("|", "||"):
        raise InputError(f"The random term ({text}) cannot be read. Write (1 | g) or (0 + x | g).")
    effects, groups = parse_formula(left), parse_formula(right)
    if not groups.terms or any(v.arithmetic is not None for v in groups.variables):
        raise InputError(f"In ({text}), name the columns of groups after the bar, as in g, g:h or g/h.")
    if effects.offsets or any(len(term) > 1 for term in effects.terms):
        raise InputError(f"In ({text}), a slope must be of one variable. Compute any product as a column.")
    slopes: list[Expression | None] = [*[None] * effects.has_intercept, *effects.variables]
    terms = [Written(term, slope) for term in groups.terms for slope in slopes]
    if len(slopes) > 1 and len(bars) == 1:
        raise InputError(
            f"({text}) asks for correlated effects, and only independent ones are fitted. Write "
            f"{' + '.join(term.text for term in terms)}."
        )
    return terms


def random_terms(formula: MixedFormula, design: Design, sheet: Sheet) -> tuple[RandomTerm, ...]:
    """Read the groups, and refuse a term whose variance the data cannot tell."""
    if not formula.random:
        raise InputError(
            f"The design {formula.text!r} has no random term. Add one such as (1 | patient), or use deseq."
        )
    if len(formula.random) > MOST_TERMS:
        raise InputError(
            f"{formula.text!r} has {len(formula.random)} random terms, and the limit is {MOST_TERMS}. Make "
            "one with few groups a fixed term."
        )
    terms = tuple(_term(written, sheet) for written in formula.random)
    for term in terms:
        if term.n_levels == len(term.codes):
            raise InputError(
                f"Each group of {term.written.text} has one {sheet.unit}, so its variance cannot be told "
                f"from the dispersion. Leave that term out{'' if terms[1:] else ', and use deseq'}."
            )
        if not term.freedom(design):
            raise InputError(
                f"The fixed terms already tell apart the {counted(term.n_levels, 'group')} of "
                f"{term.written.text}, so nothing is left to estimate its variance from. Do not also add its "
                "groups as a fixed term, and have several groups in each condition."
            )
    first, last = terms[0], terms[-1]
    is_alike = first.written.slope == last.written.slope and first.n_levels == last.n_levels
    if terms[1:] and is_alike and crossed(first.codes, last.codes).max() + 1 == first.n_levels:
        raise InputError(f"{first.written.text} and {last.written.text} have the same groups. Keep one.")
    return terms


def _term(written: Written, sheet: Sheet) -> RandomTerm:
    groups: list[Any] = [sheet.variable(each, is_groups=True) for each in written.groups]
    codes = crossed(*(each.codes for each in groups))
    slope = (
        Covariate("", np.ones((len(codes), 1))) if written.slope is None else sheet.variable(written.slope)
    )
    if isinstance(slope, Factor):
        raise InputError(
            f"{slope.name!r} in {written.text} is groups, and a slope needs numbers. For an effect of each "
            f"group at each level, write (1 | {term_text(written.groups)}:{quoted(slope.name)})."
        )
    if slope.values.shape[1] > 1 or not slope.values.any():
        raise InputError(f"The slope in {written.text} must be one column that is not all 0. Choose another.")
    return RandomTerm(written, codes, slope.values[:, 0])
