"""A mixed model's fit as a saved file."""

from __future__ import annotations

import numpy as np

from nbfast.bulk.experiment import Experiment
from nbfast.bulk.normalization import count_detected
from nbfast.core.arguments import PathLike
from nbfast.design.random_terms import RandomTerm, split_formula
from nbfast.effects.fit_state import MixedState, Model
from nbfast.effects.priors import Priors
from nbfast.effects.search import Estimates
from nbfast.fitting.block import BulkCounts
from nbfast.store.container import write_saved
from nbfast.store.json_forms import (
    pack_design,
    pack_index,
    pack_table,
    unpack_design,
    unpack_index,
    unpack_table,
)
from nbfast.store.schema import Saved


def save_mixed(fit: MixedState, path: PathLike) -> None:
    model, experiment = fit.model, fit.experiment
    settings = {
        "formula": model.formula.text,
        "design": pack_design(model.design),
        "size_factors": experiment.factor_method,
        "samples": pack_table(experiment.samples),
        "cells": None
        if fit.examples is None
        else [pack_index(model.samples.index), pack_table(model.samples)],
        "annotations": pack_table(experiment.annotations),
    }
    arrays = {
        **fit.estimates._asdict(),
        "base_mean": fit.base_mean,
        "factors": experiment.data.factors,
        "lengths": experiment.lengths,
        "codes": np.array([term.codes for term in model.terms], np.int64),
        "values": np.array([term.values for term in model.terms]),
        "examples": None if fit.examples is None else fit.examples.astype(np.int64),
        "cell_factors": fit.cell_factors,
        **dict(zip(("prior_mean", "prior_variance"), fit.priors or (), strict=False)),
    }
    variances = fit.variance_table(fit.estimates.logs).rename(columns=lambda name: name.replace("/", "_"))
    write_saved(path, Saved("mixed", experiment.labels, experiment.data.counts, settings, arrays), variances)


def restore_mixed(saved: Saved) -> MixedState:
    settings, labels, counts = saved.settings, saved.labels, saved.counts
    samples = sheet = unpack_table(settings["samples"], labels.columns)
    if settings["cells"] is not None:
        sheet = unpack_table(settings["cells"][1], unpack_index(settings["cells"][0]))
    formula, design = split_formula(settings["formula"]), unpack_design(settings["design"], len(sheet))
    n_terms, n_fitted = len(formula.random), int((saved.arrays["base_mean"] > 0).sum())
    arrays = saved.checked(
        rows=len(sheet), coefficients=len(design.names), terms=n_terms, variances=n_terms + 1, fitted=n_fitted
    )
    if counts is None or len(arrays["factors"]) not in (1, len(labels.genes)):
        raise ValueError("the size factors do not match the counts")
    annotations = unpack_table(settings["annotations"], labels.genes) if settings["annotations"] else None
    data, method = BulkCounts(counts, arrays["factors"]), settings["size_factors"]
    return MixedState(
        Model(
            formula, design, tuple(map(RandomTerm, formula.random, arrays["codes"], arrays["values"])), sheet
        ),
        Experiment(
            data, labels, samples, count_detected(counts), method, None, arrays["lengths"], annotations
        ),
        arrays["examples"],
        arrays["cell_factors"],
        arrays["base_mean"],
        Estimates(*(arrays[name] for name in Estimates._fields)),
        None if arrays["prior_mean"] is None else Priors(arrays["prior_mean"], arrays["prior_variance"]),
    )
