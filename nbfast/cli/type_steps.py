"""What nbfast deseq does with cells: sum them by sample, and test each type."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from nbfast.cli.common import notes, say
from nbfast.cli.deseq_checks import as_tested, is_too_large, write_checks
from nbfast.cli.file_names import file_names, results_names
from nbfast.core.errors import InputError, noting
from nbfast.inference.table import Results, long_table
from nbfast.io.output.tsv import write_tsv
from nbfast.workflows.by_type import PseudobulkFits


def write_by_type(
    fits: PseudobulkFits, contrasts: list[Any], asked: dict[str, Any], options: dict[str, Any], folder: Path
) -> None:
    say(fits)
    results = [fits.tables(contrast, shrink=options["shrink"], **asked) for contrast in contrasts]
    firsts = [next(iter(tables.values())) for tables, _ in results]
    for name, contrast, (tables, _) in zip(results_names(firsts), contrasts, results, strict=True):
        _add_permutation(fits, contrast, tables, asked)
        summaries = {name: table.summary() for name, table in tables.items()}
        say(f"{next(iter(summaries.values())).comparison}: genes at padj < {asked['alpha']:g}")
        for kind, summary in summaries.items():
            say(f"  {summary.significant:>7,}  {kind}")
        long = long_table(tables, fits.by)
        write_tsv(long.set_index(long.columns[0]), folder / name, "gene")
    write_tsv(fits.n_cells, folder / "n_cells.tsv", "sample")

    distinct = {table.attrs["comparison"]: each for table, each in zip(firsts, contrasts, strict=True)}
    checks = []
    if options["check"] or (options["check"] is None and not is_too_large([*fits.values()] * len(distinct))):
        with noting(None):  # The types that are skipped have been named.
            checks = [fits.check(contrast, **asked) for contrast in distinct.values()]
        found = [
            ({fits.by: kind} if fits.by else {}, check) for each in checks for kind, check in each.items()
        ]
        write_checks(found, folder)
    if not options["no_report"]:
        from nbfast.report import types_report

        (folder / "report.html").write_text(types_report(fits, results, notes(), checks), encoding="utf-8")
    _write_extras(fits, options, folder)


def _add_permutation(
    fits: PseudobulkFits, contrast: Any, tables: dict[Any, Results], asked: dict[str, Any]
) -> None:
    shuffling = asked | {"test": "permutation"}
    permuted: dict[Any, Results] = {}
    with suppress(InputError), noting(None):
        fits = replace(fits, _fits={kind: as_tested(fit, asked) for kind, fit in fits.items()})
        permuted = tables if shuffling == asked else fits.tables(contrast, **shuffling)[0]
    for kind in permuted.keys() & tables.keys():
        for name in ("pvalue", "padj"):
            tables[kind][f"{name}_permutation"] = permuted[kind][name].to_numpy()
    if lacking := [str(kind) for kind in tables if kind not in permuted]:
        say(f"The samples or the settings allow no permutation test of: {', '.join(lacking)}.")


def _write_extras(fits: PseudobulkFits, options: dict[str, Any], folder: Path) -> None:
    for option, name in (("normalized", "normalized_counts"), ("vst", "vst"), ("rlog", "rlog")):
        if options[option]:
            parts = [
                getattr(fit, name)().add_prefix(f"{kind}:" if fits.by else "") for kind, fit in fits.items()
            ]
            write_tsv(pd.concat(parts, axis=1), folder / f"{name}.tsv", "gene")
    if options["save_fit"]:
        for name, fit in zip(file_names([str(kind) for kind in fits]), fits.values(), strict=True):
            fit.save(folder / f"fit_{name}.h5ad")
