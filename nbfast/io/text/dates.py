"""Gene names that a spreadsheet has turned into dates or numbers."""

from __future__ import annotations

import re

import numpy as np

from nbfast.core.errors import InputError, counted, listed

# The months that gene names turn into, in English and in the commonest other languages.
_MONTH = r"(?i:feb|f[eé]vr|m[aä]rs?|mrz|mrt|apr|avr|abr|sept?|set|o[ckt]t|out|nov|d[eé][cz]|dic)\.?"
_DAY_FIRST = re.compile(
    rf"\n(?=\d)(\d\d?[-./ ] ?(?:{_MONTH}(?:[-./ ]\d{{2,4}})?|\d\d?[-./]\d{{4}}|(?<=/)\d\d?/\d\d)"
    r"|\d{4}[-/]\d\d?[-/]\d\d?(?:[ T]00:00:00)?"
    r"|\d[.,]\d+E\+\d\d)(?=\n)"  # RIKEN's 2310009E13
)
_DAY_LAST = re.compile(r"-[01]\d(?=\n)")  # Two digits, because Oct-4 and the worm's sep-1 are real names.
_MONTH_FIRST = re.compile(rf"\n({_MONTH}{_DAY_LAST.pattern})")


def check_no_dates(genes: np.ndarray, place: object) -> None:
    """Refuse such names. They cannot be restored, since MARCH1 and MARC1 both become 1-Mar."""
    text = "\n".join(["", *genes.tolist(), ""])
    dates = _DAY_FIRST.findall(text) + (_MONTH_FIRST.findall(text) if _DAY_LAST.search(text) else [])
    if 0 < len(dates) < len(genes):
        raise InputError(
            f"In {place}, a spreadsheet has turned {counted(len(dates), 'gene name')} into dates or numbers: "
            f"{listed(dates)}. For instance, 2-Sep was SEPT2, and 1-Mar was MARCH1 or MARC1. Use the file "
            "as it was before, or write the names again in a column that is formatted as text."
        )
