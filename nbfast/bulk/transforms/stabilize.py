"""vst and rlog of an experiment, or of new samples on its scale."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nbfast.bulk.dispersion.search import gene_wise_dispersions
from nbfast.bulk.dispersion.trend import Trend, fit_trend
from nbfast.bulk.experiment import Experiment
from nbfast.bulk.given import given_factors, read_lengths
from nbfast.bulk.normalization import choose_reference, count_detected, sample_sizes
from nbfast.bulk.transforms.rlog import fit_rlog, prior_variance
from nbfast.bulk.transforms.vst import Curve, closed_form, integrated, trend_genes
from nbfast.bulk.usable import usable_genes
from nbfast.core.arguments import FitType
from nbfast.core.errors import InputError
from nbfast.core.runner import Runner
from nbfast.data.counts import Counts
from nbfast.design.build import check_replicates
from nbfast.design.design import Design
from nbfast.fitting.block import Block, BulkCounts
from nbfast.fitting.coefficients import mean_counts
from nbfast.fitting.strata import Basis, Strata


def stabilized(
    fitted: Experiment, target: Experiment, design: Design | None, fit_type: FitType, runner: Runner
) -> pd.DataFrame:
    """Apply to `target` the vst of `fitted`, whose trend is blind if there is no design."""
    curve = vst_curve(fitted, design, fit_type, runner)
    return target.labels.frame(target.divided(target.data.factors, runner, curve))


def vst_curve(fitted: Experiment, design: Design | None, fit_type: FitType, runner: Runner) -> Curve:
    data = fitted.data
    strata, rows = _genes_to_fit(fitted, design)
    means = _plain_means(data, rows, strata, runner)
    trend = _trend(data, rows[trend_genes(means)], strata, fit_type, runner)[0]
    if trend.kind != "local":
        return closed_form(trend)
    largest = data.map(runner, "vst", _largest_normalized, rows, (), strata).max()
    mean_inverse_factor = float(np.exp(-np.log(data.factors).mean(axis=0)).mean())
    return integrated(trend, largest, mean_inverse_factor, np.pad(means, (0, data.shape[0] - len(rows))))


def regularized(
    fitted: Experiment, target: Experiment, trend: Trend, base_mean: np.ndarray, runner: Runner
) -> pd.DataFrame:
    """Apply to `target` the rlog of `fitted`, given a trend and every gene's mean as the trend saw it."""
    data, values = fitted.data, fitted.new_matrix()
    rows = np.flatnonzero(fitted.detected)
    means = base_mean[rows]
    # Weights or the replacement of outliers can leave a gene no mean. It has no say in the prior.
    is_lost = means == 0
    if is_lost.any():
        means[is_lost] = _plain_means(data, rows[is_lost], Strata.of(np.ones((data.shape[1], 1))), runner)
    alpha = trend(means)
    variance = prior_variance(data, rows[~is_lost], means[~is_lost], alpha[~is_lost], values)
    values[: len(rows)] = 0
    intercepts = fit_rlog(data, rows, alpha, variance, None, values, runner)
    if target is not fitted:
        values = target.new_matrix()
        fit_rlog(target.data, rows, alpha, variance, intercepts, values, runner)
    return target.labels.frame(values)


def trend_and_means(
    experiment: Experiment, design: Design | None, fit_type: FitType, runner: Runner
) -> tuple[Trend, np.ndarray]:
    """Fit the trend to all genes, blind if there is no design. A gene that takes no part has a mean of 0."""
    strata, rows = _genes_to_fit(experiment, design)
    trend, base_mean = _trend(experiment.data, rows, strata, fit_type, runner)
    means = np.zeros(experiment.data.shape[0])
    means[rows] = base_mean
    return trend, means


def _genes_to_fit(experiment: Experiment, design: Design | None) -> tuple[Strata, np.ndarray]:
    n_samples = experiment.data.shape[1]
    if n_samples < 2:
        raise InputError(
            "The transformation learns from how samples vary, and there is only one. Give more, or put this "
            "one on the scale of a fit with fit.vst(counts)."
        )
    if design is not None:
        check_replicates(design)
    matrix = np.ones((n_samples, 1)) if design is None else Basis.of(design.matrix).matrix
    return Strata.of(matrix), usable_genes(experiment, matrix)


def _trend(
    data: BulkCounts, rows: np.ndarray, strata: Strata, fit_type: FitType, runner: Runner
) -> tuple[Trend, np.ndarray]:
    gene_wise = gene_wise_dispersions(data, rows, strata, runner)
    return fit_trend(gene_wise.base_mean, gene_wise.alpha, fit_type), gene_wise.base_mean


def _plain_means(data: BulkCounts, rows: np.ndarray, strata: Strata, runner: Runner) -> np.ndarray:
    return replace(data, weights=None).map(runner, "means", mean_counts, rows, (), strata)


def _largest_normalized(block: Block, _strata: Strata, _threads: int) -> np.ndarray:
    return np.array([(block.counts / block.factors).max()])


def new_samples(fitted: Experiment, source: Counts, size_factors: Any, runner: Runner) -> Experiment:
    """Put new counts in the fitted genes' order, with size factors on the fitted samples' scale."""
    values = source.for_bulk(runner.threads)
    order = source.labels.match_genes(fitted.labels.genes)
    values, labels = values[order], replace(source.labels, genes=fitted.labels.genes)
    new = Experiment(
        BulkCounts(values, np.ones((1, 1))), labels, pd.DataFrame(), count_detected(values), "given"
    )
    if size_factors is not None:
        factors = given_factors(size_factors, source.labels)
        factors = factors[order] if len(factors) > 1 else factors
    else:
        lengths = None if fitted.lengths is None else read_lengths(source.lengths, labels)
        factors = _factors_against(fitted, new, lengths, runner)
    return replace(new, data=BulkCounts(values, factors))


def _factors_against(
    fitted: Experiment, new: Experiment, lengths: np.ndarray | None, runner: Runner
) -> np.ndarray:
    """Measure new samples against the fitted geometric means, so that an old sample gets its old factor."""
    if len(fitted.data.factors) > 1 and (fitted.lengths is None or lengths is None):
        raise InputError(
            "The fit has a size factor for each gene and sample, so new samples need them too. Give their "
            "counts with transcript lengths, or pass a matrix as size_factors."
        )
    old_lengths = new_lengths = None
    if fitted.lengths is not None and lengths is not None:
        typical = np.exp(np.log(fitted.lengths).mean(axis=1, keepdims=True))
        old_lengths, new_lengths = fitted.lengths / typical, lengths / typical
    method = fitted.estimator or "ratio"
    reference = choose_reference(
        fitted.data.counts, fitted.detected, method, fitted.controls, old_lengths, runner
    )
    old = sample_sizes(fitted.data.counts, reference, old_lengths, fitted.labels, runner)
    ratios = sample_sizes(new.data.counts, reference, new_lengths, new.labels, runner)[None]
    ratios *= np.exp(np.log(fitted.data.factors).mean() - np.log(old).mean())
    return ratios if new_lengths is None else ratios * new_lengths
