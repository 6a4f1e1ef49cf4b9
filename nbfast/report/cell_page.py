"""The report of cell quality control and normalization."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nbfast import plot
from nbfast.cells.min_genes import PAPERS_MIN_GENES
from nbfast.cells.model import CellModel
from nbfast.cells.qc import AMBIENT, METRICS, MITO, Judgement, limits_in_words
from nbfast.core.arguments import ByCell, Clip, Genes
from nbfast.core.errors import InputError
from nbfast.data.cell_tables import columns_for
from nbfast.data.components import Components
from nbfast.data.headings import gene_names
from nbfast.data.labels import find_genes
from nbfast.plot import quality
from nbfast.plot.canvas import panels
from nbfast.plot.cells import draw_variances
from nbfast.plot.groups import levels_of
from nbfast.plot.models import before_and_after, draw_depth, draw_residual_variance, variable_mask
from nbfast.report.figures import Picture, picture, simple_picture
from nbfast.report.page import render
from nbfast.report.tables import Table, gene_columns, numbers, texts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

N_ABUNDANT = 100  # Genes with counts in most cells, so that the effect of depth is plain to see.
DEPTH_SIZE = (12.0, 3.2)
# The regressors that nbfast names, in words.
REGRESSORS = {
    "umis": "total UMIs",
    "log_umi": "log10 of total UMIs",
    "genes": "detected genes",
    "umis_per_gene": "UMIs per detected gene",
}


@dataclass(frozen=True, eq=False)
class Quality:
    """What the page shows of quality control."""

    n_cells: int
    n_kept: int
    medians: dict[str, float]
    min_genes: str | None  # None if rule 1 was skipped
    most_chosen: int | None  # the cap on min_genes, if it was chosen from the data
    n_sd: float
    applied: list[int]
    skipped: list[int]
    lacking: list[str]
    runs: Table | None
    pictures: list[Picture]
    max_mito: str | None
    is_mito_chosen: bool
    n_ambient: int


@dataclass(frozen=True, eq=False)
class Normalization:
    """What the page shows of a model."""

    model: CellModel
    n_cells: int
    n_modelled: int
    n_variable: int
    variable_rule: str | None  # "mayer", "largest", or None for genes chosen some other way
    subset: bool
    n_failed: int
    n_theta_given: int
    regressors: list[str]
    regressed_out: list[str]
    pictures: list[Picture]
    remarks: list[str]
    genes: Table


def cell_report(
    qc: pd.DataFrame | None = None,
    model: CellModel | None = None,
    notes: Iterable[str] = (),
    *,
    variable: Genes | None = None,
    subset: bool = False,
    clip: Clip = None,
    components: Components | None = None,
    samples: ByCell | None = None,
) -> str:
    """Give quality control, a model or both as the text of one HTML page, to save as UTF-8. It stands alone.

    Parameters
    ----------
    qc
        The whole table from `cell_qc`.
    model
        The result of `regularized_nb` or `sctransform`.
    notes
        Messages to show near the top, such as choices made while reading the files.
    variable
        The variable genes that you use, as names or a mask such as ``adata.var["highly_variable"]``. By
        default ``model.variable_genes()``.
    subset
        Whether you kept the residuals of those genes alone.
    clip
        The one that you use, if it is not the model's.
    components
        The result of `model.pca`.
    samples
        The sample of each of the model's cells, as a Series. By default their run in `qc`.
    """
    if qc is None and model is None:
        raise InputError("cell_report has nothing to show. Give qc, model or both.")
    groups = None
    if model is not None and (samples is not None or (qc is not None and "run" in qc)):
        given = qc["run"] if samples is None and qc is not None else samples
        groups = columns_for(model.depth.to_frame()[[]], given, "samples").iloc[:, 0]
        groups = groups.astype("category") if 1 < groups.nunique() <= len(groups) / 2 else None
    return render(
        "cells.html",
        notes,
        qc=None if qc is None else _quality(qc),
        fitted=None if model is None else _normalization(model, variable, subset),
        clip=None if model is None else model.state.clip_of(clip),
        components=components,
        component_pictures=[]
        if model is None or components is None
        else _component_pictures(model, components, groups),
        samples=None if model is None or groups is None else _sample_table(model, groups),
    )


def _component_pictures(model: CellModel, components: Components, groups: pd.Series | None) -> list[Picture]:
    def cells(heading: str, caption: str, color: pd.Series | None, pcs: tuple[int, int]) -> Picture:
        return picture(
            heading, caption, lambda f: plot.components(components, color, pcs=pcs, ax=f.subplots())
        )

    level = "Components that lie on the level tail hold mostly noise."
    depth = "Depth should not run smoothly through a cluster, though types of cell do differ in it."
    alike = "Cells that are alike lie close together."
    if groups is not None:
        alike += " Samples that lie apart differ in their cells, their treatment or their batch."
    pictures = [simple_picture("Variance by component", level, draw_variances, components)]
    for pcs in ((1, 2), (3, 4))[: len(components.variance) // 2]:
        if pcs == (1, 2):
            pictures.append(cells("Depth", depth, np.log10(model.depth.clip(1)).rename("log10 UMIs"), pcs))
        pictures.append(cells("Components {} and {}".format(*pcs), alike, groups, pcs))
    return pictures


def _sample_table(model: CellModel, groups: pd.Series) -> Table:
    codes, names = levels_of(groups)
    medians = model.depth.groupby(codes).median()
    return Table(
        [
            texts("Sample", names),
            numbers("Cells", np.bincount(codes), ",.0f"),
            numbers("Median UMIs", medians, ",.0f"),
        ]
    )


def _quality(qc: pd.DataFrame) -> Quality:
    kept, skipped = qc[qc["keep"]], qc.attrs["skipped_rules"]
    return Quality(
        len(qc),
        len(kept),
        {name: kept[name].median() for name in ("umis", "genes") if name in kept and len(kept)},
        limits_in_words(qc) if "min_genes" in qc else None,
        PAPERS_MIN_GENES if qc.attrs["min_genes"] == "auto" else None,
        qc.attrs["n_sd"],
        [rule for rule in range(1, quality.N_PANELS) if rule not in skipped],
        skipped,
        [name for name in METRICS if name not in qc],
        _run_table(qc) if "run" in qc else None,
        _quality_pictures(qc),
        limits_in_words(qc, "max_mito") if "max_mito" in qc else None,
        qc.attrs.get("max_mito") == "auto",
        int((qc["failed_rule"] == AMBIENT.number).sum()),
    )


def _quality_pictures(qc: pd.DataFrame) -> list[Picture]:
    """Draw the rules that were applied, and nothing for the others."""
    judged = quality.judgements_of(qc)
    shown = [each for each in judged.values() if not np.isnan(each.value).all()]
    share = (
        qc[MITO.metric].where(~qc["failed_rule"].isin([1, AMBIENT.number])).to_numpy()
        if MITO.metric in qc
        else np.empty(0)
    )
    if MITO.number not in judged and not np.isnan(share).all():
        shown.append(Judgement(MITO, share, *np.outer([-np.inf, np.inf], np.ones(len(qc)))))
    has_ranks = "umis" in qc
    n_panels = has_ranks + len(shown) + 1
    n_columns = min(n_panels, 4 if n_panels in (4, 7, 8) else 3)
    n_rows = -(-n_panels // n_columns)

    def draw(figure: Figure) -> None:
        axes = list(panels([figure.add_subplot(n_rows, n_columns, k + 1) for k in range(n_panels)], n_panels))
        if has_ranks:
            plot.barcode_ranks(qc, ax=axes.pop(0)).set_title(
                "Barcodes by rank\n", loc="left", fontsize=9.5, y=1
            )
        for ax, judgement in zip(axes, shown, strict=False):
            quality.draw_rule(ax, judgement, qc)
        quality.draw_tally(axes[-1], qc, [], list(judged))

    caption = (
        "Black lines are the cut-offs and orange marks the cells beyond them; the later rules judge only the "
        "cells that pass rule 1, and a cell can fail several."
    )
    return (
        [picture("The rules", caption, draw, (quality.SIZE[0], quality.SIZE[1] / 2 * n_rows))]
        if judged
        else []
    )


def _run_table(qc: pd.DataFrame) -> Table:
    runs, names = levels_of(qc["run"])
    keep = qc["keep"].to_numpy()
    n_cells, n_kept = np.bincount(runs), np.bincount(runs, keep)
    medians = {
        f"Median {label}": qc[name].where(keep).groupby(runs).median()
        for name, label in (("reads", "reads"), ("umis", "UMIs"), ("genes", "genes"))
        if name in qc
    }
    shares = [qc[name].where(keep).groupby(runs).median() for name in (MITO.metric,) if name in qc]
    limits = [qc[name].groupby(runs).first() for name in ("min_genes",) if name in qc]
    return Table(
        [
            texts("Run", names),
            numbers("Cells", n_cells, ",.0f"),
            numbers("Kept", n_kept, ",.0f"),
            numbers("Share kept", n_kept / n_cells, ".1%"),
            *(numbers("Fewest genes", values, ",g", "The limit of rule 1") for values in limits),
            *(numbers(label, values, ",.0f", "Of the cells kept") for label, values in medians.items()),
            *(numbers("Median mitochondrial %", values, ".1f", "Of the cells kept") for values in shares),
        ]
    )


def _normalization(model: CellModel, variable: Any, subset: bool) -> Normalization:
    genes, is_variable = model.genes, variable_mask(model)
    if variable is not None:
        is_variable = np.isin(np.arange(len(genes)), find_genes(model.state.genes, variable))
    pictures = [
        simple_picture(
            "Variance and mean",
            "A gene's own estimate of its noise (grey) is unreliable, so the model uses a regularized one "
            "(blue); height above the dashed line is noise beyond that of counting.",
            plot.variance_mean,
            model,
        ),
        simple_picture(
            "Residual variance",
            "After normalization most genes should lie near 1, or below it if they are rare; those far above "
            "vary more than noise explains, and often mark cell types.",
            partial(draw_residual_variance, variable=is_variable),
            model,
        ),
    ]
    remarks = []
    try:
        pictures.append(_depth_picture(model, genes))
    except InputError as error:
        # The rest of the report needs no counts, and a model's own may be out of reach.
        remarks.append(f"The plot of genes against depth is left out. {error}")
    return Normalization(
        model,
        len(model.depth),
        int(genes["theta"].count()),
        int(is_variable.sum()),
        _variable_rule(model, is_variable),
        subset,
        int((genes["status"] == "fit_failed").sum()),
        model.state.parameters.n_theta_given,
        _in_words(model, [name for name in model.state.parameters.encoding.levels if name != model.batch]),
        _in_words(model, model.regressed_out),
        pictures,
        remarks,
        _gene_table(genes, is_variable),
    )


def _variable_rule(model: CellModel, is_variable: np.ndarray) -> str | None:
    """Name the rule that gives these very genes. Where both do, it is the method's own."""
    rules = {"largest": max(int(is_variable.sum()), 1), "mayer": None}
    fitting = [rule for rule, n in rules.items() if np.array_equal(variable_mask(model, n), is_variable)]
    return model.method if model.method in fitting else next(iter(fitting), None)


def _in_words(model: CellModel, names: list[str]) -> list[str]:
    """A column of the user's may have the name of one that nbfast derives, and mean something else."""
    return [REGRESSORS[name] if name in model.state.parameters.derived else f"“{name}”" for name in names]


def _depth_picture(model: CellModel, genes: pd.DataFrame) -> Picture:
    by_row = genes.reset_index(drop=True).dropna(subset="theta")
    abundant = by_row.nlargest(N_ABUNDANT, "mean").sort_values("residual_variance").index
    rows = [abundant[len(abundant) // 2], by_row["residual_variance"].idxmax()]
    counts, residuals = before_and_after(model, rows)

    def draw(figure: Figure) -> None:
        pairs = panels(figure.subplots(1, 4), 4).reshape(2, 2)
        for place, name in enumerate(gene_names(genes.iloc[rows])):
            draw_depth(pairs[place], model.depth.to_numpy(), counts[place], residuals[place], name)

    caption = (
        "For a typical abundant gene (left pair) and the most variable gene (right pair), the orange mean "
        "should rise with depth before normalization and be flatter after it, unless the gene marks a cell "
        "type of unusual depth."
    )
    return picture("Genes against sequencing depth", caption, draw, DEPTH_SIZE)


def _gene_table(genes: pd.DataFrame, is_variable: np.ndarray) -> Table:
    variance = genes["residual_variance"].where(genes["theta"].notna()).to_numpy()
    order = np.argsort(-variance, kind="stable")
    genes, is_variable = genes.iloc[order], is_variable[order]
    status = genes["status"].astype(str).str.replace("_", " ").to_numpy(object)
    result = np.where(status == "ok", np.where(is_variable, "variable", "not variable"), status)
    return Table(
        [
            *gene_columns(genes),
            numbers("Mean UMIs", genes["mean"], ".4g", "mean: the mean count per cell"),
            numbers("Cells", genes["n_cells"], ",.0f", "n_cells: the cells that have a count"),
            numbers("Theta", genes["theta"], ".3g", "theta: smaller means noisier, and ∞ is Poisson"),
            numbers(
                "Residual variance", variance[order], ".3f", "residual_variance: about 1 for noise alone"
            ),
            texts("Result", result, "Whether the gene is variable, or why it has no model", "choice"),
        ]
    )
