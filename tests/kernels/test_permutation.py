"""The permutation test's kernels against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import xlogy

from nbfast.fitting.block import BulkCounts
from nbfast.fitting.strata import Strata
from nbfast.inference.permutation import N_LEVELS, N_POOLS, Arranged

N_GENES, N_SAMPLES = 19, 14  # Neither fills whole vectors.


def test_null_residuals(kernels):
    random = np.random.default_rng(0)
    x = np.column_stack([np.ones(N_SAMPLES), np.arange(N_SAMPLES) % 2, random.integers(3, size=N_SAMPLES)])
    beta, alpha = random.normal(0.5, 0.6, (N_GENES, 3)), random.uniform(0.05, 1, (N_GENES, 1))
    factors, scales = random.uniform(0.5, 2, (1, N_SAMPLES)), random.uniform(0.5, 1, N_SAMPLES)
    mu, by_score = factors * np.exp(beta @ x.T), np.arange(N_GENES) % 3 == 0
    y = random.poisson(random.gamma(1 / alpha, alpha * mu)).astype(np.int32)
    block, found = BulkCounts(y, factors, None).block(np.arange(N_GENES)), np.full(y.shape, np.nan)
    kernels.null_residuals(block, Strata.of(x), beta, alpha.ravel(), 1.0 * by_score, scales, found, 2)

    half = xlogy(y, y / mu) - (y + 1 / alpha) * np.log((1 + alpha * y) / (1 + alpha * mu))
    raw = np.where(by_score[:, None], (y - mu) / (1 + alpha * mu), np.sign(y - mu) * np.sqrt(2 * half))
    expected = (raw - raw @ x @ np.linalg.pinv(x)) * scales
    assert_allclose(found, expected / np.linalg.norm(expected, axis=1, keepdims=True), atol=1e-9)


@pytest.mark.parametrize("n_columns", [1, 3])
def test_tallies(kernels, n_columns):
    random = np.random.default_rng(0)
    residuals = random.normal(size=(N_GENES, N_SAMPLES))
    residuals /= np.linalg.norm(residuals, axis=1, keepdims=True)
    bases = np.linalg.qr(random.normal(size=(37, N_SAMPLES, n_columns)))[0]
    pools, batch = random.integers(N_POOLS, size=N_GENES, dtype=np.int32), Arranged.of(bases)
    found = batch.tally(residuals, pools, 2)

    products = np.einsum("gs,ask->gak", residuals, bases)
    statistics = products[..., 0] if n_columns == 1 else np.linalg.norm(products, axis=2)
    expected = np.zeros((N_POOLS, 2 * N_LEVELS + 1), int)
    np.add.at(expected, (pools[:, None], (statistics * batch.scale).astype(int) + N_LEVELS), 1)
    assert_allclose(found.statistic, statistics[:, 0], atol=1e-14)
    assert_array_equal(found.tallies[0], expected)
