"""nbfast deseq: from count files and a sample sheet to tables and a report."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import nbfast
from nbfast.cli.common import PATH, notes, one_of, say, shared_options
from nbfast.cli.file_names import results_names
from nbfast.cli.outputs import output_folder
from nbfast.core.arguments import Alternative, FactorMethod, FitType, Shrinkage, Strand, TestName

if TYPE_CHECKING:
    import pandas as pd

    from nbfast.bulk.fit import DeseqFit

FIT_OPTIONS = ("reduced", "fit_type", "size_factors", "min_mu", "layer", "threads")
TEST_OPTIONS = ("test", "alpha", "lfc_threshold", "alternative")


@click.command(no_args_is_help=True)
@click.argument("counts", nargs=-1, required=True, type=PATH, metavar="COUNTS... SAMPLES")
@click.option("--design", required=True, metavar="FORMULA", help="Such as '~ batch + condition'.")
@click.option("--out", required=True, type=PATH, help="The folder for the results.")
@click.option(
    "--contrast",
    nargs=3,
    multiple=True,
    metavar="FACTOR LEVEL BASELINE",
    help="What to compare. Repeat for several. By default the last coefficient.",
)
@click.option("--coefficient", multiple=True, metavar="NAME", help="Test a coefficient. Repeat for several.")
@click.option(
    "--reference", nargs=2, multiple=True, metavar="FACTOR LEVEL", help="A factor's reference level."
)
@click.option(
    "--at", nargs=2, multiple=True, metavar="VARIABLE VALUE", help="Under an interaction, where to compare."
)
@click.option(
    "--sample", multiple=True, metavar="COLUMN", help="For cells: what names a sample. Repeat for several."
)
@click.option("--by", metavar="COLUMN", help="For cells: their types, each tested by itself.")
@click.option("--min-cells", default=10, show_default=True, help="For cells: the fewest in a sample's type.")
@click.option("--reduced", metavar="FORMULA", help="Use the likelihood ratio test against this design.")
@click.option("--test", type=one_of(TestName), help="By default lrt with --reduced, else wald.")
@click.option(
    "--check/--no-check", default=None, help="Check the samples and calls. By default, unless that is slow."
)
@click.option("--shrink", type=one_of(Shrinkage), help="Shrink the fold changes.")
@click.option("--alpha", default=0.1, show_default=True, help="The false discovery rate.")
@click.option("--lfc-threshold", default=0.0, help="Test against this log2 fold change.")
@click.option("--alternative", type=one_of(Alternative), default="greaterAbs", show_default=True)
@click.option("--fit-type", type=one_of(FitType), default="parametric", show_default=True)
@click.option("--size-factors", type=one_of(FactorMethod), help="By default ratio; total for cells.")
@click.option("--min-mu", type=float, help="The floor under means. By default 0.5; 1e-6 for cells.")
@click.option("--no-lengths", is_flag=True, help="Use no transcript lengths, as 3' tag data need.")
@click.option("--normalized", is_flag=True, help="Also write normalized_counts.tsv.")
@click.option("--vst", is_flag=True, help="Also write vst.tsv.")
@click.option("--rlog", is_flag=True, help="Also write rlog.tsv.")
@click.option("--save-fit", is_flag=True, help="Also write fit.h5ad, for nbfast.load.")
@click.option("--tx2gene", type=PATH, help="The transcript-to-gene table, for salmon and kallisto.")
@click.option("--strand", type=one_of(Strand), help="STAR's column.")
@click.option("--round-counts", is_flag=True, help="Round fractional counts rather than refuse them.")
@click.option("--layer", help="The layer of an h5ad or zarr that holds the counts, or raw.")
@shared_options
def deseq(counts: tuple[Path, ...], out: Path, **options: Any) -> None:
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
    counts, samples = _counts_and_sheet(counts, options)
    inputs = [*counts, samples, options["tx2gene"]]
    wanted = {
        "results.tsv": len({*options["contrast"], *options["coefficient"]}) <= 1,
        **dict.fromkeys(["check_samples.tsv", "check_genes.tsv"], options["check"] is not False),
        "normalized_counts.tsv": options["normalized"],
        "vst.tsv": options["vst"],
        "rlog.tsv": options["rlog"],
        "fit.h5ad": options["save_fit"] and not options["sample"],
        "n_cells.tsv": bool(options["sample"]),
        "report.html": not options["no_report"],
    }
    with output_folder(out, inputs, filter(wanted.get, wanted)) as draft:
        sheet = None if samples is None else nbfast.read_samples(samples)
        settings = {name: options[name] for name in FIT_OPTIONS}
        settings |= {
            "reference": dict(options["reference"]),
            "lengths": False if options["no_lengths"] else None,
        }
        asked = {"at": dict(options["at"]), **{name: options[name] for name in TEST_OPTIONS}}
        contrasts = [*dict.fromkeys([*options["contrast"], *options["coefficient"]])] or [None]
        if options["sample"]:
            from nbfast.cli.type_steps import write_by_type

            settings |= {
                "sample": list(options["sample"]),
                "by": options["by"],
                "min_cells": options["min_cells"],
            }
            fits = nbfast.pseudobulk_deseq(
                _counts(counts, None, options), options["design"], samples=sheet, **settings
            )
            write_by_type(fits, contrasts, asked, options, draft)
            return
        fit = nbfast.deseq(_counts(counts, sheet, options), sheet, options["design"], **settings)
        write_results(
            fit, contrasts, asked, options["shrink"], options["check"], draft, not options["no_report"]
        )
        _write_extras(fit, draft, options)


def _counts_and_sheet(
    paths: tuple[Path, ...], options: dict[str, Any]
) -> tuple[tuple[Path, ...], Path | None]:
    """The last path is the sheet. Cells need none, and no sheet is a folder or an HDF5 file."""
    context = click.get_current_context()
    for name in () if options["sample"] else ("by", "min_cells"):
        if context.get_parameter_source(name) != click.core.ParameterSource.DEFAULT:
            raise click.UsageError(
                f"--{name.replace('_', '-')} is for cells. Name their samples with --sample."
            )
    if len(paths) == 1 and not options["sample"]:
        raise click.UsageError("Give the counts and then the sample sheet. For cells, give --sample.")
    is_counts = len(paths) == 1 or paths[-1].is_dir() or paths[-1].suffix.lower() in (".h5", ".h5ad")
    counts, sheet = (paths, None) if options["sample"] and is_counts else (paths[:-1], paths[-1])
    context.params |= {"counts": counts, "samples": sheet}
    return counts, sheet


def _counts(paths: tuple[Path, ...], sheet: pd.DataFrame | None, options: dict[str, Any]) -> Any:
    """Read the counts, unless they are one matrix of an h5ad or zarr, which may hold much else."""
    from nbfast.io.formats.anndata_files import Rounding, is_anndata_file

    reading = {"samples": sheet, **{name: options[name] for name in ("tx2gene", "strand", "round_counts")}}
    if len(paths) > 1:
        return nbfast.read_counts(paths, **reading)
    if is_anndata_file(paths[0]) and not (options["tx2gene"] or options["strand"]):
        return Rounding(paths[0]) if options["round_counts"] else paths[0]
    return nbfast.read_counts(paths[0], **reading)


def write_results(
    fit: DeseqFit,
    contrasts: list[Any],
    asked: dict[str, Any],
    shrink: Shrinkage | None,
    check: bool | None,
    folder: Path,
    report: bool,
) -> None:
    """Write a file for each contrast, the check, and the report. `asked` is what defines the test."""
    from nbfast.cli.deseq_checks import add_permutation, run_checks
    from nbfast.io.output.tsv import write_tsv

    tables = {contrast: fit.results(contrast, shrink=shrink, **asked) for contrast in contrasts}
    say(fit)
    for name, (contrast, table) in zip(results_names([*tables.values()]), tables.items(), strict=True):
        add_permutation(fit, contrast, table, asked)
        table.attrs["could_permute"] = False  # The advice is for Python.
        say(table.summary())
        write_tsv(table, folder / name, "gene")
    checks = [] if check is False else run_checks(fit, tables, asked, check, folder)
    if report:
        from nbfast.report import bulk_report

        page = bulk_report(fit, [*tables.values()], notes(), checks=checks)
        (folder / "report.html").write_text(page, encoding="utf-8")


def _write_extras(fit: DeseqFit, folder: Path, options: dict[str, Any]) -> None:
    from nbfast.io.output.tsv import write_tsv

    makers: dict[str, Callable[[], pd.DataFrame]] = {
        "normalized": fit.normalized_counts,
        "vst": fit.vst,
        "rlog": fit.rlog,
    }
    for option, make in makers.items():
        if options[option]:
            table = make()
            write_tsv(table if fit.genes_in_rows else table.T, folder / f"{make.__name__}.tsv", "gene")
    if options["save_fit"]:
        fit.save(folder / "fit.h5ad")
