"""False discovery rate and power beside R: simulations with known truth, and splits of one genotype."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from bench.cases import GROUPS
from bench.compare import ALPHA
from bench.harness import Bench
from bench.inputs import Data, real_bulk, simulated_bulk
from bench.page import markdown

GROUP_SIZES = (3, 6, 12)
N_SIMULATIONS, N_SPLITS = 4, 8
TOOLS = ("nbfast", "R")


def tables(bench: Bench) -> Iterator[tuple[str, str]]:
    yield "simulations", markdown(_simulation_row(bench, size) for size in GROUP_SIZES)
    yeast = real_bulk(bench.data, "yeast48")
    if yeast is not None:
        yield "null-splits", markdown(_split_row(bench, yeast, size) for size in GROUP_SIZES)


def _calls(bench: Bench, data: Data) -> dict[str, np.ndarray]:
    job = bench.write_job("deseq", data, GROUPS)
    outcomes = {tool: bench.run(tool, job, timed=False) for tool in TOOLS}
    return {
        tool: (outcome.table()["padj"] < ALPHA).to_numpy() for tool, outcome in outcomes.items() if outcome
    }


def _simulation_row(bench: Bench, size: int) -> dict[str, object]:
    sets = [simulated_bulk(5000, 2 * size, seed=seed) for seed in range(N_SIMULATIONS)]
    calls, truth = [_calls(bench, data) for data in sets], np.array([data.is_changed for data in sets])
    row: dict[str, object] = {"Samples a group": size}
    for tool in calls[0]:
        called = np.array([found[tool] for found in calls])
        row[f"FDR, {tool}"] = (
            f"{((called & ~truth).sum(axis=1) / np.maximum(called.sum(axis=1), 1)).mean():.3f}"
        )
        row[f"Power, {tool}"] = f"{called[truth].mean():.3f}"
    return row


def _split_row(bench: Bench, yeast: Data, size: int) -> dict[str, object]:
    wild_type = np.flatnonzero((yeast.table["genotype"] == "WT") & (yeast.table["flagged_bad"] == "no"))
    random, groups = np.random.default_rng(size), pd.DataFrame({"group": ["g00", "g01"] * size})
    splits = [yeast.counts[:, random.choice(wild_type, 2 * size, replace=False)] for _ in range(N_SPLITS)]
    calls = [_calls(bench, replace(yeast, counts=counts, table=groups)) for counts in splits]
    by_tool = {
        f"False calls, {tool}": ", ".join(str(found[tool].sum()) for found in calls) for tool in calls[0]
    }
    return {"Samples a group": size, **by_tool}
