"""Where a table of genes keeps their symbols."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from nbfast.data.headings import folded

Heading = TypeVar("Heading")

# Folded, and the surest first. GCT files keep symbols under "Description".
_HEADINGS = (
    *("symbol", "symbols", "genesymbol", "genesymbols", "hgncsymbol", "mgisymbol"),
    *("genename", "genenames", "externalgenename", "featurename", "name", "description"),
)


def symbol_headings(headings: Iterable[Heading]) -> list[Heading]:
    """Pick the headings of the columns that hold symbols, the surest first."""
    found = [heading for heading in headings if folded(str(heading)) in _HEADINGS]
    return sorted(found, key=lambda heading: _HEADINGS.index(folded(str(heading))))
