# Every CPU level has these names. The docstrings are in the .pxi files.
import numpy as np

n_lanes: int

def special_functions(y: np.ndarray, r: np.ndarray, values_out: np.ndarray) -> None: ...
def moment_estimates(
    block: object,
    strata: object,
    mean_inverse_factor: float,
    mean_out: np.ndarray,
    alpha_out: np.ndarray,
    group_beta_out: np.ndarray | None,
    threads: int,
) -> None: ...
def start_fit(
    block: object,
    strata: object,
    alpha: np.ndarray,
    beta_out: np.ndarray | None,
    constant_out: np.ndarray,
    threads: int,
) -> None: ...
def search_dispersion(
    block: object,
    strata: object,
    beta: np.ndarray,
    start: np.ndarray,
    prior_mean: np.ndarray,
    prior_precision: float,
    max_trials: int,
    results_out: np.ndarray,
    threads: int,
) -> None: ...
def dispersion_grid(
    block: object,
    strata: object,
    beta: np.ndarray,
    origin: np.ndarray,
    offsets: np.ndarray,
    prior_mean: np.ndarray,
    prior_precision: float,
    values_out: np.ndarray,
    slopes_out: np.ndarray,
    threads: int,
) -> None: ...
def fit_coefficients(
    block: object,
    strata: object,
    method: object,
    alpha: np.ndarray,
    constant: np.ndarray | None,
    beta: np.ndarray,
    objective_out: np.ndarray,
    converged_out: np.ndarray,
    threads: int,
) -> None: ...
def infer(
    block: object,
    strata: object,
    method: object,
    beta: np.ndarray,
    alpha: np.ndarray,
    contrast: np.ndarray,
    results_out: np.ndarray,
    threads: int,
) -> None: ...
def cooks_distances(
    block: object,
    strata: object,
    method: object,
    beta: np.ndarray,
    leverage_beta: np.ndarray,
    alpha: np.ndarray,
    distances_out: np.ndarray,
    threads: int,
) -> None: ...
def fit_regressions(
    counts: object,
    regressors: object,
    nodes: object,
    genes: np.ndarray,
    method: object,
    alpha: np.ndarray,
    beta: np.ndarray,
    converged_out: np.ndarray,
    threads: int,
) -> None: ...
def estimate_theta(
    counts: object,
    regressors: object,
    nodes: object,
    genes: np.ndarray,
    beta: np.ndarray,
    cox_reid_start: np.ndarray | None,
    results_out: np.ndarray,
    threads: int,
) -> None: ...
def sum_residuals(
    counts: object,
    regressors: object,
    nodes: object,
    genes: np.ndarray,
    beta: np.ndarray,
    alpha: np.ndarray,
    min_variance: float,
    limit: float,
    sums_out: np.ndarray,
    threads: int,
) -> None: ...
def write_residuals(
    counts: object,
    regressors: object,
    genes: np.ndarray,
    beta: np.ndarray,
    alpha: np.ndarray,
    min_variance: float,
    limit: float,
    typical_z: np.ndarray | None,
    values_out: np.ndarray,
    threads: int,
) -> None: ...
def running_median(
    ranks: np.ndarray, by_rank: np.ndarray, weights: np.ndarray, width: int, medians_out: np.ndarray
) -> None: ...
def stabilize(values: np.ndarray, a: float, b: float) -> None: ...
