"""Cell Ranger's folders and HDF5 files, versions 2 and 3."""

from __future__ import annotations

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, counted, listed
from nbfast.io.files import Notes, check_ending, plain_name, reading
from nbfast.io.layout import load_text
from nbfast.io.sources import visible
from nbfast.io.sparse import cell_counts

if TYPE_CHECKING:
    import h5py
    from anndata import AnnData
    from scipy.sparse import csr_matrix

GENE_EXPRESSION = "Gene Expression"
_MTX_OPENING = re.compile(rb"%%MatrixMarket +matrix +coordinate +(integer|real|double) +general\s+(%.*\s+)*")
_MTX_PLAIN = b"0123456789 \t\r\n"


@dataclass(frozen=True)
class _Contents:
    matrix: csr_matrix  # cells by features
    barcodes: np.ndarray
    features: pd.DataFrame


def read_tenx(
    path: Path, notes: Notes, *, feature_type: str | None, genome: str | None, round_counts: bool
) -> AnnData:
    """Read an .h5 file, or a matrix.mtx with the two lists beside it."""
    with reading(path):
        contents = _read_h5(path, genome) if path.suffix.lower() == ".h5" else _read_mtx(path, notes)
    matrix, features = contents.matrix, contents.features
    if matrix.shape != (len(contents.barcodes), len(features)):
        raise InputError(
            f"{path} has {counted(matrix.shape[1], 'feature')} and {counted(matrix.shape[0], 'cell')}, "
            f"but the lists that go with it name {len(features):,} and {len(contents.barcodes):,}. "
            "Check that they are complete and from the same run."
        )
    if genome is not None and "genome" not in features:
        raise InputError(f"{path} does not record genomes. Leave genome out.")
    for column, wanted in (("feature_type", feature_type), ("genome", genome)):
        if wanted is None or column not in features or (keep := features[column] == wanted).all():
            continue
        others = listed(features[column][~keep].unique())
        if not keep.any():
            raise InputError(
                f"{path} has no features whose {column} is {wanted!r}. Set it to one of {others}."
            )
        notes.warn(
            f"Kept the features whose {column} is {wanted!r}, and dropped {(~keep).sum():,}: {others}."
        )
        matrix, features = matrix[:, keep.to_numpy()], features[keep]
    return cell_counts(path, matrix, contents.barcodes, features, round_counts=round_counts)


def _read_mtx(path: Path, notes: Notes) -> _Contents:
    from scipy.io import mmread
    from scipy.sparse import csr_matrix

    barcodes = _read_list(_beside(path, "barcodes.tsv"), notes)[0].to_numpy(dtype=object)
    listing = _read_list(_beside(path, "features.tsv", "genes.tsv"), notes)
    names = {1: "symbol", 2: "feature_type"}
    features = listing.iloc[:, :3].set_index(0).rename_axis(None).rename(columns=names)
    if "symbol" not in features:
        features["symbol"] = features.index
    return _Contents(csr_matrix(mmread(_checked_mtx(path, notes)).T), barcodes, features)


def _checked_mtx(path: Path, notes: Notes) -> io.BytesIO:
    """The text of a matrix, made safe for SciPy's parser, which would read both 2.5 and 2x5 as 2."""
    data = load_text(path, notes)
    check_ending(data, path, notes)
    opening = _MTX_OPENING.match(data)
    if opening is None:
        raise InputError(f"{path} is not a general Matrix Market file of coordinates. Export it as one.")
    others = data.translate(None, _MTX_PLAIN)[len(opening[0].translate(None, _MTX_PLAIN)) :]
    if stray := others.translate(None, b".eE+-"):
        raise InputError(f"{path} is damaged: it has {stray[:1]!r} among its numbers. Copy it again.")
    if others:
        data = data.replace(b"integer", b"real", 1)
    # The parser also reads past the end of a last line that has no line break.
    return io.BytesIO(data if data.endswith(b"\n") else data + b"\n")


def _beside(matrix: Path, *names: str) -> Path:
    """The list that goes with a matrix. GEO puts the sample's name before those of all three files."""
    prefix = plain_name(matrix).removesuffix(".mtx").removesuffix("matrix")
    wanted = [prefix + name for name in names]
    for path in visible(matrix.parent):
        if plain_name(path) in wanted:
            return path
    raise InputError(f"There is no {' or '.join(wanted)} beside {matrix}. Put it there, gzipped or not.")


def _read_list(path: Path, notes: Notes) -> pd.DataFrame:
    data = load_text(path, notes)
    check_ending(data, path, notes)
    with reading(path):
        return pd.read_csv(
            io.BytesIO(data), sep="\t", header=None, dtype=str, na_filter=False, quoting=csv.QUOTE_NONE
        )


def _read_h5(path: Path, genome: str | None) -> _Contents:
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
        return _Contents(matrix, _texts(group["barcodes"]), pd.DataFrame(columns, index=pd.Index(ids)))


def _matrix_group(file: h5py.File, path: Path, genome: str | None) -> h5py.Group:
    """Version 3 has one group, "matrix". Version 2 has one for each genome."""
    names = [name for name in file if f"{name}/barcodes" in file and f"{name}/indptr" in file]
    if not names:
        raise InputError(
            f"{path} is not a Cell Ranger matrix. Give filtered_feature_bc_matrix.h5; for kallisto, "
            "abundance.tsv; for an AnnData, a file named .h5ad."
        )
    if genome not in names and len(names) > 1:
        raise InputError(f"{path} holds the genomes {listed(names)}. Choose one with genome=.")
    return file[genome if genome in names else names[0]]


def _texts(dataset: h5py.Dataset) -> np.ndarray:
    return dataset.asstr("utf-8")[:]
