"""A refit gives what `deseq` would, and a fit gives its means and Cook's distances."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
from bulk_simulation import simulate

import nbfast
from nbfast import InputError

COUNTS, SAMPLES = simulate("ABC", 7)
COUNTS.iloc[3, 0] = 100_000
SAMPLES = SAMPLES.assign(depth=np.linspace(1, 2, 21))
BY_COUNT = COUNTS * 0 + np.random.default_rng(0).uniform(0.5, 1, COUNTS.shape)
KEPT = SAMPLES.index.delete([1, 9])


def assert_same(fit, expected):
    pd.testing.assert_frame_equal(fit.results(), expected.results(), check_exact=True)
    pd.testing.assert_frame_equal(fit.samples, expected.samples)
    assert repr(fit) == repr(expected)


@pytest.mark.parametrize("samples", [list(KEPT[::-1]), SAMPLES.index.isin(KEPT), SAMPLES.loc[KEPT]])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"reduced": "~ 1", "fit_type": "mean", "min_replicates_for_replace": None},
        {"reference": {"group": "C"}, "beta_prior": True, "min_mu": 0.1},
        {"size_factors": "poscounts", "control_genes": COUNTS.index[:100]},
        {"size_factors": SAMPLES["depth"]},
        {"weights": BY_COUNT, "lengths": 1000 * BY_COUNT},
        {"design": "~ group + offset(log(depth))"},
    ],
)
def test_fewer_samples(options, samples):
    options = {"design": "~ group"} | options
    expected = nbfast.deseq(COUNTS[KEPT], SAMPLES.loc[KEPT], **options)
    assert_same(nbfast.deseq(COUNTS, SAMPLES, **options).refit(samples=samples), expected)


def test_another_design_after_loading_keeps_the_settings_and_the_reference(tmp_path):
    options = {"reference": {"group": "B"}, "min_replicates_for_replace": 3}
    nbfast.deseq(COUNTS, SAMPLES, "~ group", reduced="~ 1", **options).save(tmp_path / "fit.h5ad")
    fit = nbfast.load(tmp_path / "fit.h5ad")
    again = fit.refit("~ batch + group")
    assert_same(again, nbfast.deseq(COUNTS, SAMPLES, "~ batch + group", **options))
    assert again.state.experiment.data is fit.state.experiment.data


def test_the_next_level_stands_in_for_a_reference_that_is_dropped():
    fit = nbfast.deseq(COUNTS, SAMPLES, "~ group").refit(samples=SAMPLES["group"] != "A")
    assert fit.design.names == ("Intercept", "group_C_vs_B")


def test_sparse_counts_and_a_design_matrix():
    matrix, kept = np.column_stack([np.ones(21), SAMPLES["group"] == "B"]), np.arange(2, 21)
    fit, expected = (
        nbfast.deseq(scipy.sparse.csr_array(COUNTS.iloc[:, k]), None, matrix[k], gene_axis=0)
        for k in (slice(None), kept)
    )
    pd.testing.assert_frame_equal(fit.refit(samples=kept).results(), expected.results(), check_exact=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": ["s0", "nobody"]}, "not in the counts: 'nobody'"),
        ({"samples": np.zeros(21, bool)}, "keeps no sample"),
        ({"design": "~ group + offset(depth)"}, "cannot add or drop"),
        ({"design": "~ nothing"}, "not a column"),
        ({"reference": "A"}, "Map factors to levels"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        nbfast.deseq(COUNTS, SAMPLES, "~ group").refit(**options)


def test_fitted_means_follow_the_coefficients():
    fit = nbfast.deseq(COUNTS, SAMPLES, "~ batch + group")
    has_counts = (COUNTS > 0).all(axis=1)  # Others may have a coefficient that is reported as 0.
    expected = 2 ** (fit.coefficients @ fit.design.matrix.T) * fit.size_factors.to_numpy()
    np.testing.assert_allclose(fit.fitted_means()[has_counts], expected[has_counts], rtol=1e-9)


def test_cooks_distances_are_those_that_found_the_outliers():
    fit = nbfast.deseq(COUNTS, SAMPLES, "~ group")
    distances = fit.cooks_distances().stack()
    above = distances.index[distances > scipy.stats.f.ppf(0.99, 3, 18)]
    assert ("g3", "s0") in above
    assert list(above) == list(zip(fit.replaced["gene"], fit.replaced["sample"], strict=True))
