"""One variable of a formula: a column, or a transform of columns. Nothing here can run a user's code."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from nbfast.core.errors import InputError, counted

NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
# Far above real use, and low enough that no syntax tree reaches the recursion limit.
MAX_TOKENS = 150
# Beyond this, the powers of a column are dependent to within rounding.
MAX_DEGREE = 20

_GROUPING = ("C", "factor")
_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "I": np.positive,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "scale": lambda x: (x - x.mean()) / np.sqrt(x.var() * x.size / max(x.size - 1, 1)),
    "center": lambda x: x - x.mean(),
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
TRANSFORMS = f"C(x), factor(x), {', '.join(f'{name}(x)' for name in _FUNCTIONS)} and poly(x, degree)"


@dataclass(frozen=True)
class Expression:
    """A variable as the formula asks for it."""

    text: str  # Parses back to the same expression.
    columns: tuple[str, ...]
    is_grouping: bool = False  # C(x) or factor(x)
    arithmetic: ast.expr | None = field(default=None, compare=False)  # Its name _i stands for columns[i].
    degree: int = 0  # of poly()

    @property
    def name(self) -> str:
        """What coefficients, contrasts and messages call it."""
        return self.columns[0] if self.arithmetic is None else self.text

    def evaluate(self, numbers: Mapping[str, np.ndarray]) -> np.ndarray:
        """Compute the arithmetic. A value outside a function's domain comes back as NaN or infinite."""
        assert self.arithmetic is not None
        with np.errstate(all="ignore"):
            return _evaluate(self.arithmetic, {f"_{i}": numbers[c] for i, c in enumerate(self.columns)})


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
    text = ast.unparse(call).replace(" ** ", "^").replace(" / ", "/")
    text = re.sub(r"\b_([0-9]+)\b", lambda match: quoted(columns[int(match[1])]), text)
    match call:
        case ast.Call(ast.Name(function), [ast.Name()], []) if function in _GROUPING:
            return Expression(text, columns, is_grouping=True)
        case ast.Call(ast.Name("poly"), [inner, ast.Constant(int(degree))], []) if _is_arithmetic(inner):
            if not 1 <= degree <= MAX_DEGREE:
                raise InputError(f"The degree of {text} must be from 1 to {MAX_DEGREE}.")
            return Expression(text, columns, arithmetic=inner, degree=degree)
    if not _is_arithmetic(call):
        raise _not_allowed(tokens)
    return Expression(text, columns, arithmetic=call)


def orthogonal_polynomials(x: np.ndarray, expression: Expression) -> np.ndarray:
    """Make R's poly(): orthonormal columns of rising degree, each with a positive leading coefficient."""
    n_distinct = len(np.unique(x))
    if n_distinct <= expression.degree:
        raise InputError(
            f"{expression.text} needs more than {counted(expression.degree, 'distinct value')}, and there "
            f"are {n_distinct}. Lower the degree."
        )
    centred = x - x.mean()
    q, r = np.linalg.qr(np.vander(centred / np.abs(centred).max(), expression.degree + 1, increasing=True))
    return (q * np.sign(r.diagonal()))[:, 1:]


def _parse_call(tokens: Sequence[str]) -> tuple[ast.expr, tuple[str, ...]]:
    """Build a syntax tree in which columns are _0, _1, ..., so that Python's rules for names do not apply."""
    if len(tokens) > MAX_TOKENS:
        raise InputError(f"{tokens[0]}(...) is too long for a formula. Compute it as a column of its own.")
    columns: dict[str, str] = {}
    source = []
    for token, following in zip(tokens, [*tokens[1:], ""], strict=True):
        if is_name(token) and following != "(":
            source.append(columns.setdefault(token.strip("`"), f"_{len(columns)}"))
        elif token in (*_FUNCTIONS, *_GROUPING, "poly", *"+-*/^(),") or is_number(token):
            source.append("**" if token == "^" else token)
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
        f"A formula cannot use {''.join(tokens)[:100]!r}. The transforms are {TRANSFORMS}, on columns, "
        "numbers and + - * / ^. Compute anything else as a column of the sample sheet, and choose a "
        "reference level with `reference`."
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
            return function in _FUNCTIONS and _is_arithmetic(argument)
    return False


def _evaluate(node: ast.expr, numbers: Mapping[str, np.ndarray]) -> np.ndarray:
    match node:
        case ast.Name(name):
            return numbers[name]
        case ast.UnaryOp(operator, operand):
            return _OPERATORS[type(operator)](_evaluate(operand, numbers))
        case ast.BinOp(left, operator, right):
            return _OPERATORS[type(operator)](_evaluate(left, numbers), _evaluate(right, numbers))
        case ast.Call(ast.Name(function), [argument]):
            return _FUNCTIONS[function](_evaluate(argument, numbers))
    # Through text, so that an integer too large for a float is infinite.
    return np.array(float(ast.unparse(node)))
