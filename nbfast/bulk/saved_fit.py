"""A bulk fit as a saved file."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nbfast.bulk.dispersion.prior import DispersionPrior
from nbfast.bulk.dispersion.trend import Trend
from nbfast.bulk.estimates import Estimates
from nbfast.bulk.experiment import Experiment
from nbfast.bulk.fit_state import FitState, Settings
from nbfast.bulk.normalization import count_detected
from nbfast.bulk.shrinkage.normal_prior import NormalPrior, Shrunken
from nbfast.core.arguments import PathLike
from nbfast.data.compressed import MAX_BULK_COUNT
from nbfast.design.expanded import expand_design
from nbfast.fitting.block import BulkCounts, Replacements
from nbfast.fitting.strata import Basis, Strata
from nbfast.store.container import write_saved
from nbfast.store.json_forms import pack_design, pack_table, unpack_design, unpack_table
from nbfast.store.schema import ESTIMATES, Saved

_REPLACED = "replaced_row", "replaced_sample", "replaced_value"


def save_fit(fit: FitState, path: PathLike) -> None:
    experiment, shrunken = fit.experiment, fit.shrunken
    settings = {
        "design": pack_design(fit.design),
        "reduced": fit.reduced and pack_design(fit.reduced),
        "trend": fit.trend.kind,
        "fit_type": fit.settings.fit_type,
        "dispersion_prior": {"variance": fit.prior.variance, "spread": fit.prior.spread},
        "size_factors": experiment.factor_method,
        "min_mu": experiment.data.min_mu,
        "min_for_replace": fit.settings.min_for_replace,
        "samples": pack_table(experiment.samples),
        "annotations": pack_table(experiment.annotations),
    }
    arrays = {
        "rows": fit.rows.astype(np.int64),
        "factors": experiment.data.factors,
        "weights": experiment.data.weights,
        "lengths": experiment.lengths,
        "controls": None if experiment.controls is None else experiment.controls.astype(np.int64),
        "trend_parameters": fit.trend.parameters,
        **{name: getattr(fit.estimates, name) for name in ESTIMATES},
    }
    for name, values in zip(_REPLACED, fit.replaced.replacements or (), strict=False):
        arrays[name] = values.astype(np.int64)
    if shrunken is not None:
        arrays |= {"prior_variance": shrunken.prior.variance, "prior_beta": shrunken.beta}
        arrays["prior_converged"] = shrunken.converged
    write_saved(
        path, Saved("deseq", experiment.labels, experiment.data.counts, settings, arrays), fit.dispersions()
    )


def restore_fit(saved: Saved) -> FitState:
    settings, labels, counts = saved.settings, saved.labels, saved.counts
    design = unpack_design(settings["design"], len(labels.columns))
    n = len(design.names)
    arrays = saved.checked(coefficients=n, expanded=n + len(design.factors), counts=MAX_BULK_COUNT + 1)
    rows, basis, shrunken = arrays["rows"], Basis.of(design.matrix), None
    are_rising = len(rows) > 0 and (np.diff(rows) > 0).all()
    if counts is None or len(arrays["factors"]) not in (1, len(labels.genes)) or not are_rising:
        raise ValueError("the size factors or the fitted genes do not match the counts")
    data = replaced = BulkCounts(counts, arrays["factors"], arrays["weights"], min_mu=settings["min_mu"])
    if arrays["replaced_row"] is not None:
        replaced = replace(data, replacements=Replacements(*(arrays[name] for name in _REPLACED)))
    if arrays["prior_beta"] is not None:
        to_standard = expand_design(design).to_standard
        prior = NormalPrior(Strata.of(basis.matrix @ to_standard), arrays["prior_variance"], to_standard)
        shrunken = Shrunken(prior, arrays["prior_beta"], arrays["prior_converged"])
    experiment = Experiment(
        data,
        labels,
        unpack_table(settings["samples"], labels.columns),
        count_detected(counts),
        settings["size_factors"],
        arrays["controls"],
        arrays["lengths"],
        unpack_table(settings["annotations"], labels.genes) if settings["annotations"] else None,
    )
    return FitState(
        experiment,
        design,
        unpack_design(settings["reduced"], len(labels.columns)) if settings["reduced"] else None,
        Settings(settings["fit_type"], settings["min_for_replace"], shrunken is not None),
        Trend(settings["trend"], arrays["trend_parameters"]),
        DispersionPrior(**settings["dispersion_prior"]),
        replaced,
        rows,
        Estimates(**{name: arrays[name] for name in ESTIMATES}),
        shrunken,
        basis,
        Strata.of(basis.matrix),
    )
