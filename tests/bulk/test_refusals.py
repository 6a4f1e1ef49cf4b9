"""Bad arguments get an InputError that names the culprit."""

import numpy as np
import pandas as pd
import pytest
from bulk_simulation import B_VS_A, simulate

import nbfast
from nbfast import InputError

COUNTS, SAMPLES = simulate()
ONES = pd.DataFrame(1.0, COUNTS.index, COUNTS.columns)


def changed(table, value):
    table = table.astype(float)
    table.loc["g3", "s2"] = value
    return table


def fitted(**options):
    return nbfast.deseq(**{"counts": COUNTS, "samples": SAMPLES, "design": "~ batch + group", **options})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"design": None}, "needs a design"),
        ({"design": "~ dose"}, "'dose'"),
        ({"samples": None}, "batch"),
        ({"reference": {"group": "Z"}}, "'Z'"),
        ({"fit_type": "loess"}, "fit_type is 'loess'"),
        ({"beta_prior": True, "reduced": "~ batch"}, "cannot use beta_prior"),
        ({"beta_prior": True, "design": "~ batch * group"}, "without interactions"),
        ({"beta_prior": True, "design": "~ 0 + group"}, "an intercept"),
        ({"beta_prior": "no"}, "beta_prior is 'no'"),
        ({"design": "~ group", "reduced": "~ batch"}, "batch"),
        ({"reduced": "~ group + batch"}, "reduced"),
        ({"min_replicates_for_replace": 2}, "3 or more"),
        ({"min_replicates_for_replace": "7"}, "3 or more"),
        ({"threads": 0}, "threads"),
        ({"layer": "counts"}, "only an AnnData"),
        ({"counts": changed(COUNTS, -1)}, "'g3' in sample 's2' is negative"),
        ({"counts": changed(COUNTS, np.nan)}, "'g3' in sample 's2' is missing"),
        ({"counts": changed(COUNTS, 0.5)}, "'g3' in sample 's2' is not a whole"),
        ({"counts": changed(COUNTS, 2**54)}, "above the limit"),
        ({"counts": COUNTS * 0}, "Every count is 0"),
        ({"counts": ONES}, "same count in all samples"),
        ({"counts": COUNTS[:0]}, "0 genes"),
        ({"counts": COUNTS.to_numpy()[:12]}, "gene_axis"),
        ({"counts": np.ones((1, 1_000_001), np.int8), "samples": None, "gene_axis": 0}, "pseudobulk"),
        ({"size_factors": "median"}, "size_factors is 'median'"),
        ({"min_mu": 0}, "min_mu is 0"),
        ({"size_factors": [1, 2]}, "2 values for 12 samples"),
        ({"size_factors": ["a"] * 12}, "only numbers"),
        ({"size_factors": [[1], [1, 2]]}, "only numbers"),
        ({"size_factors": np.arange(12)}, "has 0 for sample 's0'"),
        ({"size_factors": ONES.iloc[0, 1:]}, "'s0'"),
        ({"size_factors": changed(ONES, np.inf)}, "inf for sample 's2' and gene 'g3'"),
        ({"size_factors": np.ones((59, 12))}, r"shape \(59, 12\), and the counts \(60, 12\)"),
        ({"size_factors": ONES.drop("g9")}, "no single entry for 1 gene.*'g9'"),
        ({"size_factors": np.ones(12), "control_genes": ["g1"]}, "Leave out control_genes"),
        ({"size_factors": np.ones(12), "lengths": ONES}, "lengths=False"),
        ({"control_genes": ["nope"]}, "'nope'"),
        ({"control_genes": [True, False]}, "mask of 2"),
        ({"control_genes": []}, "control genes have no counts"),
        ({"counts": changed(COUNTS, 0), "control_genes": ["g3"]}, "in the reference genes in 1 sample: 's2'"),
        ({"lengths": changed(ONES, 0)}, "lengths has 0 for sample 's2' and gene 'g3'"),
        ({"lengths": ONES["s0"]}, "lengths has shape"),
        ({"weights": changed(ONES, -1)}, "weights has -1"),
        ({"weights": changed(ONES, np.nan)}, "weights has nan"),
        ({"weights": np.repeat([1, 0], 6)}, "no gene enough samples"),
    ],
)
def test_deseq(options, message):
    with pytest.raises(InputError, match=message):
        fitted(**options)


def test_deseq_when_replacement_empties_every_gene():
    counts = 5000 * np.eye(2, 14, dtype=int)
    with pytest.raises(InputError, match="min_replicates_for_replace=None"):
        nbfast.deseq(counts, {"group": list("AB" * 7)}, "~ group", size_factors=np.ones(14))


@pytest.mark.parametrize(
    ("fit_options", "options", "message"),
    [
        ({}, {"contrast": ("group", "B", "Z")}, "'Z'"),
        ({}, {"contrast": "nope"}, "no coefficient 'nope'"),
        ({}, {"contrast": [0, 1]}, "2 weights"),
        ({}, {"alpha": 1}, "alpha is 1"),
        ({}, {"lfc_threshold": -1}, "lfc_threshold is -1"),
        ({}, {"alternative": "two-sided"}, "alternative is"),
        ({}, {"alternative": "lessAbs"}, "Say how small"),
        ({}, {"alternative": "greaterAbsUPSHOT", "use_t": True}, "no form for use_t"),
        ({}, {"cooks_cutoff": -1}, "cooks_cutoff is -1"),
        ({}, {"cooks_cutoff": "off"}, "cooks_cutoff is 'off'"),
        ({}, {"independent_filtering": "False"}, "independent_filtering is 'False'"),
        ({}, {"use_t": "no"}, "use_t is 'no'"),
        ({}, {"shrink": True}, "shrink is True"),
        ({}, {"test": "score"}, "test is 'score'"),
        ({}, {"test": "lrt"}, "needs a design to test against"),
        ({}, {"contrast": "Intercept", "shrink": "apeglm"}, "intercept is not a fold change"),
        ({"design": "~ batch * group"}, {"shrink": "normal"}, "without interactions"),
        ({"design": "~ 0 + group"}, {"contrast": B_VS_A, "shrink": "normal"}, "an intercept"),
        ({"beta_prior": True}, {"shrink": "ashr"}, "without beta_prior"),
        ({"beta_prior": True}, {"alternative": "lessAbs", "lfc_threshold": 1}, "without beta_prior"),
        ({"reduced": "~ batch"}, {"lfc_threshold": 1}, "test='wald'"),
        ({"reduced": "~ batch"}, {"use_t": True}, "test='wald'"),
    ],
)
def test_results(fit_options, options, message):
    fit = fitted(**fit_options)
    with pytest.raises(InputError, match=message):
        fit.results(**options)


@pytest.mark.parametrize("transform", [nbfast.vst, nbfast.rlog])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fit_type": "loess"}, "fit_type is 'loess'"),
        ({"blind": False}, "needs the samples and a design"),
        ({"blind": "no"}, "blind is 'no'"),
        ({"counts": COUNTS[["s0"]]}, "only one"),
        ({"counts": ONES}, "same count in all samples"),
        ({"samples": SAMPLES.assign(id=SAMPLES.index), "design": "~ id", "blind": False}, "'id'"),
    ],
)
def test_transformations(transform, options, message):
    with pytest.raises(InputError, match=message):
        transform(**{"counts": COUNTS, **options})


@pytest.mark.parametrize("transform", ["vst", "rlog"])
@pytest.mark.parametrize(
    ("fit_options", "options", "message"),
    [
        ({}, {"size_factors": np.ones(12)}, "is for new counts"),
        ({}, {"blind": "no"}, "blind is 'no'"),
        ({}, {"counts": COUNTS.drop("g9")}, "'g9'"),
        ({}, {"counts": COUNTS.assign(s1=0)}, "'s1'"),
        ({"lengths": ONES}, {"counts": COUNTS}, "new samples need them too"),
    ],
)
def test_transformations_of_new_samples(transform, fit_options, options, message):
    fit = fitted(**fit_options)
    with pytest.raises(InputError, match=message):
        getattr(fit, transform)(**options)


@pytest.mark.parametrize(
    ("lengths", "message"),
    [(None, "each gene's length"), ([1, 2], "2 values for 60 genes"), (changed(ONES, 0)["s2"], "'g3'")],
)
def test_fpkm(lengths, message):
    with pytest.raises(InputError, match=message):
        fitted().fpkm(lengths)
