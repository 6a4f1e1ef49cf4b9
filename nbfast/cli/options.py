"""The options that the commands which test genes share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import click

from nbfast.cli.common import PATH, one_of, shared_options
from nbfast.core.arguments import Alternative, FactorMethod, Strand

Command = Callable[..., None]


def _all_of(options: Iterable[Callable[[Command], Command]]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(list(options)):
            command = option(command)
        return command

    return decorate


def _repeated(name: str, metavar: str, help: str) -> Any:
    return click.option(name, nargs=len(metavar.split()), multiple=True, metavar=metavar, help=help)


question_options = _all_of(
    [
        click.argument("counts", nargs=-1, required=True, type=PATH, metavar="COUNTS... SAMPLES"),
        click.option("--design", required=True, metavar="FORMULA", help="The model, in quotes."),
        click.option("--out", required=True, type=PATH, help="The folder for the results."),
        _repeated(
            "--contrast",
            "FACTOR LEVEL BASELINE",
            "What to compare. Repeat for several. By default the last coefficient.",
        ),
        _repeated(
            "--coefficient", "NAME", "Test a coefficient, or a sum such as 'a + b'. Repeat for several."
        ),
        click.option(
            "--all-pairs",
            is_flag=False,
            flag_value="",
            metavar="[FACTOR]",
            help="Compare all pairs of its levels. By default the last factor's.",
        ),
        _repeated("--reference", "FACTOR LEVEL", "A factor's reference level."),
        _repeated("--at", "VARIABLE VALUE", "Under an interaction, where to compare."),
        click.option("--reduced", metavar="FORMULA", help="Test at once all that this design leaves out."),
        click.option("--alpha", default=0.1, show_default=True, help="The false discovery rate."),
        click.option("--lfc-threshold", default=0.0, help="Test against this log2 fold change."),
        click.option("--alternative", type=one_of(Alternative), default="greaterAbs", show_default=True),
    ]
)

file_options = _all_of(
    [
        _repeated("--exclude", "SAMPLE", "Leave out a sample. Repeat for several."),
        click.option("--size-factors", type=one_of(FactorMethod), help="By default ratio; total for cells."),
        click.option("--no-lengths", is_flag=True, help="Use no transcript lengths, as 3' tag data need."),
        click.option(
            "--annotation", type=PATH, help="A GTF or a table of genes, whose columns join the results."
        ),
        click.option("--tx2gene", type=PATH, help="The transcript-to-gene table, for salmon and kallisto."),
        click.option("--strand", type=one_of(Strand), help="STAR's column."),
        click.option("--round-counts", is_flag=True, help="Round fractional counts rather than refuse them."),
        click.option("--layer", help="The layer of an h5ad or zarr that holds the counts, or raw."),
        click.option(
            "--xlsx", is_flag=True, help="Also write results.xlsx, with a sheet for each comparison."
        ),
        click.option("--rnk", is_flag=True, help="Also write each comparison's genes by rank, for GSEA."),
        click.option("--save-fit", is_flag=True, help="Also write fit.h5ad, for nbfast.load."),
        click.option("--title", help="The report's heading."),
        shared_options,
    ]
)
