"""The products of the sparse part of residuals, against NumPy."""

import numpy as np
import pytest

from nbfast.data.compressed import to_compressed


@pytest.mark.parametrize(("n_genes", "n_cells"), [(1, 1), (7, 50), (203, 77)])
def test_products(kernels, n_genes, n_cells):
    random = np.random.default_rng(0)
    is_seen = random.random((n_genes, n_cells)) < np.linspace(1, 0, n_genes)[:, None]
    counts, dense = (
        to_compressed(is_seen.astype(np.int32)),
        is_seen * random.integers(-99, 99, is_seen.shape) / 8,
    )
    values, width = dense[is_seen].astype(np.float32), 2 * kernels.float_pad

    gram = np.ones((n_genes, n_genes + -n_genes % kernels.gram_band), np.float32)
    kernels.add_gram(counts, values, gram, 2)
    errors = np.abs(gram[:, :n_genes] - 1 - dense @ dense.T)
    assert (np.tril(errors) <= 2.0**-8 * np.abs(dense) @ np.abs(dense).T).all()

    by_cell = random.integers(9, size=(n_cells, width)).astype(np.float32)
    for n_groups in (1, 3):
        group, sums = random.integers(n_groups, size=n_cells), np.ones((n_genes, n_groups, width))
        kernels.add_product(counts, values, by_cell, group, sums, 2)
        expected = np.stack([(dense * (group == k)) @ by_cell for k in range(n_groups)], axis=1)
        np.testing.assert_array_equal(sums, 1 + expected)
