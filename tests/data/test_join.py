import numpy as np
import pandas as pd
import pytest

from nbfast import InputError
from nbfast.data.ids import find_ids
from nbfast.data.join import join_rows, join_sheet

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
    def ids_of(table, names):
        found = find_ids(table, names)
        return found and found.values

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
    ],
)
def test_mismatches_are_named(ids, message):
    with pytest.raises(InputError, match=message):
        join(reversed_table(ids))


def test_extra_rows_are_dropped():
    assert join(reversed_table(NAMES), NAMES[:3]).value.tolist() == VALUES[:3]


@pytest.mark.parametrize(
    ("ids", "names"),
    [
        (NAMES.str.upper(), NAMES),
        (["a-1", "B-1", "c-1", "d-1"], NAMES),
        (["a.1", "b.1", "c.1", "d.1"], NAMES),
        (["a1", "b1", "c1", "d1"], NAMES),
        (list("abcd"), NAMES),
        (NAMES + ".bam", NAMES),
        ("out/" + NAMES, NAMES),
        (["x/a-1.htseq.txt", "y/b-1.htseq.txt", "x/c-1.htseq.txt", "z/d-1.htseq.txt"], NAMES),
        ("C:\\runs\\" + NAMES + "\\quant.sf", NAMES),
        ([101, 102, 103, 104], ["X101", "X102", "X103", "X104"]),
        ([7, 8, 9, 10], ["007", "008", "009", "010"]),
        (["101", "wt", "103", "ko"], ["X101", "wt", "X103", "ko"]),
        (list("ABCD"), ["SampleA", "SampleB", "SampleC", "SampleD"]),
        (["1_1", "11", "1_2", "12"], ["X1.1", "X11", "X1.2", "X12"]),
    ],
)
def test_ids_in_another_spelling_are_joined_with_a_note(ids, names, caplog):
    joined, kept = join_sheet(reversed_table(ids), pd.Index(names), ["batch", "value"])
    assert (joined.value.tolist(), kept.tolist()) == (VALUES, [0, 1, 2, 3])
    assert "by its column 'id'" in caplog.text
    assert join(reversed_table(ids), pd.Index(names)).value.tolist() == VALUES


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ({"tube": [104, 103, 102, 101]}, list("abcd")),
        ({"id": ["drug_1", "drug_2", "drug_3", "drug_4"]}, ["ctrl_1", "ctrl_2", "ctrl_3", "ctrl_4"]),
        ({"id": [101, 102, 103, 104]}, ["s1", "s2", "s3", "s4"]),
        ({"id": ["CD4+", "CD4-", "B", "T"]}, ["cd4+", "cd4-", "b", "t"]),
        ({"sample": [1, 2, 3, 4], "name": list("wxyz")}, ["s1", "s2", "s3", "s4"]),
        ({"id": ["s1", "s2", "s3", "s44"], "run": [4, 3, 2, 1]}, ["s1", "s2", "s3", "s4"]),
        ({"id": ["s1", "s2", "s3", "s3"]}, ["s1", "s2", "s3", "s4"]),
        ({"sample": ["w", "x", "y", "y"]}, ["s1", "s2", "s3", "s4"]),
        ({"replicate": [1, 2, 3, 1]}, ["1", "2", "3", "4"]),
    ],
)
def test_a_sheet_with_ids_that_do_not_match_is_never_taken_in_order(columns, names):
    with pytest.raises(InputError, match="do not match"):
        join_sheet(pd.DataFrame({**columns, "group": list("uuvv")}), pd.Index(names), ["group"])


def test_a_sheet_without_ids_shows_its_pairing(caplog):
    table = pd.DataFrame({"age": [4, 3, 2, 1], "replicate": [1, 2, 1, 2], "group": list("uuvv")})
    joined, _ = join_sheet(table, pd.Index(["s1", "s2", "s3", "s4"]), ["age", "group"])
    assert joined["age"].tolist() == [4, 3, 2, 1]
    assert "s1 = 4, u; s2 = 3, u; s3 = 2, v; s4 = 1, v." in caplog.text


def test_the_samples_on_both_sides_are_used(caplog):
    joined, kept = join_sheet(reversed_table(NAMES).drop(index=1), NAMES, [])
    assert (joined.value.tolist(), kept.tolist()) == ([0.5, 1.5, 3.5], [0, 1, 3])
    assert "does not list: 'c-1'" in caplog.text
    assert join_sheet(reversed_table(NAMES), NAMES[1:], [])[0].value.tolist() == VALUES[1:]
    assert "the counts lack: 'a-1'" in caplog.text


def test_rows_for_lanes_are_merged_if_the_design_agrees():
    lanes = pd.concat([reversed_table(NAMES).assign(lane=lane) for lane in ("L1", "L2")])
    joined, _ = join_sheet(lanes, NAMES, ["value"])
    assert joined.value.tolist() == VALUES and joined["lane"].isna().all()
    with pytest.raises(InputError, match=r"'a-1' has several rows.*differ in 'lane': 'L1', 'L2'"):
        join_sheet(lanes, NAMES, ["value", "lane"])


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
