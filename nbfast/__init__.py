"""Negative binomial models for sequencing counts, with R's answers."""

from nbfast.core.errors import InputError

__version__ = "0.1.0"
__all__ = ["InputError"]
