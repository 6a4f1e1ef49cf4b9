"""Negative binomial models for sequencing counts: DESeq2 and sctransform with R's answers, fast."""

import lazy_loader

from nbfast.core import forks  # noqa: F401 (it acts when imported)

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
