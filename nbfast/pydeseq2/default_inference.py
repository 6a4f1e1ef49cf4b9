"""The object by which a PyDESeq2 script says how many cores to use."""

from __future__ import annotations

from dataclasses import dataclass

from nbfast.core.errors import InputError


@dataclass
class DefaultInference:
    """`n_cpus` becomes `threads`. The rest tunes joblib, which is not used, and never changed a result."""

    joblib_verbosity: int = 0
    batch_size: int = 128
    n_cpus: int | None = None
    backend: str = "loky"


def threads_of(inference: object, n_cpus: int | None) -> int | None:
    if inference is not None and type(inference).__name__ != "DefaultInference":
        raise InputError(
            "nbfast.deseq does its own fitting. Leave out inference, or give a DefaultInference."
        )
    threads = getattr(inference, "n_cpus", None) if n_cpus is None else n_cpus
    return None if threads == -1 else threads  # joblib's word for all cores
