"""The permutation test beside other tests on real counts; what `check` finds; and `power` against subsets."""

from __future__ import annotations

import shutil
import statistics
import sys
import timeit
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

import nbfast
from bench.cases import BULK_SETS
from bench.compare import ALPHA
from bench.harness import Bench
from bench.inputs import Data, real_bulk
from bench.page import duration, markdown
from bench.planted import PLANS, Plan

N_REPEATS, N_SHUFFLED, N_SUBSETS, SIZES = 40, 100, 20, (3, 6, 12)


def tables(bench: Bench) -> Iterator[tuple[str, str]]:
    sets = {name: data for name in BULK_SETS if (data := real_bulk(bench.data, name)) is not None}
    yield "checks", markdown(_check_row(name, data) for name, data in sets.items() if name != "fission")
    pools = {name: sets[name] for name in ("nivolumab", "yeast48", "bottomly") if name in sets}
    if "yeast48" in pools:
        yeast = pools["yeast48"]
        yield "power", markdown(_power_rows(_subset(yeast, yeast.table["flagged_bad"] == "no")))
        pools["yeast48"] = _subset(yeast, yeast.table["genotype"] == "WT")
    if pools:
        # A small pool makes some plans alike.
        cases = {_title(*pool, plan): (pool[1], plan) for pool in pools.items() for plan in PLANS}
        yield "planted", markdown(dict(title) | _planted_row(bench, *case) for title, case in cases.items())


def _title(name: str, pool: Data, plan: Plan) -> tuple[tuple[str, str], ...]:
    sheet = plan.layout(pool, np.random.default_rng(0))
    sizes = sheet.groupby("group").size() if "group" in sheet else [len(sheet)]
    return ("Data", name), ("Design", plan.name), ("Samples", " + ".join(map(str, sizes)))


def _subset(data: Data, chosen: pd.Series | np.ndarray) -> Data:
    places = np.arange(len(data.table))[chosen]
    return replace(data, counts=data.counts[:, places], table=data.table.iloc[places].reset_index(drop=True))


def _fit(data: Data, design: str, reduced: str | None = None) -> nbfast.DeseqFit:
    return nbfast.deseq(data.counts, data.table, design, reduced=reduced, threads=1)


def _seconds(work: Callable[[], object], repeats: int) -> float:
    return statistics.median(timeit.repeat(work, number=1, repeat=repeats))


def _check_row(name: str, data: Data) -> dict[str, object]:
    design, contrast = BULK_SETS[name]["design"], BULK_SETS[name]["contrast"]
    fit = _fit(data, design)
    check, one_fit = fit.check(contrast), _seconds(lambda: _fit(data, design).results(contrast), 9)
    row = {"Data": name, "Fit": duration(one_fit), "Wald calls": check.calls}
    try:
        permuted = fit.results(contrast, test="permutation")["padj"] < ALPHA
        row["Permutation calls"] = int(permuted.sum())
        row["In both"] = int((permuted & (check.genes["padj"] < ALPHA)).sum())
        seconds = _seconds(lambda: fit.results(contrast, test="permutation"), 9)
        row["Its time, in fits"] = f"{seconds / one_fit:.2f}"
    except nbfast.InputError:
        row |= {"Permutation calls": "refused", "In both": "", "Its time, in fits": ""}
    return row | {
        "Outliers": int(check.samples["is_outlier"].sum()),
        "Median shuffled calls": int(np.median(check.shuffled_calls)),
        "`check`, in fits": f"{_seconds(lambda: fit.check(contrast), 3) / one_fit:.0f}",
    }


def _power_rows(clean: Data) -> Iterator[dict[str, object]]:
    """Of the genes that all clean samples show to change about twofold, count those that subsets call."""
    table, random = _fit(clean, "~ genotype").results(), np.random.default_rng(0)
    is_twofold = table["log2FoldChange"].abs().between(0.8, 1.25) & (table["padj"] < ALPHA)
    groups = clean.table.groupby("genotype").indices.values()

    def subset_fit(size: int) -> nbfast.DeseqFit:
        chosen = np.concatenate([random.choice(group, size, replace=False) for group in groups])
        return _fit(_subset(clean, chosen), "~ genotype")

    predicted = pd.concat([subset_fit(3).power(SIZES)["power"] for _ in range(N_SUBSETS)], axis=1)
    for size in SIZES:
        achieved = [(subset_fit(size).results()["padj"] < ALPHA)[is_twofold].mean() for _ in range(N_SUBSETS)]
        low, mean, high = predicted.loc[size].agg(["min", "mean", "max"])
        yield {
            "Replicates": size,
            "Achieved": f"{np.mean(achieved):.2f}",
            "Predicted from pilots of 3: mean (range)": f"{mean:.2f} ({low:.2f} to {high:.2f})",
        }


def _planted_row(bench: Bench, pool: Data, plan: Plan) -> dict[str, str]:
    scores, n_quiet = [], 0
    for seed in range(N_REPEATS):
        study = plan.study(pool, seed)
        is_sought = study.is_changed & study.counts.any(axis=1)
        calls = pd.DataFrame(_adjusted(bench, plan, study)) < ALPHA
        scores.append([calls[~study.is_changed].sum() / calls.sum().clip(1), calls[is_sought].mean()])
    for seed in range(N_SHUFFLED):
        null = _fit(plan.study(pool, N_REPEATS + seed, changed=0), plan.design, plan.reduced)
        n_quiet += not (null.results(test="permutation")["padj"] < ALPHA).any()
    fdr, power = (pd.DataFrame(each).mean() for each in zip(*scores, strict=True))
    row = {test: f"{fdr[test]:.2f} / {power[test]:.2f}" for test in fdr.index}
    row |= dict.fromkeys({"Wilcoxon"} - row.keys(), "") | {"Quiet": f"{n_quiet / N_SHUFFLED:.0%}"}
    print(plan.name, row, file=sys.stderr)
    return row


def _adjusted(bench: Bench, plan: Plan, study: Data) -> dict[str, np.ndarray]:
    fit = _fit(study, plan.design, plan.reduced)
    found = {"Permutation": fit.results(test="permutation")["padj"], "DESeq2": fit.results()["padj"]}
    if bench.with_peers:
        job = bench.write_job("edger", study, {"design": plan.design, "n_tested": plan.n_tested})
        if theirs := bench.run("R", job, timed=False):
            found["edgeR QL"] = theirs.table()["padj"]
        shutil.rmtree(job)
    if plan.design in ("~ group", "~ pair + group") and plan.reduced is None:
        found["Wilcoxon"] = _wilcoxon(np.asarray(fit.normalized_counts()), study.table)
    return {test: np.asarray(padj) for test, padj in found.items()}


def _wilcoxon(values: np.ndarray, sheet: pd.DataFrame) -> np.ndarray:
    padj, is_tested = np.ones(len(values)), values.mean(axis=1) >= 1
    a, b = (values[is_tested][:, sheet["group"] == level] for level in "ab")
    test = stats.wilcoxon if "pair" in sheet else stats.mannwhitneyu
    p = np.nan_to_num(test(a, b, axis=1, method="asymptotic").pvalue, nan=1)
    padj[is_tested] = stats.false_discovery_control(p)
    return padj
