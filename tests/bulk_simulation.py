"""Small seeded bulk experiments."""

import numpy as np
import pandas as pd

MARKER = "g0"
B_VS_A = ("group", "B", "A")


def simulate(groups="AB", per_group=6, n_genes=60, seed=0, dispersion=lambda mean: 0.05 + 2 / mean):
    """Return counts and their sample sheet. `MARKER` is 8 times higher in the second group."""
    rng = np.random.default_rng(seed)
    group = np.repeat(list(groups), per_group)
    ids = pd.Index([f"s{i}" for i in range(len(group))])
    level = np.exp(rng.uniform(2, 7, (n_genes, 1)))
    level[0] = 300
    mean = level * rng.uniform(0.7, 1.4, len(group))
    mean[0, per_group : 2 * per_group] *= 8
    size = 1 / dispersion(level)
    counts = pd.DataFrame(rng.poisson(rng.gamma(size, mean / size)), [f"g{i}" for i in range(n_genes)], ids)
    return counts, pd.DataFrame({"group": group, "batch": np.resize(["x", "y"], len(group))}, ids)


def assert_identical(left, right):
    pd.testing.assert_frame_equal(left, right, check_exact=True)
    assert left.attrs == right.attrs


def answers(fit, contrast=None):
    """Everything that a fit can be asked for, as tables by name."""
    shrinkages = [None] if fit.beta_prior else [None, "normal", "apeglm", "ashr"]
    return {
        **{f"results_{shrink}": fit.results(contrast, shrink=shrink) for shrink in shrinkages},
        "size_factors": pd.DataFrame(fit.size_factors),
        "coefficients": fit.coefficients,
        "dispersions": fit.dispersions,
        "replaced": fit.replaced,
        "samples": fit.samples,
        "normalized": fit.normalized_counts(),
        "fpm": fit.fpm(),
        "vst": fit.vst(),
        "vst_design": fit.vst(blind=False),
        "rlog": fit.rlog(),
        "rlog_design": fit.rlog(blind=False),
    }


def assert_same_answers(left, right):
    assert left.keys() == right.keys()
    for name in left:
        assert_identical(left[name], right[name])


def cohort(n_samples=24, n_genes=1500, seed=0, tested="group", changed=0.1, wild=0.04, one_way=False):
    """Return counts, their sheet, and which genes change. A share `wild` of the counts is 6 times too large.

    `batch` and `age` go with `group`.
    """
    rng, place = np.random.default_rng(seed), np.arange(n_samples)
    sheet = pd.DataFrame(
        {
            "group": np.resize(["A", "B"], n_samples),
            "batch": np.where((place % 2 == 0) ^ (place % 8 < 2), "x", "y"),
            "age": place % 2 + rng.normal(size=n_samples),
            "dose": rng.normal(0, 0.6, n_samples),
            "arm": np.resize(list("uvw"), n_samples),
            "pair": [f"p{i // 2}" for i in place],
        },
        [f"s{i}" for i in place],
    )
    is_changed = np.arange(n_genes) < changed * n_genes
    direction = is_changed * (1 if one_way else rng.choice([-1, 1], n_genes))
    x = sheet["dose"] if tested == "dose" else sheet[tested].isin(["B", "w"])
    mean = (
        rng.lognormal(4, 1.2, (n_genes, 1)) * 2.0 ** np.outer(direction, x) * rng.uniform(0.7, 1.4, n_samples)
    )
    mean *= np.where(rng.random(mean.shape) < wild, 6, 1)
    counts = rng.poisson(rng.gamma(12, mean / 12))
    return pd.DataFrame(counts, [f"g{i}" for i in range(n_genes)], sheet.index), sheet, is_changed


def disturbed(counts, variable, seed=0):
    """Thin a third of the genes along a nuisance."""
    rng = np.random.default_rng(seed + 1000)
    x = variable.to_numpy() / 2 if variable.dtype.kind == "f" else rng.permutation(variable.nunique())
    x = x if variable.dtype.kind == "f" else x[pd.factorize(variable)[0]] % 2
    logs = np.outer(rng.normal(size=len(counts)) * (rng.random(len(counts)) < 1 / 3), x)
    return pd.DataFrame(rng.binomial(counts, np.exp(logs - logs.max(axis=1, keepdims=True))), *counts.axes)
