"""Making an AnnData from the sparse counts of a file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, counted, listed, named
from nbfast.core.files import Notes
from nbfast.io.text.values import check_unique, whole_counts

if TYPE_CHECKING:
    from anndata import AnnData
    from scipy.sparse import csr_matrix

GENE_EXPRESSION = "Gene Expression"


@dataclass(frozen=True)
class Contents:
    """A file of cells, not yet checked."""

    matrix: csr_matrix  # cells by features
    barcodes: np.ndarray
    features: pd.DataFrame
    layers: Mapping[str, csr_matrix] = field(default_factory=dict)
    holds_estimates: bool = False  # The tool shares a molecule out among the genes that it may be from.
    omits_empty_genes: bool = False


def cell_counts(
    path: Path,
    contents: Contents,
    notes: Notes,
    *,
    feature_type: str | None,
    genome: str | None,
    round_counts: bool,
) -> AnnData:
    """Check the counts, keep the features of one type and genome, and label them."""
    from anndata import AnnData

    shape, barcodes, features = contents.matrix.shape, contents.barcodes, contents.features
    if shape != (len(barcodes), len(features)):
        raise InputError(
            f"{path} has {counted(shape[1], 'feature')} and {counted(shape[0], 'cell')}, "
            f"but the lists that go with it name {len(features):,} and {len(barcodes):,}. "
            "Check that they are complete and from the same run."
        )
    check_unique(barcodes, "barcode", path)
    keep = _wanted_features(path, features, notes, feature_type, genome)
    genes = features[keep]

    def checked(matrix: csr_matrix) -> csr_matrix:
        def locate(entry: int) -> str:
            cell = int(np.searchsorted(matrix.indptr, entry, side="right")) - 1
            return f"gene {genes.index[matrix.indices[entry]]!r}, cell {barcodes[cell]!r} of {path}"

        matrix = matrix if keep.all() else matrix[:, keep]
        counts = whole_counts(matrix.data, locate, round_counts=round_counts or contents.holds_estimates)
        if counts is not matrix.data and (counts != matrix.data).any():
            notes.warn("Rounded the estimated counts to whole numbers.")
        fits_int32 = counts.max(initial=0) <= np.iinfo(np.int32).max
        matrix.data = counts.astype(np.int32 if fits_int32 else np.int64, copy=False)
        matrix.eliminate_zeros()
        return matrix

    # Names are objects because anndata 0.11 refuses to write the string type of pandas 3.
    return AnnData(
        checked(contents.matrix),
        obs=pd.DataFrame(index=pd.Index(barcodes, dtype=object)),
        var=genes.astype(object).set_axis(genes.index.astype(object)),
        layers={name: checked(layer) for name, layer in contents.layers.items()},
    )


def _wanted_features(
    path: Path, features: pd.DataFrame, notes: Notes, feature_type: str | None, genome: str | None
) -> np.ndarray:
    if genome is not None and "genome" not in features:
        raise InputError(f"{path} does not record genomes. Leave {named('genome')} out.")
    keep = np.ones(len(features), dtype=bool)
    for column, wanted in (("feature_type", feature_type), ("genome", genome)):
        if wanted is None or column not in features:
            continue
        dropped = keep & (features[column] != wanted).to_numpy()
        others = listed(features[column][dropped].unique())
        keep &= ~dropped
        if not keep.any():
            raise InputError(
                f"{path} has no features whose {column} is {wanted!r}. Set it to one of {others}."
            )
        if dropped.any():
            notes.warn(
                f"Kept the features whose {column} is {wanted!r}, and dropped {dropped.sum():,}: {others}."
            )
    return keep
