"""The whole analysis again, without one sample or with shuffled labels."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nbfast.bulk.fit_state import FitState
from nbfast.bulk.hypotheses import Request
from nbfast.bulk.refit import refitted
from nbfast.bulk.results import results_table
from nbfast.bulk.steps import fit_design
from nbfast.core.errors import InputError, noting
from nbfast.core.runner import Runner
from nbfast.design.contrast import Contrast
from nbfast.design.split import Split

Rerun = Callable[[Any, Runner], tuple[FitState, Contrast]]


def omitted(
    fit: FitState, contrast: Contrast, request: Request, samples: Sequence[int], runner: Runner
) -> Iterator[np.ndarray | None]:
    """Yield padj without each of some samples, or None if the rest cannot be analysed."""

    def rerun(sample: int, runner: Runner) -> tuple[FitState, Contrast]:
        kept = np.arange(len(fit.design.matrix)) != sample
        compared = None if contrast.compared is None else contrast.compared[kept]
        return refitted(fit, None, None, None, kept, runner), replace(contrast, compared=compared)

    return _padj("leaving samples out", rerun, samples, request, runner)


def shuffled(
    fit: FitState,
    contrast: Contrast,
    request: Request,
    split: Split,
    orders: list[np.ndarray],
    runner: Runner,
) -> Iterator[np.ndarray | None]:
    """Yield padj with the tested columns in each order. The design is recoded so that they come last."""
    last = np.arange(len(fit.design.names)) == len(fit.design.names) - 1
    reduced, settings = request.reduced(fit), fit.settings._replace(beta_prior=False)
    compared = contrast.compared if reduced is None else None
    recoded = replace(contrast, vector=last.astype(np.float64), compared=compared)

    def rerun(order: np.ndarray, runner: Runner) -> tuple[FitState, Contrast]:
        design = replace(fit.design, matrix=np.hstack([split.null, split.tested[order]]))
        return fit_design(fit.experiment, design, reduced, settings, runner), recoded

    return _padj("shuffling", rerun, orders, request, runner)


def _padj(
    label: str, rerun: Rerun, cases: Sequence[Any], request: Request, runner: Runner
) -> Iterator[np.ndarray | None]:
    def analyse(case: Any, threads: int) -> np.ndarray | None:
        with noting(None):
            try:
                fit, contrast = rerun(case, Runner(threads))
                return results_table(fit, contrast, request, Runner(threads))["padj"].to_numpy()
            except InputError:
                return None

    return runner.map(label, analyse, cases, len(cases))


def votes(fit: FitState, is_called: np.ndarray) -> np.ndarray:
    """For each sample, count the called genes in which it has the largest Pearson residual."""
    genes, counted = np.flatnonzero(is_called[fit.rows]), np.zeros(len(fit.design.matrix), np.intp)
    for piece in fit.replaced.pieces(len(genes)):
        block, alpha = fit.replaced.block(fit.rows[genes[piece]]), fit.estimates.alpha[genes[piece], None]
        mu = np.exp(fit.estimates.beta[genes[piece]] @ fit.basis.matrix.T) * block.factors
        mu = np.maximum(mu, block.min_mu)
        worst = (np.square(block.counts - mu) / (mu + alpha * mu * mu)).argmax(axis=1)
        counted += np.bincount(worst, minlength=len(counted))
    return counted
