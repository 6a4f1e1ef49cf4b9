"""Agreement with R on every real data set. Nothing is timed, so the peers' answers are kept and reused."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.cases import BULK_SETS, CELL_SETS, HIDDEN, N_HIDDEN, PAIRED
from bench.compare import matrix_differences, percentile_and_max, table_errors
from bench.harness import Bench
from bench.inputs import mayer_genes, real_bulk, real_cells, with_hidden_factors
from bench.page import markdown


def tables(bench: Bench) -> Iterator[tuple[str, str]]:
    yield "bulk-agreement", markdown(_bulk_rows(bench))
    yield "cell-agreement", markdown(_cell_rows(bench))


def _bulk_rows(bench: Bench) -> Iterator[dict[str, object]]:
    fits = [*BULK_SETS.items(), ("nivolumab", PAIRED), ("nivolumab", HIDDEN)]
    for name, options in [*fits, *((name, _other_test(options)) for name, options in fits)]:
        data = real_bulk(bench.data, name)
        if data is None:
            continue
        design = options["design"]
        if design == HIDDEN["design"]:
            data, design = with_hidden_factors(data, N_HIDDEN), f"~ {N_HIDDEN} components + visit"
        job = bench.write_job("deseq", data, options)
        reference = bench.run("R", job, timed=False)
        # PyDESeq2 has no likelihood ratio test, and would take hours over the paired design.
        has_peer = "contrast" in options and "reduced" not in options and options not in (PAIRED, HIDDEN)
        for tool in ("nbfast", "PyDESeq2") if has_peer else ("nbfast",):
            outcome = reference and bench.run(tool, job, timed=False)
            if reference is not None and outcome is not None:
                errors = table_errors(outcome.table(), reference.table(), "reduced" not in options)
                yield {
                    "Data": f"{name}, `{design}`" if tool == "nbfast" else "",
                    "Test": "LRT" if "reduced" in options else "Wald",
                    "Tool": tool,
                    **errors,
                }


def _other_test(options: dict[str, Any]) -> dict[str, Any]:
    """Swap the likelihood ratio test for Wald's, or Wald's for a test of the design's last term."""
    if "reduced" in options:
        return {"design": options["design"]}
    return options | {"reduced": options["design"].rpartition(" + ")[0] or "~ 1"}


def _cell_rows(bench: Bench) -> Iterator[dict[str, object]]:
    for name in CELL_SETS:
        data = real_cells(bench.data, name)
        filtered = mayer_genes(data)
        if data is None or filtered is None:
            continue
        for method in ("Mayer", "v1", "v2"):
            if method == "Mayer":
                job = bench.write_job("mayer", filtered, {})
            else:
                job = bench.write_job("sctransform", data, {"flavor": method, "exact": True})
            theirs = bench.run("R", job, timed=False)
            ours = theirs and bench.run("nbfast", job, timed=False)
            if theirs is None or ours is None:
                continue
            theta, reference, differences = (
                ours.table()["theta"],
                theirs.table(),
                matrix_differences(ours, theirs),
            )
            assert differences is not None and theta.index.equals(reference.index)
            compared = reference["converged"] & np.isfinite(theta) if method == "Mayer" else theta.notna()
            errors = differences[compared].to_numpy()
            yield {
                "Data": name if method == "Mayer" else "",
                "Method": method if method == "Mayer" else f"sctransform {method}",
                "Genes": len(theta),
                "Left out": int((~compared).sum()),
                "θ": percentile_and_max((theta / reference["theta"] - 1)[compared]),
                "A gene's largest residual error": percentile_and_max(np.abs(errors).max(axis=1)),
                "Residual RMS": f"{np.sqrt(np.mean(errors**2)):.0e}",
            }
