"""The single-cell steps on an AnnData, by scanpy's conventions. X and the counts are never changed.

Each function writes into the AnnData and returns None. With ``copy=True`` it returns a changed copy instead,
and with ``inplace=False`` it returns the table or the model and changes nothing.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

import nbfast
from nbfast.cells.model import SCTRANSFORM_GENES, CellModel
from nbfast.cells.model_state import check_n_variable
from nbfast.cells.writing import variable_gene_columns
from nbfast.core.arguments import ByCell, Paths, TableLike
from nbfast.core.errors import InputError
from nbfast.core.resources import check_dense_size
from nbfast.data.views import is_anndata
from nbfast.io.formats.anndata_files import open_stored

if TYPE_CHECKING:
    from anndata import AnnData

__all__ = ["cell_cycle", "cell_qc", "regularized_nb", "sctransform"]

SEURAT_CLIP_DIVISOR = 30


def cell_qc(
    adata: AnnData,
    metrics: TableLike | Paths | None = None,
    *,
    subset: bool = False,
    inplace: bool = True,
    copy: bool = False,
    **options: Any,
) -> AnnData | pd.DataFrame | None:
    """Run `nbfast.cell_qc`, which takes the `options` (`run`, `min_genes`, `n_sd`, `layer`, ...).

    Adds `qc_keep`, `qc_failed_rule`, `qc_reason`, `qc_min_genes` and each metric as `qc_<metric>` to `obs`,
    and `reads` if it is new. With ``subset=True`` the cells that fail are dropped.
    """
    _check(adata, inplace, copy, subset)
    table = nbfast.cell_qc(adata, metrics, **options)
    if not inplace:
        return table
    adata = adata.copy() if copy else adata
    _set_columns(adata, "obs", table.drop(columns="run", errors="ignore").add_prefix("qc_"))
    if "reads" in table and "reads" not in adata.obs:
        _set_columns(adata, "obs", table[["reads"]])
    adata.uns["cell_qc"] = dict(table.attrs)
    if subset:
        adata._inplace_subset_obs(table["keep"].to_numpy())
    return adata if copy else None


def cell_cycle(
    adata: AnnData, *, inplace: bool = True, copy: bool = False, **options: Any
) -> AnnData | pd.DataFrame | None:
    """Run `nbfast.cell_cycle`, which takes the `options` (`s_genes`, `g2m_genes`, `layer`, ...).

    Adds `s_score`, `g2m_score`, `cell_cycle` (their difference) and `phase` to `obs`.
    """
    _check(adata, inplace, copy, False)
    table = nbfast.cell_cycle(adata, **options)
    if not inplace:
        return table
    adata = adata.copy() if copy else adata
    _set_columns(adata, "obs", table.rename(columns={"score": "cell_cycle"}))
    return adata if copy else None


def regularized_nb(
    adata: AnnData,
    regressors: ByCell | None = None,
    *,
    n_top_genes: int | None = None,
    clip: float | None = None,
    center: bool = False,
    subset: bool = False,
    key_added: str = "residuals",
    inplace: bool = True,
    copy: bool = False,
    **options: Any,
) -> AnnData | CellModel | None:
    """Run `nbfast.regularized_nb`, which takes the `options` (`extra_regressors`, `theta`, `layer`, ...).

    The rest is as in `sctransform`, except that variable genes are by default those of the paper's rule.
    """
    _check(adata, inplace, copy, subset)
    if inplace:
        _check_residuals(adata, options.get("layer"), key_added, n_top_genes, subset)
    model = nbfast.regularized_nb(adata, regressors, **options)
    return _store(adata, model, n_top_genes, clip, center, subset, key_added, copy) if inplace else model


def sctransform(
    adata: AnnData,
    *,
    n_top_genes: int | None = SCTRANSFORM_GENES,
    clip: float | Literal["seurat"] | None = None,
    center: bool = False,
    subset: bool = False,
    key_added: str = "residuals",
    inplace: bool = True,
    copy: bool = False,
    **options: Any,
) -> AnnData | CellModel | None:
    """Run `nbfast.sctransform`, and put the residuals in a layer for ``sc.pp.pca(adata, layer="residuals")``.

    Adds `highly_variable`, `highly_variable_rank`, `residual_variance`, `theta` and `model_status` to `var`,
    and the settings to ``uns[key_added]``. Seurat's settings are ``clip="seurat", center=True``.

    Parameters
    ----------
    adata
        Raw counts, in X or in `layer`. If it is backed or in Dask, the new layer is a lazy Dask array. Then
        give PCA ``svd_solver="covariance_eigh"``, since scanpy's default for Dask is far from exact.
    n_top_genes
        How many genes to mark as highly variable.
    clip
        By default the root of the number of cells n. "seurat" is the root of n / 30.
    center
        Whether to subtract each gene's mean after clipping. With `regressors` it is always subtracted.
    subset
        Whether to drop the genes that are not highly variable, which saves most of the memory.
    key_added
        The name of the new layer.
    inplace, copy
        See the module.
    options
        Those of `nbfast.sctransform`, such as `flavor`, `regressors`, `batch` and `layer`.
    """
    _check(adata, inplace, copy, subset)
    if inplace:
        _check_residuals(adata, options.get("layer"), key_added, n_top_genes, subset)
    model = nbfast.sctransform(adata, **options)
    return _store(adata, model, n_top_genes, clip, center, subset, key_added, copy) if inplace else model


def _check(adata: AnnData, inplace: bool, copy: bool, subset: bool) -> None:
    if not is_anndata(adata):
        raise InputError(
            f"nbfast.pp takes an AnnData, not a {type(adata).__name__}. Use nbfast's own function."
        )
    if copy and not inplace:
        raise InputError(
            "copy=True returns an AnnData, and inplace=False returns the results alone. Choose one."
        )
    if adata.isbacked and inplace and (copy or subset or adata.is_view):
        raise InputError(
            "A backed AnnData cannot be copied or cut down, and a view of one cannot be changed. Use "
            "inplace=False, or adata.to_memory()."
        )


def _check_residuals(adata: AnnData, layer: str | None, key: str, n_top: int | None, subset: bool) -> None:
    check_n_variable(n_top)
    is_earlier_result = isinstance(adata.uns.get(key), dict) and "nbfast" in adata.uns[key]
    if key == layer or ((key in adata.layers or key in adata.uns) and not is_earlier_result):
        raise InputError(
            f"The AnnData already has a layer or entry {key!r}, which would be lost. Set key_added."
        )
    stored = open_stored(adata, "cell", layer)
    if stored is not None and not stored.labels.genes.equals(adata.var_names):
        raise InputError(
            "adata.raw has other genes than adata, so its residuals do not fit in a layer. Pass "
            "adata.raw.to_adata(), or use inplace=False."
        )
    if stored is None or not stored.is_stored:
        shape = adata.n_obs, min(n_top or 0, adata.n_vars) if subset else adata.n_vars
        check_dense_size(
            shape, 4, "Pass subset=True to keep only the variable genes, or open the file backed."
        )


def _store(
    adata: AnnData,
    model: CellModel,
    n_top: int | None,
    clip: Any,
    center: bool,
    subset: bool,
    key: str,
    copy: bool,
) -> AnnData | None:
    if clip is None:
        clip = model.clip
    elif clip == "seurat":
        clip = math.sqrt(adata.n_obs / SEURAT_CLIP_DIVISOR)
    columns = variable_gene_columns(model, n_top)
    is_variable = columns["highly_variable"].to_numpy()
    residuals = model.residuals(genes=is_variable if subset else None, clip=clip)
    if isinstance(residuals, pd.DataFrame):
        # The array is ours alone, though pandas 3 hands it out read-only.
        residuals = residuals.to_numpy()
        residuals.flags.writeable = True
    if center and not model.regressed_out:
        residuals -= residuals.mean(axis=0, dtype=np.float64).astype(np.float32)

    adata = adata.copy() if copy else adata
    _set_columns(adata, "var", columns)
    if subset:
        adata._inplace_subset_var(is_variable)
    adata.layers[key] = residuals
    adata.uns[key] = {
        "nbfast": nbfast.__version__,
        "method": f"{model.method} {model.flavor}" if model.flavor else model.method,
        "regressors": list(model.state.regressors.columns),
        "regressed_out": model.regressed_out,
        "clip": clip,
        "center": center or bool(model.regressed_out),
    }
    return adata if copy else None


def _set_columns(adata: AnnData, axis: str, table: pd.DataFrame) -> None:
    for name, column in table.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            # anndata does not write the string type of pandas 3 unless asked to.
            column = column.cat.rename_categories(column.cat.categories.astype(object))
        getattr(adata, axis)[name] = column.array
