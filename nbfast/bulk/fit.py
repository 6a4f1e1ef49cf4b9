"""A fitted bulk experiment, and all that can be asked of it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from nbfast.bulk.dispersion.prior import DispersionPrior
from nbfast.bulk.dispersion.search import is_outlier
from nbfast.bulk.dispersion.trend import Trend
from nbfast.bulk.estimates import Estimates
from nbfast.bulk.experiment import Experiment
from nbfast.bulk.results import Request, contrast_effects, results_table
from nbfast.bulk.shrinkage.normal_prior import Shrunken, fit_with_prior, match_prior
from nbfast.bulk.summary import describe_fit
from nbfast.bulk.transforms import scaling, stabilize
from nbfast.core.errors import check_flags
from nbfast.core.runner import Runner
from nbfast.design.contrast import resolve_contrast
from nbfast.design.design import Design
from nbfast.design.expanded import expand_design
from nbfast.fitting.block import Data
from nbfast.fitting.coefficients import mean_counts
from nbfast.fitting.strata import Basis, Strata
from nbfast.inference.table import Results


@dataclass(frozen=True, eq=False, repr=False)
class DeseqFit:
    """What `deseq` returns. It never changes, and holds its own copy of the counts.

    Attributes
    ----------
    design, reduced
        The designs, each with `formula`, `names` and `matrix`.
    trend
        The dispersion trend, with `kind` and `parameters`. Call it on means.
    dispersion_prior
        The prior of log dispersions around the trend, with `variance` and `spread`.
    """

    design: Design
    reduced: Design | None
    trend: Trend
    dispersion_prior: DispersionPrior
    _experiment: Experiment
    _replaced: Data
    _rows: np.ndarray
    _estimates: Estimates
    _shrunken: Shrunken | None
    _fit_type: str  # as asked for: another design may not need the fall-back that `trend` took
    _threads: int | None
    _basis: Basis = field(init=False)
    _strata: Strata = field(init=False)
    _normal_fits: dict[bool, Shrunken] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_basis", Basis.of(self.design.matrix))
        object.__setattr__(self, "_strata", Strata.of(self._basis.matrix))

    def results(
        self,
        contrast: Any = None,
        *,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.1,
        lfc_threshold: float = 0,
        alternative: str = "greaterAbs",
        cooks_cutoff: float | bool | None = None,
        independent_filtering: bool = True,
        shrink: str | None = None,
        test: str | None = None,
        use_t: bool = False,
        threads: int | None = None,
    ) -> Results:
        """Test a contrast in every gene.

        Parameters
        ----------
        contrast
            ``(factor, numerator, denominator)``, a coefficient's name, a ``{coefficient: weight}`` mapping
            or a vector. By default the last coefficient.
        at
            Under an interaction, where the two levels are compared, such as ``{"stage": "late"}``. By default
            at the other factors' reference levels, and at 0 of any covariate.
        alpha
            The false discovery rate for which independent filtering finds the most genes.
        lfc_threshold
            Test against this log2 fold change rather than 0.
        alternative
            "greaterAbs", "greaterAbs2014", "greaterAbsUPSHOT", "lessAbs", "greater" or "less".
        cooks_cutoff
            Genes with a larger Cook's distance get no p-value. False turns this off. By default the 0.99
            quantile of F.
        independent_filtering
            Whether to leave genes of low mean out of the adjustment.
        shrink
            "normal", "apeglm" or "ashr". It changes `log2FoldChange` and `lfcSE`, and leaves the test alone.
        test
            "wald" gives the Wald test for a fit that has a reduced design.
        use_t
            Take Wald p-values from t on the residual degrees of freedom.
        threads
            By default as for the fit.

        Returns
        -------
        Results
            A DataFrame in the order of the genes, with `baseMean`, `log2FoldChange`, `lfcSE`, `stat`,
            `pvalue`, `padj`, `svalue` under apeglm and ashr, `status`, and any gene annotations. Its
            `attrs` say what was tested, and `summary()` counts the calls.
        """
        request = Request(
            alpha, lfc_threshold, alternative, cooks_cutoff, independent_filtering, shrink, test, use_t
        )
        resolved = resolve_contrast(self.design, contrast, at, self._experiment.samples)
        return results_table(self, resolved, request, self._runner(threads))

    @property
    def size_factors(self) -> pd.Series | pd.DataFrame:
        """A factor for each sample, or a table of them when they differ by gene."""
        return self._experiment.size_factors()

    @property
    def coefficients(self) -> pd.DataFrame:
        """Log2 coefficients by gene, named as in DESeq2. Each is the fold change that `results` gives it."""
        runner = self._runner(None)
        contrasts = (resolve_contrast(self.design, name) for name in self.design.names)
        effects = (contrast_effects(self, each, runner, with_errors=False)[0] for each in contrasts)
        values = np.column_stack([each.estimate for each in effects])
        return pd.DataFrame(self._every_gene(values), self._experiment.labels.genes, list(self.design.names))

    @property
    def dispersions(self) -> pd.DataFrame:
        """By gene: the `gene_wise` estimate, the `trend`, the `final` value, and if it is an `outlier`."""
        estimates = self._estimates
        outlier = is_outlier(estimates.gene_wise, estimates.trend, self.dispersion_prior)
        columns = {"gene_wise": estimates.gene_wise, "trend": estimates.trend, "final": estimates.alpha}
        table = {name: self._every_gene(values) for name, values in columns.items()}
        return pd.DataFrame(
            {**table, "outlier": self._every_gene(outlier, False)}, self._experiment.labels.genes
        )

    @property
    def base_mean(self) -> pd.Series:
        """Each gene's mean normalized count, after any replacement of outliers."""
        return pd.Series(self._base_means(), self._experiment.labels.genes, name="baseMean")

    @property
    def replaced(self) -> pd.DataFrame:
        """The outlying counts that were replaced: `gene`, `sample` and the `replacement`."""
        row, sample, value = self._replaced.replacements or np.empty((3, 0), int)
        labels = self._experiment.labels
        return pd.DataFrame(
            {
                "gene": labels.genes[row],
                "sample": labels.columns[sample],
                "replacement": value.astype(np.int64),
            }
        )

    @property
    def samples(self) -> pd.DataFrame:
        """The sample sheet, in the order of the counts."""
        return self._experiment.samples.copy()

    @property
    def genes_in_rows(self) -> bool:
        """Whether tables of genes by samples come back with genes in rows, as the counts came in."""
        return self._experiment.labels.genes_in_rows

    @property
    def size_factor_method(self) -> str:
        """How the size factors came about."""
        return self._experiment.factor_method

    @property
    def min_mu(self) -> float:
        """The floor under the fitted means."""
        return self._experiment.data.min_mu

    @property
    def beta_prior(self) -> bool:
        """Whether the coefficients were fitted under the 2014 paper's normal prior."""
        return self._shrunken is not None

    def normalized_counts(self, *, genes: Any = None, threads: int | None = None) -> pd.DataFrame:
        """Divide the counts by their size factors. `genes` is names or a mask, and by default all."""
        return scaling.normalized_counts(self._experiment, genes, self._runner(threads))

    def fpm(self, *, robust: bool = True, threads: int | None = None) -> pd.DataFrame:
        """Give fragments per million, of library sizes from the size factors if `robust`, else of totals."""
        return scaling.fpm(self._experiment, robust, self._runner(threads))

    def fpkm(self, lengths: Any = None, *, robust: bool = True, threads: int | None = None) -> pd.DataFrame:
        """Give fragments per kilobase and million.

        `lengths` has each gene's length in bases. By default they are the average transcript lengths, or the
        annotation `Length` of featureCounts.
        """
        return scaling.fpkm(self._experiment, lengths, robust, self._runner(threads))

    def vst(
        self, counts: Any = None, *, blind: bool = True, size_factors: Any = None, threads: int | None = None
    ) -> pd.DataFrame:
        """Apply the variance stabilizing transformation, for plots, distances and clustering.

        Parameters
        ----------
        counts
            New samples, to be put on the scale of the fitted ones. By default the fitted samples.
        blind
            Whether the trend ignores the design.
        size_factors
            Those of the new samples. By default they are measured against the fitted samples.
        threads
            By default as for the fit.
        """
        check_flags(blind=blind)
        runner = self._runner(threads)
        target = stabilize.new_samples(self._experiment, counts, size_factors, runner)
        design = None if blind else self.design
        return stabilize.stabilized(self._experiment, target, design, self._fit_type, runner)

    def rlog(
        self, counts: Any = None, *, blind: bool = True, size_factors: Any = None, threads: int | None = None
    ) -> pd.DataFrame:
        """Apply the regularized logarithm. The arguments are those of `vst`."""
        check_flags(blind=blind)
        runner = self._runner(threads)
        target = stabilize.new_samples(self._experiment, counts, size_factors, runner)
        if blind:
            trend, means = stabilize.trend_and_means(self._experiment, None, self._fit_type, runner)
        else:
            trend, means = self.trend, self._every_gene(self._estimates.base_mean, 0)
        return stabilize.regularized(self._experiment, target, trend, means, runner)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit to an h5ad file that `nbfast.load` reads."""
        from nbfast.bulk.saved_fit import save_fit

        save_fit(self, path)

    def __repr__(self) -> str:
        return describe_fit(self)

    @property
    def _n_tested(self) -> int:
        return len(self.design.names) - (len(self.reduced.names) if self.reduced else 0)

    def _runner(self, threads: int | None) -> Runner:
        return Runner.local(self._threads if threads is None else threads)

    def _every_gene(self, values: np.ndarray, others: Any = np.nan) -> np.ndarray:
        column = np.full((len(self._experiment.detected), *values.shape[1:]), others, values.dtype)
        column[self._rows] = values
        return column

    def _base_means(self) -> np.ndarray:
        """A gene with too little weight to be fitted still has a mean, which counts in the filter."""
        means, experiment = self._every_gene(self._estimates.base_mean, 0), self._experiment
        if len(self._rows) < np.count_nonzero(experiment.detected):
            lost = np.setdiff1d(np.flatnonzero(experiment.detected), self._rows)
            means[lost] = experiment.data.map(Runner(), "means", mean_counts, lost, (), self._strata)
        return means

    def _with_normal_prior(self, expanded: bool, runner: Runner) -> Shrunken:
        """Fit under the normal prior once, for all the contrasts that will be asked for."""
        if expanded not in self._normal_fits:
            expansion = expand_design(self.design) if expanded or self.design.has_interactions else None
            prior = match_prior(self._estimates, self._basis.matrix, expansion)
            data = self._experiment.data
            self._normal_fits[expanded] = fit_with_prior(data, self._rows, self._estimates, prior, runner)
        return self._normal_fits[expanded]
