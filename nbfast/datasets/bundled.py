"""Load the bundled files."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nbfast.core.errors import check_count

if TYPE_CHECKING:
    from anndata import AnnData

FOLDER = Path(__file__).parent


def pasilla() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Fly cells with and without knock-down of the splicing factor pasilla (Brooks et al. 2011).

    The usual design is ``"~ type + condition"``, with "untreated" as the reference.

    Returns
    -------
    counts : pandas.DataFrame
        Read counts of 14,599 genes (rows) in 7 samples.
    samples : pandas.DataFrame
        By sample: `condition` ("untreated" or "treated") and `type` ("single-read" or "paired-end").
    """
    return _bulk("pasilla")


def airway() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Four human airway smooth muscle cell lines with and without dexamethasone (Himes et al. 2014).

    The usual design is ``"~ cell + dex"``, with "untrt" as the reference.

    Returns
    -------
    counts : pandas.DataFrame
        Read counts of 64,102 genes (rows) in 8 samples.
    samples : pandas.DataFrame
        By sample: `cell` (the line), `dex` ("untrt" or "trt"), `SampleName` (in GEO) and `avgLength`.
    """
    return _bulk("airway")


def pbmc() -> AnnData:
    """Every third cell of 10x Genomics' 2,700 peripheral blood mononuclear cells.

    Returns
    -------
    anndata.AnnData
        Raw UMI counts of 900 cells (rows) as a CSR matrix of integers. Genes are named by unique symbols,
        and ``obs["celltype"]`` labels the cells.
    """
    return _cells("pbmc", "celltype")


def kang_bcells(empty_droplets: int = 0) -> AnnData:
    """Every second B cell of eight lupus patients, with and without interferon beta (Kang et al. 2018).

    Parameters
    ----------
    empty_droplets
        How many simulated empty droplets to add, so that the counts stand for a raw matrix. Each has about
        40 UMIs, drawn from the sum of all cells, and no donor or condition.

    Returns
    -------
    anndata.AnnData
        Raw UMI counts of 1,287 cells (rows) and 6,944 genes as a CSR matrix of integers, with `donor` and
        `condition` ("ctrl" or "stim") in `obs`.
    """
    from anndata import AnnData
    from scipy.sparse import csr_matrix, vstack

    check_count("empty_droplets", empty_droplets, 0, 1_000_000)
    cells, n = _cells("kang_bcells", "donor", "condition"), int(empty_droplets)
    random, totals = np.random.default_rng(0), np.asarray(cells.X.sum(axis=0)).ravel()
    droplets = np.repeat(np.arange(n), np.ceil(random.lognormal(np.log(40), 0.4, n)).astype(int))
    genes = random.choice(len(totals), len(droplets), p=totals / totals.sum())
    empty = csr_matrix((np.ones(len(genes), np.int32), (droplets, genes)), shape=(n, len(totals)))
    obs = cells.obs.reindex(pd.Index([*cells.obs_names, *(f"empty{k}" for k in range(n))], dtype=object))
    return AnnData(vstack([cells.X, empty], format="csr"), obs=obs, var=cells.var)


def _cells(name: str, *columns: str) -> AnnData:
    from anndata import AnnData
    from scipy.sparse import csr_matrix

    with np.load(FOLDER / f"{name}.npz") as stored:
        genes, cells = stored["genes"].astype(str), stored["cells"].astype(str)
        gene, cell = np.nonzero(np.unpackbits(stored["detected"], axis=1, count=len(cells)))
        counts = csr_matrix((stored["counts"].astype(np.int32), (cell, gene)), shape=(len(cells), len(genes)))
        obs = pd.DataFrame({column: pd.Categorical(stored[column].astype(str)) for column in columns}, cells)
    return AnnData(counts, obs=obs, var=pd.DataFrame(index=genes))


def _bulk(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    counts = pd.read_csv(FOLDER / f"{name}_counts.tsv.gz", sep="\t", index_col=0)
    return counts, pd.read_csv(FOLDER / f"{name}_samples.tsv", sep="\t", index_col=0)
