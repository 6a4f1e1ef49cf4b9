"""A fitted normalization as plain data. Residuals, new cells and saving are functions of it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from nbfast.cells.regress_out import RegressedOut, design_of, least_squares
from nbfast.cells.residuals import LinearPart, Recipe
from nbfast.core.arguments import Clip
from nbfast.core.errors import InputError, check_number, named
from nbfast.core.runner import Runner
from nbfast.data.counts import Counts
from nbfast.data.labels import Labels
from nbfast.design.encoding import Encoding
from nbfast.fitting.regressors import encode

STATUSES = ("ok", "all_zero", "too_few_cells", "fit_failed")
SEURAT_CLIP_DIVISOR = 30


@dataclass(frozen=True, eq=False)
class Parameters:
    """What a method has fitted. The arrays have a row for every gene."""

    encoding: Encoding
    derived: tuple[str, ...]  # the regressors that come from the counts
    beta: np.ndarray  # NaN for a gene without a fit
    log_moments: np.ndarray  # See residuals.Recipe.
    min_variance: float
    clip: float
    regressed_out: RegressedOut | None = None
    n_theta_given: int = 0


@dataclass(frozen=True, eq=False)
class ModelState:
    """The parameters, the tables by gene and by cell, and the counts, unless they were in Dask when saved."""

    method: str
    flavor: str | None
    parameters: Parameters
    genes: pd.DataFrame
    regressors: pd.DataFrame
    depth: np.ndarray
    labels: Labels
    counts: Counts | None

    def fitted_cells(self) -> Counts:
        if self.counts is None:
            raise InputError(
                "This model was saved without its counts, which were in Dask. Pass the counts, and if it "
                "regresses anything out, leave clip at its default."
            )
        return self.counts

    def variable_rows(self, n: int | None) -> np.ndarray:
        check_n_variable(n)
        rows = np.flatnonzero(self.genes["status"].isin(["ok", "fit_failed"]))
        mean, variance = self.genes[["residual_mean", "residual_variance"]].to_numpy()[rows].T
        if n is None:
            size = np.sqrt((len(self.depth) - 1) * variance + len(self.depth) * mean**2)
            n = int((size > size.mean() + size.std(ddof=1)).sum()) if len(rows) > 1 else 0
            return rows[np.argsort(-size, kind="stable")[:n]]
        return rows[np.argsort(-variance, kind="stable")[:n]]

    def typical_z(self) -> np.ndarray:
        """The cell to which counts are corrected: one at the median of every numeric regressor."""
        encoding = self.parameters.encoding
        medians = [np.median(self.regressors[name].to_numpy(np.float64)) for name in encoding.numeric]
        return encoding.whiten(np.reshape(medians, (-1, 1))).ravel()

    def clip_of(self, clip: Clip) -> float:
        check_clip(clip)
        if isinstance(clip, str):
            return math.sqrt(len(self.depth) / SEURAT_CLIP_DIVISOR)
        return self.parameters.clip if clip is None else clip

    def recipe(
        self, chosen: np.ndarray, rows: np.ndarray, table: pd.DataFrame, clip: Clip, runner: Runner
    ) -> Recipe:
        """For the chosen genes, which are `rows` in the counts of the cells that `table` describes."""
        clip = self.clip_of(clip)
        recipe, regressed_out = self.pearson(chosen, table, clip, rows), self.parameters.regressed_out
        if regressed_out is None or not len(chosen):
            return recipe
        encoding, coefficients = regressed_out.encoding, regressed_out.coefficients[chosen]
        if recipe.clip != self.parameters.clip:
            fitted = self.pearson(chosen, self.regressors, clip, chosen)
            with self.fitted_cells().of_genes(chosen).by_gene(runner) as genes:
                coefficients = least_squares(genes, fitted, design_of(self.regressors, encoding))
        return replace(recipe, linear_part=LinearPart(design_of(table, encoding), coefficients))

    def pearson(
        self, chosen: np.ndarray, table: pd.DataFrame, clip: float | None, rows: np.ndarray
    ) -> Recipe:
        parameters = self.parameters
        return Recipe(
            rows,
            parameters.beta[chosen],
            1 / self.genes["theta"].to_numpy()[chosen],
            parameters.log_moments[chosen],
            encode(table, parameters.encoding),
            parameters.min_variance,
            parameters.clip if clip is None else clip,
        )


def check_clip(clip: Any) -> None:
    if isinstance(clip, str):
        if clip != "seurat":
            raise InputError(f"{named('clip')} is {clip!r}. Use 'seurat', or a number above 0.")
    elif clip is not None and clip != math.inf:
        check_number("clip", clip, 0, open_ends=True)


def check_n_variable(n: Any) -> None:
    if n is not None and (not isinstance(n, Integral) or n < 1):
        raise InputError(f"The number of variable genes is {n!r}. Use a whole number from 1 up, or None.")
