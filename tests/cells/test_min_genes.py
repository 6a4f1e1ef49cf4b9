"""The limit on genes that comes from each run's data."""

import numpy as np
import pandas as pd
import pytest

import nbfast


def barcodes(n, typical, spread=0.22):
    return np.rint(np.random.default_rng(n).lognormal(np.log(typical), spread, n))


def judged(*groups, **options):
    genes = np.concatenate(groups)
    qc = nbfast.cell_qc(metrics=pd.DataFrame({"genes": genes}), **options)
    return qc, qc["keep"].groupby(np.repeat(range(len(groups)), list(map(len, groups)))).mean().tolist()


def crowd(n):
    """Barcodes that are errors of sequencing."""
    return np.random.default_rng(0).geometric(0.5, n) - 1


@pytest.mark.parametrize(
    "groups",
    [
        [(160, 380), (2900, 550), (700, 1300)],
        [(160, 380), (700, 1300)],
        [(160, 65), (2900, 100), (700, 260)],
        [(1000, 350), (1000, 2200)],
        [(3000, 550), (500, 1500), (60, 8000)],
        [(300, 90), (3, 900)],
        [(1000, 8)],
    ],
)
def test_every_cell_type_stays(groups):
    assert min(judged(*(barcodes(*group) for group in groups))[1]) > 0.9


@pytest.mark.parametrize(
    ("cells", "others"),
    [
        ((2000, 800), [barcodes(100, 100)]),
        ((2000, 800), [barcodes(2000, 100)]),
        ((1000, 4500), [barcodes(1000, 300)]),
        ((4000, 1200), [barcodes(80_000, 30), crowd(200_000)]),
        ((100, 1200), [barcodes(80_000, 90), crowd(200_000)]),
        ((2000, 150), [barcodes(80_000, 4), crowd(200_000)]),
        ((2000, 1100), [barcodes(40_000, 250, 0.2)]),
        ((2000, 2500), [barcodes(40_000, 380, 0.15), crowd(100_000)]),
    ],
)
def test_debris_and_empty_droplets_go(cells, others):
    kept = judged(barcodes(*cells), *others)[1]
    assert kept[0] > 0.97 and max(kept[1:]) < 0.002


def test_a_raw_matrix_without_a_valley(caplog):
    genes = np.floor(np.linspace(1e-4, 1, 200_000) ** -0.85)
    assert judged(genes[genes >= 700], genes[(genes >= 100) & (genes < 700)], genes[genes < 100])[1][::2] == [
        1,
        0,
    ]
    assert "taken for empty droplets" in caplog.text


def test_each_run_has_its_own_limit_which_is_at_most_the_papers(caplog):
    groups = np.full(50, 150), np.full(50, 900), np.repeat([699, 700, 5000], [1, 1, 48])
    qc = judged(*groups, run=np.repeat(["c", "a", "b"], 50))[0]
    assert qc["min_genes"].tolist() == [50] * 50 + [300] * 50 + [700] * 50
    assert qc.index[~qc["keep"]].tolist() == [100]
    assert "droplets" not in caplog.text


def test_real_blood_cells_stay_by_default():
    adata = nbfast.datasets.pbmc()
    nbfast.pp.cell_qc(adata)
    assert adata.obs["qc_keep"].mean() > 0.97 and (adata.obs["qc_failed_rule"] == 1).sum() < 3
    assert 150 < adata.obs["qc_min_genes"].iloc[0] < 300
