"""The mixed model: its error rates, its calls on real data, and its speed and answers beside its peers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse

import nbfast
from bench.compare import ALPHA
from bench.harness import Bench
from bench.inputs import Data, real_bulk, real_cells
from bench.page import duration, markdown, times
from bench.scale import cells_file, run_large
from bench.subjects import DESIGNS, STUDIES, Study

N_REPEATS, N_GENES, N_SPLITS = 20, 2000, 20
NESTED = "~ condition + (1 | donor/condition)"


def tables(bench: Bench) -> Iterator[tuple[str, str]]:
    cohort = real_bulk(bench.data, "nivolumab")
    cells = {name: _donors(bench, name) for name in ("kang_bcells", "glioblastoma") if bench.data}
    yield "mixed-peers", markdown(_peer_rows(bench, cohort, cells.get("kang_bcells")))
    yield "mixed-scale", markdown(scale_row(bench, n_cells) for n_cells in (10_000, 200_000))
    yield "mixed-simulated", markdown(map(simulated_row, STUDIES))
    if cohort:
        yield "mixed-real", markdown([*(_swapped_row(*item) for item in cells.items()), _split_row(cohort)])


def _donors(bench: Bench, name: str) -> Data:
    table = pd.read_csv(bench.data / "cells" / name / "cells.tsv", sep="\t", dtype=str)
    return replace(
        real_cells(bench.data, name), table=table[["condition"]].assign(donor="d" + table["donor"])
    )


def _called(fit: nbfast.MixedFit | nbfast.DeseqFit) -> np.ndarray:
    return (fit.results()["padj"] < ALPHA).to_numpy()


def _on_sums(data: Data, keys: list[str], design: str) -> np.ndarray:
    counts, samples = nbfast.pseudobulk(data.counts, keys, data.table, gene_axis=0)
    return _called(nbfast.deseq(counts, samples, design))


def scale_row(bench: Bench, n_cells: int) -> dict[str, object]:
    outcome = run_large("mixed", cells_file(bench, n_cells, n_genes=10_000))
    return {
        "Cells": n_cells,
        "Time": duration(outcome["seconds"]),
        "A cell": f"{outcome['seconds'] * 1e6 / n_cells:,.0f} µs",
        "Peak MB": round(outcome["peak_mb"]),
    }


def simulated_row(study: Study) -> dict[str, object]:
    tested, scores = "time" if study.kind == "slope" else "group", []
    term = "I(time)" if study.kind == "slope" else "group"
    on_sums = f"~ {term}" if study.kind == "between" else f"~ subject + {term}"
    for seed in range(N_REPEATS):
        data = study.simulate(N_GENES, seed)
        options = {"gene_axis": 0, "size_factors": study.size_factors}
        fit = nbfast.mixed(data.counts, data.table, DESIGNS[study.kind], **options)
        calls = [_called(fit), _on_sums(data, ["subject", tested], on_sums)]
        scores.append(
            [
                [each[~data.is_changed].sum() / max(each.sum(), 1), each[data.is_changed].mean()]
                for each in calls
            ]
        )
    ours, theirs = ("{:.2f} / {:.2f}".format(*each) for each in np.mean(scores, axis=0))
    size = f"{study.n_subjects} × {study.n_rows} {'cells' if study.n_rows > 20 else 'samples'}"
    return {
        "Effect": study.kind,
        "Subjects": size + ", unbalanced" * study.unbalanced + ', by `"ratio"`' * bool(study.size_factors),
        "Their variance": study.spread,
        "`mixed`": ours,
        "DESeq2 on sums": theirs,
    }


def _real_row(name: str, null: str, real: list[int], nulls: list[list[int]]) -> dict[str, object]:
    spread = [
        f"{np.median(each):,.0f} (0 in {np.mean(each == 0):.0%}; at most {each.max():,})"
        for each in np.transpose(nulls)
    ]
    return {"Data": name, "`mixed`": real[0], "DESeq2 on sums": real[1], "Null labels": null} | dict(
        zip(["`mixed`, median", "DESeq2, median"], spread, strict=True)
    )


def _swapped_row(name: str, data: Data) -> dict[str, object]:
    def n_calls(swapped: np.ndarray) -> list[int]:
        is_treated = (data.table["condition"] != "ctrl") ^ data.table["donor"].isin(swapped)
        own = replace(data, table=data.table.assign(condition=np.where(is_treated, "treated", "ctrl")))
        fit = nbfast.mixed(own.counts, own.table, NESTED, gene_axis=0)
        return [
            int(_called(fit).sum()),
            int(_on_sums(own, ["donor", "condition"], "~ donor + condition").sum()),
        ]

    donors, random = data.table["donor"].unique(), np.random.default_rng(0)
    nulls = [n_calls(random.permutation(donors)[: len(donors) // 2]) for _ in range(N_SPLITS)]
    return _real_row(name, "swapped in half of the donors", n_calls(donors[:0]), nulls)


def _split_row(data: Data) -> dict[str, object]:
    def n_calls(seed: int) -> list[int]:
        patients = np.random.default_rng(seed).permutation(data.table["patient"].unique())
        own = replace(data, table=data.table.assign(arm=data.table["patient"].isin(patients[::2])))
        fit = nbfast.mixed(own.counts, own.table, "~ visit + arm + (1 | patient)", gene_axis=0)
        return [int(_called(fit).sum()), int(_on_sums(own, ["patient"], "~ arm").sum())]

    fit = nbfast.mixed(data.counts, data.table, "~ visit + (1 | patient)", gene_axis=0)
    real = [int(_called(fit).sum()), int(_on_sums(data, ["patient", "visit"], "~ patient + visit").sum())]
    return _real_row("nivolumab", "patients split at random", real, [*map(n_calls, range(N_SPLITS))])


def _peer_rows(bench: Bench, cohort: Data | None, cells: Data | None) -> Iterator[dict[str, object]]:
    row = partial(_peer_row, bench)
    if cohort and cells:
        cohort = replace(cohort, table=cohort.table[["visit", "patient"]])
        yield row("nivolumab", cohort, "~ visit + (1 | patient)", "R", 300)
        yield row("kang_bcells", cells, NESTED, "R", 60)
    slope = Study("slope", 12, 4).simulate(N_GENES, 0)
    yield row("12 × 4, with a random slope", slope, DESIGNS["slope"], "R", 100)
    for n_covariates, fixed in ((1, "x0 * group"), (2, "x0 + x1 + group")):
        data = Study("between", 20, 500, n_covariates=n_covariates).simulate(N_GENES, 0)
        data = replace(data, counts=scipy.sparse.csc_matrix(data.counts))
        yield row(f"20 × 500 cells, `{fixed}`", data, f"~ {fixed} + (1 | subject)", "NEBULA", 200)


def _peer_row(bench: Bench, name: str, data: Data, design: str, peer: str, n_genes: int) -> dict[str, object]:
    """The peer gets some of the genes, with the size factors of all."""
    data = replace(data, counts=data.counts[np.asarray((data.counts > 0).sum(axis=1)).ravel() >= 5])
    factors = nbfast.mixed(data.counts, data.table, design, gene_axis=0).size_factors.to_numpy()
    data = replace(data, table=data.table.assign(size=factors))
    ours = bench.run("nbfast", bench.write_job("mixed", data, {"design": design}), timed=True)
    each = ours.seconds / data.counts.shape[0]
    row: dict[str, object] = {"Data": name, "`mixed`, a gene": f"{each * 1e6:,.0f} µs"}
    job = bench.write_job("mixed", data.spaced_genes(n_genes), {"design": design, "moderate": False})
    if bench.with_peers and (theirs := bench.run(peer, job, timed=True)):
        row |= {"Peer": theirs.version.split(", ")[-1], "Its time": duration(theirs.seconds / n_genes)}
        row["Ratio"] = times(theirs.seconds / n_genes / each)
        if peer == "R":
            a, b = bench.run("nbfast", job, timed=False).table(), theirs.table().dropna()
            gaps = (a - b).loc[b.index].abs().div(b["lfcSE"], axis=0)
            is_close = (gaps["log2FoldChange"] < 0.05) & (gaps["lfcSE"] < 0.03)
            row["Same answer"] = f"{is_close.mean():.1%} of {len(b)}"
    return row
