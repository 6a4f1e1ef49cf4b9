"""The bulk kernels against dense algebra, SciPy and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

from nbfast.fitting.block import BulkCounts
from nbfast.fitting.coefficients import infer, least_squares_start, main_method, run_irls
from nbfast.fitting.irls import Method
from nbfast.fitting.strata import Strata

N_GENES, N_SAMPLES = 19, 24  # Neither fills whole vectors.


def indicators(codes):
    return np.eye(codes.max() + 1)[codes][:, 1:]


def design_matrix(kind):
    samples, random = np.arange(N_SAMPLES), np.random.default_rng(1)
    columns = {
        "groups": [indicators(samples % 3)],
        "paired": [indicators(samples // 2), indicators(samples % 2)],
        "crossed": [indicators(samples % 4), indicators(random.permutation(samples % 5))],
        "continuous": [random.normal(size=(N_SAMPLES, 4))],
        "uneven": [indicators(samples % 3), random.normal(1, 0.3, (N_SAMPLES, 11))],
    }
    return np.hstack([np.ones((N_SAMPLES, 1)), *columns[kind]])


class Problem:
    def __init__(self, kind, weighted):
        random, shape = np.random.default_rng(2), (N_GENES, N_SAMPLES)
        self.x = design_matrix(kind)
        self.strata = Strata.of(self.x)
        self.beta = random.normal(0, 0.3, (N_GENES, self.x.shape[1]))
        self.beta[:, 0] = np.linspace(3, 9, N_GENES)
        self.alpha = 10 ** random.uniform(-2, -0.7, N_GENES)
        self.s = random.uniform(0.5, 2, shape if weighted else (1, N_SAMPLES))
        self.w = random.uniform(0.1, 1, shape) if weighted else np.ones(shape)
        self.mu = self.means(self.beta)
        self.y = random.poisson(random.gamma(1 / self.alpha[:, None], self.alpha[:, None] * self.mu))
        self.block = BulkCounts(self.y.astype(np.int32), self.s, self.w if weighted else None).block(
            np.arange(N_GENES)
        )

    def means(self, beta):
        return self.s * np.exp(beta @ self.x.T)

    def likelihood(self, beta):
        r = 1 / self.alpha[:, None]
        return (self.w * stats.nbinom.logpmf(self.y, r, r / (r + self.means(beta)))).sum(axis=1)

    def information(self, weights):
        return np.einsum("gs,si,sj->gij", weights, self.x, self.x)

    def grid(self, kernels, t, offsets, precision=0.0):
        values, slopes = np.full((2, len(offsets), N_GENES), np.nan)
        centre = np.full(N_GENES, -2.0)
        kernels.dispersion_grid(
            self.block,
            self.strata,
            self.beta,
            t,
            np.array(offsets),
            centre,
            precision,
            False,
            values,
            slopes,
            1,
        )
        return values, slopes


@pytest.fixture(params=["groups", "paired", "crossed", "continuous", "uneven"])
def kind(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["plain", "weights and offsets"])
def problem(request, kind):
    return Problem(kind, request.param)


def test_cox_reid_objective(kernels, problem):
    y, mu, alpha = problem.y, problem.mu, problem.alpha[:, None]
    r = 1 / alpha
    terms = special.gammaln(y + r) - special.gammaln(r) - y * np.log(mu + r) - r * np.log1p(alpha * mu)
    determinant = np.linalg.slogdet(problem.information(mu / (1 + alpha * mu)))[1]
    values, _ = problem.grid(kernels, np.log(problem.alpha), [0.0])
    assert_allclose(values[0], (problem.w * terms).sum(axis=1) - determinant / 2, rtol=1e-13)


@pytest.mark.parametrize("shift", [-8.0, 0.0, 5.0])
def test_slope_against_finite_differences(kernels, problem, shift):
    step = 1e-4
    values, slopes = problem.grid(kernels, np.log(problem.alpha) + shift, [-step, 0, step], precision=2.0)
    assert_allclose(slopes[1], (values[2] - values[0]) / (2 * step), rtol=1e-6, atol=2e-5)


@pytest.mark.parametrize("is_second", [False, True])
def test_search_makes_the_trials_of_one_that_evaluates_them_all(kernels, problem, is_second):
    def search(gene):
        def objective(t):
            return [row[0, gene] for row in problem.grid(kernels, np.full(N_GENES, t), [0.0], precision=2.0)]

        t, kappa, n_accepted = -2.0, 1.0, 0
        value, slope = objective(t)
        for trial in range(1, 101):
            kappa = (np.clip(t + kappa * slope, -30, 10) - t) / slope
            new_value, new_slope = objective(t + kappa * slope)
            if new_value < value + 1e-4 * kappa * slope**2:
                kappa /= 2
                continue
            t, gain, n_accepted = t + kappa * slope, new_value - value, n_accepted + 1
            if gain < 1e-6:
                return t, new_value, trial
            value, slope, kappa = (
                new_value,
                new_slope,
                min(1.1 * kappa, 1) / (2 if n_accepted % 5 == 0 else 1),
            )

    results, centre = np.full((N_GENES, 4), np.nan), np.full(N_GENES, -2.0)
    common, points = (problem.block, problem.strata, problem.beta, centre, centre), None
    if is_second:
        points = np.full((N_GENES, kernels.n_known), np.nan)
        kernels.search_dispersion(*common, 0.0, False, 1e-11, 100, None, points, results, 1)
    kernels.search_dispersion(*common, 2.0, False, 1e-11, 100, points, None, results, 1)
    t, value, n_trials = np.transpose([search(gene) for gene in range(N_GENES)])
    assert_array_equal(results[:, 3], n_trials)
    assert_allclose(results[:, 2], value, rtol=1e-12)
    assert_allclose(results[:, 0], t, atol=1e-6)  # Interpolated slopes carry the values' rounding.


def test_known_points_that_nearly_coincide_do_not_stop_a_search(kernels):
    problem, offsets = Problem("groups", False), np.array([0.027, -0.03 + 1e-6, 0.045])
    common = problem.block, problem.strata, problem.beta
    expected, found, centre = np.empty((N_GENES, 4)), np.empty((N_GENES, 4)), np.full(N_GENES, -2.0)
    kernels.search_dispersion(*common, centre, centre, 2.0, False, 1e-9, 100, None, None, expected, 1)
    start = expected[:, 0] + 0.01  # So near the maximum, the first probe is 0.03 below it.
    values, slopes = problem.grid(kernels, start, offsets)
    points = np.column_stack([start[:, None] + offsets, values.T * (1 + np.array([0, 1e-14, 0])), slopes.T])
    kernels.search_dispersion(*common, start, centre, 2.0, False, 1e-9, 100, None, None, expected, 1)
    kernels.search_dispersion(
        *common, start, centre, 2.0, False, 1e-9, 100, np.ascontiguousarray(points), None, found, 1
    )
    assert_allclose(found[:, 0], expected[:, 0], atol=1e-5)


def test_likelihood_and_contrast_variance(kernels, problem):
    ridge, contrast = np.linspace(0.1, 3, problem.x.shape[1]), np.cos(np.arange(problem.x.shape[1]))
    method = Method(ridge, exact=False)
    found = infer(problem.block, problem.beta, problem.alpha, problem.strata, method, contrast, 1)
    _, constant = least_squares_start(problem.block, problem.alpha, problem.strata, 1)
    information = problem.information(problem.w * problem.mu / (1 + problem.alpha[:, None] * problem.mu))
    solved = np.linalg.inv(information + np.diag(ridge)) @ contrast
    assert_allclose(found.likelihood + constant, problem.likelihood(problem.beta), rtol=1e-10)
    assert_allclose(found.inverse, solved @ contrast, rtol=1e-11)
    assert_allclose(found.variance, np.einsum("gi,gij,gj->g", solved, information, solved), rtol=1e-11)


def test_start_is_least_squares(kernels, problem):
    beta, _ = least_squares_start(problem.block, problem.alpha, problem.strata, 1)
    expected = np.linalg.lstsq(problem.x, np.log(problem.y / problem.s + 0.1).T, rcond=None)[0].T
    assert_allclose(beta, expected, atol=1e-11)


@pytest.mark.parametrize(("exact", "tolerance"), [(True, 1e-6), (False, 2e-2)])
def test_fit_has_no_slope_left(kernels, problem, exact, tolerance):
    ridge = np.full(problem.x.shape[1], 0.2)
    beta, _ = least_squares_start(problem.block, problem.alpha, problem.strata, 1)
    converged, _ = run_irls(problem.block, problem.alpha, beta, problem.strata, Method(ridge, exact), 1)
    mu = problem.means(beta)
    assert converged.all()
    assert_allclose(
        problem.w * (problem.y - mu) / (1 + problem.alpha[:, None] * mu) @ problem.x,
        ridge * beta,
        atol=tolerance,
    )


def test_exact_fit_from_far_away_and_within_bounds(kernels):
    problem = Problem("groups", False)
    beta, ridge = np.full_like(problem.beta, -5.0), np.full(3, 1e-6)
    converged, _ = run_irls(problem.block, problem.alpha, beta, problem.strata, Method(ridge, bound=5.0), 1)
    assert converged.all()
    assert (beta[:, 0] == 5).any()
    for gene in (0, 9, 18):

        def loss(b, gene=gene):
            return -problem.likelihood(b[None])[gene]

        best = optimize.minimize(loss, np.zeros(3), bounds=[(-5, 5)] * 3)
        assert loss(beta[gene]) <= best.fun + 1e-6


@pytest.mark.parametrize("dense_from", [16, 1])
def test_cooks_distances(kernels, monkeypatch, dense_from):
    monkeypatch.setattr("nbfast.fitting.layout.FEWEST_DENSE_STRATA", dense_from)
    monkeypatch.setattr("nbfast.fitting.layout.DENSE_GAIN", 10)
    problem = Problem("groups", False)
    assert (problem.strata.layout.dense is None) == (dense_from > 3)
    method, found = main_method(problem.strata, 0.5), np.full((N_SAMPLES, N_GENES), np.nan)
    kernels.cooks_distances(
        problem.block, problem.strata, method, problem.beta, problem.beta, problem.alpha, found, 1
    )
    q, mu = problem.y / problem.s, problem.mu
    spreads = [
        1.86
        * stats.trim_mean(
            (q[:, k::3] - stats.trim_mean(q[:, k::3], 0.25, axis=1)[:, None]) ** 2, 0.25, axis=1
        )
        for k in range(3)
    ]
    robust = np.maximum(0.04, (np.max(spreads, axis=0) - q.mean(axis=1)) / q.mean(axis=1) ** 2)[:, None]
    weights = mu / (1 + problem.alpha[:, None] * mu)
    inverse = np.linalg.inv(problem.information(weights) + np.diag(method.ridge))
    leverage = weights * np.einsum("si,gij,sj->gs", problem.x, inverse, problem.x)
    expected = (problem.y - mu) ** 2 / (mu + robust * mu**2) * leverage / (3 * (1 - leverage) ** 2)
    assert_allclose(found.T, expected, rtol=1e-9)


def test_a_genes_bits_do_not_depend_on_its_lane_or_thread(kernels, problem):
    def fit(genes, threads):
        block, alpha = problem.block[genes], problem.alpha[genes]
        beta, constant = least_squares_start(block, alpha, problem.strata, threads)
        run_irls(block, alpha, beta, problem.strata, main_method(problem.strata, 0.5), threads, constant)
        return beta

    every, shuffled = np.arange(N_GENES), np.random.default_rng(3).permutation(N_GENES)[:11]
    assert_array_equal(fit(shuffled, 3), fit(every, 1)[shuffled])


def test_a_paired_design_costs_in_proportion_to_its_patients():
    samples = np.arange(1000)
    matrix = np.hstack([np.ones((1000, 1)), indicators(samples // 2), indicators(samples % 2)])
    assert Strata.of(matrix).layout.cost < 15 * len(samples)
