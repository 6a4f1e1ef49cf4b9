"""The sparse kernels against dense NumPy and SciPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

from nbfast.cells.gamma_poisson import running_median
from nbfast.data.compressed import to_compressed
from nbfast.design.encoding import Encoding
from nbfast.fitting.nodes import node_ladder
from nbfast.fitting.regression import Regression
from nbfast.fitting.regressors import encode

N_GENES, N_CELLS = 7, 2501  # More cells than two tiles, and not a whole number of vectors.
EVERY = np.ones(N_GENES, bool)


class Problem:
    def __init__(self, n_numeric, n_levels):
        random = np.random.default_rng(0)
        numbers, levels = random.normal(size=(N_CELLS, n_numeric)), random.integers(n_levels, size=N_CELLS)
        table = pd.DataFrame(numbers).rename(columns=str).assign(level=levels.astype(str))
        self.x = np.column_stack([np.ones(N_CELLS), numbers, np.eye(n_levels)[levels][:, 1:]])
        regressors = encode(table, Encoding.of(table))
        self.regression = Regression(regressors, node_ladder(regressors)[-1:])  # every cell, exactly
        self.beta = random.normal(0, 0.3, (N_GENES, self.x.shape[1]))
        self.beta[:, 0] = np.linspace(-2, 5, N_GENES)
        self.alpha, self.mu = np.linspace(1, 0.1, N_GENES), np.exp(self.beta @ self.x.T)
        self.y = random.poisson(random.gamma(1 / self.alpha[:, None], self.alpha[:, None] * self.mu))
        self.counts = to_compressed(self.y)

    def residuals(self, floor, clip):
        variance = np.maximum(self.mu + self.alpha[:, None] * self.mu**2, floor)
        return np.clip((self.y - self.mu) / np.sqrt(variance), -clip, clip)


@pytest.fixture(scope="module", params=[(0, 3), (1, 1), (1, 3), (2, 1), (5, 2)], ids=str)
def problem(request):
    return Problem(*request.param)


@pytest.mark.parametrize("poisson", [True, False])
def test_fit_has_no_slope_left(kernels, problem, poisson):
    alpha = problem.alpha * (not poisson)
    beta, converged = problem.regression.fit(problem.counts, EVERY, alpha, np.zeros_like(problem.beta), 1)
    mu = np.exp(beta @ problem.x.T)
    shrink = 1 / (1 + alpha[:, None] * mu)
    assert converged.all()
    assert_allclose((problem.y - mu) * shrink @ problem.x / (mu * shrink).sum(axis=1)[:, None], 0, atol=1e-7)


def test_theta_ml_takes_newtons_steps(kernels, problem):
    y, mu = problem.y, problem.mu
    theta, moving = N_CELLS / ((y / mu - 1) ** 2).sum(axis=1, keepdims=True), np.ones((N_GENES, 1), bool)
    for _ in range(9):
        score = (
            special.digamma(theta + y)
            - special.digamma(theta)
            - np.log1p(mu / theta)
            + (mu - y) / (mu + theta)
        )
        information = special.polygamma(1, theta) - special.polygamma(1, theta + y) - 1 / theta
        information += 2 / (mu + theta) - (y + theta) / (mu + theta) ** 2
        step = moving * score.sum(axis=1, keepdims=True) / information.sum(axis=1, keepdims=True)
        theta, moving = theta + step, np.abs(step) > 2**-13
    found, mean = problem.regression.theta(problem.counts, EVERY, problem.beta, None, 1)
    assert_allclose(found, theta[:, 0], rtol=1e-6)
    assert_allclose(mean, mu.mean(axis=1), rtol=1e-7)


@pytest.mark.parametrize("start", [1e-6, 0.5, 1e4])
def test_cox_reid_theta_is_the_maximum(kernels, problem, start):
    found = problem.regression.theta(problem.counts, EVERY, problem.beta, np.full(N_GENES, start), 1)[0]
    for gene in (0, 3, 6):

        def loss(t, y=problem.y[gene], mu=problem.mu[gene]):
            information = problem.x.T * (mu / (1 + mu / np.exp(t))) @ problem.x
            likelihood = stats.nbinom.logpmf(y, np.exp(t), 1 / (1 + mu / np.exp(t))).sum()
            return 0.99 * np.linalg.slogdet(information)[1] / 2 - likelihood

        assert_allclose(np.log(found[gene]), optimize.minimize_scalar(loss, (-1, 2)).x, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_residuals(kernels, problem, dtype):
    values, genes = np.full((N_GENES, N_CELLS), np.nan, dtype), np.arange(N_GENES, dtype=np.intp)
    regressors = problem.regression.regressors
    kernels.write_residuals(
        problem.counts, regressors, genes, problem.beta, problem.alpha, 0.2, 3.0, None, values, 2
    )
    assert_allclose(values, problem.residuals(0.2, 3), rtol=2 * np.finfo(dtype).eps, atol=1e-13)


@pytest.mark.parametrize(("floor", "clip"), [(0, 30), (0.2, 2)])
def test_residual_sums(kernels, problem, floor, clip):
    sums = problem.regression.residual_sums(
        problem.counts, EVERY, problem.beta, problem.alpha, floor, clip, 1
    )
    expected = problem.residuals(floor, clip)
    assert_allclose(
        sums, np.column_stack([expected.sum(axis=1), (expected**2).sum(axis=1)]), atol=1e-7 * N_CELLS
    )


def test_sums_on_nodes_around_the_floors_corner_equal_those_on_every_cell(kernels):
    problem = Problem(1, 1)
    quick = problem.regression.for_floored_variance()
    assert max(len(nodes.weight) for _, nodes in quick.corners) < N_CELLS / 5
    beta = np.column_stack([np.linspace(-4, 1, N_GENES), np.resize([0.8, -1.1], N_GENES)])
    arguments = problem.counts, EVERY, beta, problem.alpha, 0.2, 30, 1
    assert_allclose(quick.residual_sums(*arguments), problem.regression.residual_sums(*arguments), rtol=1e-9)


@pytest.mark.parametrize("n", [3, 101, 102, 1500])
def test_running_median(kernels, n):
    values = np.maximum(np.random.default_rng(n).normal(size=n), -0.5)
    half = int(min(n, max(100, n / 10)) / 2)
    weights = stats.norm.pdf(np.linspace(-3, 3, 2 * half + 1))
    windows = np.lib.stride_tricks.sliding_window_view(values, 2 * half + 1)
    reached = np.cumsum(weights[np.argsort(windows, axis=1)], axis=1) >= weights.sum() / 2
    expected = np.sort(windows, axis=1)[np.arange(len(windows)), reached.argmax(axis=1)]
    assert_array_equal(running_median(values), np.pad(expected, half, "edge"))
