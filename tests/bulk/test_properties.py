"""What must hold for every experiment."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from bulk_simulation import B_VS_A, answers, assert_same_answers, simulate
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

import nbfast

quick = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
few, many = settings(quick, max_examples=10), settings(quick, max_examples=60)

LARGEST = 2**31 - 1
seeds = st.integers(0, 2**32 - 1)
designs = st.sampled_from(["~ group", "~ batch + group", "~ age + group"])


@st.composite
def experiments(draw):
    """Ordinary counts, with an empty gene, an outlier, a patchy gene and some low ones."""
    seed, groups = draw(seeds), draw(st.sampled_from(["AB", "ABC"]))
    counts, samples = simulate(groups, draw(st.sampled_from([3, 4, 7])), 200, seed)
    rng = np.random.default_rng(seed)
    counts.iloc[1], counts.iloc[2, 0] = 0, 50_000
    counts.iloc[3] = 0
    counts.iloc[3, :2] = 200, 700
    counts.iloc[4:24] = rng.poisson(0.7, (20, len(samples)))
    return counts, samples.assign(age=rng.uniform(20, 70, len(samples)))


@st.composite
def options(draw, shape):
    rng = np.random.default_rng(draw(seeds))
    choices = [
        {},
        {"reduced": "~ 1"},
        {"beta_prior": True},
        {"fit_type": "local"},
        {"fit_type": "mean"},
        {"size_factors": "poscounts"},
        {"min_replicates_for_replace": 3},
        {"lengths": rng.uniform(200, 3000, shape)},
        {"weights": rng.choice([0, 1e-3, 0.5, 1, 30], shape, p=[0.05, 0.05, 0.4, 0.45, 0.05])},
    ]
    return draw(st.sampled_from(choices)) | draw(st.sampled_from(choices[:1] + choices[3:]))


def assert_close(left, right, tolerance):
    np.testing.assert_allclose(np.asarray(left, float), np.asarray(right, float), tolerance, tolerance)


@few
@given(experiments(), designs, seeds)
def test_the_order_of_genes_and_samples_does_not_matter(experiment, design, seed):
    counts, samples = experiment
    shuffled = counts.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    expected, found = (answers(nbfast.deseq(y, samples, design), B_VS_A) for y in (counts, shuffled))
    for name in "results_None", "results_normal", "results_apeglm", "results_ashr":
        for column in "baseMean", "log2FoldChange", "lfcSE", "stat", "pvalue":
            assert_close(found[name][column][counts.index], expected[name][column], 1e-6)
    for name in "vst", "rlog":
        assert_close(found[name].loc[counts.index, counts.columns], expected[name], 1e-6)


@few
@given(experiments(), designs)
def test_the_reference_level_does_not_matter(experiment, design):
    usual, other = (nbfast.deseq(*experiment, design, reference={"group": level}) for level in "AB")
    assert_close(usual.results(B_VS_A)["stat"], other.results(B_VS_A)["stat"], 1e-4)


@few
@given(experiments(), st.sampled_from([1e-9, 1e-3, 0.1, 365, 1e9]), st.sampled_from([0, 2000, 1e6]))
def test_the_units_and_origin_of_a_covariate_do_not_matter(experiment, unit, origin):
    counts, samples = experiment
    years, other = (
        nbfast.deseq(counts, sheet, "~ age + group")
        for sheet in (samples, samples.assign(age=(samples["age"] + origin) * unit))
    )
    # A covariate can separate a rare gene's zeros from its counts. Then the ridge decides, as in DESeq2.
    common = (counts > 0).mean(axis=1) > 0.9
    for contrast, scale in ("age", unit), (B_VS_A, 1):
        expected, found = (fit.results(contrast)[common] for fit in (years, other))
        assert_close(found["stat"], expected["stat"], 2e-3)
        assert_close(found["log2FoldChange"] * scale, expected["log2FoldChange"], 1e-3)


@few
@given(experiments(), designs, st.data())
def test_storage_threads_and_blocks_do_not_change_a_bit(experiment, design, data):
    counts, samples = experiment
    chosen = data.draw(options(counts.shape))
    expected = answers(nbfast.deseq(counts.to_numpy(), samples, design, threads=1, **chosen))
    stored = data.draw(st.sampled_from([np.asfortranarray, sparse.csr_array, sparse.csc_array]))(counts)
    with (
        patch("nbfast.fitting.block.COUNTS_PER_BLOCK", data.draw(st.sampled_from([1, 700, 10**6]))),
        patch("nbfast.bulk.normalization.VALUES_PER_PIECE", 100),
        patch("nbfast.bulk.experiment.VALUES_PER_PIECE", 500),
    ):
        fit = nbfast.deseq(stored, samples, design, threads=data.draw(st.integers(1, 3)), **chosen)
        assert_same_answers(answers(fit), expected)


@few
@given(experiments(), designs, st.data())
def test_saving_does_not_change_a_bit(tmp_path_factory, experiment, design, data):
    counts, samples = experiment
    stored = data.draw(st.sampled_from([counts, sparse.csr_array(counts)]))
    fit = nbfast.deseq(stored, samples, design, **data.draw(options(counts.shape)))
    path = tmp_path_factory.mktemp("saved") / "fit.h5ad"
    fit.save(path)
    loaded = nbfast.load(path)
    assert_same_answers(answers(loaded, B_VS_A), answers(fit, B_VS_A))
    assert repr(loaded) == repr(fit)


@st.composite
def extreme_experiments(draw):
    n_samples, n_genes = draw(st.sampled_from([3, 4, 5, 6, 9, 14, 16])), draw(st.sampled_from([1, 2, 5, 30]))
    rng, shape = np.random.default_rng(draw(seeds)), (n_genes, n_samples)
    kinds = [
        rng.integers(0, 3, shape),
        rng.poisson(50, shape),
        rng.negative_binomial(2, 0.01, shape),
        rng.integers(LARGEST - 5, LARGEST, shape, endpoint=True),
        np.exp(rng.uniform(-3, np.log(LARGEST), shape)).astype(int),
        rng.integers(1, 10 ** rng.integers(1, 10), shape) * (rng.random(shape) < 0.2),
        np.repeat(rng.integers(0, 1000, (n_genes, 1)), n_samples, axis=1),
        draw(arrays(np.int64, shape, elements=st.integers(0, LARGEST))),
    ]
    used = draw(st.lists(st.integers(0, len(kinds) - 1), min_size=1, max_size=4))
    counts = np.choose(rng.choice(used, (n_genes, 1)), kinds)
    samples = pd.DataFrame(
        {
            "group": np.resize(["A", "B"], n_samples),
            "batch": np.resize(["x", "x", "y", "y"], n_samples),
            "age": rng.normal(size=n_samples) * draw(st.sampled_from([1, 1e-8, 0.03, 1e8])),
        }
    )
    design = draw(designs if n_samples > 3 else st.just("~ group"))
    chosen = draw(options(shape))
    if "lengths" not in chosen and (spread := draw(st.sampled_from([0, 0, 1e-9, 1, 6]))):
        level = draw(st.sampled_from([1, 1, 1e-7, 1e7]))
        chosen["size_factors"] = level * 10 ** rng.uniform(-spread, spread, n_samples)
    return counts, samples, design, chosen


NO_FIT = "Every count is 0|same count in all samples|There are no counts|weights leave no gene|is an outlier"
MISSING_UNDER = {
    "ok": [],
    "zero_in_both_groups": [],
    "not_converged": ["lfcSE", "svalue"],
    "low_count": ["padj"],
    "count_outlier": ["pvalue", "padj"],
    "replaced_to_zero": ["padj", "svalue"],
}


@many
@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(extreme_experiments())
def test_every_gene_ends_with_finite_numbers_or_a_status_that_says_why(experiment):
    counts, samples, design, chosen = experiment
    try:
        fit = nbfast.deseq(counts, samples, design, gene_axis=0, **chosen)
    except nbfast.InputError as error:
        assert pd.Series([str(error)]).str.contains(NO_FIT).all()
        reject()
    for name, table in answers(fit, B_VS_A).items():
        if name.startswith("results"):
            assert (table["status"] == "all_zero").tolist() == (~counts.any(axis=1)).tolist()
            assert table["pvalue"].dropna().between(0, 1).all()
            for status, missing in MISSING_UNDER.items():
                numbers = table[table["status"] == status].drop(columns=["status", *missing], errors="ignore")
                assert np.isfinite(numbers.to_numpy()).all(), (name, status)
        elif name.startswith(("vst", "rlog", "normalized", "fpm")):
            assert np.isfinite(table.to_numpy()).all(), name
    assert repr(fit)
