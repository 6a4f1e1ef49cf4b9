from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import nbfast
from nbfast import InputError

LISTS = pd.read_csv(Path(nbfast.__file__).parent / "cells" / "cycle_genes.tsv", sep="\t")
S, G2M = (LISTS["symbol"][LISTS["phase"] == phase].tolist() for phase in ("S", "G2M"))
PHASES = np.repeat(["S", "G2M", "neither"], [15, 15, 70])


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(1)
    names = S + G2M + [f"G{k}" for k in range(2000)]
    mean = np.outer(rng.lognormal(0, 1, len(names)), rng.lognormal(0, 0.3, len(PHASES)))
    mean[np.ix_(np.isin(names, S), PHASES == "S")] *= 4
    mean[np.ix_(np.isin(names, G2M), PHASES == "G2M")] *= 4
    return pd.DataFrame(rng.poisson(mean), names).rename(columns=str)


def by_drawing(counts, n_sets):
    """The authors' procedure, which draws the background sets at random."""
    rng, counts = np.random.default_rng(0), counts[(counts > 0).sum(axis=1) >= 5]
    mean, logs = counts.mean(axis=1), np.log10(counts.to_numpy() + 1)
    bins = np.searchsorted(np.unique(np.quantile(np.log10(mean), np.linspace(0, 1, 50))), np.log10(mean))
    lists = [mean[mean.index.isin(names)].sort_index() for names in (S, G2M)]
    for found in lists:
        is_kept = counts.index.isin(found.nlargest(min(40, *map(len, lists))).index)
        sums = np.zeros((n_sets, counts.shape[1]))
        for place, n in zip(*np.unique(bins[is_kept], return_counts=True), strict=True):
            pool = np.flatnonzero((bins == place) & ~is_kept)
            sums += logs[rng.permuted(np.tile(pool, (n_sets, 1)), axis=1)[:, :n]].sum(axis=1)
        yield (logs[is_kept].sum(axis=0) - sums.mean(axis=0)) / sums.std(axis=0, ddof=1)


def test_is_the_limit_of_drawing_many_sets(counts):
    scores, n_sets = nbfast.cell_cycle(counts), 20_000
    for name, drawn in zip(("s_score", "g2m_score"), by_drawing(counts, n_sets), strict=True):
        errors = (scores[name] - drawn) / np.sqrt((1 + drawn**2 / 2) / n_sets)
        assert errors.abs().max() < 4
    np.testing.assert_array_equal(scores["score"], scores["s_score"] - scores["g2m_score"])


def test_finds_the_planted_phases(counts):
    np.testing.assert_array_equal(nbfast.cell_cycle(counts)["phase"], PHASES)


@pytest.mark.parametrize(
    "spell",
    [
        str.capitalize,
        lambda name: f"MOUSE_8:75109528-75128439:{name.capitalize()}",
        lambda name: {"MLF1IP": "CENPU", "FAM64A": "PIMREG", "HN1": "JPT1"}.get(name, name),
    ],
)
def test_mouse_and_newer_symbols(counts, spell):
    pd.testing.assert_frame_equal(nbfast.cell_cycle(counts.rename(index=spell)), nbfast.cell_cycle(counts))


def test_symbols_in_var_own_lists_and_any_order(counts):
    expected, ids = nbfast.cell_cycle(counts), [f"id{k}" for k in range(len(counts))]
    adata = anndata.AnnData(counts.to_numpy().T, var=pd.DataFrame({"gene_name": counts.index}, ids))
    pd.testing.assert_frame_equal(nbfast.cell_cycle(adata), expected, check_index_type=False)
    pd.testing.assert_frame_equal(nbfast.cell_cycle(counts.iloc[::-1, ::-1])[::-1], expected, atol=1e-10)
    swapped = nbfast.cell_cycle(counts, s_genes=G2M, g2m_genes=iter(S))
    np.testing.assert_array_equal(swapped["score"], -expected["score"])


def test_an_empty_cell_scores_0(counts):
    assert nbfast.cell_cycle(counts.assign(empty=0)).loc["empty", "score"] == 0


def mixture(human, mouse, prefixes):
    """Each cell has a few stray counts of the other species."""
    parts = (
        table.add_prefix(name, axis=0).add_prefix(name)
        for table, name in zip((human, mouse), prefixes, strict=True)
    )
    both = pd.concat(parts)
    return both.where(both.notna(), np.random.default_rng(0).poisson(0.02, both.shape))


@pytest.mark.parametrize("prefixes", [("HUMAN_", "MOUSE_"), ("hg19_", "mm10_"), ("GRCh38_", "mm10___")])
def test_two_species_are_scored_apart(counts, prefixes):
    mouse = counts.iloc[:, 10:60].rename(index=str.capitalize) * 2
    expected = pd.concat([nbfast.cell_cycle(counts), nbfast.cell_cycle(mouse)])
    found = nbfast.cell_cycle(mixture(counts, mouse, prefixes))
    pd.testing.assert_frame_equal(found.set_axis(expected.index), expected)


def test_a_species_of_too_few_cells_scores_0_and_the_other_stands(counts, caplog):
    found = nbfast.cell_cycle(mixture(counts, counts.iloc[:, :2], ("HUMAN_", "MOUSE_")))["score"]
    np.testing.assert_allclose(found, [*nbfast.cell_cycle(counts)["score"], 0, 0])
    assert "mouse cell-cycle genes are seen, so 2 cells get 0" in caplog.text
    with pytest.raises(InputError, match="No S or no G2/M gene"):
        nbfast.cell_cycle(mixture(counts.drop(S), counts.iloc[:, :20], ("HUMAN_", "MOUSE_")))


@pytest.mark.parametrize("heading", ["hgnc_symbol", "Gene name"])
def test_symbols_in_a_table_or_a_file(counts, heading, tmp_path):
    table = counts.set_axis([f"id{k}" for k in range(len(counts))]).rename(columns="c{}".format)
    table.assign(**{heading: counts.index}).to_csv(tmp_path / "counts.csv", index_label="gene_id")
    var = pd.DataFrame({heading: counts.index}, table.index)
    turned = nbfast.read_counts(tmp_path / "counts.csv")
    turned.sort_index(ascending=False, inplace=True)
    for source in (tmp_path / "counts.csv", turned, anndata.AnnData(counts.to_numpy().T, var=var)):
        np.testing.assert_allclose(nbfast.cell_cycle(source)["score"], nbfast.cell_cycle(counts)["score"])


def test_refuses(counts):
    with pytest.raises(InputError, match="No S or no G2/M gene"):
        nbfast.cell_cycle(counts.drop(S))
    with pytest.raises(InputError, match="No other genes"):
        nbfast.cell_cycle(counts.loc[[S[0], G2M[0]]])
