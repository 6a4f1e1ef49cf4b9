"""Every stage and option against DESeq2's stored output, which has 7 digits, or 11 where they are needed."""

import numpy as np
import pytest
from deseq_reference import every_case, stored
from numpy.testing import assert_allclose, assert_array_equal

TIGHT = {"rtol": 1e-5, "atol": 1e-6}


def each(wanted):
    cases = [(name, case) for name, case, fields in every_case() if wanted(fields)]
    return pytest.mark.parametrize(("name", "case"), cases)


def settled(name, case):
    """Mark the genes that R did not hand to its optimizer, which stops short or runs away."""
    cases = stored(name).cases
    return cases[case if "optimized" in cases[case] else "default"]["optimized"] != 1


@each(lambda fields: "gene_wise" in fields)
def test_each_stage(name, case):
    fit, r = stored(name).fit, stored(name).cases[case]
    dispersions, prior, genes = fit.dispersions, fit.dispersion_prior, settled(name, case)
    # Below 1e-7 an estimate has no effect on anything.
    assert_allclose(dispersions["gene_wise"], r["gene_wise"], rtol=1e-6, atol=1e-7)
    assert_allclose(dispersions["trend"], r["trend"], rtol=1e-6)
    assert_allclose([prior.variance, prior.spread], r["prior"], rtol=1e-6)
    assert_array_equal(dispersions["outlier"], r["outlier"] == 1)
    expected = r["coefficients"].reshape(-1, len(genes)).T.copy()
    expected[stored(name).cases["default"]["baseMean"] == 0] = 0
    expected[~stored(name).counts.any(axis=1)] = np.nan
    for place, coefficient in enumerate(fit.design.names):
        # R sets the fold change between two groups of zeros to 0 in its results, and not in its coefficients.
        for factor in fit.design.factors.values():
            for code, level in enumerate(factor.levels):
                if coefficient == f"{factor.name}_{level}_vs_{factor.levels[0]}":
                    is_zero = ~stored(name).counts.loc[:, np.isin(factor.codes, (0, code))].any(axis=1)
                    expected[is_zero & stored(name).counts.any(axis=1), place] = 0
    assert_allclose(fit.coefficients[genes], expected[genes], **TIGHT)


@each(lambda fields: "replaced" in fields)
def test_replaced_counts(name, case):
    data = stored(name)
    expected = data.counts.to_numpy().flatten()
    expected[data.cases[case]["replaced"].astype(int)] = data.cases[case]["replacement"]
    found = data.counts.copy()
    for gene, sample, value in data.fit.replaced.itertuples(index=False):
        found.loc[gene, sample] = value
    assert_array_equal(found.to_numpy().ravel(), expected)


@each(lambda fields: "padj" in fields)
def test_results(name, case):
    r, (fit, table) = stored(name).cases[case], stored(name).table(case)
    genes = settled(name, case)
    if "final" in r:
        factors = fit.size_factors.to_numpy()
        assert_allclose(
            factors if factors.ndim == 1 else factors[:5].T.ravel(), r["size_factors"], rtol=1e-10
        )
        assert_allclose(table["baseMean"], r["baseMean"], rtol=1e-10)
        assert_allclose(fit.dispersions["final"], r["final"], rtol=1e-5)
    for column in "log2FoldChange", "lfcSE", "stat", "pvalue":
        assert_allclose(table[column][genes], r[column][genes], **TIGHT, err_msg=column)
    for gene in np.flatnonzero(~genes):
        with_counts = fit.design.matrix[stored(name).counts.iloc[gene] > 0]
        if np.linalg.matrix_rank(with_counts) == len(fit.design.names) or table.attrs["test"] != "Wald":
            # There is a maximum, or a limit to the likelihood, and R's optimizer stops close to it.
            assert table["stat"].iloc[gene] == pytest.approx(r["stat"][gene], rel=0.02, abs=0.02)
        else:
            assert abs(table["log2FoldChange"].iloc[gene]) < np.log2(
                10 * stored(name).counts.iloc[gene].max() / fit.min_mu
            )
    assert_array_equal(table["padj"].isna(), np.isnan(r["padj"]))
    assert_array_equal(table["padj"] < table.attrs["alpha"], r["padj"] < table.attrs["alpha"])
    if genes.all():
        assert_allclose(table["padj"], r["padj"], **TIGHT)


@each(lambda fields: "max_cooks" in fields)
def test_cooks_distances(name, case):
    (fit, _), r, genes = stored(name).table(case), stored(name).cases[case], settled(name, case)
    found, expected = fit.state.every_gene(fit.state.estimates.max_cooks), r["max_cooks"].copy()
    if fit.design.is_two_groups:
        # A distance that cannot flag its gene is not kept.
        has_p = ~np.isnan(stored(name).cases[case if "pvalue" in r else "default"]["pvalue"])
        expected[np.isnan(found) & has_p] = np.nan
    assert_allclose(found[genes], expected[genes], **TIGHT)
    assert_allclose(found[~genes], expected[~genes], rtol=0.02)


@each(lambda fields: "values" in fields)
def test_transformed_and_scaled_counts(name, case):
    data = stored(name)
    found, r = data.values(case).reshape(2, -1), data.cases[case]["values"].reshape(2, -1)
    genes = np.ones(len(data.counts), bool)
    if case == "rlog_of_fit":
        # R gives 0 throughout to a gene that has only outliers.
        genes = (data.cases["default"]["baseMean"] > 0) | ~data.counts.any(axis=1).to_numpy()
    elif case.startswith("rlog_weights"):
        genes = data.weights.all(axis=1)
        assert_allclose(found[:, ~genes], r[:, ~genes], atol=3e-3)  # from R's optimizer
        genes &= data.cases[case]["wanders"] == 0
    assert_allclose(found[:, genes], r[:, genes], rtol=1e-10, atol=0 if case.startswith("scaled") else 1e-7)
