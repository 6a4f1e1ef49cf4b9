"""nbfast qc and nbfast normalize: from cells' counts to verdicts, residuals and a report."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from nbfast.cli.common import PATH, one_of, shared_options
from nbfast.cli.outputs import output_file, output_folder
from nbfast.core.arguments import Flavor
from nbfast.core.errors import InputError


class _TakesManyMetrics(click.Command):
    """Lets several files follow one --metrics, as a shell pattern gives them."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        for word in args:
            if spread[-2:-1] == ["--metrics"] and not word.startswith("-"):
                spread.append("--metrics")
            spread.append(word)
        return super().parse_args(ctx, spread)


def _number_or_auto(text: str) -> float | str:
    if text != "auto" and not text.isdecimal():
        raise ValueError(f"{text!r} is neither a whole number nor 'auto'.")
    return text if text == "auto" else int(text)


def _number_or(word: str) -> Callable[[str], float | str]:
    def read(text: str) -> float | str:
        try:
            return text if text == word else float(text.removesuffix("%"))
        except ValueError:
            raise ValueError(f"{text!r} is neither a number nor {word!r}.") from None

    return read


def _cell_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(
        [
            click.argument("counts", nargs=-1, required=True, type=PATH),
            click.option(
                "--metrics",
                multiple=True,
                type=PATH,
                metavar="FILE...",
                help="Drop-seq tools' metrics, or a table by barcode.",
            ),
            click.option("--run", metavar="COLUMN", help="The column of sequencing runs, each judged alone."),
            click.option(
                "--min-genes",
                type=_number_or_auto,
                default="auto",
                metavar="N",
                help="QC: the fewest genes in a cell. By default chosen for each run. The paper's is 700.",
            ),
            click.option("--n-sd", default=3.0, show_default=True, help="QC: the most SDs from the mean."),
            click.option(
                "--max-mito",
                type=_number_or("auto"),
                metavar="PERCENT",
                help="QC: the highest mitochondrial share, or auto. By default any.",
            ),
            click.option(
                "--mito-genes", metavar="NAME,...", help="The mitochondrial genes, if they are not found."
            ),
            click.option("--layer", help="The layer of an h5ad or zarr that holds the counts, or raw."),
            click.option("--genome", help="The genome to keep, in a 10x .h5 that has several."),
            click.option(
                "--round-counts", is_flag=True, help="Round fractional counts rather than refuse them."
            ),
        ]
    ):
        command = option(command)
    return command


@click.command(cls=_TakesManyMetrics, no_args_is_help=True)
@click.option("--out", required=True, type=PATH, help="The folder for the results.")
@_cell_options
@shared_options
def qc(out: Path, **options: Any) -> None:
    """Filter cells by the seven rules of Mayer et al. (2018).

    COUNTS is a 10x folder or .h5, an h5ad or zarr, or a Drop-seq DGE. Several are pooled, each as a run of
    its own. Writes qc.tsv (the verdicts), filtered.h5ad (the counts of the cells kept), report.html and
    settings.json.

    \b
    Examples:
      nbfast qc filtered_feature_bc_matrix --out qc
      nbfast qc dge.txt.gz --metrics dge.summary.txt rna_metrics.txt --out qc
    """
    from nbfast.cli.cell_steps import run_qc

    inputs = [*options["counts"], *options["metrics"]]
    names = ["qc.tsv", "filtered.h5ad", *([] if options["no_report"] else ["report.html"])]
    with output_folder(out, inputs, names) as draft:
        run_qc(draft, options)


@click.command(cls=_TakesManyMetrics, no_args_is_help=True)
@click.option("--out", required=True, type=PATH, help="The .h5ad or .zarr to write.")
@click.option(
    "--method", type=click.Choice(["mayer", "sctransform"]), default="sctransform", show_default=True
)
@click.option("--flavor", type=one_of(Flavor), help="Of sctransform. By default v2.")
@click.option("--qc", is_flag=True, help="Keep only the cells that pass QC.")
@click.option("--cell-cycle", is_flag=True, help="Also regress out the cell-cycle score.")
@click.option(
    "--regress",
    multiple=True,
    metavar="COLUMN",
    help="Also regress out a column. Repeat for several. 'C(COLUMN)' is groups, and 'I(COLUMN)' a quantity.",
)
@click.option(
    "--latent-var", multiple=True, metavar="COLUMN", help="sctransform: a column for the regularized model."
)
@click.option("--batch", metavar="COLUMN", help="sctransform: each batch gets its own coefficients.")
@click.option("--theta", type=PATH, help="Mayer: reuse theta from an earlier output, a model or a table.")
@click.option(
    "--n-top-genes", type=click.IntRange(1), help="Variable genes. By default 3000, or Mayer's rule."
)
@click.option("--subset", is_flag=True, help="Write only the variable genes.")
@click.option(
    "--clip", type=_number_or("seurat"), metavar="SIZE", help="The largest residual, or seurat for Seurat's."
)
@click.option("--n-pcs", default=50, type=click.IntRange(0), show_default=True, help="Principal components.")
@click.option("--corrected", is_flag=True, help="Also write the layer log_corrected, for finding markers.")
@click.option("--save-model", is_flag=True, help="Also write NAME.model.h5ad, for nbfast.load.")
@_cell_options
@shared_options
def normalize(out: Path, **options: Any) -> None:
    """Turn cells' counts into Pearson residuals and their principal components.

    COUNTS is as for `nbfast qc`. An h5ad or zarr is streamed, so its size does not matter. In the output, X
    is the residuals, the layer "counts" is the raw counts, and obsm["X_pca"] is the components. The report is
    NAME.report.html beside it.

    \b
    Examples:
      nbfast normalize filtered_feature_bc_matrix --out normalized.h5ad
      nbfast normalize atlas.h5ad --batch donor --subset --out atlas_residuals.zarr
      nbfast normalize dge.txt.gz --metrics dge.summary.txt --qc \\
          --method mayer --cell-cycle --out mayer.h5ad
    """
    from nbfast.cli.cell_steps import companions, run_normalize

    if out.suffix.lower() not in (".h5ad", ".zarr"):
        raise InputError(f"--out is {out}. Give a name that ends in .h5ad or .zarr.")
    _check_normalize_options(options)
    inputs = [*options["counts"], *options["metrics"], options["theta"]]
    with output_file(out, inputs, companions) as draft:
        run_normalize(draft, options)


def _check_normalize_options(options: dict[str, Any]) -> None:
    methods = dict.fromkeys(("flavor", "batch", "latent-var"), "sctransform") | {"theta": "mayer"}
    for name, method in methods.items():
        if options[name.replace("-", "_")] not in (None, ()) and options["method"] != method:
            raise InputError(f"--{name} is for --method {method}. Add that, or leave --{name} out.")
    context = click.get_current_context()
    for name in ("run", "min_genes", "n_sd", "max_mito"):
        if context.get_parameter_source(name) != click.core.ParameterSource.DEFAULT and not options["qc"]:
            raise InputError(f"--{name.replace('_', '-')} is a setting of QC. Add --qc.")
