"""The single-cell steps on an AnnData, by scanpy's conventions. X and the counts are never changed.

Each function writes into the AnnData and returns None. With ``copy=True`` it returns a changed copy instead,
and with ``inplace=False`` it returns the table or the model and changes nothing.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

import nbfast
from nbfast.cells.components import DEFAULT_COMPONENTS
from nbfast.cells.model import SCTRANSFORM_GENES, CellModel
from nbfast.cells.model_state import check_clip, check_n_variable
from nbfast.cells.writing import LOG_CORRECTED, as_in_scanpy, components_of, variable_gene_columns
from nbfast.core.arguments import ByCell, Clip, Paths, TableLike
from nbfast.core.errors import InputError, check_count, log
from nbfast.core.resources import check_dense_size
from nbfast.data.views import is_anndata
from nbfast.io.formats.anndata_files import open_stored

if TYPE_CHECKING:
    from anndata import AnnData

__all__ = ["cell_cycle", "cell_qc", "regularized_nb", "sctransform"]

PCA_PLACES = {"obsm": "X_pca", "varm": "PCs", "uns": "pca"}


class _Wanted(NamedTuple):
    """What is to be stored."""

    n_top: int | None
    clip: Clip
    center: bool
    subset: bool
    n_pcs: int | None
    corrected: bool
    key: str


def cell_qc(
    adata: AnnData,
    metrics: TableLike | Paths | None = None,
    *,
    subset: bool = False,
    inplace: bool = True,
    copy: bool = False,
    **options: Any,
) -> AnnData | pd.DataFrame | None:
    """Run `nbfast.cell_qc`, which takes the `options` (`run`, `min_genes`, `max_mito`, `layer`, ...).

    Adds `qc_keep`, `qc_failed_rule`, `qc_reason`, `qc_min_genes` and each metric as `qc_<metric>` to `obs`,
    and `reads` and `pct_mito` if they are new. With ``subset=True`` the cells that fail are dropped.
    """
    _check(adata, inplace, copy, subset)
    table = nbfast.cell_qc(adata, metrics, **options)
    if not inplace:
        return table
    adata = adata.copy() if copy else adata
    _set_columns(adata, "obs", table.drop(columns="run", errors="ignore").add_prefix("qc_"))
    _set_columns(
        adata,
        "obs",
        table[[name for name in ("reads", "pct_mito") if name in table and name not in adata.obs]],
    )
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
    clip: Clip = None,
    center: bool = False,
    subset: bool = False,
    n_pcs: int | None = DEFAULT_COMPONENTS,
    corrected: bool = False,
    key_added: str = "residuals",
    inplace: bool = True,
    copy: bool = False,
    **options: Any,
) -> AnnData | CellModel | None:
    """Run `nbfast.regularized_nb`, which takes the `options` (`extra_regressors`, `theta`, `layer`, ...).

    The rest is as in `sctransform`, except that variable genes are by default those of the paper's rule.
    """
    _check(adata, inplace, copy, subset)
    wanted = _Wanted(n_top_genes, clip, center, subset, n_pcs, corrected, key_added)
    if inplace:
        _check_wanted(adata, options.get("layer"), wanted)
    model = nbfast.regularized_nb(adata, regressors, **options)
    return _store(adata, model, wanted, copy, options) if inplace else model


def sctransform(
    adata: AnnData,
    *,
    n_top_genes: int | None = SCTRANSFORM_GENES,
    clip: Clip = None,
    center: bool = False,
    subset: bool = False,
    n_pcs: int | None = DEFAULT_COMPONENTS,
    corrected: bool = False,
    key_added: str = "residuals",
    inplace: bool = True,
    copy: bool = False,
    **options: Any,
) -> AnnData | CellModel | None:
    """Run `nbfast.sctransform`, and store its residuals and their components, ready for ``sc.pp.neighbors``.

    The components go where scanpy puts them, and any that were there are kept as ``obsm["X_pca_before"]``.
    Adds `highly_variable`, `highly_variable_rank`, `residual_variance`, `theta` and `model_status` to `var`,
    and the settings to ``uns[key_added]``. Seurat's settings are ``clip="seurat", center=True``.

    Parameters
    ----------
    adata
        Raw counts, in X or in `layer`. If it is backed or in Dask, the new layer is a lazy Dask array.
    n_top_genes
        How many genes to mark as highly variable.
    clip
        By default the root of the number of cells n. "seurat" is the root of n / 30.
    center
        Whether to subtract each gene's mean after clipping. With `regressors` it is always subtracted.
    subset
        Whether to drop the genes that are not highly variable, which saves most of the memory.
    n_pcs
        How many principal components of the variable genes to find, if there are that many. None is none.
    corrected
        Whether to add the layer "log_corrected", the log1p of the corrected counts, for finding markers.
    key_added
        The name of the new layer.
    inplace, copy
        See the module.
    options
        Those of `nbfast.sctransform`, such as `flavor`, `regressors`, `batch` and `layer`.
    """
    _check(adata, inplace, copy, subset)
    wanted = _Wanted(n_top_genes, clip, center, subset, n_pcs, corrected, key_added)
    if inplace:
        _check_wanted(adata, options.get("layer"), wanted)
    model = nbfast.sctransform(adata, **options)
    return _store(adata, model, wanted, copy, options) if inplace else model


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


def _check_wanted(adata: AnnData, layer: str | None, wanted: _Wanted) -> None:
    n_top, subset, key = wanted.n_top, wanted.subset, wanted.key
    check_n_variable(n_top)
    check_clip(wanted.clip)
    check_count("n_pcs", wanted.n_pcs or 0, 0)
    is_ours = any(_is_ours(entry) and entry.get("corrected") for entry in adata.uns.values())
    if wanted.corrected and LOG_CORRECTED in adata.layers and not is_ours:
        raise InputError(
            f"The AnnData already has a layer {LOG_CORRECTED!r}, which would be lost. Rename it."
        )
    if key == layer or ((key in adata.layers or key in adata.uns) and not _is_ours(adata.uns.get(key))):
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


def _is_ours(entry: Any) -> bool:
    return isinstance(entry, Mapping) and "nbfast" in entry


def _store(
    adata: AnnData, model: CellModel, wanted: _Wanted, copy: bool, options: dict[str, Any]
) -> AnnData | None:
    _, _, center, subset, _, _, key = wanted
    clip, columns = model.state.clip_of(wanted.clip), variable_gene_columns(model, wanted.n_top)
    is_variable = columns["highly_variable"].to_numpy()
    running = {name: options[name] for name in ("progress", "client") if name in options}
    components = components_of(model, is_variable, wanted.n_pcs, clip, **running)
    logs = model.corrected_counts().astype(np.float32).log1p() if wanted.corrected else None
    residuals = model.residuals(genes=is_variable if subset else None, clip=clip)
    if isinstance(residuals, pd.DataFrame):
        # The array is ours alone, though pandas 3 hands it out read-only.
        residuals = residuals.to_numpy()
        residuals.flags.writeable = True
    if center and not model.regressed_out:
        residuals -= residuals.mean(axis=0, dtype=np.float64).astype(np.float32)

    adata = adata.copy() if copy else adata
    _set_columns(adata, "var", columns)
    if components is not None:
        _keep_components(adata)
        for place, entries in as_in_scanpy(components, is_variable).items():
            getattr(adata, place).update(entries)
    if logs is not None:
        adata.layers[LOG_CORRECTED] = logs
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
        "corrected": wanted.corrected
        or (_is_ours(adata.uns.get(key)) and adata.uns[key].get("corrected", False)),
    }
    return adata if copy else None


def _keep_components(adata: AnnData) -> None:
    """Move aside components that are not an earlier result of ours."""
    if "X_pca" in adata.obsm and not _is_ours(adata.uns.get("pca")):
        suffix = "_before"
        while f"X_pca{suffix}" in adata.obsm:
            suffix += "_before"
        log.warning(f"The components that were in obsm['X_pca'] are now in obsm['X_pca{suffix}'].")
        for place, name in PCA_PLACES.items():
            if name in (entries := getattr(adata, place)):
                entries[name + suffix] = entries[name]


def _set_columns(adata: AnnData, axis: str, table: pd.DataFrame) -> None:
    for name, column in table.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            # anndata does not write the string type of pandas 3 unless asked to.
            column = column.cat.rename_categories(column.cat.categories.astype(object))
        getattr(adata, axis)[name] = column.array
