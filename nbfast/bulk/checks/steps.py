"""The check of an analysis, step by step."""

from __future__ import annotations

import numpy as np
import pandas as pd

from nbfast.bulk.checks.distances import USELESS_GENES, find_distant, well_counted
from nbfast.bulk.checks.findings import Check
from nbfast.bulk.checks.mislabels import find_mislabelled
from nbfast.bulk.checks.reruns import omitted, shuffled, votes
from nbfast.bulk.fit_state import FitState
from nbfast.bulk.hypotheses import Request
from nbfast.bulk.results import results_table
from nbfast.bulk.transforms.stabilize import vst_curve
from nbfast.core.errors import check_count, noting
from nbfast.core.resources import check_dense_size
from nbfast.core.runner import Runner
from nbfast.data.ids import as_text
from nbfast.design.contrast import Contrast
from nbfast.design.design import Design
from nbfast.design.rank import NO_FREEDOM, orthonormal, outside_span
from nbfast.design.shuffles import Shuffles
from nbfast.design.split import Split
from nbfast.design.variables import Factor

MOST_SHUFFLES = 1000


def check_fit(
    fit: FitState, contrast: Contrast, request: Request, n_shuffles: int, n_omissions: int, runner: Runner
) -> Check:
    check_count("shuffles", n_shuffles, 0, MOST_SHUFFLES)
    check_count("omissions", n_omissions, 0)
    table = results_table(fit, contrast, request, runner)
    padj, alpha = table["padj"].to_numpy(), request.alpha
    samples, can_tell = _judge_samples(fit, contrast, request, runner)

    tried = _most_suspect(fit, samples, padj < alpha)[: int(n_omissions)]
    calls, worst, culprit = np.full(len(samples), np.nan), np.full(len(padj), -1.0), np.full(len(padj), -1)
    for sample, found in zip(tried, omitted(fit, contrast, request, tried, runner), strict=True):
        if found is not None:
            calls[sample], found = np.count_nonzero(found < alpha), np.nan_to_num(found, nan=1)
            culprit[(found > worst) & ~np.isnan(padj)] = sample
            worst = np.maximum(worst, found)
    ids = samples.index.to_numpy(object)
    genes = {
        "padj": padj,
        "worst_padj": np.where(culprit < 0, np.nan, np.maximum(worst, padj)),
        "worst_sample": np.where(culprit < 0, None, ids[culprit]),
    }
    shuffled_calls, obstacle = _shuffled_calls(fit, contrast, request, int(n_shuffles), runner)
    return Check(
        samples.assign(calls_without=calls),
        pd.DataFrame(genes, table.index),
        shuffled_calls,
        int(np.count_nonzero(padj < alpha)),
        float(alpha),
        table.attrs["comparison"],
        can_tell,
        request.could_permute(fit, contrast),
        obstacle,
    )


def _judge_samples(
    fit: FitState, contrast: Contrast, request: Request, runner: Runner
) -> tuple[pd.DataFrame, bool]:
    design, n_samples = fit.design, len(fit.design.matrix)
    factor, values = _tested_factor(design, contrast, request.reduced(fit)), _stabilized_genes(fit, runner)
    distance, is_outlier = np.full(n_samples, np.nan), np.zeros(n_samples, bool)
    level: np.ndarray = np.full(n_samples, None)
    looks_like: np.ndarray = np.full(n_samples, None)
    can_tell = False
    if len(values) >= USELESS_GENES:
        distance, is_outlier, clean = find_distant(values, fit.basis.matrix)
    if factor is not None:
        level = np.array(factor.levels, object)[factor.codes]
    if factor is not None and not np.isnan(distance).all():
        compared = [factor.find(name) for name in contrast.levels[1:]] if contrast.levels else []
        codes, can_tell = find_mislabelled(values, design, fit.basis, factor, clean, compared)
        looks_like = np.array(factor.levels, object)[codes]
        looks_like[np.isnan(distance)] = None
        is_outlier = is_outlier | (codes != factor.codes)
    columns = {"distance": distance, "is_outlier": is_outlier, "level": level, "looks_like": looks_like}
    return pd.DataFrame(columns, fit.experiment.labels.columns), can_tell


def _tested_factor(design: Design, contrast: Contrast, reduced: Design | None) -> Factor | None:
    if reduced is None and contrast.levels:
        return design.factor(contrast.levels[0])
    is_tested = contrast.vector != 0 if reduced is None else outside_span(design.matrix, reduced.matrix)
    factors = [f for term in design.terms if is_tested[term.start : term.stop].any() for f in term.factors]
    return factors[-1] if factors else None


def _stabilized_genes(fit: FitState, runner: Runner) -> np.ndarray:
    """Give the blind vst of the well counted genes, as genes × samples."""
    rows, data = well_counted(fit.base_means()), fit.experiment.data
    with noting(None):
        curve = vst_curve(fit.experiment, None, fit.settings.fit_type, runner)
    check_dense_size((len(rows), data.shape[1]), 8, "Check fewer genes or samples.")
    values = np.empty((len(rows), data.shape[1]))
    for piece in data.pieces(len(rows)):
        block = data.block(rows[piece])
        curve(np.divide(block.counts, block.factors, out=values[piece]))
    return values


def _most_suspect(fit: FitState, samples: pd.DataFrame, is_called: np.ndarray) -> list[int]:
    """Outliers come first. A sample with a coefficient to itself cannot be left out, and says nothing."""
    freedom = 1 - np.square(orthonormal(fit.basis.matrix)).sum(axis=1)
    distance = samples["distance"].fillna(0).to_numpy().round(6)
    outlying = distance * samples["is_outlier"].to_numpy()
    order = np.lexsort((as_text(samples.index), -distance, -votes(fit, is_called), -outlying))
    return order[freedom[order] > NO_FREEDOM].tolist()


def _shuffled_calls(
    fit: FitState, contrast: Contrast, request: Request, n: int, runner: Runner
) -> tuple[np.ndarray, str]:
    """Count the calls of each shuffle, or say why there are none."""
    split = Split.of(fit.design, contrast.vector, request.reduced(fit))
    obstacle = split.obstacle()
    if not n or request.test == "permutation":
        obstacle = "the permutation test allows for them" if n else "none was asked for"
    orders = [] if obstacle else Shuffles.of(split, fit.experiment.labels.columns).of_labels(n)
    found = (padj for padj in shuffled(fit, contrast, request, split, orders, runner) if padj is not None)
    calls = np.array([np.count_nonzero(padj < request.alpha) for padj in found], np.int64)
    return calls, "" if len(calls) else obstacle or "no other arrangement can be analysed"
