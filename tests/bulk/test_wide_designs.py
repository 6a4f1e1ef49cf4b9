"""Designs with many numeric columns take short cuts. They must end where the sparse, exact route does."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import nbfast
from nbfast.fitting import layout
from nbfast.fitting.strata import Strata

N_SAMPLES, N_COVARIATES = 151, 14
DESIGN = "~ " + " + ".join(f"x{k}" for k in range(N_COVARIATES)) + " + batch + group"


def cohort(kind, n_genes=400):
    random = np.random.default_rng(0)
    x = random.normal(size=(N_COVARIATES, N_SAMPLES))
    batch, group = random.integers(4, size=N_SAMPLES), np.arange(N_SAMPLES) % 2
    logs = random.normal(3, 2.5, (n_genes, 1)) + random.normal(0, 0.15, (n_genes, N_COVARIATES)) @ x
    logs += random.normal(0, 0.7, (n_genes, 4))[:, batch] + random.normal(0, 0.2, (n_genes, 1)) * group
    size = 1 / ((0.05 + 1 / np.exp(logs.mean(axis=1))) * random.lognormal(0, 0.6, n_genes))[:, None]
    counts = random.negative_binomial(size, size / (size + np.exp(logs)))
    if kind == "collinear":
        x[1] = x[0] + 1e-3 * x[1]
    samples = pd.DataFrame((x + 8 * np.arange(N_COVARIATES)[:, None] % 5).T).add_prefix("x")
    samples = samples.assign(batch=np.take(list("pqrs"), batch), group=np.take(list("ab"), group))
    return counts, samples, {"weights": random.uniform(size=counts.shape)} if kind == "weighted" else {}


@pytest.mark.parametrize("kind", ["plain", "collinear", "weighted"])
def test_short_cuts_change_next_to_nothing(kind, monkeypatch):
    counts, samples, options = cohort(kind)
    fit = nbfast.deseq(counts, samples, DESIGN, **options)
    assert fit.state.strata.layout.is_wide
    assert (fit.state.strata.layout.dense.paired_rows is None) == (kind == "collinear")
    monkeypatch.setattr(layout, "DENSE_GAIN", 1e-3)
    exact = nbfast.deseq(counts, samples, DESIGN, **options)
    assert exact.state.strata.layout.dense is None
    ours, theirs = (each.results().assign(dispersion=each.dispersions["final"]) for each in (fit, exact))
    assert (ours["log2FoldChange"] - theirs["log2FoldChange"]).abs().quantile(0.99) < 1e-3
    for name in ("lfcSE", "dispersion"):
        assert (ours[name] / theirs[name] - 1).abs().quantile(0.99) < 2e-3
    assert (ours["padj"] < 0.1).equals(theirs["padj"] < 0.1)


def test_bits_do_not_depend_on_threads():
    counts, samples, _ = cohort("plain", 101)
    one, other = (
        nbfast.deseq(counts, samples, DESIGN, threads=1).results(),
        nbfast.deseq(counts, samples, DESIGN, threads=2).results(),
    )
    pd.testing.assert_frame_equal(one, other, check_exact=True)


def test_memory_grows_as_samples_times_covariates():
    matrix = np.insert(np.random.default_rng(0).normal(size=(30_000, 120)), 0, 1, axis=1)
    tracemalloc.start()
    Strata.of(matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * matrix.nbytes
