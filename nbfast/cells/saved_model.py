"""A cell model as a saved file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from nbfast.cells.model import CellModel, Parameters
from nbfast.cells.regress_out import RegressedOut
from nbfast.cells.source import Cells
from nbfast.core.errors import InputError
from nbfast.core.files import PathLike
from nbfast.data.compressed import Compressed
from nbfast.data.counts import Counts
from nbfast.data.stored import Element, StoredCells
from nbfast.fitting.regressors import Encoding
from nbfast.store.container import Saved, pack_table, unpack_table, write_saved

KIND = "cells"


def save_model(model: CellModel, path: PathLike) -> None:
    parameters, encoding = model._parameters, model._parameters.encoding
    matrix = None if model._cells is None else model._cells.matrix
    numbers = model._genes.select_dtypes("float")
    settings: dict[str, Any] = {
        "method": [model.method, model.flavor],
        "levels": list(encoding.levels.items()),
        "batch": encoding.batch,
        "derived": parameters.derived,
        "min_variance": parameters.min_variance,
        "clip": parameters.clip,
        "n_theta_given": parameters.n_theta_given,
        "genes": pack_table(model._genes),
        "regressors": pack_table(model._regressors),
    }
    arrays: dict[str, np.ndarray | None] = {
        "centre": encoding.centre,
        "scale": encoding.scale,
        "beta": parameters.beta,
        "log_moments": parameters.log_moments,
        "depth": model._depth,
    }
    if parameters.regressed_out is not None:
        unwanted, arrays["regressed_coefficients"] = parameters.regressed_out
        settings["regressed_levels"] = list(unwanted.levels.items())
        arrays |= {"regressed_centre": unwanted.centre, "regressed_scale": unwanted.scale}
    if isinstance(matrix, StoredCells) and isinstance(element := matrix.source, Element):
        if Path(os.path.realpath(Path(path).expanduser())) == element.path:
            raise InputError(f"{path} holds the counts that this model reads. Save it under another name.")
        settings["stored"] = [str(element.path), element.key, element.shape, element.stamp]
        arrays |= {"chunk_ends": np.array([span.stop for span in matrix.spans], np.int64)}
        arrays |= {"stored_cells": matrix.cells, "stored_genes": matrix.genes}
    counts = matrix if isinstance(matrix, Compressed) else None
    write_saved(path, Saved(KIND, model._labels, counts, settings, arrays), numbers)


def restore_model(saved: Saved) -> CellModel:
    settings, labels = saved.settings, saved.labels
    n_genes, genes = len(labels.genes), unpack_table(settings["genes"], labels.genes)
    encoding, regressed_out = _encoding(saved, "", settings["batch"]), None
    if "regressed_levels" in settings:
        unwanted = _encoding(saved, "regressed_", None)
        coefficients = saved.array("regressed_coefficients", np.float64, n_genes, len(unwanted.names))
        regressed_out = RegressedOut(unwanted, coefficients)
    # Format 1 shows only whether every theta was given.
    is_all_given = settings["method"][0] == "mayer" and genes["raw_theta"].isna().all()
    parameters = Parameters(
        encoding,
        tuple(settings["derived"]),
        saved.array("beta", np.float64, n_genes, len(encoding.names)),
        saved.array("log_moments", np.float64, n_genes, 2),
        float(settings["min_variance"]),
        float(settings["clip"]),
        regressed_out,
        int(settings.get("n_theta_given", genes["theta"].count() if is_all_given else 0)),
    )
    matrix = _stored_cells(saved) if "stored" in settings else saved.counts
    if isinstance(matrix, np.ndarray):
        raise ValueError("a model's counts are sparse")
    method, flavor = settings["method"]
    return CellModel(
        method,
        flavor,
        parameters,
        genes,
        unpack_table(settings["regressors"], labels.columns),
        saved.array("depth", np.int64, len(labels.columns)),
        labels,
        None if matrix is None else Cells(matrix, Counts(None, labels)),
    )


def _encoding(saved: Saved, prefix: str, batch: str | None) -> Encoding:
    found = saved.settings[f"{prefix}levels"]
    levels = {name: None if names is None else tuple(names) for name, names in found}
    n_numeric = list(levels.values()).count(None)
    centre = saved.array(f"{prefix}centre", np.float64, n_numeric)
    return Encoding(levels, batch, centre, saved.array(f"{prefix}scale", np.float64, n_numeric, n_numeric))


def _stored_cells(saved: Saved) -> StoredCells:
    path, key, (n_cells, n_genes), stamp = saved.settings["stored"]
    ends = saved.positions("chunk_ends", n_cells + 1).tolist()
    cells, genes = (
        saved.positions(name, size) if name in saved.arrays else None
        for name, size in (("stored_cells", n_cells), ("stored_genes", n_genes))
    )
    spans = [slice(*pair) for pair in zip([0, *ends], ends, strict=False)]
    stored = StoredCells(Element(Path(path), key, (n_cells, n_genes), tuple(stamp)), spans, cells, genes)
    shape = n_genes if genes is None else len(genes), sum(chunk.n_cells for chunk in stored.chunks())
    if shape != (len(saved.labels.genes), len(saved.labels.columns)):
        raise ValueError("the record of where the counts are does not match the model")
    return stored
