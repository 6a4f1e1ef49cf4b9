"""What nbfast deseq does with cells: sum them by sample, and test each type."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from nbfast.cli.common import notes, say
from nbfast.cli.file_names import file_names, results_names
from nbfast.cli.testing import asked, contrasts_of, write_checks, write_ranks, write_tables
from nbfast.core.errors import InputError, noting
from nbfast.inference.table import Results, long_table
from nbfast.io.output.tsv import write_tsv
from nbfast.workflows.by_type import PseudobulkFits
from nbfast.workflows.defaults import as_tested, join_permutation, question, to_check


def write_by_type(fits: PseudobulkFits, options: dict[str, Any], folder: Path) -> None:
    say(fits)
    contrasts, test = contrasts_of(fits.design, options), asked(options, "test")
    results, longs = [fits.tables(contrast, **test) for contrast in contrasts], []
    for contrast, (tables, _) in zip(contrasts, results, strict=True):
        _add_permutation(fits, contrast, tables, question(test))
        long, settings = long_table(tables, fits.by), next(iter(tables.values())).attrs
        say(f"{settings['comparison']}: genes at padj < {test['alpha']:g}")
        for kind, table in tables.items():
            say(f"  {table.summary().significant:>7,}  {kind}")
        longs.append(long.set_index(long.columns[0]))
        longs[-1].attrs = settings
    write_tables(longs, options | {"rnk": False}, folder)
    write_tsv(fits.n_cells, folder / "n_cells.tsv", "sample")
    names = dict(zip(fits, file_names([str(kind) for kind in fits]), strict=True))
    for name, (tables, _) in zip(results_names(longs), results, strict=True):
        for kind, table in tables.items() if options["rnk"] else ():
            write_ranks(table, folder / f"{name.removesuffix('.tsv')}_{names[kind]}.rnk")
    for kind, fit in fits.items() if options["save_fit"] else ():
        fit.save(folder / f"fit_{names[kind]}.h5ad")

    checked = to_check(fits.values(), contrasts, longs, options["check"])
    with noting(None):  # The types that are skipped have been named.
        checks = [fits.check(contrast, **question(test)) for contrast in checked]
    write_checks(
        [({fits.by: kind} if fits.by else {}, one) for each in checks for kind, one in each.items()], folder
    )
    if not options["no_report"]:
        from nbfast.report import types_report

        page = types_report(fits, results, notes(), checks, title=options["title"])
        (folder / "report.html").write_text(page, encoding="utf-8")


def _add_permutation(
    fits: PseudobulkFits, contrast: Any, tables: dict[Any, Results], test: dict[str, Any]
) -> None:
    shuffling = test | {"test": "permutation"}
    permuted: dict[Any, Results] = {}
    with suppress(InputError), noting(None):
        fits = replace(fits, _fits={kind: as_tested(fit, test) for kind, fit in fits.items()})
        permuted = tables if shuffling == test else fits.tables(contrast, **shuffling)[0]
    for kind in permuted.keys() & tables.keys():
        join_permutation(tables[kind], permuted[kind])
    if lacking := [str(kind) for kind in tables if kind not in permuted]:
        say(f"The samples or the settings allow no permutation test of: {', '.join(lacking)}.")
