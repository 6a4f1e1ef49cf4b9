import numpy as np
import pytest
import scipy.sparse as sp

from nbfast.data.compressed import MAX_COUNT, NotACountError, to_compressed, to_dense
from nbfast.data.totals import add_up, totals_of

Y = np.random.default_rng(0).poisson(0.8, (13, 22))


def wide_indices(matrix):
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def untidy(y):
    """Each count in two entries, the zeros stored too, and the columns in falling order."""
    n_rows, n_columns = y.shape
    data = np.hstack([y // 2, y - y // 2])[:, ::-1].ravel()
    indices = np.tile(np.arange(n_columns)[::-1], 2 * n_rows)
    return sp.csr_array((data, indices, np.arange(n_rows + 1) * 2 * n_columns), shape=y.shape)


DENSE = {
    **{name: Y.astype(name) for name in ("uint8", "int32", "uint64", "float16", "float32", "float64", ">i4")},
    "fortran": np.asfortranarray(Y),
    "strided": np.repeat(Y, 2, axis=1)[:, ::2],
    "reversed": Y[::-1, ::-1].copy()[::-1, ::-1],
}
SPARSE = {
    **{name: sp.csr_array(Y).asformat(name) for name in ("csr", "csc", "coo", "lil", "dok", "bsr", "dia")},
    "matrix": sp.csc_matrix(Y, dtype=np.float32),
    "wide csr": wide_indices(sp.csr_array(Y)),
    "wide csc": wide_indices(sp.csc_array(Y)),
    "untidy csr": untidy(Y),
    "untidy csc": untidy(Y.T).T,
    "untidy coo": untidy(Y).tocoo(),
}


@pytest.mark.parametrize("name", [*DENSE, *SPARSE])
def test_every_form_compresses_alike_and_is_left_alone(name):
    values, expected = (DENSE | SPARSE)[name], sp.csr_array(Y)
    parts = {k: v.copy() for k, v in getattr(values, "__dict__", {}).items() if k in ("data", "indices")}
    counts = to_compressed(values)
    for part in ("indptr", "indices", "data"):
        assert getattr(counts, part).dtype == np.int32
        np.testing.assert_array_equal(getattr(counts, part), getattr(expected, part))
    for part, before in parts.items():
        np.testing.assert_array_equal(getattr(values, part), before)
        assert not np.shares_memory(getattr(values, part), getattr(counts, part))
    rows, columns = np.array([7, 2]), np.array([1, 5, 20])
    np.testing.assert_array_equal(
        to_compressed(values, rows, columns).to_scipy().toarray(), Y[rows][:, columns]
    )


@pytest.mark.parametrize("name", DENSE)
def test_to_dense(name):
    counts = to_dense(DENSE[name])
    assert counts.dtype == np.int32 and counts.flags.c_contiguous
    np.testing.assert_array_equal(counts, Y)


@pytest.mark.parametrize("value", [-1, 0.5, np.nan, np.inf, 2.0**31])
@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sp.csr_array, sp.csc_array, sp.coo_array])
def test_finds_what_is_not_a_count(form, value):
    values = Y.astype(float)
    values[4, 17] = value
    for convert in [to_compressed] if sp.issparse(form(values)) else [to_compressed, to_dense]:
        with pytest.raises(NotACountError) as caught:
            convert(form(values))
        np.testing.assert_equal((caught.value.value, caught.value.row, caught.value.column), (value, 4, 17))


def test_repeated_entries_do_not_overflow():
    narrow = sp.coo_array((np.array([200, 200], np.uint8), ([0, 0], [0, 0])))
    assert to_compressed(narrow).data.tolist() == [400]
    with pytest.raises(NotACountError):
        to_compressed(sp.csr_array((np.array([MAX_COUNT, 1], np.int32), [0, 0], [0, 2])))


def test_rows_and_transpose():
    counts = to_compressed(Y)
    for part, expected in (
        (counts[3:9], Y[3:9]),
        (counts[np.array([5, 1])], Y[[5, 1]]),
        (counts.transposed(), Y.T),
    ):
        np.testing.assert_array_equal(part.to_scipy().toarray(), expected)


def test_totals_are_right_and_ignore_chunks():
    totals, chunked = (
        totals_of(to_compressed(Y)),
        add_up(totals_of(to_compressed(y)) for y in np.hsplit(Y, [5])),
    )
    np.testing.assert_array_equal(totals.mean, Y.sum(axis=1) / Y.shape[1])
    np.testing.assert_allclose(totals.variance, Y.var(axis=1, ddof=1))
    np.testing.assert_allclose(totals.geometric_mean, np.expm1(np.log1p(Y).mean(axis=1)), rtol=1e-9)
    np.testing.assert_array_equal(totals.genes[:, 1:3].T, [(Y > 0).sum(axis=1), (Y == 1).sum(axis=1)])
    np.testing.assert_array_equal(totals.cells.T, [Y.sum(axis=0), (Y > 0).sum(axis=0)])
    np.testing.assert_equal(vars(chunked), vars(totals))
