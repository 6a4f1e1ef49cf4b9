"""What a saved file of each kind holds. A change here needs a new version, and a migration."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nbfast.data.compressed import Compressed
from nbfast.data.labels import Labels

FORMAT_VERSION = 2


class Array(NamedTuple):
    """Axes of one name have one length. An array of positions says which axis they are on."""

    dtype: type
    axes: tuple[str, ...]
    is_optional: bool = False
    positions_on: str | None = None


SETTINGS = {
    "deseq": (
        *("design", "reduced", "trend", "fit_type", "dispersion_prior", "size_factors"),
        *("min_mu", "min_for_replace", "samples", "annotations"),
    ),
    "cells": (
        *("method", "levels", "batch", "derived", "min_variance", "clip"),
        *("n_theta_given", "genes", "regressors", "regressed_levels", "stored"),
    ),
    "mixed": ("formula", "design", "size_factors", "samples", "cells", "annotations"),
}
_NUMBERS_BY_GENE = "base_mean", "gene_wise", "trend", "alpha", "likelihood_ratio", "max_cooks"
ESTIMATES = {
    **dict.fromkeys(_NUMBERS_BY_GENE, Array(np.float64, ("fitted",))),
    **dict.fromkeys(("fell_back", "converged"), Array(np.bool_, ("fitted",))),
    "beta": Array(np.float64, ("fitted", "coefficients")),
}
ARRAYS = {
    "deseq": {
        **ESTIMATES,
        "rows": Array(np.int64, ("fitted",), False, "genes"),
        "factors": Array(np.float64, ("one_or_genes", "columns")),
        "weights": Array(np.float64, ("genes", "columns"), True),
        "lengths": Array(np.float64, ("genes", "columns"), True),
        "controls": Array(np.int64, ("controls",), True, "genes"),
        "trend_parameters": Array(np.float64, ("parameters",)),
        "replaced_row": Array(np.int64, ("replaced",), True, "genes"),
        "replaced_sample": Array(np.int64, ("replaced",), True, "columns"),
        "replaced_value": Array(np.int64, ("replaced",), True, "counts"),
        "prior_variance": Array(np.float64, ("expanded",), True),
        "prior_beta": Array(np.float64, ("fitted", "expanded"), True),
        "prior_converged": Array(np.bool_, ("fitted",), True),
    },
    "cells": {
        "mean": Array(np.float64, ("numeric",)),
        "scale": Array(np.float64, ("numeric", "numeric")),
        "beta": Array(np.float64, ("genes", "coefficients")),
        "log_moments": Array(np.float64, ("genes", "two")),
        "depth": Array(np.int64, ("columns",)),
        "regressed_mean": Array(np.float64, ("regressed_numeric",), True),
        "regressed_scale": Array(np.float64, ("regressed_numeric", "regressed_numeric"), True),
        "regressed_coefficients": Array(np.float64, ("genes", "regressed"), True),
        "chunk_ends": Array(np.int64, ("chunks",), True),
        "stored_cells": Array(np.int64, ("columns",), True, "all_cells"),
        "stored_genes": Array(np.int64, ("genes",), True, "all_genes"),
    },
    "mixed": {
        "base_mean": Array(np.float64, ("genes",)),
        "coefficients": Array(np.float64, ("fitted", "coefficients")),
        "covariance": Array(np.float64, ("fitted", "coefficients", "coefficients")),
        "covariance_slopes": Array(np.float64, ("fitted", "variances", "coefficients", "coefficients")),
        "logs": Array(np.float64, ("fitted", "variances")),
        "log_covariance": Array(np.float64, ("fitted", "variances", "variances")),
        **dict.fromkeys(("is_held", "converged"), Array(np.bool_, ("fitted",))),
        "prior_mean": Array(np.float64, ("fitted", "variances"), True),
        "prior_variance": Array(np.float64, ("variances",), True),
        "factors": Array(np.float64, ("one_or_genes", "columns")),
        "lengths": Array(np.float64, ("genes", "columns"), True),
        "codes": Array(np.int64, ("terms", "rows"), False, "rows"),
        "values": Array(np.float64, ("terms", "rows")),
        "examples": Array(np.int64, ("columns",), True, "rows"),
        "cell_factors": Array(np.float64, ("rows",), True),
    },
}


@dataclass(frozen=True, eq=False)
class Saved:
    """What a file holds. `counts` are genes by columns, and an array that is left out is None."""

    kind: str
    labels: Labels
    counts: np.ndarray | Compressed | None
    settings: dict[str, Any]
    arrays: dict[str, Any]

    def __post_init__(self) -> None:
        if set(self.settings) != set(SETTINGS[self.kind]) or not set(self.arrays) <= set(ARRAYS[self.kind]):
            raise ValueError(f"its contents are not those of the kind {self.kind!r}")

    def checked(self, **known: int) -> dict[str, Any]:
        """Give the arrays, checked because kernels will index them. `known` has the lengths of some axes."""
        lengths = {"two": 2, "genes": len(self.labels.genes), "columns": len(self.labels.columns), **known}
        for name, (dtype, axes, is_optional, positions_on) in ARRAYS[self.kind].items():
            if is_optional and name not in self.arrays:
                continue
            array = self.arrays[name]
            shape = tuple(lengths.setdefault(*pair) for pair in zip(axes, array.shape, strict=True))
            if (array.dtype, array.shape) != (dtype, shape):
                raise ValueError(f"{name} is {array.dtype} of shape {array.shape}")
            if positions_on and ((array < 0) | (array >= lengths[positions_on])).any():
                raise ValueError(f"{name} is out of range")
        return dict.fromkeys(ARRAYS[self.kind]) | self.arrays
