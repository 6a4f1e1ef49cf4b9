"""Numbers as people write them, with a decimal comma or with their thousands set apart."""

from __future__ import annotations

import re
from collections.abc import Iterable

_SPACERS = " '’\u00a0\u202f\u2009"
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?[0-9])(?:[0-9]*|[1-9][0-9]{{0,2}}([{other}{_SPACERS}])[0-9]{{3}}(?:\1[0-9]{{3}})*)"
        rf"(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+)?|-?[Ii]nf"
    )
    for mark, other in _OTHER_MARK.items()
}
_PLAIN = {mark: str.maketrans(mark, ".", other + _SPACERS) for mark, other in _OTHER_MARK.items()}


def readings(cell: str) -> dict[str, str]:
    """What a cell says in Python's spelling, under each decimal mark with which it is a number."""
    cell = cell.replace("−", "-")
    return {mark: cell.translate(_PLAIN[mark]) for mark in _NUMBER if _NUMBER[mark].fullmatch(cell)}


def respelled(cells: Iterable[str], usual_mark: str) -> dict[str, str]:
    """Python's spelling of the cells that are numbers.

    "1,234" is two numbers. It is left out unless the other cells or the file's `usual_mark` show which.
    """
    read = {cell: readings(cell) for cell in cells}
    sure = [(cell, mark) for cell, found in read.items() if len(found) == 1 for mark in found]
    decimal = {mark for cell, mark in sure if mark in cell}
    grouping = {_OTHER_MARK[mark] for cell, mark in sure if _OTHER_MARK[mark] in cell}
    if decimal == {usual_mark} == {","}:
        grouping.add(".")
    if not decimal and usual_mark not in grouping:
        decimal.add(usual_mark)
    numbers = {}
    for cell, found in read.items():
        mark = "." if "." in cell else ","
        if len(set(found.values())) == 1:
            numbers[cell] = found.popitem()[1]
        elif found and (mark in decimal) != (mark in grouping):
            numbers[cell] = found[mark if mark in decimal else _OTHER_MARK[mark]]
    return numbers
