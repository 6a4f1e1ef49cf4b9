"""What the single-cell commands do, once their options are known."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import nbfast
from nbfast.cells.components import DEFAULT_COMPONENTS
from nbfast.cells.mito import mito_mask
from nbfast.cells.model import SCTRANSFORM_GENES, CellModel
from nbfast.cells.model_state import check_clip
from nbfast.cells.qc import METRICS, MITO, cell_totals, limits_in_words
from nbfast.cells.writing import (
    as_in_scanpy,
    components_of,
    variable_gene_columns,
    write_counts,
    write_residuals,
)
from nbfast.cli.common import notes, record, say
from nbfast.core.arguments import Clip
from nbfast.core.errors import InputError, counted, listed
from nbfast.core.runner import Runner
from nbfast.data.components import Components
from nbfast.data.counts import SAMPLE, Counts
from nbfast.data.join import join_rows
from nbfast.io.formats.anndata_files import Rounding, is_anndata_file, read_annotations
from nbfast.io.formats.metrics import read_cell_tables
from nbfast.io.inputs import open_counts
from nbfast.io.output.stream import check_disk_space
from nbfast.io.output.tsv import write_tsv

MODEL, VERDICTS, REPORT = ".model.h5ad", ".qc.tsv", ".report.html"
WRITING = ("subset", "threads", "clip", "n_pcs", "corrected")


class Written(NamedTuple):
    """The model's genes that a file marks as variable, whether it holds only those, and what else it has."""

    variable: np.ndarray
    subset: bool
    clip: Clip
    components: Components | None
    samples: pd.Series | None


def run_qc(folder: Path, options: dict[str, Any]) -> None:
    cells, metrics = _read(options)
    verdicts, kept = _filter(cells, metrics, options)
    write_tsv(verdicts, folder / "qc.tsv", "cell")
    write_counts(kept, folder / "filtered.h5ad", kept.obs, _var(kept), _uns(), Runner.of(options["threads"]))
    if not options["no_report"]:
        write_report(folder / "report.html", verdicts)


def companions(path: Path, options: dict[str, Any]) -> dict[Path, bool]:
    """Name the files that go beside the residuals, and say whether this run writes each."""
    wanted = {MODEL: options["save_model"], VERDICTS: options["qc"], REPORT: not options["no_report"]}
    return {path.with_suffix(suffix): is_wanted for suffix, is_wanted in wanted.items()}


def run_normalize(path: Path, options: dict[str, Any]) -> None:
    check_clip(options["clip"])
    cells, metrics = _read(options)
    verdicts, cells = _filter(cells, metrics, options) if options["qc"] else (None, cells)
    if "pct_mito" in (*options["regress"], *options["latent_var"]) and "pct_mito" not in cells.obs:
        totals = cell_totals(
            cells, mito_mask(cells, _mito_genes(options), True), Runner.of(options["threads"])
        )
        cells = cells.with_columns(pd.DataFrame({"pct_mito": totals["pct_mito"]}))
    n_top = options["n_top_genes"] or (SCTRANSFORM_GENES if options["method"] == "sctransform" else None)
    n_genes, remedy = len(cells.labels.genes), "Add --subset, or choose another disk."
    if options["subset"]:
        n_genes, remedy = min(n_top or 0, n_genes), "Lower --n-top-genes, or choose another disk."
    check_disk_space((len(cells.labels.columns), n_genes), path.parent, remedy)

    regressors = list(options["regress"])
    if options["cell_cycle"]:
        scores = nbfast.cell_cycle(cells, threads=options["threads"])
        cells = cells.with_columns(scores.rename(columns={"score": "cell_cycle"}))
        regressors = list(dict.fromkeys([*regressors, "cell_cycle"]))
    model = _fit(cells, regressors or None, options)
    say(model)
    written = write_model(model, cells, path, n_top, **{name: options[name] for name in WRITING})
    if options["save_model"]:
        model.save(path.with_suffix(MODEL))
    if verdicts is not None:
        write_tsv(verdicts, path.with_suffix(VERDICTS), "cell")
    if not options["no_report"]:
        write_report(path.with_suffix(REPORT), verdicts, model, written)


def write_model(
    model: CellModel,
    cells: Counts,
    path: Path,
    n_top: int | None,
    subset: bool,
    threads: int | None,
    clip: Clip = None,
    n_pcs: int = DEFAULT_COMPONENTS,
    corrected: bool = False,
) -> Written:
    """Write the modelled genes' residuals and the components, with all that is known of cells and genes."""
    var = _var(cells).assign(**{name: c.array for name, c in variable_gene_columns(model, n_top).items()})
    is_variable = var["highly_variable"].to_numpy()
    rows = np.flatnonzero(is_variable if subset else var["theta"].notna())
    if not len(rows):
        raise InputError("No gene stands out as variable. Set --n-top-genes, or leave out --subset.")
    components = components_of(model, is_variable, n_pcs, clip)
    elements: dict[str, Any] = {} if components is None else as_in_scanpy(components, is_variable[rows])
    obs, uns = cells.with_columns(model.regressors).obs, elements.get("uns", {}) | _uns()
    elements |= {"obs": obs, "var": var.iloc[rows], "uns": uns}
    write_residuals(model.state, rows, clip, corrected, path, elements, Runner.of(threads))
    samples = next((obs[name] for name in (SAMPLE, model.batch) if name in obs), None)
    return Written(is_variable, subset and len(rows) < model.theta.count(), clip, components, samples)


def write_report(
    path: Path, verdicts: pd.DataFrame | None, model: CellModel | None = None, written: Written | None = None
) -> None:
    from nbfast.report import cell_report

    page = cell_report(verdicts, model, notes(), **({} if written is None else written._asdict()))
    path.write_text(page, encoding="utf-8")


def _read(options: dict[str, Any]) -> tuple[Counts, pd.DataFrame | None]:
    """Open the counts, and join the metrics to their table of cells."""
    paths = options["counts"]
    source = paths[0]
    if len(paths) > 1 or not is_anndata_file(source):
        source = nbfast.read_counts(paths, round_counts=options["round_counts"], genome=options["genome"])
    elif options["genome"] is not None:
        raise InputError(f"{source} does not record genomes. Leave --genome out.")
    elif options["round_counts"]:
        source = Rounding(source)
    cells = open_counts(source, "cell", layer=options["layer"]).compressed(options["threads"])
    say(f"{counted(len(cells.labels.genes), 'gene')} in {counted(len(cells.labels.columns), 'cell')}")
    if not options["metrics"]:
        return cells, None
    metrics = read_cell_tables(options["metrics"])
    metrics = join_rows(metrics, cells.labels.columns, what="the metrics", unit="cell")
    return cells.with_columns(metrics), metrics[[name for name in METRICS if name in metrics]]


def _filter(
    cells: Counts, metrics: pd.DataFrame | None, options: dict[str, Any]
) -> tuple[pd.DataFrame, Counts]:
    settings = {name: options[name] for name in ("run", "min_genes", "n_sd", "max_mito", "threads")}
    verdicts = nbfast.cell_qc(cells, metrics, mito_genes=_mito_genes(options), **settings)
    if not verdicts["keep"].any():
        if (verdicts["failed_rule"] == MITO.number).any():
            raise InputError(
                f"No cell passes QC: --max-mito {options['max_mito']} removes the last. Raise it."
            )
        raise InputError(
            f"No cell passes QC. The most genes in any cell is {verdicts['genes'].max():,.0f}, and "
            f"--min-genes is {limits_in_words(verdicts)}. Lower it."
        )
    say(f"QC keeps {verdicts['keep'].sum():,} of {counted(len(verdicts), 'cell')}")
    say(f"  A cell needs {limits_in_words(verdicts)} genes{' in its run' if 'run' in verdicts else ''}.")
    for reason, n in verdicts["reason"][~verdicts["keep"]].value_counts().loc[lambda n: n > 0].items():
        say(f"  {n:>7,}  {reason}")
    if MITO.metric in verdicts and MITO.metric not in cells.obs:
        cells = cells.with_columns(verdicts[[MITO.metric]])
    return verdicts, cells.of_columns(np.flatnonzero(verdicts["keep"]))


def _mito_genes(options: dict[str, Any]) -> list[str] | None:
    return None if options["mito_genes"] is None else options["mito_genes"].replace(",", " ").split()


def _fit(cells: Counts, regressors: list[str] | None, options: dict[str, Any]) -> CellModel:
    if options["method"] == "mayer":
        theta = None if options["theta"] is None else _read_theta(options["theta"])
        return nbfast.regularized_nb(
            cells, extra_regressors=regressors, theta=theta, threads=options["threads"]
        )
    return nbfast.sctransform(
        cells,
        flavor=options["flavor"] or "v2",
        regressors=regressors,
        latent_var=list(options["latent_var"]) or None,
        batch=options["batch"],
        threads=options["threads"],
    )


def _read_theta(path: Path) -> pd.Series:
    if is_anndata_file(path):
        table = read_annotations(path)[1]
    else:
        table = nbfast.read_samples(path)
        table = table.set_index(table.iloc[:, 0].astype(str))
    if "theta" not in table:
        raise InputError(
            f"{path} has no column 'theta', only {listed(table.columns)}. Give an earlier output."
        )
    return table["theta"]


def _var(cells: Counts) -> pd.DataFrame:
    tables = cells.gene_table, cells.annotations, pd.DataFrame(index=cells.labels.genes)
    return next(table for table in tables if table is not None)


def _uns() -> dict[str, Any]:
    return {"nbfast": {"version": nbfast.__version__, "record": json.dumps(record(), default=str)}}
