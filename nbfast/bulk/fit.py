"""A fitted bulk experiment, and all that can be asked of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nbfast.bulk.diagnostics import fitted_means, original_distances
from nbfast.bulk.dispersion.prior import DispersionPrior
from nbfast.bulk.dispersion.trend import Trend
from nbfast.bulk.effects import contrast_effects
from nbfast.bulk.experiment import Experiment
from nbfast.bulk.fit_state import FitState
from nbfast.bulk.hypotheses import Request
from nbfast.bulk.refit import refitted
from nbfast.bulk.results import results_table, results_tables
from nbfast.bulk.summary import describe_fit
from nbfast.bulk.transforms import scaling
from nbfast.bulk.transforms.glm_pca import glm_components
from nbfast.bulk.transforms.likeness import euclidean_distances, poisson_distances
from nbfast.bulk.transforms.stabilize import new_samples, regularized, stabilized, trend_and_means
from nbfast.bulk.transforms.views import N_COMPONENTS, N_TOP, sample_components, without_effects
from nbfast.core.arguments import (
    Alternative,
    ContrastLike,
    CountsLike,
    DesignLike,
    Distance,
    Genes,
    Numbers,
    PathLike,
    Shrinkage,
    TestName,
)
from nbfast.core.errors import InputError, check_choice, check_flags
from nbfast.core.resources import check_dense_size
from nbfast.core.runner import Runner
from nbfast.data.components import Components
from nbfast.design.contrast import level_pairs, resolve_contrast
from nbfast.design.design import Design
from nbfast.inference.table import Results, long_table
from nbfast.io.inputs import open_counts

if TYPE_CHECKING:
    from nbfast.bulk.checks.findings import Check

BYTES_PER_ROW = 200  # of a long table, at the peak of making it


@dataclass(frozen=True, eq=False, repr=False)
class DeseqFit:
    """What `deseq` returns. It never changes, and holds its own copy of the counts."""

    state: FitState
    _threads: int | None = None

    def results(
        self,
        contrast: ContrastLike | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.1,
        lfc_threshold: float = 0,
        alternative: Alternative = "greaterAbs",
        cooks_cutoff: float | bool | None = None,
        independent_filtering: bool = True,
        shrink: Shrinkage | None = None,
        test: TestName | None = None,
        use_t: bool = False,
        threads: int | None = None,
    ) -> Results:
        """Test a contrast in every gene.

        Parameters
        ----------
        contrast
            ``(factor, numerator, denominator)``, a coefficient's name or a sum such as ``"a + b"``, a
            ``{coefficient: weight}`` mapping or a vector. By default the last coefficient.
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
            By default "wald", or "lrt" for a fit that has a reduced design. "permutation" asks the default
            test's question by shuffling labels, and stays valid where counts are not negative binomial, as in
            patient cohorts. It takes no `lfc_threshold`, and by default has no Cook's cutoff.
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
        resolved = resolve_contrast(self.design, contrast, at, self.state.experiment.samples)
        table = results_table(self.state, resolved, request, self._runner(threads))
        table.attrs["could_permute"] = request.could_permute(self.state, resolved)
        return table

    def compare(
        self,
        factor: str,
        versus: Any = None,
        *,
        at: Mapping[str, Any] | None = None,
        threads: int | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Test every other level of a factor against the level `versus`, or without it all pairs of levels.

        The other arguments are those of `results`. Each pair gets its own test, also in a fit that has a
        reduced design.

        Returns
        -------
        pandas.DataFrame
            A row for each pair and gene: `comparison`, `gene`, the columns of `results`, and `padj_global`.
            That is adjusted over all the rows that have a `padj`, which is adjusted within its comparison.

        Examples
        --------
        >>> table = fit.compare("guide", versus="control")
        """
        state, request = self.state, Request(**options)
        if request.test == "lrt":
            raise InputError("The likelihood ratio test is of all levels at once. Use results for it.")
        pairs = level_pairs(self.design, factor, versus)
        remedy = "Name one level to compare with, or fit fewer genes."
        check_dense_size((len(pairs) * len(state.experiment.detected), BYTES_PER_ROW // 8), 8, remedy)
        contrasts = [resolve_contrast(self.design, pair, at, state.experiment.samples) for pair in pairs]
        tables = results_tables(replace(state, reduced=None), contrasts, request, self._runner(threads))
        return long_table({table.attrs["comparison"]: table for table in tables}, "comparison")

    def check(
        self,
        contrast: ContrastLike | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.1,
        shuffles: int = 20,
        omissions: int = 14,
        test: TestName | None = None,
        lfc_threshold: float = 0,
        alternative: Alternative = "greaterAbs",
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Check:
        """Look for bad and mislabelled samples, for calls that hang on one sample, and for false calls.

        Parameters
        ----------
        contrast, at, alpha, test, lfc_threshold, alternative, threads
            As for `results`, whose calls are checked.
        shuffles
            How many times the whole analysis is run on shuffled labels, if there are that many ways.
        omissions
            How many samples are left out, one at a time. If there are more, the most suspect are chosen.
        progress
            As in `deseq`.

        Examples
        --------
        >>> check = fit.check(("condition", "treated", "control"))
        >>> print(check.summary())
        """
        from nbfast.bulk.checks.steps import check_fit

        request = Request(alpha, lfc_threshold, alternative, test=test)
        resolved = resolve_contrast(self.design, contrast, at, self.state.experiment.samples)
        return check_fit(self.state, resolved, request, shuffles, omissions, self._runner(threads, progress))

    def power(
        self,
        replicates: int | Iterable[int] = (3, 6, 12),
        fold_change: float = 2,
        *,
        alpha: float = 0.1,
        changed: float = 0.1,
        min_mean: float = 0,
        threads: int | None = None,
    ) -> pd.DataFrame:
        """Simulate two groups with this fit's means, dispersions and depths, and analyse them by default.

        Parameters
        ----------
        replicates
            The samples in each group, up to 1,000: one number or several.
        fold_change
            The ratio between the groups in the genes that change, half of them up and half down.
        alpha
            The false discovery rate at which genes are called.
        changed
            The share of the genes that change.
        min_mean
            `power` counts only the genes of at least this mean. By default, all that have counts.
        threads
            By default as for the fit.

        Returns
        -------
        pandas.DataFrame
            By replicates: `power`, the share of the changed genes that are called, and `fdr`, the share of
            the calls that are false. The counts are negative binomial, so a cohort's real `fdr` is higher.
        """
        from nbfast.bulk.power import power_table

        return power_table(
            self.state, replicates, fold_change, alpha, changed, min_mean, self._runner(threads)
        )

    def refit(
        self,
        design: DesignLike | None = None,
        *,
        samples: pd.DataFrame | Iterable[Any] | None = None,
        reference: Mapping[str, Any] | None = None,
        reduced: DesignLike | None = None,
        threads: int | None = None,
    ) -> DeseqFit:
        """Fit the same counts again, with another design or fewer samples, and all other settings kept.

        `samples` is the ids or a mask of those to keep, or a new sheet. With fewer samples, size factors are
        estimated again, unless they were given. A new `design` has no reduced design unless one is given.
        """
        state = refitted(self.state, design, reduced, reference, samples, self._runner(threads))
        return DeseqFit(state, self._threads)

    @property
    def design(self) -> Design:
        """The design that was fitted."""
        return self.state.design

    @property
    def reduced(self) -> Design | None:
        """The reduced design of a likelihood ratio test."""
        return self.state.reduced

    @property
    def trend(self) -> Trend:
        """The dispersion trend, with `kind` and `parameters`. Call it on means."""
        return self.state.trend

    @property
    def dispersion_prior(self) -> DispersionPrior:
        """The prior of log dispersions around the trend, with `variance` and `spread`."""
        return self.state.prior

    @property
    def size_factors(self) -> pd.Series | pd.DataFrame:
        """A factor for each sample, or a table of them when they differ by gene."""
        return self.state.experiment.size_factors()

    @property
    def coefficients(self) -> pd.DataFrame:
        """Log2 coefficients by gene, named as in DESeq2. Each is the fold change that `results` gives it."""
        contrasts = [resolve_contrast(self.design, name) for name in self.design.names]
        estimated = contrast_effects(self.state, contrasts, self._runner(None), with_errors=False)
        values = np.column_stack([each.effects.estimate for each in estimated])
        return pd.DataFrame(
            self.state.every_gene(values), self.state.experiment.labels.genes, list(self.design.names)
        )

    @property
    def dispersions(self) -> pd.DataFrame:
        """By gene: the `gene_wise` estimate, the `trend`, the `final` value, and if it is an `outlier`."""
        return self.state.dispersions()

    @property
    def base_mean(self) -> pd.Series:
        """Each gene's mean normalized count, after any replacement of outliers."""
        return pd.Series(self.state.base_means(), self.state.experiment.labels.genes, name="baseMean")

    @property
    def replaced(self) -> pd.DataFrame:
        """The outlying counts that were replaced: `gene`, `sample` and the `replacement`."""
        row, sample, value = self.state.replaced.replacements or np.empty((3, 0), int)
        labels = self.state.experiment.labels
        places = {"gene": labels.genes[row], "sample": labels.columns[sample]}
        return pd.DataFrame({**places, "replacement": value.astype(np.int64)})

    @property
    def samples(self) -> pd.DataFrame:
        """The sample sheet, in the order of the counts."""
        return self.state.experiment.samples.copy()

    @property
    def genes_in_rows(self) -> bool:
        """Whether tables of genes by samples come back with genes in rows, as the counts came in."""
        return self.state.experiment.labels.genes_in_rows

    @property
    def size_factor_method(self) -> str:
        """How the size factors came about."""
        return self.state.experiment.factor_method

    @property
    def min_mu(self) -> float:
        """The floor under the fitted means."""
        return self.state.experiment.data.min_mu

    @property
    def beta_prior(self) -> bool:
        """Whether the coefficients were fitted under the 2014 paper's normal prior."""
        return self.state.shrunken is not None

    def normalized_counts(self, *, genes: Genes | None = None, threads: int | None = None) -> pd.DataFrame:
        """Divide the counts by their size factors. `genes` is names or a mask, and by default all."""
        return scaling.normalized_counts(self.state.experiment, genes, self._runner(threads))

    def fitted_means(self) -> pd.DataFrame:
        """Give each count's unshrunken mean, after any replacement of outliers. An unfitted gene is NaN."""
        return fitted_means(self.state)

    def cooks_distances(self, *, threads: int | None = None) -> pd.DataFrame:
        """Give each count's Cook's distance, before any was replaced. A gene that was not fitted is NaN."""
        return original_distances(self.state, self._runner(threads))

    def fpm(self, *, robust: bool = True, threads: int | None = None) -> pd.DataFrame:
        """Give fragments per million, of library sizes from the size factors if `robust`, else of totals."""
        return scaling.fpm(self.state.experiment, robust, self._runner(threads))

    def fpkm(
        self, lengths: Numbers | None = None, *, robust: bool = True, threads: int | None = None
    ) -> pd.DataFrame:
        """Give fragments per kilobase and million.

        `lengths` has each gene's length in bases. By default they are the average transcript lengths, or the
        annotation `Length` of featureCounts.
        """
        return scaling.fpkm(self.state.experiment, lengths, robust, self._runner(threads))

    def vst(
        self,
        counts: CountsLike | None = None,
        *,
        blind: bool = True,
        remove: str | Sequence[str] = (),
        size_factors: Numbers | None = None,
        threads: int | None = None,
    ) -> pd.DataFrame:
        """Apply the variance stabilizing transformation, for plots, distances and clustering.

        Parameters
        ----------
        counts
            New samples, to be put on the scale of the fitted ones. By default the fitted samples.
        blind
            Whether the trend ignores the design.
        remove
            Columns of the sheet, such as a batch, whose effects are taken out while those of the rest of the
            design stay, as by limma's removeBatchEffect. This is for plots, and never for tests.
        size_factors
            Those of the new samples. By default they are measured against the fitted samples.
        threads
            By default as for the fit.
        """
        fit, runner = self.state, self._runner(threads)
        target = self._to_transform(counts, blind, size_factors, runner)
        table = stabilized(
            fit.experiment, target, None if blind else fit.design, fit.settings.fit_type, runner
        )
        return self._without(table, remove, counts)

    def rlog(
        self,
        counts: CountsLike | None = None,
        *,
        blind: bool = True,
        remove: str | Sequence[str] = (),
        size_factors: Numbers | None = None,
        threads: int | None = None,
    ) -> pd.DataFrame:
        """Apply the regularized logarithm. The arguments are those of `vst`."""
        fit, runner = self.state, self._runner(threads)
        target = self._to_transform(counts, blind, size_factors, runner)
        if blind:
            trend, means = trend_and_means(fit.experiment, None, fit.settings.fit_type, runner)
        else:
            trend, means = fit.trend, fit.every_gene(fit.estimates.base_mean, 0)
        return self._without(regularized(fit.experiment, target, trend, means, runner), remove, counts)

    def pca(
        self,
        n_comps: int = N_COMPONENTS,
        *,
        n_top: int | None = N_TOP,
        blind: bool = True,
        remove: str | Sequence[str] = (),
    ) -> Components:
        """Find the samples' principal components from the `vst` of the `n_top` most variable genes.

        As in DESeq2's plotPCA, genes are centred and not scaled. With ``n_top=None`` all are used, which is
        classical scaling of the samples' distances. `blind` and `remove` are as for `vst`.
        """
        table = self.vst(blind=blind, remove=remove)
        return sample_components(table if self.genes_in_rows else table.T, n_comps, n_top)

    def glm_pca(self, n_comps: int = 2, *, threads: int | None = None) -> Components:
        """Find components from the counts themselves, by Poisson GLM-PCA (Townes et al. 2019).

        They are on the natural log scale, and all change with `n_comps`. `variance_ratio` is the share of
        the deviance that they explain, divided among them by their variances.
        """
        return glm_components(self.state.experiment, n_comps, self._runner(threads).threads)

    def distances(self, method: Distance = "vst", *, threads: int | None = None) -> pd.DataFrame:
        """Measure how unlike each two samples are, over all genes.

        "vst" is the Euclidean distance on the blind `vst`. "poisson" is that of Witten (2011), from the
        counts, as PoiClaClu's PoissonDistance gives it.
        """
        check_choice("method", method, Distance)
        experiment = self.state.experiment
        if method == "poisson":
            apart = poisson_distances(
                experiment.data, np.flatnonzero(experiment.detected), self._runner(threads)
            )
        else:
            values = self.vst(threads=threads).to_numpy()
            apart = euclidean_distances(values if self.genes_in_rows else values.T)
        return pd.DataFrame(apart, experiment.labels.columns, experiment.labels.columns)

    def report(
        self,
        path: PathLike,
        contrasts: ContrastLike | list[ContrastLike] | None = None,
        *,
        title: str | None = None,
        check: bool | None = None,
        **options: Any,
    ) -> None:
        """Write one HTML file that works offline, with plots and tables of the samples and of each contrast.

        Parameters
        ----------
        contrasts
            One contrast, or a list of them. By default the last coefficient.
        title
            The page's heading.
        check
            Whether to run `check`. By default, unless there are over 10 million genes × samples × contrasts.
        options
            Those of `results`, such as `alpha` and `shrink`.
        """
        from nbfast.report.bulk_page import write_report

        write_report(self, path, contrasts, title, check, options)

    def save(self, path: PathLike) -> None:
        """Write the fit to an h5ad file that `nbfast.load` reads."""
        from nbfast.bulk.saved_fit import save_fit

        save_fit(self.state, path)

    def __repr__(self) -> str:
        return describe_fit(self.state)

    def _runner(self, threads: int | None, progress: bool | None = False) -> Runner:
        return Runner.of(self._threads if threads is None else threads, progress)

    def _without(self, table: pd.DataFrame, remove: str | Sequence[str], counts: Any) -> pd.DataFrame:
        if remove is None or not len(remove):
            return table
        if counts is not None:
            raise InputError(
                "remove is for the fitted samples, whose batches are known. Leave out one of the two."
            )
        values = np.array(table if self.genes_in_rows else table.T)
        without_effects(values, remove, self.design, self.state.experiment.samples)
        return self.state.experiment.labels.frame(values)

    def _to_transform(self, counts: Any, blind: bool, size_factors: Any, runner: Runner) -> Experiment:
        check_flags(blind=blind)
        fitted = self.state.experiment
        if counts is not None:
            return new_samples(
                fitted, open_counts(counts, "sample", like=fitted.labels), size_factors, runner
            )
        if size_factors is not None:
            raise InputError("size_factors is for new counts. The fitted samples keep those of the fit.")
        return fitted
