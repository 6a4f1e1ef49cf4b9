"""Cell Ranger's HDF5 files, versions 2 and 3."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, listed, named
from nbfast.io.formats.cell_matrix import Contents

if TYPE_CHECKING:
    import h5py


def read_h5(path: Path, genome: str | None) -> Contents:
    """Read the matrix, or in version 2 that of one genome."""
    import h5py
    from scipy.sparse import csr_matrix

    with h5py.File(path, "r") as file:
        group = _matrix_group(file, path, genome)
        if "features" in group:
            stored = group["features"]
            ids = _texts(stored["id"])
            columns = {"symbol": _texts(stored["name"])}
            columns |= {name: _texts(stored[name]) for name in ("feature_type", "genome") if name in stored}
        else:
            ids = _texts(group["genes"])
            columns = {"symbol": _texts(group["gene_names"]), "genome": group.name.lstrip("/")}
        n_features, n_cells = group["shape"][:]
        # Features by cells, stored by column, is cells by features stored by row.
        arrays = (group["data"][:], group["indices"][:], group["indptr"][:])
        matrix = csr_matrix(arrays, shape=(n_cells, n_features))
        matrix.check_format()
        matrix.sum_duplicates()
        return Contents(matrix, _texts(group["barcodes"]), pd.DataFrame(columns, index=pd.Index(ids)))


def _matrix_group(file: h5py.File, path: Path, genome: str | None) -> h5py.Group:
    """Version 3 has one group, "matrix". Version 2 has one for each genome."""
    names = [name for name in file if f"{name}/barcodes" in file and f"{name}/indptr" in file]
    if not names:
        raise InputError(
            f"{path} is not a Cell Ranger matrix. Give filtered_feature_bc_matrix.h5; for kallisto, "
            "abundance.tsv; for an AnnData, a file named .h5ad."
        )
    if genome not in names and len(names) > 1:
        raise InputError(f"{path} holds the genomes {listed(names)}. Choose one with {named('genome')}.")
    return file[genome if genome in names else names[0]]


def _texts(dataset: h5py.Dataset) -> np.ndarray:
    return dataset.asstr("utf-8")[:]
