"""nbfast deseq: from count files and a sample sheet to tables and a report."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import nbfast
from nbfast.cli.common import notes, one_of, say, worded
from nbfast.cli.options import file_options, question_options
from nbfast.cli.testing import asked, contrasts_of, started, write_checks, write_tables
from nbfast.core.arguments import FitType, Shrinkage, TestName

if TYPE_CHECKING:
    from nbfast.bulk.fit import DeseqFit

TRANSFORMS = {"normalized": "normalized_counts", "vst": "vst", "rlog": "rlog"}
# Options, and those of which each needs one.
NEEDS = {
    "by": ("sample",),
    "min_cells": ("sample",),
    "min_samples": ("min_count",),
    "remove": ("vst", "rlog"),
}


@click.command(no_args_is_help=True)
@question_options
@click.option("--test", type=one_of(TestName), help="By default lrt with --reduced, else wald.")
@click.option("--shrink", type=one_of(Shrinkage), help="Shrink the fold changes.")
@click.option(
    "--check/--no-check", default=None, help="Check the samples and calls. By default, unless that is slow."
)
@click.option(
    "--sample", multiple=True, metavar="COLUMN", help="For cells: what names a sample. Repeat for several."
)
@click.option("--by", metavar="COLUMN", help="For cells: their types, each tested by itself.")
@click.option("--min-cells", default=10, show_default=True, help="For cells: the fewest in a sample's type.")
@click.option("--min-count", type=int, help="Keep only the genes that have this count in enough samples.")
@click.option("--min-samples", type=int, help="How many. By default those of the smallest group.")
@click.option("--fit-type", type=one_of(FitType), default="parametric", show_default=True)
@click.option("--min-mu", type=float, help="The floor under means. By default 0.5; 1e-6 for cells.")
@click.option("--normalized", is_flag=True, help="Also write normalized_counts.tsv.")
@click.option("--vst", is_flag=True, help="Also write vst.tsv.")
@click.option("--rlog", is_flag=True, help="Also write rlog.tsv.")
@click.option("--remove", multiple=True, metavar="COLUMN", help="Take a batch's effect out of those two.")
@file_options
def deseq(**options: Any) -> None:
    """Find differentially expressed genes, as DESeq2 does.

    COUNTS is a count table, or the files or folder that featureCounts, HTSeq, STAR, salmon, kallisto or RSEM
    wrote. SAMPLES is a sheet with a row for each sample. Writes results.tsv (with several contrasts, one
    file for each), the check's two tables, report.html and settings.json.

    With --sample, COUNTS are cells, which are summed by sample and type. SAMPLES is then a table by cell or
    by sample, and an h5ad or zarr needs none.

    \b
    Examples:
      nbfast deseq counts.tsv samples.csv --design '~ batch + condition' \\
          --contrast condition treated control --shrink apeglm --out results
      nbfast deseq salmon/ samples.xlsx --tx2gene tx2gene.csv \\
          --design '~ strain * C(time)' --reduced '~ strain + C(time)' --out course
      nbfast deseq cells.h5ad --sample donor --sample condition --by celltype \\
          --design '~ donor + condition' --out by_type
    """
    for name, needed in NEEDS.items():
        is_given = (
            click.get_current_context().get_parameter_source(name) != click.core.ParameterSource.DEFAULT
        )
        if is_given and not any(options[each] for each in needed):
            raise click.UsageError(f"--{name} needs --{' or --'.join(needed)}.".replace("_", "-"))
    wanted = {f"{name}.tsv": options[option] for option, name in TRANSFORMS.items()}
    wanted |= dict.fromkeys(["check_samples.tsv", "check_genes.tsv"], options["check"] is not False)
    with started(options, bool(options["sample"]), wanted | {"n_cells.tsv": options["sample"]}) as (
        draft,
        arguments,
    ):
        arguments |= {
            name: options[name] for name in ("reduced", "fit_type", "min_mu", "min_count", "min_samples")
        }
        if options["sample"]:
            from nbfast.cli.type_steps import write_by_type

            grouping = {
                "sample": list(options["sample"]),
                "by": options["by"],
                "min_cells": options["min_cells"],
            }
            fits = nbfast.pseudobulk_deseq(**arguments, **grouping)
            write_by_type(fits, options, draft)
            _write_transforms(
                {f"{kind}:" if fits.by else "": fit for kind, fit in fits.items()}, options, draft
            )
            return
        fit = nbfast.deseq(**arguments)
        write_results(fit, contrasts_of(fit.design, options), asked(options, "test"), options, draft)
        _write_transforms({"": fit}, options, draft)
        if options["save_fit"]:
            fit.save(draft / "fit.h5ad")


def write_results(
    fit: DeseqFit, contrasts: list[Any], test: dict[str, Any], options: dict[str, Any], folder: Path
) -> None:
    """Write a file for each contrast, the check, and the report. `test` has the arguments of `results`."""
    from nbfast.workflows.defaults import add_permutation, default_checks

    tables = [fit.results(contrast, **test) for contrast in contrasts]
    say(fit)
    for contrast, table in zip(contrasts, tables, strict=True):
        if reason := add_permutation(fit, contrast, table, test):
            say(worded(f"There is no permutation test of {table.attrs['comparison']}: {reason}."))
        table.attrs["could_permute"] = False  # The advice is for Python.
        say(table.summary())
    write_tables(tables, options, folder)
    checks = default_checks(fit, contrasts, tables, test, options.get("check"))
    write_checks([({}, check) for check in checks], folder)
    if not options["no_report"]:
        from nbfast.report import bulk_report

        page = bulk_report(fit, tables, notes(), checks=checks, title=options["title"])
        (folder / "report.html").write_text(page, encoding="utf-8")


def _write_transforms(fits: dict[str, DeseqFit], options: dict[str, Any], folder: Path) -> None:
    """Each fit's samples take its key as a prefix."""
    import pandas as pd

    from nbfast.io.output.tsv import write_tsv

    for name in (name for option, name in TRANSFORMS.items() if options[option]):
        removing = {"remove": options["remove"]} if name in ("vst", "rlog") else {}
        tables = {prefix: getattr(fit, name)(**removing) for prefix, fit in fits.items()}
        parts = [
            (each if fits[prefix].genes_in_rows else each.T).add_prefix(prefix)
            for prefix, each in tables.items()
        ]
        write_tsv(pd.concat(parts, axis=1) if parts[1:] else parts[0], folder / f"{name}.tsv", "gene")
