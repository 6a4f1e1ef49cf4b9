# Every CPU level has these names. The docstrings are in the .pxi files.
from numpy import ndarray

n_lanes: int
strip_width: int
gram_band: int
float_pad: int
dense_padding: int
n_known: int

def special_functions(y: ndarray, r: ndarray, values_out: ndarray) -> None: ...
def moment_estimates(
    block: object,
    strata: object,
    mean_inverse_factor: float,
    mean_out: ndarray,
    alpha_out: ndarray,
    group_beta_out: ndarray | None,
    threads: int,
) -> None: ...
def start_fit(
    block: object,
    strata: object,
    alpha: ndarray,
    beta_out: ndarray | None,
    constant_out: ndarray,
    threads: int,
) -> None: ...
def search_dispersion(
    block: object,
    strata: object,
    beta: ndarray,
    start: ndarray,
    prior_mean: ndarray,
    prior_precision: float,
    is_pooled: bool,
    tolerance: float,
    max_trials: int,
    points: ndarray | None,
    points_out: ndarray | None,
    results_out: ndarray,
    threads: int,
) -> None: ...
def dispersion_grid(
    block: object,
    strata: object,
    beta: ndarray,
    origin: ndarray,
    offsets: ndarray,
    prior_mean: ndarray,
    prior_precision: float,
    is_pooled: bool,
    values_out: ndarray,
    slopes_out: ndarray,
    threads: int,
) -> None: ...
def fit_coefficients(
    block: object,
    strata: object,
    method: object,
    alpha: ndarray,
    constant: ndarray | None,
    beta: ndarray,
    objective_out: ndarray,
    converged_out: ndarray,
    threads: int,
) -> None: ...
def infer(
    block: object,
    strata: object,
    method: object,
    beta: ndarray,
    alpha: ndarray,
    contrasts: ndarray,
    likelihood_out: ndarray,
    inverse_out: ndarray,
    sandwich_out: ndarray,
    threads: int,
) -> None: ...
def cooks_distances(
    block: object,
    strata: object,
    method: object,
    beta: ndarray,
    leverage_beta: ndarray,
    alpha: ndarray,
    distances_out: ndarray,
    threads: int,
) -> None: ...
def fit_regressions(
    counts: object,
    regressors: object,
    nodes: object,
    genes: ndarray,
    method: object,
    alpha: ndarray,
    beta: ndarray,
    converged_out: ndarray,
    threads: int,
) -> None: ...
def estimate_theta(
    counts: object,
    regressors: object,
    nodes: object,
    genes: ndarray,
    beta: ndarray,
    cox_reid_start: ndarray | None,
    results_out: ndarray,
    threads: int,
) -> None: ...
def sum_residuals(
    counts: object,
    regressors: object,
    nodes: object,
    genes: ndarray,
    beta: ndarray,
    alpha: ndarray,
    min_variance: float,
    limit: float,
    sums_out: ndarray,
    threads: int,
) -> None: ...
def write_residuals(
    counts: object,
    regressors: object,
    genes: ndarray,
    beta: ndarray,
    alpha: ndarray,
    min_variance: float,
    limit: float,
    typical_z: ndarray | None,
    values_out: ndarray,
    threads: int,
) -> None: ...
def running_median(
    ranks: ndarray, by_rank: ndarray, weights: ndarray, width: int, medians_out: ndarray
) -> None: ...
def stabilize(values: ndarray, a: float, b: float) -> None: ...
def null_residuals(
    block: object,
    strata: object,
    beta: ndarray,
    alpha: ndarray,
    by_score: ndarray,
    scales: ndarray,
    residuals_out: ndarray,
    threads: int,
) -> None: ...
def tally_statistics(
    residuals: ndarray,
    pools: ndarray,
    strips: ndarray,
    n_arrangements: int,
    scale: float,
    first_out: ndarray,
    tallies_out: ndarray,
    threads: int,
) -> None: ...
def write_added(
    by_cell: object,
    regressors: object,
    parameters: ndarray,
    min_variance: float,
    limit: float,
    added_out: ndarray,
    threads: int,
) -> None: ...
def add_gram(counts: object, values: ndarray, gram: ndarray, threads: int) -> None: ...
def add_product(
    sparse: object, values: ndarray, dense: ndarray, group: ndarray, sums: ndarray, threads: int
) -> None: ...
def mixed_in_lanes(
    block: object, strata: object, method: object, arrays: list[ndarray], threads: int
) -> None: ...
def mixed_on_points(
    counts: object,
    regressors: object,
    nodes: object,
    genes: ndarray,
    method: object,
    arrays: list[ndarray],
    threads: int,
) -> None: ...
