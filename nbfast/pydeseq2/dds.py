"""An AnnData that `nbfast.deseq` fills with the fields that PyDESeq2 scripts read."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from formulaic_contrasts import FormulaicContrasts

import nbfast
from nbfast.bulk.fit import DeseqFit
from nbfast.core.errors import InputError, listed
from nbfast.design.build import build_design
from nbfast.fitting.coefficients import LN2
from nbfast.pydeseq2.common import finish_plot, not_offered
from nbfast.pydeseq2.default_inference import DefaultInference, threads_of

__all__ = ["DefaultInference", "DeseqDataSet"]  # Scripts import both from here.

FitType = Literal["parametric", "mean"]
FactorMethod = Literal["ratio", "poscounts", "iterative"]


class DeseqDataSet(AnnData):
    """Takes the arguments of PyDESeq2's class. After `deseq2`, `fit` is what `nbfast.deseq` returned."""

    def __init__(
        self,
        *,
        adata: AnnData | None = None,
        counts: pd.DataFrame | None = None,
        metadata: pd.DataFrame | None = None,
        design: str | pd.DataFrame = "~condition",
        design_factors: str | list[str] | None = None,
        continuous_factors: list[str] | None = None,
        ref_level: list[str] | None = None,
        fit_type: FitType = "parametric",
        size_factors_fit_type: FactorMethod = "ratio",
        control_genes: Any = None,
        min_mu: float = 0.5,
        min_disp: float = 1e-8,
        max_disp: float = 10.0,
        refit_cooks: bool = True,
        min_replicates: int = 7,
        beta_tol: float = 1e-8,
        n_cpus: int | None = None,
        inference: object = None,
        quiet: bool = False,
        low_memory: bool = False,
    ) -> None:
        if (min_disp, max_disp, beta_tol) != (1e-8, 10, 1e-8):
            raise not_offered("min_disp, max_disp or beta_tol", "nbfast.deseq keeps DESeq2's values.")
        if continuous_factors is not None or ref_level is not None:
            raise not_offered(
                "the retired continuous_factors or ref_level",
                "Give numbers a numeric type, and name the baseline in the contrast or with "
                "nbfast.deseq(reference=).",
            )
        super().__init__(**_contents(adata, counts, metadata))
        if design_factors is not None:
            design = "~" + " + ".join([design_factors] if isinstance(design_factors, str) else design_factors)
        self.design, self.fit_type, self.size_factors_fit_type = design, fit_type, size_factors_fit_type
        self.control_genes, self.min_mu, self.low_memory = control_genes, min_mu, low_memory
        self.refit_cooks, self.min_replicates, self.quiet = refit_cooks, min_replicates, quiet
        self.n_processes = threads_of(inference, n_cpus)
        self.formulaic_contrasts = FormulaicContrasts(self.obs, design) if isinstance(design, str) else None
        matrix = design if self.formulaic_contrasts is None else self.formulaic_contrasts.design_matrix
        if len(matrix) < self.n_obs:
            lost = self.obs_names.difference(pd.DataFrame(matrix).index)
            raise InputError(f"The design lacks a value for {listed(lost)}. Fill it in, or drop the sample.")
        self.obsm["design_matrix"] = pd.DataFrame(matrix, copy=True)
        self._fit: DeseqFit | None = None
        self._stabilizer: DeseqFit | None = None

    @property
    def fit(self) -> DeseqFit:
        """The fit, with all else that nbfast offers, such as `check` and `report`."""
        if self._fit is None or self._fit.state.experiment.data.shape[::-1] != self.shape:
            raise InputError("These samples and genes have not been fitted. Call deseq2() first.")
        return self._fit

    @property
    def variables(self) -> set[str]:
        """The columns that the formula uses."""
        return self._formula.variables

    def cond(self, **levels: Any) -> np.ndarray:
        """Give the design's row for some levels, with the other variables at their references."""
        return np.asarray(self._formula.cond(**levels))

    def contrast(self, *args: Any, **kwargs: Any) -> np.ndarray:
        """Give the vector that compares two levels, from `column`, `baseline` and `group_to_compare`."""
        return np.asarray(self._formula.contrast(*args, **kwargs))

    def deseq2(self, fit_type: FitType | None = None) -> None:
        """Fit the model, and store its parts."""
        self.fit_type = fit_type or self.fit_type
        self._fit = fit = self._fitted(True, self.fit_type)
        self._store_factors(fit.size_factors.to_numpy(), fit.normalized_counts().to_numpy())
        dispersions, state = fit.dispersions, fit.state
        columns = {
            "_normed_means": fit.base_mean,
            "non_zero": state.experiment.detected > 0,
            "genewise_dispersions": dispersions["gene_wise"],
            "fitted_dispersions": dispersions["trend"],
            "dispersions": dispersions["final"],
            "_outlier_genes": dispersions["outlier"],
            "replaced": np.isin(np.arange(self.n_vars), fit.replaced["gene"].to_numpy(int)),
        }
        for name, values in columns.items():
            self.var[name] = np.asarray(values)
        names = self.obsm["design_matrix"].columns
        self.varm["LFC"] = pd.DataFrame(fit.coefficients.to_numpy() * LN2, self.var_names, names)
        self.uns.update(disp_function_type=fit.trend.kind, prior_disp_var=fit.dispersion_prior.variance)
        if fit.trend.kind == "parametric":
            self.uns["trend_coeffs"] = pd.Series(fit.trend.parameters.copy(), ["a0", "a1"])
        if not self.low_memory:
            self.layers["cooks"] = fit.cooks_distances().to_numpy()

    def fit_size_factors(self, fit_type: FactorMethod | None = None, control_genes: Any = None) -> None:
        """Store `obs["size_factors"]` and `layers["normed_counts"]`."""
        method, controls = self._factor_options(fit_type, control_genes)
        factors = np.asarray(nbfast.size_factors(self.X, method=method, control_genes=controls, gene_axis=1))
        self._store_factors(factors, self.to_df().to_numpy() / factors[:, None])

    def disp_function(self, x: Any) -> Any:
        """Give the dispersion trend at some means."""
        return self.fit.trend(x)

    def vst(self, use_design: bool = False, fit_type: FitType | None = None) -> None:
        """Store the variance-stabilized counts as `layers["vst_counts"]`."""
        self._stabilizer = self._fitted(use_design, fit_type or self.fit_type)
        self.layers["vst_counts"] = self.vst_transform()

    def vst_fit(self, use_design: bool = False) -> None:
        """Fit the trend that `vst_transform` uses."""
        self._stabilizer = self._fitted(use_design, self.fit_type)

    def vst_transform(self, counts: Any = None) -> np.ndarray:
        """Transform these samples, or new ones of the same genes, as samples by genes."""
        if self._stabilizer is None:
            raise InputError("There is no transformation yet. Call vst_fit() first.")
        if isinstance(counts, pd.DataFrame):
            counts = counts.rename(columns=str)
            if missing := list(self.var_names.difference(counts.columns)):
                raise InputError(f"The new counts have no column for {listed(missing)}. Give all the genes.")
            counts = counts[self.var_names].to_numpy()
        return self._stabilizer.vst(counts, blind=False).to_numpy()

    def plot_dispersions(self, log: bool = True, save_path: str | None = None, **style: Any) -> None:
        """Show `nbfast.plot.dispersions`."""
        finish_plot(nbfast.plot.dispersions(self.fit), log, save_path, style)

    def to_picklable_anndata(self) -> AnnData:
        """Copy the fields to a plain AnnData."""
        return AnnData(**_contents(self, None, None))

    def _one_step(self, *_args: Any, **_kwargs: Any) -> None:
        raise not_offered("the fit one step at a time", "Call deseq2(), or nbfast.deseq, for all steps.")

    fit_genewise_dispersions = fit_dispersion_trend = fit_dispersion_prior = fit_MAP_dispersions = _one_step
    fit_LFC = calculate_cooks = refit = cooks_outlier = _one_step

    @property
    def _formula(self) -> FormulaicContrasts:
        if self.formulaic_contrasts is None:
            raise InputError("The design is a matrix, which has no variables. Give a contrast as a vector.")
        return self.formulaic_contrasts

    def _fitted(self, use_design: bool, fit_type: FitType) -> DeseqFit:
        samples = self.obs[sorted(self.variables) if isinstance(self.design, str) else []]
        samples = samples.astype(
            {name: "category" for name, each in samples.items() if each.dtype.kind == "O"}
        )
        samples = samples.reset_index(drop=True)
        method, controls = self._factor_options(None, None)
        return nbfast.deseq(
            self.X,
            samples,
            self._own_design(samples) if use_design else "~ 1",
            size_factors=method,
            control_genes=controls,
            fit_type=fit_type,
            min_mu=self.min_mu,
            min_replicates_for_replace=self.min_replicates if self.refit_cooks and use_design else None,
            gene_axis=1,
            threads=self.n_processes,
            progress=False if self.quiet else None,
        )

    def _own_design(self, samples: pd.DataFrame) -> str | pd.DataFrame:
        """Keep a formula that means the same here, as DESeq2's rules for outliers and zeros need factors."""
        matrix = self.obsm["design_matrix"]
        if isinstance(self.design, str):
            with suppress(InputError):
                if np.array_equal(build_design(self.design, samples).matrix, matrix):
                    return self.design
        return matrix.reset_index(drop=True)

    def _factor_options(self, method: FactorMethod | None, controls: Any) -> tuple[Any, np.ndarray | None]:
        method, controls = (
            method or self.size_factors_fit_type,
            self.control_genes if controls is None else controls,
        )
        if method == "iterative":
            raise not_offered("iterative size factors", "Use 'poscounts', or nbfast.deseq(size_factors=).")
        if controls is None:
            return method, None
        places = pd.Series(np.arange(self.n_vars), self.var_names)
        chosen = np.asarray(controls)
        return method, np.isin(
            places, places.iloc[chosen] if chosen.dtype.kind in "biu" else places.loc[chosen]
        )

    def _store_factors(self, factors: np.ndarray, normalized: np.ndarray) -> None:
        self.obs["size_factors"], self.layers["normed_counts"] = factors, normalized


def _contents(adata: AnnData | None, counts: Any, metadata: pd.DataFrame | None) -> dict[str, Any]:
    """Give AnnData's arguments. They share no table with the caller's, which the fit would add columns to."""
    if adata is not None and counts is None and metadata is None:
        slots = {
            name: dict(getattr(adata, name)) for name in ("uns", "obsm", "varm", "layers", "obsp", "varp")
        }
        return {"X": adata.X, "obs": adata.obs.copy(), "var": adata.var.copy(), **slots}
    if adata is not None or counts is None or metadata is None:
        raise InputError("Give either adata, or both counts and metadata.")
    if len(counts) != len(metadata):
        raise InputError(
            f"counts has {len(counts):,} rows and metadata has {len(metadata):,}. Both need a row for each "
            "sample, so transpose counts that have genes in rows."
        )
    return {"X": counts, "obs": metadata.copy()}
