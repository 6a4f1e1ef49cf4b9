"""What the commands that test genes share: their inputs, their contrasts and their tables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import nbfast
from nbfast.cli.common import say
from nbfast.cli.file_names import results_names, titles_of
from nbfast.cli.outputs import output_folder
from nbfast.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from nbfast.bulk.checks.findings import Check
    from nbfast.design.design import Design

MOST_PAIRS = 300


@contextmanager
def started(
    options: dict[str, Any], may_be_cells: bool, wanted: Mapping[str, Any]
) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Give the draft folder, and the arguments that all fits take. `wanted` marks any other files."""
    paths = options["counts"]
    if len(paths) == 1 and not may_be_cells:
        raise click.UsageError("Give the counts and then the sample sheet. For cells, give --sample.")
    # The last path is the sheet. Cells need none, and no sheet is a folder or an HDF5 file.
    is_counts = len(paths) == 1 or paths[-1].is_dir() or paths[-1].suffix.lower() in (".h5", ".h5ad")
    paths, samples = (paths, None) if may_be_cells and is_counts else (paths[:-1], paths[-1])
    click.get_current_context().params |= {"counts": paths, "samples": samples}
    is_single = len({*options["contrast"], *options["coefficient"]}) <= 1 and options["all_pairs"] is None
    wanted = {
        "results.tsv": is_single,
        "results.rnk": is_single and options["rnk"] and not options.get("sample"),
        "results.xlsx": options["xlsx"],
        "fit.h5ad": options["save_fit"] and not options.get("sample"),
        "report.html": not options["no_report"],
        **wanted,
    }
    inputs = [*paths, samples, options["tx2gene"], options["annotation"]]
    with output_folder(options["out"], inputs, filter(wanted.get, wanted)) as draft:
        sheet = None if samples is None else nbfast.read_samples(samples)
        yield (
            draft,
            {
                "counts": _counts(paths, None if options.get("sample") else sheet, options),
                "samples": sheet,
                "reference": dict(options["reference"]),
                "lengths": False if options["no_lengths"] else None,
                "annotations": options["annotation"],
                **{name: options[name] for name in ("design", "exclude", "size_factors", "layer", "threads")},
            },
        )


def _counts(paths: tuple[Path, ...], sheet: pd.DataFrame | None, options: dict[str, Any]) -> Any:
    """Read the counts, unless they are one matrix of an h5ad or zarr, which may hold much else."""
    from nbfast.io.formats.anndata_files import Rounding, is_anndata_file

    reading = {"samples": sheet, **{name: options[name] for name in ("tx2gene", "strand", "round_counts")}}
    if len(paths) > 1:
        return nbfast.read_counts(paths, **reading)
    if is_anndata_file(paths[0]) and not (options["tx2gene"] or options["strand"]):
        return Rounding(paths[0]) if options["round_counts"] else paths[0]
    return nbfast.read_counts(paths[0], **reading)


def asked(options: dict[str, Any], *more: str) -> dict[str, Any]:
    """Pick the options of `results`."""
    names = "alpha", "lfc_threshold", "alternative", "shrink", *more
    return {"at": dict(options["at"]), **{name: options[name] for name in names}}


def contrasts_of(design: Design, options: dict[str, Any]) -> list[Any]:
    from nbfast.design.contrast import level_pairs

    pairs = []
    if options["all_pairs"] is not None:
        if not (options["all_pairs"] or design.factors):
            raise InputError(
                f"--all-pairs needs a factor, and the design {design.formula!r} has none. Leave it out."
            )
        pairs = level_pairs(design, options["all_pairs"] or list(design.factors)[-1])
        if len(pairs) > MOST_PAIRS:
            raise InputError(
                f"{pairs[0][0]!r} has {len(pairs):,} pairs of levels, and the limit is {MOST_PAIRS}. Name "
                "some with --contrast."
            )
        if options["reduced"] and options.get("test") != "wald":
            raise InputError(
                "With --reduced, every pair would get the same test of all levels. Leave one of them out."
            )
    return [*dict.fromkeys([*options["contrast"], *options["coefficient"], *pairs])] or [None]


def write_tables(tables: Sequence[pd.DataFrame], options: Mapping[str, Any], folder: Path) -> None:
    """Write each comparison as text, and as any sheet and rank file."""
    from nbfast.io.output.tsv import write_tsv

    names = results_names(tables)
    for name, table in zip(names, tables, strict=True):
        write_tsv(table, folder / name, "gene")
        if options.get("rnk"):
            write_ranks(table, folder / f"{name.removesuffix('.tsv')}.rnk")
    if options.get("xlsx"):
        from nbfast.io.output.workbook import write_workbook

        write_workbook(dict(zip(titles_of(tables), tables, strict=True)), folder / "results.xlsx", "gene")


def write_ranks(table: pd.DataFrame, path: Path) -> None:
    """Rank the tested genes by their statistic. GSEA wants a name once, so each keeps its strongest."""
    from nbfast.data.headings import gene_names

    names = ["_".join(name.split()) for name in gene_names(table)]
    stat = table["stat"].set_axis(names)[(table["pvalue"].notna() & (table["baseMean"] > 0)).to_numpy()]
    stat = stat.sort_values(key=abs, ascending=False, kind="stable")
    stat = stat[~stat.index.duplicated()].sort_values(ascending=False, kind="stable")
    path.write_text("".join(f"{name}\t{value:.8g}\n" for name, value in stat.items()), encoding="utf-8")


def write_checks(checks: list[tuple[dict[str, Any], Check]], folder: Path) -> None:
    """Print the verdicts, and write the tables. A check comes with any columns that tell it apart."""
    import pandas as pd

    from nbfast.io.output.tsv import write_tsv

    samples, genes = [], []
    for columns, check in checks:
        say("".join(f"{value}: " for value in columns.values()) + check.summary())
        columns = columns | {"comparison": check.comparison}
        samples.append(check.samples.assign(**columns))
        genes.append(check.genes[check.genes["padj"] < check.alpha].assign(**columns))
    if checks:
        write_tsv(pd.concat(samples), folder / "check_samples.tsv", "sample")
        write_tsv(pd.concat(genes), folder / "check_genes.tsv", "gene")
