"""nbfast mixed: from counts of repeated measures or cells to tables and a report."""

from __future__ import annotations

from typing import Any

import click

import nbfast
from nbfast.cli.common import notes, say
from nbfast.cli.options import file_options, question_options
from nbfast.cli.testing import asked, contrasts_of, started, write_tables


@click.command(no_args_is_help=True)
@question_options
@click.option("--shrink", type=click.Choice(["ashr"]), help="Shrink the fold changes.")
@click.option(
    "--moderate/--no-moderate", default=True, help="Share the variances among genes, as by default."
)
@file_options
def mixed(**options: Any) -> None:
    """Find differentially expressed genes with random effects, for repeated measures or for cells.

    COUNTS and SAMPLES are as for `nbfast deseq`, with a row of SAMPLES for each sample or cell. An h5ad or
    zarr needs no SAMPLES. Writes results.tsv, report.html and settings.json.

    \b
    Examples:
      nbfast mixed counts.tsv samples.csv --design '~ arm * visit + (1 | patient)' --out results
      nbfast mixed cells.h5ad --design '~ condition + (1 | donor/condition)' --out results
    """
    with started(options, True, {}) as (draft, arguments):
        fit = nbfast.mixed(**arguments, moderate=options["moderate"])
        tables = [
            fit.results(each, **asked(options, "reduced")) for each in contrasts_of(fit.design, options)
        ]
        for text in (fit, *(table.summary() for table in tables)):
            say(text)
        write_tables(tables, options, draft)
        if options["save_fit"]:
            fit.save(draft / "fit.h5ad")
        if not options["no_report"]:
            from nbfast.report import bulk_report

            page = bulk_report(fit, tables, notes(), title=options["title"])
            (draft / "report.html").write_text(page, encoding="utf-8")
