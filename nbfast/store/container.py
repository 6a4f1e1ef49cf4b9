"""The file that holds a fit or a model: an h5ad with plain arrays, one JSON text and a checksum.

X is the counts, and uns["nbfast"] holds the rest. `obs` and `var` are there for other programs, and are
never read back: HDF5 guards its variable-length strings too weakly against damage.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from nbfast import __version__
from nbfast.core.arguments import PathLike
from nbfast.core.errors import InputError
from nbfast.core.files import existing, reading
from nbfast.data.compressed import Compressed, to_bulk, to_compressed
from nbfast.data.labels import Labels
from nbfast.io.output.atomic import atomic
from nbfast.io.output.hdf5 import new_hdf5
from nbfast.io.output.stream import write_elements
from nbfast.store.json_forms import pack_index, unpack_index
from nbfast.store.migrations import MIGRATIONS
from nbfast.store.schema import FORMAT_VERSION, Saved

_SPARSE_PARTS = ("data", "indices", "indptr")


def write_saved(path: PathLike, saved: Saved, genes: pd.DataFrame) -> None:
    """Write the file whole or not at all. `genes` becomes `var`."""
    labels, counts = saved.labels, saved.counts
    document = {
        "kind": saved.kind,
        "nbfast": __version__,
        "labels": [pack_index(labels.genes), pack_index(labels.columns), labels.unit, labels.genes_in_rows],
        "settings": saved.settings,
    }
    arrays = {name: array for name, array in saved.arrays.items() if array is not None}
    arrays["document"] = np.frombuffer(json.dumps(document, default=_plain).encode(), np.uint8)
    matrix = None
    if isinstance(counts, Compressed):
        matrix = counts.to_scipy().T
    elif counts is not None:
        matrix = np.ascontiguousarray(counts.T)
    contents = {"format_version": FORMAT_VERSION, "checksum": _checksum(_parts(matrix), arrays), **arrays}
    obs, var = pd.DataFrame(index=text_index(labels.columns)), genes.set_axis(text_index(labels.genes))
    # From this version on, HDF5 has checksums on its own structures.
    with atomic(path) as draft, new_hdf5(draft, libver=("v110", "v110")) as (file, _):
        write_elements(file, X=matrix, obs=obs, var=var, uns={"nbfast": contents})


@contextmanager
def open_saved(path: PathLike) -> Iterator[Saved]:
    """Read a file. Any failure to rebuild an object from it is reported as damage to the file."""
    import h5py

    file_path = existing(path)
    with reading(file_path):
        with h5py.File(file_path, "r") as file:
            if "uns/nbfast/format_version" not in file:
                raise InputError(f"{path} is not a saved fit or model. For counts, use read_counts.")
            version = int(file["uns/nbfast/format_version"][()])
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}, from a later nbfast. This one ({__version__}) "
                    f"reads up to version {FORMAT_VERSION}. Upgrade nbfast."
                )
            arrays = {name: item[()] for name, item in file["uns/nbfast"].items()}
            stored = file.get("X")
            if isinstance(stored, h5py.Group):
                parts = [stored[name][()] for name in _SPARSE_PARTS]
            else:
                parts = [] if stored is None or stored.ndim != 2 else [stored[()]]
        del arrays["format_version"]
        if arrays.pop("checksum") != _checksum(parts, arrays):
            raise ValueError("its checksum does not match")
        document = json.loads(arrays.pop("document").tobytes())
        genes, columns, unit, genes_in_rows = document["labels"]
        labels = Labels(unpack_index(genes), unpack_index(columns), unit, genes_in_rows)
        for older in range(version, FORMAT_VERSION):
            MIGRATIONS[older](document["kind"], labels, document["settings"], arrays)
        yield Saved(document["kind"], labels, _counts(parts, labels), document["settings"], arrays)


def _parts(matrix: Any) -> list[np.ndarray]:
    if matrix is None:
        return []
    return [matrix] if isinstance(matrix, np.ndarray) else [getattr(matrix, name) for name in _SPARSE_PARTS]


def _checksum(parts: list[np.ndarray], arrays: Mapping[str, np.ndarray]) -> int:
    checksum = 0
    for name, array in [*(("X", part) for part in parts), *sorted(arrays.items())]:
        # The width of sparse indices is up to the library that writes them.
        values = array.astype(np.int32, copy=False) if name == "X" and array.ndim == 1 else array
        checksum = zlib.crc32(np.ascontiguousarray(values).data, zlib.crc32(name.encode(), checksum))
    return checksum


def _counts(parts: list[np.ndarray], labels: Labels) -> np.ndarray | Compressed | None:
    shape = len(labels.genes), len(labels.columns)
    if len(parts) == len(_SPARSE_PARTS):
        from scipy.sparse import csr_array

        return to_compressed(csr_array(tuple(parts), shape=shape))
    if parts and parts[0].shape != shape[::-1]:
        raise ValueError(f"X has shape {parts[0].shape}")
    return to_bulk(parts[0].T) if parts else None


def text_index(index: pd.Index) -> pd.Index:
    """Spell labels as an h5ad needs them."""
    return pd.Index([str(label) for label in index], dtype=object)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_) else str(value)
