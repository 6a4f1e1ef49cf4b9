"""Sheets as people make them give the clean sheet's results."""

import pandas as pd
import pytest
from bulk_simulation import simulate

import nbfast


@pytest.fixture(scope="module")
def study():
    counts, samples = simulate("AB", 4)
    ids = [101, 105, 102, 106, 103, 107, 104, 108]
    return counts.set_axis([f"X{i}" for i in ids], axis=1), samples.assign(id=ids).reset_index(drop=True)


def with_lanes(sheet):
    return pd.concat([sheet.assign(lane="L1"), sheet.assign(lane="L2")], ignore_index=True)


def as_text(sheet):
    return sheet.assign(id="X" + sheet["id"].astype(str))


FORMS = {
    "numbers that R gave a prefix": lambda sheet: sheet.sort_values("id", ignore_index=True),
    "a sample missing": lambda sheet: as_text(sheet).iloc[1:],
    "the whole study": lambda sheet: as_text(pd.concat([sheet, sheet.assign(id=sheet["id"] + 50)])),
    "a row for each lane": lambda sheet: with_lanes(as_text(sheet)),
    "files' names": lambda sheet: sheet.assign(id="counts/" + as_text(sheet)["id"] + ".txt")[::-1],
}


@pytest.mark.parametrize("form", FORMS)
def test_each_sample_gets_its_own_group(study, form):
    counts, sheet = study
    kept = slice(int(form == "a sample missing"), None)
    clean = nbfast.deseq(counts.iloc[:, kept], as_text(sheet).set_index("id")[kept], "~ group")
    found = nbfast.deseq(counts, FORMS[form](sheet).reset_index(drop=True), "~ group")
    assert found.results().equals(clean.results())
