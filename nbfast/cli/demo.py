"""nbfast demo: both analyses on bundled real data."""

from __future__ import annotations

from pathlib import Path

import click

import nbfast
from nbfast.cli.common import PATH, say, shared_options
from nbfast.cli.deseq_command import write_results
from nbfast.cli.outputs import output_folder


@click.command()
@click.argument("folder", metavar="[DIR]", default="nbfast-demo", type=PATH)
@shared_options
def demo(folder: Path, threads: int | None, no_report: bool) -> None:
    """Run both analyses on bundled real data, and write the results to DIR (by default nbfast-demo).

    \b
    Example:
      nbfast demo
    """
    with output_folder(folder / "bulk", []) as draft:
        say("Bulk: fly cells with and without the splicing factor pasilla (Brooks et al. 2011)")
        counts, samples = nbfast.datasets.pasilla()
        fit = nbfast.deseq(
            counts, samples, "~ type + condition", reference={"condition": "untreated"}, threads=threads
        )
        contrast = ("condition", "treated", "untreated")
        write_results(
            fit,
            [contrast],
            {"shrink": "apeglm"},
            {"no_report": no_report, "title": "Knock-down of pasilla in fly cells"},
            draft,
        )

    click.get_current_context().obj.notes.clear()
    with output_folder(folder / "cells", []) as draft:
        say("\nCells: human blood cells (10x Genomics), by the method of Mayer et al. 2018")
        _demo_cells(draft, threads, not no_report)


def _demo_cells(folder: Path, threads: int | None, report: bool) -> None:
    from nbfast.cli.cell_steps import write_model, write_report
    from nbfast.io.inputs import open_counts
    from nbfast.io.output.tsv import write_tsv

    adata = nbfast.datasets.pbmc()
    verdicts = nbfast.cell_qc(adata, threads=threads)
    cells = open_counts(adata[verdicts["keep"].to_numpy()].copy(), "cell").compressed()
    cycle = nbfast.cell_cycle(cells, threads=threads)["score"].rename("cell_cycle")
    model = nbfast.regularized_nb(cells, extra_regressors=cycle, threads=threads)
    say(model)
    write_tsv(verdicts, folder / "qc.tsv", "cell")
    write_tsv(model.genes, folder / "genes.tsv", "gene")
    written = write_model(model, cells, folder / "residuals.h5ad", None, True, threads)
    if report:
        write_report(folder / "report.html", verdicts, model, written)
