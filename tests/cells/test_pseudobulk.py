import numpy as np
import pandas as pd
import pytest
from cell_cut import cut

import nbfast
from nbfast import InputError
from nbfast.data.count_table import CountTable


@pytest.fixture
def adata():
    adata = cut()
    adata.obs["donor"] = [f"d{k % 6}" for k in range(adata.n_obs)]
    adata.obs["condition"] = np.where(np.arange(adata.n_obs) % 2, "treated", "control")
    return adata


def test_sums_and_keeps_the_constant_columns(adata):
    counts, samples = nbfast.pseudobulk(adata, ["donor", "b"])
    groups = adata.to_df().groupby([adata.obs["donor"], adata.obs["b"]], observed=True)
    np.testing.assert_array_equal(counts.T, groups.sum())
    assert list(counts.columns) == list(samples.index) == ["_".join(key) for key in groups.size().index]
    assert list(samples) == ["donor", "b", "condition", "n_cells"]
    np.testing.assert_array_equal(samples["n_cells"], groups.size())


def test_groups_by_name_labels_or_table(adata):
    expected, frame = nbfast.pseudobulk(adata, "donor").counts, adata.to_df().T
    for found in (
        nbfast.pseudobulk(frame, adata.obs["donor"][::-1]),
        nbfast.pseudobulk(frame, adata.obs["donor"].tolist()),
        nbfast.pseudobulk(frame, "donor", adata.obs[::-1]),
        nbfast.pseudobulk(adata.X, adata.obs["donor"].to_numpy()),
    ):
        np.testing.assert_array_equal(found.counts, expected)


def test_goes_into_deseq(adata):
    counts = pd.DataFrame(adata.X.toarray(), adata.obs_names, adata.var_names)
    counts.loc[adata.obs["condition"] == "treated", "B2M"] *= 4
    counts, samples = nbfast.pseudobulk(counts, ["donor", "b"], adata.obs)
    for _, part in samples.groupby("b", observed=True):
        table = nbfast.deseq(counts[part.index], part, design="~ condition").results()
        assert table["padj"].idxmin() == "B2M"
        assert table.loc["B2M", "log2FoldChange"] == pytest.approx(2, abs=0.3)


def test_technical_replicates_pool_their_lengths():
    counts = CountTable([[10, 30, 5], [0, 0, 7]], ["g", "h"], ["a1", "a2", "b1"])
    counts.lengths = pd.DataFrame([[100.0, 200, 300], [10, 30, 50]], counts.index, counts.columns)
    summed = nbfast.pseudobulk(counts, ["a", "a", "b"]).counts
    np.testing.assert_array_equal(summed, [[40, 5], [0, 7]])
    np.testing.assert_allclose(summed.lengths, [[40 / (10 / 100 + 30 / 200), 300], [20, 50]])
    counts.lengths = counts.lengths.rename(columns=str.upper)
    with pytest.raises(InputError, match="read with transcript lengths"):
        nbfast.size_factors(nbfast.pseudobulk(counts, ["a", "a", "b"]).counts)


def test_replicates_with_counts_beyond_32_bits():
    counts = pd.DataFrame([[3 * 10**9, 7, 4 * 10**9]], ["g"], ["a1", "b1", "a2"])
    assert nbfast.pseudobulk(counts, ["a", "b", "a"]).counts.loc["g"].tolist() == [7 * 10**9, 7]


def test_large_sums_and_colliding_names():
    by = pd.DataFrame({"one": ["a_b", "a_b", "a"], "two": ["c", "c", "b_c"]})
    counts = nbfast.pseudobulk(pd.DataFrame([[2**31 - 1, 2**31 - 1, 1]]), by).counts
    assert counts.columns.is_unique
    assert counts.iloc[0].tolist() == [1, 2**32 - 2]


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ([], "by is empty"),
        ("donr", "by names 'donr'"),
        ([None, *range(899)], "missing for 1 cell"),
        (None, "by"),
    ],
)
def test_refuses(adata, by, message):
    with pytest.raises(InputError, match=message):
        nbfast.pseudobulk(adata, by)
