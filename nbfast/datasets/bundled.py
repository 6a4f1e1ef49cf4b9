"""Load the bundled files."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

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
    from anndata import AnnData
    from scipy.sparse import csr_matrix

    with np.load(FOLDER / "pbmc.npz") as stored:
        genes, cells, celltype = (stored[name].astype(str) for name in ("genes", "cells", "celltype"))
        gene, cell = np.nonzero(np.unpackbits(stored["detected"], axis=1, count=len(cells)))
        counts = csr_matrix((stored["counts"].astype(np.int32), (cell, gene)), shape=(len(cells), len(genes)))
    obs = pd.DataFrame({"celltype": pd.Categorical(celltype)}, index=cells)
    return AnnData(counts, obs=obs, var=pd.DataFrame(index=genes))


def _bulk(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    counts = pd.read_csv(FOLDER / f"{name}_counts.tsv.gz", sep="\t", index_col=0)
    return counts, pd.read_csv(FOLDER / f"{name}_samples.tsv", sep="\t", index_col=0)
