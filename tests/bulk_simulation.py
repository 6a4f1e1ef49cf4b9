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
