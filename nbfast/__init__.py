"""Negative binomial models for sequencing counts: DESeq2 and sctransform with R's answers, fast."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from nbfast.core import forks  # noqa: F401 (it acts when imported)
from nbfast.core.errors import InputError

if TYPE_CHECKING:
    from nbfast import datasets, plot, pp
    from nbfast.bulk.deseq import deseq
    from nbfast.bulk.fit import DeseqFit
    from nbfast.bulk.functions import rlog, size_factors, vst
    from nbfast.cells.cycle import cell_cycle
    from nbfast.cells.glm import glm, theta_ml
    from nbfast.cells.mayer import regularized_nb
    from nbfast.cells.model import CellModel
    from nbfast.cells.qc import cell_qc
    from nbfast.cells.sctransform import sctransform
    from nbfast.io.formats.metrics import read_metrics
    from nbfast.io.read_counts import read_counts
    from nbfast.io.sample_sheet import read_samples
    from nbfast.smooth.loess import loess
    from nbfast.workflows.loading import load
    from nbfast.workflows.pseudobulk import pseudobulk

__version__ = "0.2.0"
__all__ = [
    "CellModel",
    "DeseqFit",
    "InputError",
    "cell_cycle",
    "cell_qc",
    "datasets",
    "deseq",
    "glm",
    "load",
    "loess",
    "plot",
    "pp",
    "pseudobulk",
    "read_counts",
    "read_metrics",
    "read_samples",
    "regularized_nb",
    "rlog",
    "sctransform",
    "size_factors",
    "theta_ml",
    "vst",
]

# Each name's module is imported on first use, so that `import nbfast` costs next to nothing.
_HOMES = {
    "CellModel": "cells.model",
    "DeseqFit": "bulk.fit",
    "cell_cycle": "cells.cycle",
    "cell_qc": "cells.qc",
    "deseq": "bulk.deseq",
    "glm": "cells.glm",
    "load": "workflows.loading",
    "loess": "smooth.loess",
    "pseudobulk": "workflows.pseudobulk",
    "read_counts": "io.read_counts",
    "read_metrics": "io.formats.metrics",
    "read_samples": "io.sample_sheet",
    "regularized_nb": "cells.mayer",
    "rlog": "bulk.functions",
    "sctransform": "cells.sctransform",
    "size_factors": "bulk.functions",
    "theta_ml": "cells.glm",
    "vst": "bulk.functions",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"nbfast.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"nbfast.{name}")
    raise AttributeError(f"module 'nbfast' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
