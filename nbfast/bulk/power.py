"""How many replicates an experiment needs, by simulation from a pilot."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd

from nbfast.bulk.experiment import prepare
from nbfast.bulk.fit_state import FitState
from nbfast.bulk.hypotheses import Request
from nbfast.bulk.results import results_table
from nbfast.bulk.steps import fit_experiment
from nbfast.core.errors import InputError, check_count, check_number, noting
from nbfast.core.resources import check_dense_size
from nbfast.core.runner import Runner, split_evenly
from nbfast.design.contrast import resolve_contrast
from nbfast.fitting.block import COUNTS_PER_BLOCK
from nbfast.io.inputs import open_counts

MOST_REPLICATES = 1000
# A simulated study has the pilot's number of genes, since the correction for many tests depends on it.
# Studies are repeated until enough genes have changed to give the power to 0.01, or up to so many counts.
ENOUGH_CHANGED, ENOUGH_COUNTS, MOST_STUDIES = 2000, 5_000_000, 40
LARGEST_MEAN = 1e9


def power_table(
    fit: FitState,
    replicates: Any,
    fold_change: float,
    alpha: float,
    changed: float,
    min_mean: float,
    runner: Runner,
) -> pd.DataFrame:
    is_one = isinstance(replicates, str) or not np.iterable(replicates)
    sizes = [replicates] if is_one else list(replicates)
    for size in sizes or [None]:
        check_count("replicates", size, 2, MOST_REPLICATES)
    check_number("fold_change", fold_change, 1e-3, 1e3)
    if fold_change == 1:
        raise InputError("fold_change is 1, which is no change. Give a ratio, such as 2 for twofold.")
    check_number("changed", changed, 0, 1, open_ends=True)
    request, estimates = Request(alpha), fit.estimates
    check_number("min_mean", min_mean, 0, estimates.base_mean.max())
    # Sorted, so that the order of the genes and samples does not matter.
    genes = np.array([estimates.base_mean, estimates.alpha])[:, estimates.base_mean > 0].astype(np.float32)
    means, dispersions = genes[:, np.lexsort(genes[::-1])].astype(np.float64)
    depths = np.sort(np.exp(np.log(fit.experiment.data.factors).mean(axis=0)))
    is_counted = means >= np.float32(min_mean)
    rows = {}
    for size in map(int, sizes):
        check_dense_size((len(means), 2 * size), 12, "Ask for fewer replicates.")
        for_precision = ENOUGH_CHANGED / (changed * np.count_nonzero(is_counted))
        n_studies = math.ceil(min(for_precision, ENOUGH_COUNTS / (2 * size * len(means)), MOST_STUDIES))
        found, sought, false_shares = 0, 0, []
        for study in range(n_studies):
            random = np.random.default_rng([size, study])
            effects = _effects(len(means), changed, random) * math.log(fold_change)
            counts = _simulate(means, dispersions, effects, _spread(depths, size), random)
            is_called = _calls(fit, counts, request, runner)
            is_sought = (effects != 0) & is_counted
            found, sought = found + int(is_called[is_sought].sum()), sought + int(is_sought.sum())
            false_shares.append(is_called[effects == 0].sum() / max(is_called.sum(), 1))
        rows[size] = found / sought if sought else np.nan, np.mean(false_shares)
    return pd.DataFrame(rows.values(), pd.Index(rows, name="replicates"), ["power", "fdr"])


def _effects(n_genes: int, changed: float, random: np.random.Generator) -> np.ndarray:
    """Mark genes at even steps of the mean, by turns with 1 and -1."""
    steps = np.floor(random.uniform(0, 2) + changed * np.arange(n_genes + 1))
    return np.diff(steps) * np.where(steps[1:] % 2, 1, -1)


def _spread(depths: np.ndarray, size: int) -> np.ndarray:
    """Give each group the pilot's range of depths."""
    return np.tile(np.quantile(depths, (np.arange(size) + 0.5) / size), 2)


def _simulate(
    means: np.ndarray,
    dispersions: np.ndarray,
    effects: np.ndarray,
    depths: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """A gene's mean over both groups stays the pilot's."""
    counts, is_second = (
        np.empty((len(means), len(depths)), np.int64),
        np.arange(len(depths)) >= len(depths) / 2,
    )
    for rows in split_evenly(len(means), COUNTS_PER_BLOCK // len(depths)):
        ratio, spread = np.exp(effects[rows, None]), dispersions[rows, None]
        mu = 2 * means[rows, None] / (1 + ratio) * np.where(is_second, ratio, 1) * depths
        counts[rows] = random.poisson(np.minimum(random.gamma(1 / spread, spread * mu), LARGEST_MEAN))
    return counts


def _calls(fit: FitState, counts: np.ndarray, request: Request, runner: Runner) -> np.ndarray:
    sheet = pd.DataFrame({"group": np.repeat(["a", "b"], counts.shape[1] // 2)})
    pilot, settings = fit.experiment, fit.settings
    with noting(None):
        experiment = prepare(
            open_counts(counts, "sample", gene_axis=0),
            sheet,
            runner,
            size_factors=pilot.estimator or "ratio",
            min_mu=pilot.data.min_mu,
        )
        study = fit_experiment(experiment, "~ group", None, None, settings, runner)
        table = results_table(study, resolve_contrast(study.design), request, runner)
    return (table["padj"] < request.alpha).to_numpy()
