"""A fitted mixed model, and all that can be asked of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from nbfast.bulk.hypotheses import Request
from nbfast.bulk.transforms.scaling import normalized_counts
from nbfast.bulk.transforms.stabilize import stabilized
from nbfast.core.arguments import Alternative, ContrastLike, Genes, PathLike
from nbfast.core.errors import counted
from nbfast.core.runner import Runner
from nbfast.design.design import Design
from nbfast.effects.fit_state import MixedState
from nbfast.effects.results import hypothesis, results_table
from nbfast.fitting.coefficients import LN2
from nbfast.inference.table import Results


@dataclass(frozen=True, eq=False, repr=False)
class MixedFit:
    """What `mixed` returns. It never changes. Of many cells, it keeps only the sums of each group."""

    state: MixedState
    _threads: int | None = None

    def results(
        self,
        contrast: ContrastLike | None = None,
        *,
        reduced: str | None = None,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.1,
        lfc_threshold: float = 0,
        alternative: Alternative = "greaterAbs",
        independent_filtering: bool = True,
        shrink: Literal["ashr"] | None = None,
    ) -> Results:
        """Test a contrast of the fixed effects in every gene, by t on its own degrees of freedom.

        Parameters
        ----------
        contrast
            As for `DeseqFit.results`. A list of such tuples, mappings or vectors is tested jointly by F, and
            the fold change is the last one's.
        reduced
            A formula without some fixed terms, to test those jointly by F. `contrast` then only chooses the
            fold change.
        at, alpha, lfc_threshold, alternative, independent_filtering, shrink
            As for `DeseqFit.results`.

        Returns
        -------
        Results
            The usual columns, and `df`. A gene with no count in some level has the `status`
            "zero_in_a_group", and fixed effects that a weak prior keeps finite.

        Raises
        ------
        InputError
            If what is tested varies within a group that has five or more rows at each level, and no random
            term covers that. The message has the formula to write.
        """
        request = Request(alpha, lfc_threshold, alternative, False, independent_filtering, shrink)
        return results_table(self.state, *hypothesis(self.state.model, contrast, at, reduced), request)

    @property
    def design(self) -> Design:
        """The fixed part of the design."""
        return self.state.model.design

    @property
    def formula(self) -> str:
        """The whole formula, with each random term written out."""
        return self.state.model.formula.text

    @property
    def coefficients(self) -> pd.DataFrame:
        """The fixed effects by gene, on the log2 scale."""
        values = self.state.every_gene(self.state.estimates.coefficients / LN2)
        return pd.DataFrame(values, self.state.experiment.labels.genes, list(self.design.names))

    @property
    def variances(self) -> pd.DataFrame:
        """By gene: the `dispersion`, and each random term's variance on the natural log scale."""
        return self.state.variance_table(self.state.estimates.logs)

    @property
    def base_mean(self) -> pd.Series:
        """Each gene's mean normalized count."""
        return pd.Series(self.state.base_mean, self.state.experiment.labels.genes, name="baseMean", copy=True)

    @property
    def size_factors(self) -> pd.Series | pd.DataFrame:
        """A factor for each sample or cell, or a table of them when they differ by gene."""
        if self.state.cell_factors is None:
            return self.state.experiment.size_factors()
        return pd.Series(
            self.state.cell_factors, self.state.model.samples.index, name="size_factor", copy=True
        )

    @property
    def size_factor_method(self) -> str:
        """How the size factors came about."""
        return self.state.experiment.factor_method

    @property
    def samples(self) -> pd.DataFrame:
        """The table of samples or cells, in the order of the counts."""
        return self.state.model.samples.copy()

    @property
    def genes_in_rows(self) -> bool:
        """Whether tables of genes by samples come back with genes in rows."""
        return self.state.experiment.labels.genes_in_rows

    def normalized_counts(self, *, genes: Genes | None = None) -> pd.DataFrame:
        """Divide the counts, or for many cells each group's sums, by their size factors."""
        return normalized_counts(self.state.experiment, genes, Runner.of(self._threads))

    def vst(self) -> pd.DataFrame:
        """Apply the blind variance stabilizing transformation to the same counts, for plots."""
        experiment = self.state.experiment
        return stabilized(experiment, experiment, None, "parametric", Runner.of(self._threads))

    def report(
        self,
        path: PathLike,
        contrasts: ContrastLike | list[ContrastLike] | None = None,
        *,
        title: str | None = None,
        **options: Any,
    ) -> None:
        """Write one HTML file that works offline, with plots and tables of the samples and of each contrast.

        Parameters
        ----------
        contrasts
            One contrast, or a list of them. By default the last coefficient.
        title
            The page's heading.
        options
            Those of `results`, such as `alpha` and `shrink`.
        """
        from nbfast.report.bulk_page import write_report

        write_report(self, path, contrasts, title, False, options)

    def save(self, path: PathLike) -> None:
        """Write the fit to an h5ad file that `nbfast.load` reads."""
        from nbfast.effects.saved_fit import save_mixed

        save_mixed(self.state, path)

    def __repr__(self) -> str:
        state, medians = self.state, self.variances.median()
        n_rows = counted(len(state.model.samples), "sample" if state.examples is None else "cell")
        groups = [f"{term.name}: {counted(term.n_levels, 'group')}" for term in state.model.terms]
        facts = {
            "design": [self.formula, *self.design.describe()],
            "random terms": groups,
            "size factors": [self.size_factor_method],
            "variances": [
                "each gene's own" if state.priors is None else "shared among genes of like mean",
                "medians: " + ", ".join(f"{name} {value:.3g}" for name, value in medians.items()),
            ],
        }
        lines = [
            f"  {'' if k else name:<14}{line}" for name, each in facts.items() for k, line in enumerate(each)
        ]
        n_genes, n_fitted = counted(len(state.base_mean), "gene"), len(state.estimates.logs)
        return "\n".join([f"Mixed model of {n_genes} ({n_fitted:,} with counts) in {n_rows}", *lines])
