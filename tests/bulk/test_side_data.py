"""What comes with the counts stays with its genes and samples, or the fit stops."""

import pickle

import numpy as np
import pandas as pd
import pytest
from bulk_simulation import MARKER, simulate

import nbfast
from nbfast import InputError
from nbfast.data.count_table import CountTable

PLAIN, SAMPLES = simulate()
LENGTHS = pd.DataFrame(np.random.default_rng(0).uniform(900, 1100, PLAIN.shape), PLAIN.index, PLAIN.columns)
LENGTHS.iloc[0, 6:] *= 4
EXPECTED = nbfast.deseq(PLAIN, SAMPLES, "~ group", lengths=LENGTHS).results()["log2FoldChange"]


def read(columns=PLAIN.columns):
    counts = CountTable(PLAIN[columns].copy())
    counts.lengths = LENGTHS[columns].copy()
    counts.annotations = pd.DataFrame({"symbol": PLAIN.index.str.upper()}, PLAIN.index)
    return counts


def in_place(counts):
    counts.columns = "x" + counts.columns
    counts.rename(columns=lambda name: name[1:], inplace=True)
    return counts


def two_studies_with_the_same_names(_):
    studies = [read(part).set_axis(list("abcdef"), axis=1) for part in (PLAIN.columns[:6], PLAIN.columns[6:])]
    return pd.concat(studies, axis=1).set_axis(PLAIN.columns, axis=1)


@pytest.mark.parametrize(
    "change",
    [
        lambda counts: counts.T,
        lambda counts: counts.T.T,
        lambda counts: counts.T.iloc[::-1].rename(index=str.upper),
        lambda counts: counts.iloc[::-1, ::-1].astype(float).round(),
        lambda counts: counts.rename(columns=str.upper),
        lambda counts: counts.rename(index=str.upper).rename(index=str.lower),
        lambda counts: counts.reset_index().set_index("index"),
        lambda counts: pickle.loads(pickle.dumps(counts.T)),
        lambda counts: pd.concat([counts[:20], counts[20:]]),
        lambda counts: pd.concat([counts.T[:5], counts.T[5:]]),
        lambda _: pd.concat([read(PLAIN.columns[6:])[::-1], read(PLAIN.columns[:6])], axis=1),
        lambda _: read(PLAIN.columns[6:]).join(read(PLAIN.columns[:6])),
        lambda counts: counts.join(pd.DataFrame({"gc": 0.5}, counts.index)),
        in_place,
        two_studies_with_the_same_names,
    ],
)
def test_lengths_and_symbols_follow_the_table(change):
    table = nbfast.deseq(change(read()), SAMPLES, "~ group").results()
    np.testing.assert_allclose(table["log2FoldChange"][PLAIN.index], EXPECTED, atol=1e-6)
    assert table.loc[MARKER, "symbol"] == MARKER.upper()


def test_lengths_follow_samples_whose_names_are_swapped():
    swap = {"s0": "s11", "s11": "s0"}
    table = nbfast.deseq(read().rename(columns=swap), SAMPLES.rename(index=swap), "~ group").results()
    np.testing.assert_allclose(table["log2FoldChange"], EXPECTED, atol=1e-6)


@pytest.mark.parametrize(
    "change",
    [
        lambda counts: pd.concat([counts.iloc[:, :6], PLAIN.iloc[:, 6:]], axis=1),
        lambda counts: counts.groupby(np.arange(60) // 2).sum(),
        lambda counts: counts @ pd.DataFrame(np.eye(12), counts.columns, counts.columns),
    ],
)
def test_a_fit_stops_if_lengths_were_lost(change):
    with pytest.raises(InputError, match=r"read with transcript lengths.*lengths=False"):
        nbfast.deseq(change(read()), SAMPLES, "~ group")


def test_lengths_are_left_out_only_on_request():
    with pytest.raises(InputError, match="lengths=False"):
        nbfast.deseq(read(), SAMPLES, "~ group", size_factors=np.ones(12))
    found, plain = (nbfast.deseq(y, SAMPLES, "~ group", lengths=False).results() for y in (read(), PLAIN))
    assert found["stat"].equals(plain["stat"])
    assert found.loc[MARKER, "log2FoldChange"] - EXPECTED[MARKER] == pytest.approx(2, abs=0.2)


def test_a_sheet_says_which_columns_are_samples(caplog):
    counts = PLAIN.assign(GC=0.41, name="x", Length=1000, spare=-1)
    sheet, weights = SAMPLES.drop("s3"), np.linspace(0.5, 1, 12)
    table = nbfast.deseq(counts, sheet, "~ group", weights=weights).results()
    expected = nbfast.deseq(PLAIN[sheet.index], sheet, "~ group", weights=np.delete(weights, 3)).results()
    assert table["stat"].equals(expected["stat"])
    assert list(table.columns[-4:]) == ["GC", "name", "Length", "spare"]
    assert "does not list: 's3'" in caplog.text
