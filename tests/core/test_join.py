import numpy as np
import pandas as pd
import pytest

from nbfast import InputError
from nbfast.core.join import ids_of, join_rows

NAMES = pd.Index(["a-1", "b-1", "c-1", "d-1"])
NUMBERED = pd.Index(["1", "2", "3", "4"])
VALUES = [0.5, 1.5, 2.5, 3.5]


def join(table, names=NAMES, **options):
    return join_rows(table, names, what="the sample sheet", unit="sample", **options)


def reversed_table(ids):
    return pd.DataFrame({"batch": [1, 2, 1, 2], "id": ids, "value": VALUES})[::-1].reset_index(drop=True)


@pytest.mark.parametrize("in_index", [False, True])
@pytest.mark.parametrize(
    ("ids", "names"),
    [
        (NAMES, NAMES),
        (pd.Categorical(NAMES), NAMES.astype("string")),
        ([1, 2, 3, 4], NUMBERED),
        ([1.0, 2.0, 3.0, 4.0], NUMBERED),
        (NUMBERED, pd.RangeIndex(1, 5)),
        ([0, 1, 2, 3], pd.Index(list("0123"))),
    ],
)
def test_rows_are_joined_by_id(ids, names, in_index):
    table = reversed_table(ids).set_index("id") if in_index else reversed_table(ids)
    before = table.copy()
    joined = join(table, names)
    assert joined.value.tolist() == VALUES
    assert joined.index.equals(names)
    pd.testing.assert_frame_equal(table, before)


def test_which_ids_win():
    table = pd.DataFrame({"partner": ["b-1", "a-1", "x", "y"], "id": NAMES, "copy": NAMES})
    assert ids_of(table, NAMES).name == "id"
    assert ids_of(table, NUMBERED) is None
    assert ids_of(table, pd.Index(list("0123"))) is table.index
    table["copy"] = NAMES[::-1]
    with pytest.raises(InputError, match="'id' and 'copy' both"):
        ids_of(table, NAMES)
    assert ids_of(table.set_index("copy"), NAMES).name == "copy"
    assert ids_of(table.set_index(["partner", "id"]).drop(columns="copy"), NAMES).name == "id"


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["a-1", "b-1", "c-1", "z"], "only in the counts: 'd-1'.*only in the table: 'z'"),
        (["a-1", "b-1", "c-1", None], "only in the counts: 'd-1'"),
        (["a-1", "b-1", "c-1", "c-1"], "the sample sheet is named 'c-1'"),
        (list("wxyz"), "column 'id'.*do not match"),
        (NAMES.str.upper(), "letter case"),
        (["a.1", "b.1", "c.1", "d.1"], "make.names"),
        (list("abcd"), "suffix '-1'"),
        (NAMES + ".bam", "suffix '.bam'"),
        ("out/" + NAMES, "prefix 'out/'"),
    ],
)
def test_mismatches_are_named(ids, message):
    with pytest.raises(InputError, match=message):
        join(reversed_table(ids))


def test_extra_rows():
    with pytest.raises(InputError, match="only in the table: 'd-1'"):
        join(reversed_table(NAMES), NAMES[:3])
    assert join(reversed_table(NAMES), NAMES[:3], allow_extra=True).value.tolist() == VALUES[:3]


def test_a_name_twice_in_the_counts():
    with pytest.raises(InputError, match="the counts is named 'a-1'"):
        join(reversed_table(NAMES), NAMES[[0, 0, 1, 2]])


@pytest.mark.parametrize("names", [NAMES, NUMBERED, pd.RangeIndex(4)])
def test_a_table_without_ids_is_taken_in_order(names):
    table = pd.DataFrame({"group": list("xxyy"), "batch": [1, 2, 1, 2], "value": VALUES})
    assert join(table, names).value.tolist() == VALUES
    with pytest.raises(InputError, match="5 rows for 4 samples"):
        join(pd.concat([table, table[:1]], ignore_index=True), names)


def test_counts_without_names_are_taken_in_order(caplog):
    assert join(reversed_table(NAMES).set_index("id"), pd.RangeIndex(4)).value.tolist() == VALUES[::-1]
    assert not caplog.text
    join(reversed_table(np.arange(4)), pd.RangeIndex(4))
    assert "not in that of its column 'id'" in caplog.text


def test_left_over_row_numbers_are_not_a_licence_to_join_by_position():
    with pytest.raises(InputError, match="reset the index"):
        join(pd.DataFrame({"value": VALUES}, index=[7, 2, 5, 9]))
