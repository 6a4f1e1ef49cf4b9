"""Count outliers: Cook's distances, and the counts that replace the worst."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nbfast._kernels import kernels
from nbfast.fitting.block import Block
from nbfast.fitting.coefficients import Coefficients
from nbfast.fitting.irls import Method
from nbfast.fitting.strata import Strata

# All of these are DESeq2's values.
MIN_REPLICATES = 3
CUTOFF_QUANTILE = 0.99
REPLACEMENT_TRIM = 0.2
MIN_LARGER_COUNTS = 3


def default_cutoff(n_coefficients: int, n_samples: int) -> float:
    """The Cook's distance above which a count is an outlier."""
    from scipy.special import fdtri

    return float(fdtri(n_coefficients, n_samples - n_coefficients, CUTOFF_QUANTILE))


@dataclass(frozen=True, eq=False)
class OutlierRules:
    """Which samples have enough replicates to be judged or replaced, and the cutoff for replacing."""

    judged: np.ndarray
    replaceable: np.ndarray
    cutoff: float
    spares_low_counts: bool

    @classmethod
    def of(
        cls, strata: Strata, min_for_replace: float, n_coefficients: int, two_groups: bool
    ) -> OutlierRules:
        replicates = strata.replicates
        replaceable = replicates >= min_for_replace
        cutoff = default_cutoff(n_coefficients, len(replicates)) if replaceable.any() else np.inf
        return cls(replicates >= MIN_REPLICATES, replaceable, cutoff, two_groups)


class Outliers(NamedTuple):
    """What Cook's distances say of each gene, and the replacements in order of gene."""

    largest: np.ndarray  # among the samples judged
    largest_kept: np.ndarray  # the same, with replaceable samples as 0
    marked: np.ndarray  # to be fitted again
    emptied: np.ndarray  # left with only zeros, or counts without weight
    n_replaced: np.ndarray
    sample: np.ndarray
    value: np.ndarray


def cooks_distances(
    block: Block,
    alpha: np.ndarray,
    fit: Coefficients,
    strata: Strata,
    method: Method,
    threads: int,
) -> np.ndarray:
    """Measure counts from the fitted means, as a table of samples by genes.

    As in DESeq2, a fallback fit keeps the abandoned leverages.
    """
    leverage_beta = fit.beta.copy()
    leverage_beta[fit.fell_back] = fit.abandoned
    distances = np.empty(block.counts.shape[::-1])
    block = block.with_relative_weights()
    kernels.cooks_distances(block, strata, method, fit.beta, leverage_beta, alpha, distances, threads)
    return distances


def find_outliers(
    block: Block,
    alpha: np.ndarray,
    fit: Coefficients,
    strata: Strata,
    method: Method,
    rules: OutlierRules | None,
    threads: int,
) -> Outliers:
    n_genes, nothing = len(block), np.empty(0, np.int32)
    emptied, n_replaced = np.zeros(n_genes, bool), np.zeros(n_genes, np.int32)
    if rules is None or not rules.judged.any():
        unknown = np.full(n_genes, np.nan)
        return Outliers(unknown, unknown, emptied, emptied, n_replaced, nothing, nothing)
    distances = cooks_distances(block, alpha, fit, strata, method, threads)
    largest_kept = _largest(distances, rules.judged & ~rules.replaceable)
    largest = np.maximum(largest_kept, _largest(distances, rules.replaceable))
    overall = np.fmax(largest, _largest(distances, ~rules.judged))
    marked = overall > rules.cutoff
    is_replaced = (rules.cutoff < distances[:, marked].T) & rules.replaceable
    replaced = np.where(is_replaced, _typical_counts(block[marked]), block.counts[marked])
    remaining = replaced if block.weights is None else replaced * block.weights[marked]
    n_replaced[marked], emptied[marked] = is_replaced.sum(axis=1), ~remaining.any(axis=1)
    # Once a gene is refitted with every sample replaceable, no gene is flagged at all.
    if rules.spares_low_counts and not (rules.replaceable.all() and (marked & ~emptied).any()):
        # In a design of two groups, a distant count with several above it does not flag its gene.
        farthest = block.counts[np.arange(n_genes), (distances == overall).argmax(axis=0)]
        spared = (block.counts > farthest[:, None]).sum(axis=1) >= MIN_LARGER_COUNTS
        largest[spared] = largest_kept[spared] = np.nan
    sample = np.nonzero(is_replaced)[1].astype(np.int32)
    return Outliers(largest, largest_kept, marked, emptied, n_replaced, sample, replaced[is_replaced])


def _largest(distances: np.ndarray, samples: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(distances if samples.all() else distances[samples], axis=0, initial=0)


def _typical_counts(block: Block) -> np.ndarray:
    n_samples = block.counts.shape[1]
    n_trimmed = int(n_samples * REPLACEMENT_TRIM)
    ranked = np.sort(block.counts / block.factors, axis=1)
    typical = ranked[:, n_trimmed : n_samples - n_trimmed].mean(axis=1, keepdims=True)
    return np.minimum(typical * block.factors, np.iinfo(block.counts.dtype).max).astype(block.counts.dtype)
