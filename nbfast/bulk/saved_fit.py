"""A bulk fit as a saved file."""

from __future__ import annotations

from dataclasses import asdict, replace

import numpy as np

from nbfast.bulk.dispersion.prior import DispersionPrior
from nbfast.bulk.dispersion.trend import Trend
from nbfast.bulk.estimates import Estimates
from nbfast.bulk.experiment import Experiment
from nbfast.bulk.fit import DeseqFit
from nbfast.bulk.normalization import count_detected
from nbfast.bulk.shrinkage.normal_prior import NormalPrior, Shrunken
from nbfast.core.files import PathLike
from nbfast.data.compressed import MAX_BULK_COUNT
from nbfast.design.design import Design
from nbfast.design.expanded import expand_design
from nbfast.fitting.block import MIN_MU, Data, Replacements
from nbfast.fitting.strata import Basis, Strata
from nbfast.store.container import Saved, pack_table, unpack_table, write_saved

KIND = "deseq"


def save_fit(fit: DeseqFit, path: PathLike) -> None:
    experiment, shrunken = fit._experiment, fit._shrunken
    settings = {
        "design": fit.design.to_json(),
        "reduced": fit.reduced and fit.reduced.to_json(),
        "trend": fit.trend.kind,
        "fit_type": fit._fit_type,
        "dispersion_prior": asdict(fit.dispersion_prior),
        "size_factors": experiment.factor_method,
        "min_mu": experiment.data.min_mu,
        "samples": pack_table(experiment.samples),
        "annotations": pack_table(experiment.annotations),
    }
    arrays = {
        "rows": fit._rows.astype(np.int64),
        "factors": experiment.data.factors,
        "weights": experiment.data.weights,
        "lengths": experiment.lengths,
        "controls": None if experiment.controls is None else experiment.controls.astype(np.int64),
        "trend_parameters": fit.trend.parameters,
        **fit._estimates._asdict(),
    }
    if fit._replaced.replacements is not None:
        replacements = fit._replaced.replacements._asdict().items()
        arrays |= {f"replaced_{name}": values.astype(np.int64) for name, values in replacements}
    if shrunken is not None:
        arrays |= {"prior_variance": shrunken.prior.variance, "prior_beta": shrunken.beta}
        arrays["prior_converged"] = shrunken.converged
    write_saved(
        path, Saved(KIND, experiment.labels, experiment.data.counts, settings, arrays), fit.dispersions
    )


def restore_fit(saved: Saved) -> DeseqFit:
    settings, experiment = saved.settings, _experiment(saved)
    n_genes, n_samples = experiment.data.shape
    design = Design.from_json(settings["design"])
    reduced = Design.from_json(settings["reduced"]) if settings["reduced"] else None
    rows = saved.positions("rows", n_genes)
    if len(design.matrix) != n_samples or not len(rows) or (np.diff(rows) <= 0).any():
        raise ValueError("the design or the fitted genes do not match the counts")

    def estimate(name: str) -> np.ndarray:
        dtype = np.bool_ if name in ("fell_back", "converged") else np.float64
        return saved.array(name, dtype, len(rows), *([len(design.names)] if name == "beta" else []))

    replaced = experiment.data
    if "replaced_row" in saved.arrays:
        sizes = zip(Replacements._fields, (n_genes, n_samples, MAX_BULK_COUNT + 1), strict=True)
        parts = np.stack([saved.positions(f"replaced_{name}", size) for name, size in sizes])
        replaced = replace(replaced, replacements=Replacements(*parts))
    return DeseqFit(
        design,
        reduced,
        Trend(settings["trend"], saved.array("trend_parameters", np.float64, None)),
        DispersionPrior(**settings["dispersion_prior"]),
        experiment,
        replaced,
        rows,
        Estimates(*map(estimate, Estimates._fields)),
        _shrunken(saved, design, len(rows)) if "prior_beta" in saved.arrays else None,
        settings["fit_type"],
        None,
    )


def _experiment(saved: Saved) -> Experiment:
    labels, counts, settings = saved.labels, saved.counts, saved.settings
    factors = saved.array("factors", np.float64, None, len(labels.columns))
    if counts is None or len(factors) not in (1, len(labels.genes)):
        raise ValueError("the counts are missing, or the size factors do not match them")
    weights = saved.optional("weights", np.float64, *counts.shape)
    return Experiment(
        # Format 1 has no floor but the default.
        Data(counts, factors, weights, min_mu=float(settings.get("min_mu", MIN_MU))),
        labels,
        unpack_table(settings["samples"], labels.columns),
        count_detected(counts),
        settings["size_factors"],
        saved.positions("controls", len(labels.genes)) if "controls" in saved.arrays else None,
        saved.optional("lengths", np.float64, *counts.shape),
        unpack_table(settings["annotations"], labels.genes) if settings["annotations"] else None,
    )


def _shrunken(saved: Saved, design: Design, n_fitted: int) -> Shrunken:
    to_standard = expand_design(design).to_standard
    strata = Strata.of(Basis.of(design.matrix).matrix @ to_standard)
    return Shrunken(
        NormalPrior(strata, saved.array("prior_variance", np.float64, strata.n_coefficients), to_standard),
        saved.array("prior_beta", np.float64, n_fitted, strata.n_coefficients),
        saved.array("prior_converged", np.bool_, n_fitted),
    )
