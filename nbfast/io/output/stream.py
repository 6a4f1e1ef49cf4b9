"""Write an h5ad or zarr file a chunk of cells at a time."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError
from nbfast.io.output.hdf5 import new_hdf5

VALUES_PER_ZARR_CHUNK = 2_000_000
ENTRIES_PER_SPARSE_CHUNK = 2**18


def check_disk_space(shape: tuple[int, int], folder: Path, remedy: str) -> None:
    """Refuse a float32 matrix that the disk cannot hold, before any work is done."""
    size, free = 4 * shape[0] * shape[1], shutil.disk_usage(folder).free
    if size > free:
        raise InputError(
            f"A dense {shape[0]:,} × {shape[1]:,} result needs {size / 1e6:,.1f} MB, and the output's disk "
            f"has {free / 1e6:,.1f} MB free. {remedy}"
        )


def write_cells(
    path: Path,
    obs: pd.DataFrame,
    var: pd.DataFrame,
    uns: dict[str, Any],
    chunks: Iterable[dict[str, Any]],
    **elements: Any,
) -> None:
    """Write chunks of cells, each with an "X" and any layers by name. They are CSR, but X may be dense."""
    from anndata.io import sparse_dataset, write_elem
    from scipy.sparse import csr_matrix

    with _created(path) as (root, check):
        write_elements(root, obs=_storable(obs), var=_storable(var), uns=uns, layers={}, **elements)
        outputs, first = {}, 0
        for chunk in chunks:
            for key, values in chunk.items():
                if isinstance(values, np.ndarray):
                    if key not in outputs:
                        outputs[key] = _dense_array(root, (len(obs), len(var)), path)
                    outputs[key][first : first + len(values)] = values
                    continue
                if key not in outputs:
                    group = root if key == "X" else root["layers"]
                    options = {"indptr_dtype": "int64", "chunks": (ENTRIES_PER_SPARSE_CHUNK,)}
                    write_elem(
                        group, key, csr_matrix((0, len(var)), dtype=values.dtype), dataset_kwargs=options
                    )
                    outputs[key] = sparse_dataset(group[key])
                outputs[key].append(csr_matrix(values))
            first += chunk["X"].shape[0]
            check()


def write_elements(root: Any, **elements: Any) -> None:
    """Make an empty h5ad or zarr an AnnData with these parts, less any that are None."""
    from anndata.io import write_elem

    root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
    for key, element in elements.items():
        if element is not None:
            write_elem(root, key, element)


def _is_zarr(path: Path) -> bool:
    return path.suffix.lower() == ".zarr"


def _zarr_version() -> dict[str, Any]:
    """Ask for version 2, which every anndata release reads. An array does not take it from its group."""
    import zarr

    return {} if zarr.__version__.startswith("2.") else {"zarr_format": 2}


@contextmanager
def _created(path: Path) -> Iterator[tuple[Any, Callable[[], None]]]:
    if _is_zarr(path):
        import zarr

        try:
            yield zarr.open_group(str(path), mode="w", **_zarr_version()), lambda: None
        except BaseException:
            if _zarr_version():
                _wait_for_zarr()
            raise
    else:
        with new_hdf5(path) as opened:
            yield opened


def _wait_for_zarr() -> None:
    """zarr 3 writes on in the background after an error or a stop, and would remake a removed draft."""
    import asyncio

    from zarr.core.sync import sync

    async def others_finished() -> None:
        for _ in range(3):  # A task may leave tasks of its own. Other threads' may never run out.
            if others := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(others, timeout=10)

    sync(others_finished())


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
