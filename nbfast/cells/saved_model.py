"""A cell model as a saved file."""

from __future__ import annotations

import os
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from nbfast.cells.model_state import ModelState, Parameters
from nbfast.cells.regress_out import RegressedOut
from nbfast.core.arguments import PathLike
from nbfast.core.errors import InputError
from nbfast.data.compressed import Compressed
from nbfast.data.counts import Counts
from nbfast.data.labels import Labels
from nbfast.data.stored import Element, StoredCells
from nbfast.design.encoding import Encoding
from nbfast.store.container import write_saved
from nbfast.store.json_forms import pack_table, unpack_table
from nbfast.store.schema import Saved


def save_model(model: ModelState, path: PathLike) -> None:
    parameters, encoding = model.parameters, model.parameters.encoding
    matrix = None if model.counts is None else model.counts.values
    numbers = model.genes.select_dtypes("float")
    settings: dict[str, Any] = {
        "method": [model.method, model.flavor],
        "levels": list(encoding.levels.items()),
        "batch": encoding.batch,
        "derived": parameters.derived,
        "min_variance": parameters.min_variance,
        "clip": parameters.clip,
        "n_theta_given": parameters.n_theta_given,
        "genes": pack_table(model.genes),
        "regressors": pack_table(model.regressors),
        "regressed_levels": None,
        "stored": None,
    }
    arrays: dict[str, np.ndarray | None] = {
        "mean": encoding.mean,
        "scale": encoding.scale,
        "beta": parameters.beta,
        "log_moments": parameters.log_moments,
        "depth": model.depth,
    }
    if parameters.regressed_out is not None:
        unwanted, arrays["regressed_coefficients"] = parameters.regressed_out
        settings["regressed_levels"] = list(unwanted.levels.items())
        arrays |= {"regressed_mean": unwanted.mean, "regressed_scale": unwanted.scale}
    if isinstance(matrix, StoredCells) and isinstance(element := matrix.source, Element):
        if Path(os.path.realpath(Path(path).expanduser())) == element.path:
            raise InputError(f"{path} holds the counts that this model reads. Save it under another name.")
        settings["stored"] = [str(element.path), element.key, element.shape, element.stamp]
        arrays |= {"chunk_ends": np.array([span.stop for span in matrix.spans], np.int64)}
        arrays |= {"stored_cells": matrix.cells, "stored_genes": matrix.genes}
    counts = matrix if isinstance(matrix, Compressed) else None
    write_saved(path, Saved("cells", model.labels, counts, settings, arrays), numbers)


def restore_model(saved: Saved) -> ModelState:
    settings, labels, regressed_out = saved.settings, saved.labels, None
    encoding = _encoding(saved, "", settings["batch"])
    sizes = {"coefficients": len(encoding.names), "numeric": len(encoding.numeric)}
    if settings["regressed_levels"] is not None:
        unwanted = _encoding(saved, "regressed_", None)
        regressed_out = RegressedOut(unwanted, saved.arrays["regressed_coefficients"])
        sizes |= {"regressed": len(unwanted.names), "regressed_numeric": len(unwanted.numeric)}
    if settings["stored"] is not None:
        sizes["all_cells"], sizes["all_genes"] = settings["stored"][2]
    arrays = saved.checked(**sizes)
    parameters = Parameters(
        encoding,
        tuple(settings["derived"]),
        arrays["beta"],
        arrays["log_moments"],
        float(settings["min_variance"]),
        float(settings["clip"]),
        regressed_out,
        int(settings["n_theta_given"]),
    )
    matrix = saved.counts if settings["stored"] is None else _stored_cells(settings["stored"], arrays, labels)
    if isinstance(matrix, np.ndarray):
        raise ValueError("a model's counts are sparse")
    genes = unpack_table(settings["genes"], labels.genes)
    regressors = unpack_table(settings["regressors"], labels.columns)
    (method, flavor), counts = settings["method"], None if matrix is None else Counts(matrix, labels)
    return ModelState(method, flavor, parameters, genes, regressors, arrays["depth"], labels, counts)


def _encoding(saved: Saved, prefix: str, batch: str | None) -> Encoding:
    levels = {name: found and tuple(found) for name, found in saved.settings[f"{prefix}levels"]}
    return Encoding(levels, batch, saved.arrays[f"{prefix}mean"], saved.arrays[f"{prefix}scale"])


def _stored_cells(record: list[Any], arrays: dict[str, Any], labels: Labels) -> StoredCells:
    (path, key, shape, stamp), genes = record, arrays["stored_genes"]
    spans = [slice(*pair) for pair in pairwise([0, *arrays["chunk_ends"].tolist()])]
    element = Element(Path(path), key, tuple(shape), tuple(stamp))
    stored = StoredCells(element, spans, arrays["stored_cells"], genes)
    found = shape[1] if genes is None else len(genes), sum(chunk.n_cells for chunk in stored.chunks())
    if found != (len(labels.genes), len(labels.columns)):
        raise ValueError("the record of where the counts are does not match the model")
    return stored
