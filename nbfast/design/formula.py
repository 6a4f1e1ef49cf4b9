"""From the text of a formula to its terms, in R's order."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from nbfast.core.errors import InputError, either
from nbfast.design.expression import NUMBER, Expression, is_name, is_number, parse_expression, quoted

# Room for a sum of a thousand covariates, while a runaway formula is refused before it is expanded.
MAX_CHARACTERS = 20_000
MAX_TERMS = 1_024
# Products that one operator may form before duplicates merge: (a + b + c + d + e)^5 takes 3,125.
MAX_UNMERGED_TERMS = 4_096

TOKEN = re.compile(rf"`[^`]+`|{NUMBER}(?![\w.])|[\w.]+|\*\*|\S")
_SIGNS = ("", "+", "-")

Term = tuple[Expression, ...]


@dataclass(frozen=True)
class Formula:
    """Terms by interaction order, then as written. Within a term, variables are in order of appearance."""

    text: str
    has_intercept: bool
    terms: tuple[Term, ...]
    variables: tuple[Expression, ...]
    columns: tuple[str, ...]  # All that are mentioned, even if only to be removed.
    offsets: tuple[Expression, ...]


def sum_of(names: Iterable[str]) -> Formula:
    """Make the formula that adds up some columns, whatever their names."""
    variables = tuple(Expression(quoted(name), (name,)) for name in names)
    text = " + ".join(["~ 1", *(variable.text for variable in variables)])
    return Formula(text, True, tuple(zip(variables)), variables, tuple(v.name for v in variables), ())


def term_text(term: Term) -> str:
    return ":".join(variable.text for variable in term)


@lru_cache(maxsize=128)
def parse_formula(text: str) -> Formula:
    if len(text) > MAX_CHARACTERS:
        raise _too_large()
    body = text.strip().removeprefix("~").strip()
    if not body:
        raise InputError("The formula is empty. Write one such as '~ condition', or '~ 1' for no variables.")
    text = f"~ {body}"
    skeleton, mentioned = _skeleton(
        text, ["^" if token == "**" else token for token in TOKEN.findall(body.replace("splines::", ""))]
    )
    if skeleton.count("v") > MAX_TERMS:
        raise _too_large()
    expanded = _expand(text, skeleton)
    if len(expanded) > MAX_TERMS:
        raise _too_large()
    offsets = tuple(variable for variable in mentioned if variable.is_offset)
    for i, variable in enumerate(mentioned):
        if variable.is_offset and [term for term in expanded if i in term] != [[i]]:
            raise _unreadable(text, f"{variable.text} can only be added, as a term of its own")
    expanded = [term for term in expanded if not (term and mentioned[term[0]].is_offset)]
    if not expanded:
        raise InputError(f"The formula {text!r} has no terms and no intercept. Use '~ 1' for no variables.")
    terms = tuple(tuple(mentioned[i] for i in term) for term in sorted(expanded, key=len) if term)
    variables = tuple(mentioned[i] for i in sorted({i for term in expanded for i in term}))
    columns = tuple(dict.fromkeys(column for variable in mentioned for column in variable.columns))
    return Formula(text, [] in expanded, terms, variables, columns, offsets)


def _skeleton(text: str, tokens: list[str]) -> tuple[str, list[Expression]]:
    """Put v0, v1, ... in place of the variables, so that only those and operators reach the parser."""
    variables: dict[str, tuple[int, Expression]] = {}
    pieces = list(_pieces(tokens))
    if ["|"] in pieces:
        raise InputError(
            f"The formula {text[:200]!r} has a random term. Fit it with "
            f"{either('nbfast.mixed', 'nbfast mixed')}, or add the variable as a fixed term, as in '~ "
            "subject + condition'."
        )
    firsts = ["", *(piece[0] for piece in pieces), ""]
    skeleton, depth = [], 0
    for piece, before, after in zip(pieces, firsts, firsts[2:], strict=False):
        token = piece[0]
        depth += (token == "(") - (token == ")")
        is_intercept = token in ("0", "1") and depth == 0 and before in _SIGNS and after in _SIGNS
        is_exponent = before == "^" and after != "^" and re.fullmatch("[1-9][0-9]?", token)
        if before == "^" and not is_exponent:
            raise _unreadable(text, "^ must be followed by a small whole number, as in (a + b + c)^2")
        if is_name(token):
            variable = parse_expression(piece)
            position, first = variables.setdefault(variable.name, (len(variables), variable))
            if (first.is_grouping, first.columns) != (variable.is_grouping, variable.columns):
                raise _unreadable(text, f"it has both {first.text} and {variable.text}. Keep to one of them")
            skeleton.append(f"v{position}")
        elif token in ("+", "-") and before in tuple(":*/("):
            raise _unreadable(text, f"{token!r} cannot follow {before!r}")
        elif token in tuple("+-:*/^()") or is_intercept or is_exponent:
            skeleton.append("**" if token == "^" else token)
        else:
            raise _unreadable(text, _misplaced(token))
    return " ".join(skeleton), [variable for _, variable in variables.values()]


def _pieces(tokens: list[str]) -> Iterator[list[str]]:
    """Yield the tokens one by one, but a call with its arguments as a whole."""
    start = 0
    while start < len(tokens):
        stop = start + 1
        if is_name(tokens[start]) and tokens[stop : stop + 1] == ["("]:
            stop, depth = stop + 1, 1
            while depth and stop < len(tokens):
                depth += (tokens[stop] == "(") - (tokens[stop] == ")")
                stop += 1
        yield tokens[start:stop]
        start = stop


def _misplaced(token: str) -> str:
    if token == "~":
        return "nothing goes before the ~, since the counts are the response"
    if is_number(token):
        return f"{token} is out of place. Only 0 and 1 stand alone, outside brackets; arithmetic goes in I()"
    return f"{token!r} is not one of the operators + - : * / ^ ( )"


def _expand(text: str, skeleton: str) -> list[list[int]]:
    """Multiply out the operators. A term is its variables' numbers; the intercept has none."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    parser = DefaultFormulaParser()
    try:
        _check_size(text, parser.get_ast(skeleton))
        terms = parser.get_terms(skeleton).root
    except FormulaicError:
        raise _unreadable(text, "an operator, a variable or a bracket is missing") from None
    except TypeError:  # The parser's answer to nesting within nothing, as in (a - a)/b.
        raise _unreadable(text, "a bracket is left with no terms") from None
    return [sorted(int(f.expr[1:]) for f in term.factors if f.expr != "1") for term in terms]


def _check_size(text: str, root: Any) -> None:
    """Bound the terms of each node of the parser's tree, from the leaves up, without forming them."""
    nodes = [root]
    for node in nodes:
        nodes.extend(getattr(node, "args", ()))
    sizes: dict[int, int] = {}
    for node in reversed(nodes):
        parts = [sizes[id(argument)] for argument in getattr(node, "args", ())]
        symbol = node.operator.symbol if parts else ""
        if symbol == "**":
            if parts[0] == 1:
                raise _unreadable(text, "^ crosses terms, so x^2 is only x. For a square, write I(x^2)")
            size = parts[0] ** int(node.args[1].token)
        elif symbol in (":", "*"):
            size = parts[0] * parts[1] + (sum(parts) if symbol == "*" else 0)
        else:
            size = sum(parts) or 1
        if size > MAX_UNMERGED_TERMS:
            raise _too_large()
        sizes[id(node)] = size


def _unreadable(text: str, reason: str) -> InputError:
    return InputError(
        f"The formula {text[:200]!r} cannot be read: {reason}. A column name with spaces or symbols goes in "
        "backticks, as in '~ batch + `cell type`'."
    )


def _too_large() -> InputError:
    return InputError(
        f"The formula is too large: the limits are {MAX_CHARACTERS:,} characters and about {MAX_TERMS:,} "
        "terms once multiplied out. Use fewer interactions, or give the design as a matrix."
    )
