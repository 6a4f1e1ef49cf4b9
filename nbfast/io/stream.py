"""Write an h5ad or zarr file a chunk of cells at a time."""

from __future__ import annotations

import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError

VALUES_PER_ZARR_CHUNK = 2_000_000
ENTRIES_PER_SPARSE_CHUNK = 2**18
COUNTS_LAYER = "counts"


def check_disk_space(shape: tuple[int, int], folder: Path, remedy: str) -> None:
    """Refuse a float32 matrix that the disk cannot hold, before any work is done."""
    size, free = 4 * shape[0] * shape[1], shutil.disk_usage(folder).free
    if size > free:
        raise InputError(
            f"A dense {shape[0]:,} × {shape[1]:,} result needs {size / 1e9:,.1f} GB, and {folder} has "
            f"{free / 1e9:,.1f} GB free. {remedy}"
        )


def write_cells(
    path: Path,
    obs: pd.DataFrame,
    var: pd.DataFrame,
    uns: dict[str, Any],
    chunks: Iterable[tuple[Any, np.ndarray | None]],
) -> None:
    """Write chunks of (CSR counts, dense values). With values, they are X and the counts are a layer."""
    import anndata
    from scipy.sparse import csr_matrix

    with warnings.catch_warnings(), _created(path) as root:
        warnings.filterwarnings("ignore", ".*(names are not unique|[Zz]arr)")
        root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        for key, element in {"obs": _storable(obs), "var": _storable(var), "uns": uns, "layers": {}}.items():
            anndata.io.write_elem(root, key, element)
        counts_out = values_out = None
        first = 0
        for counts, values in chunks:
            if counts_out is None:
                group, key = (root, "X") if values is None else (root["layers"], COUNTS_LAYER)
                options = {"indptr_dtype": "int64", "chunks": (ENTRIES_PER_SPARSE_CHUNK,)}
                anndata.io.write_elem(
                    group, key, csr_matrix((0, len(var)), dtype=np.int32), dataset_kwargs=options
                )
                counts_out = anndata.io.sparse_dataset(group[key])
                values_out = None if values is None else _dense_array(root, (len(obs), len(var)), path)
            counts_out.append(csr_matrix(counts))
            if values_out is not None:
                values_out[first : first + counts.shape[0]] = values
            first += counts.shape[0]


def _is_zarr(path: Path) -> bool:
    return path.suffix.lower() == ".zarr"


def _zarr_version() -> dict[str, Any]:
    """Ask for version 2, which every anndata release reads. An array does not take it from its group."""
    import zarr

    return {} if zarr.__version__.startswith("2.") else {"zarr_format": 2}


@contextmanager
def _created(path: Path) -> Iterator[Any]:
    if _is_zarr(path):
        import zarr

        yield zarr.open_group(str(path), mode="w", **_zarr_version())
    else:
        import h5py

        with h5py.File(path, "w") as file:
            yield file


def _dense_array(root: Any, shape: tuple[int, int], path: Path) -> Any:
    if _is_zarr(path):
        chunks = max(VALUES_PER_ZARR_CHUNK // shape[1], 1), shape[1]
        array = root.zeros(name="X", shape=shape, chunks=chunks, dtype="float32", **_zarr_version())
    else:
        array = root.create_dataset("X", shape, "float32")
    array.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
    return array


def _storable(table: pd.DataFrame) -> pd.DataFrame:
    """Turn text into the types that every anndata release writes."""
    columns = {}
    for name, column in table.items():
        if column.dtype.kind == "O":
            found = pd.Categorical(column)
            column = pd.Categorical.from_codes(
                found.codes, found.categories.map(str).astype(object), found.ordered
            )
        columns[str(name).replace("/", "_")] = getattr(column, "array", column)
    return pd.DataFrame(columns, pd.Index(list(map(str, table.index)), dtype=object))
