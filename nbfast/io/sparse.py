"""Making an AnnData from the sparse counts of a file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nbfast.io.values import Labels, check_unique, whole_counts

if TYPE_CHECKING:
    from anndata import AnnData
    from scipy.sparse import csr_matrix


def cell_counts(
    path: Path, matrix: csr_matrix, barcodes: Labels, genes: pd.DataFrame, *, round_counts: bool
) -> AnnData:
    """Check a matrix of cells by genes, and label it."""
    from anndata import AnnData

    def locate(entry: int) -> str:
        cell = int(np.searchsorted(matrix.indptr, entry, side="right")) - 1
        return f"gene {genes.index[matrix.indices[entry]]!r}, cell {barcodes[cell]!r} of {path}"

    check_unique(barcodes, "barcode", path)
    counts = whole_counts(matrix.data, locate, round_counts=round_counts)
    fits_int32 = counts.max(initial=0) <= np.iinfo(np.int32).max
    matrix.data = counts.astype(np.int32 if fits_int32 else np.int64, copy=False)
    matrix.eliminate_zeros()
    # Labels are objects because anndata 0.11 refuses to write the string type of pandas 3.
    cells = pd.DataFrame(index=pd.Index(barcodes, dtype=object))
    return AnnData(matrix, obs=cells, var=genes.astype(object).set_axis(genes.index.astype(object)))
