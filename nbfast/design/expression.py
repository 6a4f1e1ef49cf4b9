"""One variable of a formula: a column, or a transform of columns. Nothing here can run a user's code."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbfast.core.errors import InputError, named
from nbfast.design.bases import ARGUMENTS, CUBIC, Curve

NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
# Far above real use, and low enough that no syntax tree reaches the recursion limit.
MAX_TOKENS = 150

_GROUPING = ("C", "factor", "as_factor")  # R's as.factor: Python's parser would refuse the dot.
_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "I": np.positive,
    "as_numeric": np.positive,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "exp": np.exp,
}
# These take the values, and those of the fitted samples.
_STANDARDIZERS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "scale": lambda x, fitted: (
        (x - fitted.mean()) / np.sqrt(fitted.var() * fitted.size / max(fitted.size - 1, 1))
    ),
    "center": lambda x, fitted: x - fitted.mean(),
}
_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_CALLS = (*_GROUPING, *_FUNCTIONS, *_STANDARDIZERS, *ARGUMENTS, "offset")
_TRUTHS = {"TRUE": "True", "FALSE": "False", "T": "True", "F": "False"}


@dataclass(frozen=True)
class Expression:
    """A variable as the formula asks for it."""

    text: str  # Parses back to the same expression.
    columns: tuple[str, ...]
    is_grouping: bool = False  # C(x) or factor(x)
    arithmetic: ast.expr | None = field(default=None, compare=False)  # Its name _i stands for columns[i].
    curve: Curve | None = None
    is_offset: bool = False

    @property
    def name(self) -> str:
        """What coefficients, contrasts and messages call it."""
        return self.columns[0] if self.arithmetic is None else self.text

    @property
    def depends_on_all_rows(self) -> bool:
        calls = [node.func for node in ast.walk(self.arithmetic or ast.Pass()) if isinstance(node, ast.Call)]
        return self.curve is not None or any(ast.unparse(call) in _STANDARDIZERS for call in calls)

    def evaluate(self, numbers: Mapping[str, np.ndarray], fitted: Mapping[str, np.ndarray]) -> np.ndarray:
        """Compute the arithmetic, with any mean and SD taken from the `fitted` samples' numbers.

        A value outside a function's domain comes back as NaN or infinite.
        """
        if self.arithmetic is None:
            return numbers[self.name]
        given, known = ({f"_{i}": each[c] for i, c in enumerate(self.columns)} for each in (numbers, fitted))
        with np.errstate(all="ignore"):
            return _evaluate(self.arithmetic, given, given if numbers is fitted else known)


def quoted(column: str) -> str:
    """Write a column's name as a formula needs it."""
    return column if re.fullmatch(r"[\w.]+", column) and not is_number(column) else f"`{column}`"


def is_number(token: str) -> bool:
    return re.fullmatch(NUMBER, token) is not None


def is_name(token: str) -> bool:
    return re.fullmatch(r"`[^`]+`|[\w.]+", token) is not None and not is_number(token)


def parse_expression(tokens: Sequence[str]) -> Expression:
    """Read a column's name, or a call from the function's name to its closing bracket."""
    if len(tokens) == 1:
        column = tokens[0].strip("`")
        return Expression(quoted(column), (column,))
    call, columns = _parse_call(tokens)
    # R's spacing, so that its coefficient names are recognised.
    text = (
        ast.unparse(call).replace(" ** ", "^").replace(" / ", "/").replace("=", " = ").replace("as_", "as.")
    )
    text = text.replace("True", "TRUE").replace("False", "FALSE")
    text = re.sub(r"\b_([0-9]+)\b", lambda match: quoted(columns[int(match[1])]), text)
    match call:
        case ast.Call(ast.Name(function), [ast.Name()], []) if function in _GROUPING:
            return Expression(text, columns, is_grouping=True)
        case ast.Call(ast.Name("offset"), [inner], []) if _is_arithmetic(inner):
            return Expression(text, columns, arithmetic=inner, is_offset=True)
        case ast.Call(ast.Name(kind), [inner, *rest], named) if kind in ARGUMENTS and _is_arithmetic(inner):
            return Expression(text, columns, arithmetic=inner, curve=_curve(text, kind, rest, named))
    if not _is_arithmetic(call):
        raise _not_allowed(tokens)
    return Expression(text, columns, arithmetic=call)


def _curve(text: str, kind: str, in_order: list[ast.expr], named: list[ast.keyword]) -> Curve:
    names = [*ARGUMENTS[kind][: len(in_order)], *(keyword.arg for keyword in named)]
    nodes = [*in_order, *(keyword.value for keyword in named)]
    try:
        if len(set(names)) < len(nodes) or not set(names) <= set(ARGUMENTS[kind]):
            raise ValueError
        settings: dict[Any, Any] = {"degree": 1 if kind == "poly" else CUBIC}
        for name, node in zip(names, nodes, strict=True):
            is_vector = isinstance(node, ast.Call) and ast.unparse(node.func) == "c"
            items = node.args if isinstance(node, ast.Call) and is_vector else [node]
            knots = name == "knots"
            settings[name] = (
                tuple(float(ast.literal_eval(i)) for i in items) if knots else ast.literal_eval(node)
            )
    except (ValueError, TypeError, OverflowError):
        raise InputError(
            f"A formula cannot use {text[:100]!r}. After its column, {kind}() takes "
            f"{' and '.join(ARGUMENTS[kind])}, as plain numbers."
        ) from None
    return Curve(text, kind, **settings)


def _parse_call(tokens: Sequence[str]) -> tuple[ast.expr, tuple[str, ...]]:
    """Build a syntax tree in which columns are _0, _1, ..., so that Python's rules for names do not apply."""
    if len(tokens) > MAX_TOKENS:
        raise InputError(f"{tokens[0]}(...) is too long for a formula. Compute it as a column of its own.")
    columns: dict[str, str] = {}
    source = []
    for before, token, following in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if following == "=" and any(token in names for names in ARGUMENTS.values()):
            source.append(token)
        elif before == "=" and token in _TRUTHS:
            source.append(_TRUTHS[token])
        elif is_name(token) and following != "(":
            source.append(columns.setdefault(token.strip("`"), f"_{len(columns)}"))
        elif token.replace("as.", "as_") in (*_CALLS, "c", *"+-*/^(),=") or is_number(token):
            source.append("**" if token == "^" else token.replace("as.", "as_"))
        else:
            raise _not_allowed(tokens)
    # Python warns of a call on a number or on brackets, where it should fail.
    if not columns or re.search(r"(?:\)|(?<!\w)[0-9.][-+0-9.eE]*) \(", " ".join(source)):
        raise _not_allowed(tokens)
    try:
        return ast.parse(" ".join(source), mode="eval").body, tuple(columns)
    except SyntaxError:
        raise _not_allowed(tokens) from None


def _not_allowed(tokens: Sequence[str]) -> InputError:
    return InputError(
        f"A formula cannot use {''.join(tokens)[:100]!r}. The functions are "
        f"{', '.join(_CALLS).replace('_', '.')}, on columns, numbers and + - * / ^. Compute anything else as "
        f"a column of the sample sheet, and choose a reference level with {named('reference')}."
    )


def _is_arithmetic(node: ast.expr) -> bool:
    match node:
        case ast.Name() | ast.Constant():
            return True
        case ast.UnaryOp(operator, operand):
            return type(operator) in _OPERATORS and _is_arithmetic(operand)
        case ast.BinOp(left, operator, right):
            return type(operator) in _OPERATORS and _is_arithmetic(left) and _is_arithmetic(right)
        case ast.Call(ast.Name(function), [argument], []):
            return function in _FUNCTIONS | _STANDARDIZERS and _is_arithmetic(argument)
    return False


def _evaluate(
    node: ast.expr, numbers: Mapping[str, np.ndarray], fitted: Mapping[str, np.ndarray]
) -> np.ndarray:
    match node:
        case ast.Name(name):
            return numbers[name]
        case ast.UnaryOp(operator, operand):
            return _OPERATORS[type(operator)](_evaluate(operand, numbers, fitted))
        case ast.BinOp(left, operator, right):
            return _OPERATORS[type(operator)](*(_evaluate(side, numbers, fitted) for side in (left, right)))
        case ast.Call(ast.Name(function), [argument]) if function in _STANDARDIZERS:
            values = _evaluate(argument, numbers, fitted)
            known = values if numbers is fitted else _evaluate(argument, fitted, fitted)
            return _STANDARDIZERS[function](values, known)
        case ast.Call(ast.Name(function), [argument]):
            return _FUNCTIONS[function](_evaluate(argument, numbers, fitted))
    # Through text, so that an integer too large for a float is infinite.
    return np.array(float(ast.unparse(node)))
