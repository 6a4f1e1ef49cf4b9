"""Small real data sets that come with nbfast. README.md in this folder credits them."""

from nbfast.datasets.bundled import airway, kang_bcells, pasilla, pbmc

__all__ = ["airway", "kang_bcells", "pasilla", "pbmc"]
