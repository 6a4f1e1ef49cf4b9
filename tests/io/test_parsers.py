"""The parsers of rows."""

import sys
import warnings

import numpy as np
import openpyxl
import pytest

from nbfast.core.errors import InputError
from nbfast.io.read_counts import read_counts
from nbfast.io.text import parsers


def test_reading_leaves_the_warning_filters_alone(write, tmp_path, monkeypatch):
    """They belong to the whole process, so threads that each set and restore them leave them changed."""
    book = openpyxl.Workbook()
    for row in (["gene", "a"], ["g1", 1]):
        book.active.append(row)
    book.save(tmp_path / "c.xlsx")
    paths = [write("a.csv", "gene,a\ng1,1\n"), write("b.csv", "gene,a\n,\ng1,1\n,\n"), tmp_path / "c.xlsx"]
    callers = []
    monkeypatch.setattr(
        warnings, "simplefilter", lambda *_: callers.append(sys._getframe(1).f_globals["__name__"])
    )
    assert [read_counts(path).shape for path in paths] == [(1, 1)] * 3
    assert not [name for name in callers if name.startswith("nbfast")]


def test_slip_far_down_a_table_brings_no_warning(write, recwarn):
    with pytest.raises(InputError, match="'x' in row 'last'"):
        read_counts(write("c.csv", "gene,a\n" + "g,1\n" * 300_000 + "last,x\n"))
    assert not recwarn.list


@pytest.mark.parametrize(
    ("cell", "expected"), [("25", [25, 3]), ("2.5", None), ("nan", None), ("1e30", None)]
)
def test_integers_are_never_cut_down_with_older_numpy(monkeypatch, cell, expected):
    monkeypatch.setattr(parsers, "_CUTS_FRACTIONS", True)
    rows = parsers.parse_regular([f"g,{cell},3"], np.dtype([("id", object), ("n", np.int32, (2,))]), ",")
    assert (None if rows is None else rows["n"][0].tolist()) == expected
