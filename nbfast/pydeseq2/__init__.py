"""PyDESeq2's interface to nbfast's fits, so that a script changes only its imports."""

from nbfast.pydeseq2.dds import DeseqDataSet
from nbfast.pydeseq2.default_inference import DefaultInference
from nbfast.pydeseq2.ds import DeseqStats

__all__ = ["DefaultInference", "DeseqDataSet", "DeseqStats"]
