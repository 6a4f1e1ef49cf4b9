"""What is compared: a task, its input and its options."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from bench.inputs import (
    Data,
    mayer_genes,
    real_bulk,
    real_cells,
    simulated_bulk,
    simulated_cells,
    with_depth,
    with_regressors,
)

CELL_SETS = ("pbmc3k", "pbmc4k_half", "pbmc_facs", "macosko_speciesmix")
BULK_SETS: dict[str, dict[str, Any]] = {
    "pasilla": {"design": "~ type + condition", "contrast": ["condition", "treated", "untreated"]},
    "airway": {"design": "~ cell + dex", "contrast": ["dex", "trt", "untrt"]},
    "yeast48": {"design": "~ genotype", "contrast": ["genotype", "Snf2", "WT"]},
    "nivolumab": {"design": "~ visit", "contrast": ["visit", "On", "Pre"]},
    "fission": {"design": "~ strain + minute + strain:minute", "reduced": "~ strain + minute"},
    "bottomly": {"design": "~ batch + strain", "contrast": ["strain", "DBA/2J", "C57BL/6J"]},
    "parathyroid": {"design": "~ patient + time + agent", "contrast": ["agent", "DPN", "Control"]},
}
PAIRED = {"design": "~ patient + visit", "contrast": ["visit", "On", "Pre"]}
N_HIDDEN = 15
HIDDEN = PAIRED | {"design": "~ " + "".join(f"x{k} + " for k in range(N_HIDDEN)) + "visit"}
GROUPS = {"design": "~ group", "contrast": ["group", "g01", "g00"]}


@dataclass(frozen=True)
class Case:
    name: str
    task: str
    load: Callable[[], Data | None]
    options: dict[str, Any] = field(default_factory=dict)
    peers: tuple[str, ...] = ("R",)


def headline(folder: Path | None) -> list[Case]:
    """The work that users do most."""

    def fit(name: str, *peers: str) -> Case:
        label = f"{name}: {'likelihood ratio test' if name == 'fission' else 'deseq + results'}"
        load = partial(real_bulk, folder, name)
        return Case(label, "deseq", load, BULK_SETS[name], ("R", "edgepython", *peers))

    def on_airway(label: str, task: str, peer: str = "R", **options: Any) -> Case:
        load = partial(real_bulk, folder, "airway")
        return Case(f"airway: {label}", task, load, BULK_SETS["airway"] | options, (peer,))

    def wide(n_genes: int, n_samples: int, n: int) -> Case:
        load = partial(simulated_bulk, n_genes, n_samples, n_covariates=n)
        design = "~ " + "".join(f"x{k} + " for k in range(n)) + "group"
        return Case(f"simulated: {n} numeric covariates", "deseq", load, GROUPS | {"design": design})

    def on_pbmc3k(flavor: str, *peers: str) -> Case:
        return Case(f"pbmc3k: sctransform {flavor}", "sctransform", pbmc3k, {"flavor": flavor}, ("R", *peers))

    pbmc3k, nivolumab = partial(real_cells, folder, "pbmc3k"), partial(real_bulk, folder, "nivolumab")
    other_way = {"shrink": "apeglm", "contrast": ["dex", "untrt", "trt"]}
    return [
        fit("pasilla", "PyDESeq2"),
        fit("airway", "PyDESeq2"),
        fit("yeast48"),
        fit("nivolumab"),
        fit("fission"),
        Case("nivolumab, 2,000 genes: paired", "deseq", lambda: _spaced(nivolumab(), 2000), PAIRED),
        wide(2000, 500, 20),
        wide(600, 800, 60),
        wide(100, 3000, 100),
        on_airway("through nbfast.pydeseq2", "pydeseq2", "PyDESeq2"),
        on_airway("vst", "vst"),
        on_airway("rlog", "rlog"),
        on_airway("normal shrinkage", "shrink", shrink="normal"),
        on_airway("ashr shrinkage", "shrink", shrink="ashr"),
        on_airway("apeglm shrinkage", "shrink", "PyDESeq2", **other_way),
        Case("pbmc3k: Mayer fit + residuals", "mayer", lambda: mayer_genes(pbmc3k())),
        on_pbmc3k("v1"),
        on_pbmc3k("v2", "PyPI sctransform"),
    ]


def _spaced(data: Data | None, n_genes: int) -> Data | None:
    return data and data.spaced_genes(n_genes)


def options(folder: Path | None) -> list[Case]:
    """Every other computation, on real data."""

    def on_pasilla(label: str, task: str = "deseq", **options: Any) -> Case:
        return Case(
            f"pasilla: {label}", task, partial(real_bulk, folder, "pasilla"), BULK_SETS["pasilla"] | options
        )

    def some_genes(n: int) -> Data | None:
        return _spaced(mayer_genes(real_cells(folder, "pbmc3k")), n)

    pbmc3k, nivolumab = partial(real_cells, folder, "pbmc3k"), partial(real_bulk, folder, "nivolumab")
    return [
        on_pasilla("local trend", fit_type="local"),
        on_pasilla("mean trend", fit_type="mean"),
        on_pasilla("poscounts", size_factors="poscounts"),
        on_pasilla("control genes", n_controls=2000),
        on_pasilla("design matrix", as_matrix=True, contrast=None),
        on_pasilla("beta_prior", beta_prior=True),
        on_pasilla("threshold test, from a fit", "results", lfc_threshold=0.5, alternative="greater"),
        on_pasilla("vst, not blind, local trend", "vst", blind=False, fit_type="local"),
        on_pasilla("rlog, not blind", "rlog", blind=False),
        Case("nivolumab: size factors", "size_factors", nivolumab, BULK_SETS["nivolumab"]),
        Case("nivolumab: fpm, from a fit", "fpm", nivolumab, BULK_SETS["nivolumab"]),
        Case("pbmc3k: corrected counts, from a model", "corrected", pbmc3k, {"flavor": "v2"}),
        Case("pbmc3k, 1,000 genes: glm", "glm", partial(some_genes, 1000)),
        Case("pbmc3k, 1,000 genes: theta_ml", "theta_ml", partial(some_genes, 1000)),
        Case("pbmc3k: loess of variance on mean", "loess", lambda: mayer_genes(pbmc3k())),
    ]


def unusual(folder: Path | None) -> list[Case]:
    """Shapes unlike those of the headline cases."""

    def simulated(label: str, *shape: int, options: dict[str, Any] = GROUPS, **settings: Any) -> Case:
        return Case(f"simulated: {label}", "deseq", partial(simulated_bulk, *shape, **settings), options)

    def mayer(name: str, n_genes: int, n_more: int = 0, n_batches: int = 0) -> Data | None:
        return _spaced(with_regressors(mayer_genes(real_cells(folder, name)), n_more, n_batches), n_genes)

    def batches() -> Data | None:
        return with_regressors(real_cells(folder, "pbmc4k_half"), 0, 4)

    covariates = GROUPS | {"design": "~ x0 + x1 + x2 + x3 + x4 + group"}
    deep = partial(real_cells, folder, "macosko_speciesmix")
    return [
        simulated("2 against 2", 20_000, 4),
        simulated("500 genes, 3 against 3", 500, 6),
        simulated("1,000 samples", 1500, 1000),
        simulated("5 continuous covariates", 5000, 60, n_covariates=5, options=covariates),
        simulated("30 groups", 2000, 90, n_groups=30),
        simulated("mostly zeros", 5000, 100, log2_mean=-3, options=GROUPS | {"size_factors": "poscounts"}),
        simulated("counts in the millions", 10_000, 12, log2_mean=21),
        simulated("weights", 10_000, 12, extra="weights"),
        simulated("transcript lengths", 10_000, 12, extra="lengths"),
        Case(
            "simulated: 5,000 cells, sctransform v2",
            "sctransform",
            lambda: with_depth(simulated_cells(5000).T),
            {"flavor": "v2"},
        ),
        Case("pbmc_facs, 600 genes: Mayer, 3 regressors", "mayer", partial(mayer, "pbmc_facs", 600, 1)),
        Case("pbmc_facs, 300 genes: Mayer, 10 regressors", "mayer", partial(mayer, "pbmc_facs", 300, 8)),
        Case("pbmc_facs, 300 genes: Mayer, 8 batches", "mayer", partial(mayer, "pbmc_facs", 300, 0, 8)),
        Case("deep Drop-seq, 1,500 genes: Mayer", "mayer", partial(mayer, "macosko_speciesmix", 1500)),
        Case("deep Drop-seq: sctransform v2", "sctransform", deep, {"flavor": "v2"}),
        Case(
            "pbmc4k_half: sctransform v1, 4 batches",
            "sctransform",
            batches,
            {"flavor": "v1", "batch": "batch"},
        ),
    ]
