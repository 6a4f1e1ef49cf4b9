"""The types of the public arguments."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

if TYPE_CHECKING:
    from anndata import AnnData
    from distributed import Client
    from numpy.typing import ArrayLike
    from pandas import DataFrame, Series
    from scipy.sparse import sparray, spmatrix

Alternative = Literal["greaterAbs", "greaterAbs2014", "greaterAbsUPSHOT", "lessAbs", "greater", "less"]
Distance = Literal["vst", "poisson"]
FactorMethod = Literal["ratio", "poscounts", "total"]
FitType = Literal["parametric", "local", "mean"]
Flavor = Literal["v1", "v2"]
Shrinkage = Literal["normal", "apeglm", "ashr"]
Strand = Literal["unstranded", "forward", "reverse"]
TestName = Literal["wald", "lrt", "permutation"]

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = "PathLike | Iterable[PathLike] | Mapping[str, PathLike]"
CountsLike: TypeAlias = "DataFrame | AnnData | ArrayLike | sparray | spmatrix | Paths"
TableLike: TypeAlias = "DataFrame | Series | Mapping[str, ArrayLike] | PathLike"
DesignLike: TypeAlias = "str | DataFrame | ArrayLike"
ContrastLike: TypeAlias = "str | Sequence[Any] | Mapping[str, float] | Series | ArrayLike"
Numbers: TypeAlias = "DataFrame | Series | Mapping[Any, float] | ArrayLike"  # by name, or in order
ByCell: TypeAlias = "str | Sequence[str] | DataFrame | Series | ArrayLike"  # columns' names, or values
Grouping: TypeAlias = "str | Series | ArrayLike | None"  # a column of the sheet, or a label for each sample
Genes: TypeAlias = "Iterable[str] | Series | ArrayLike"  # names, or a mask
Clip: TypeAlias = float | Literal["seurat"] | None
Cluster: TypeAlias = "Client | bool | None"
