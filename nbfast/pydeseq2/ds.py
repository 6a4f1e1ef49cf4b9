"""One test of a fitted data set, as PyDESeq2 presents it."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
import pandas as pd

import nbfast
from nbfast.core.errors import InputError, listed, log
from nbfast.fitting.coefficients import LN2
from nbfast.inference.table import Results
from nbfast.pydeseq2.common import finish_plot, not_offered
from nbfast.pydeseq2.dds import DeseqDataSet
from nbfast.pydeseq2.default_inference import threads_of

COLUMNS = ["baseMean", "log2FoldChange", "lfcSE", "stat", "pvalue", "padj"]


class DeseqStats:
    """Takes the arguments of PyDESeq2's class. After a test, `table` is what `fit.results` returned."""

    table: Results

    def __init__(
        self,
        dds: DeseqDataSet,
        contrast: list[str] | np.ndarray,
        alpha: float = 0.05,
        cooks_filter: bool = True,
        independent_filter: bool = True,
        prior_LFC_var: np.ndarray | None = None,
        lfc_null: float = 0.0,
        alt_hypothesis: Literal["greaterAbs", "lessAbs", "greater", "less"] | None = None,
        inference: object = None,
        quiet: bool = False,
        n_cpus: int | None = None,
    ) -> None:
        if not isinstance(dds, DeseqDataSet):
            raise InputError("dds is not nbfast's. Import DeseqDataSet from nbfast.pydeseq2 too.")
        if prior_LFC_var is not None:
            raise not_offered("prior_LFC_var", "Use lfc_shrink(), or nbfast.deseq(beta_prior=True).")
        self._fit, self.dds, self.contrast, self.alpha, self.quiet = dds.fit, dds, contrast, alpha, quiet
        self.cooks_filter, self.independent_filter = cooks_filter, independent_filter
        self.lfc_null, self.alt_hypothesis, self.shrunk_LFCs = lfc_null, alt_hypothesis, False
        self.n_processes, self.design_matrix = threads_of(inference, n_cpus), dds.obsm["design_matrix"]
        self.LFC, self.base_mean = dds.varm["LFC"].copy(), dds.var["_normed_means"].copy()
        self._asked: Any = contrast
        if len(contrast) == 3 and isinstance(next(iter(contrast)), str):
            factor, level, baseline = contrast
            self.contrast_vector = dds.contrast(column=factor, baseline=baseline, group_to_compare=level)
            is_known = factor in self._fit.design.factors
            self._asked = tuple(contrast) if is_known else self.contrast_vector
        else:
            self._asked = self.contrast_vector = np.asarray(contrast, float)

    def run_wald_test(self) -> None:
        """Test the contrast, and store `results_df` and its columns."""
        self.table = self._fit.results(
            self._asked,
            alpha=self.alpha,
            lfc_threshold=self._threshold(),
            alternative=self.alt_hypothesis or "greaterAbs",
            cooks_cutoff=None if self.cooks_filter else False,
            independent_filtering=self.independent_filter,
            shrink="apeglm" if self.shrunk_LFCs else None,
            threads=self.n_processes,
        )
        self.results_df = pd.DataFrame(
            {name: self.table[name].to_numpy() for name in COLUMNS}, self.LFC.index
        )
        self.SE, self.statistics, self.p_values, self.padj = (self.results_df[name] for name in COLUMNS[2:])

    def summary(self, **changes: Any) -> None:
        """Test, and print the table. `lfc_null` and `alt_hypothesis` replace the earlier ones."""
        if unknown := sorted(set(changes) - {"lfc_null", "alt_hypothesis"}):
            raise InputError(f"summary takes no {listed(unknown)}. Give that to DeseqStats.")
        vars(self).update(changes)
        self.run_wald_test()
        self._show("Log2")

    def lfc_shrink(self, coeff: str | None = None, adapt: bool = True) -> None:
        """Shrink the fold changes of the contrast that was tested, by apeglm. `coeff` must be part of it."""
        if not adapt:
            raise not_offered("adapt=False", "Leave it out, or use fit.results(shrink='ashr').")
        weights = pd.Series(self.contrast_vector, self.LFC.columns)[self.contrast_vector != 0]
        if coeff is not None and coeff not in weights:
            raise InputError(
                f"{coeff!r} is not part of the contrast that was tested, which has {listed(weights.index)}. "
                "Name one of those, or make a DeseqStats for the other contrast."
            )
        self.shrunk_LFCs = True
        self.run_wald_test()
        if len(weights) == 1:
            self.LFC[weights.index[0]] = self.results_df["log2FoldChange"] * LN2 / weights.iloc[0]
        if coeff is not None and weights.tolist() != [1]:
            log.warning(f"The fold changes are those of the contrast that was tested, and not of {coeff!r}.")
        self._show("Shrunk log2")

    def plot_MA(self, log: bool = True, save_path: str | None = None, **style: Any) -> None:
        """Show `nbfast.plot.ma`."""
        if not hasattr(self, "table"):
            raise InputError("There are no results yet. Call summary() first.")
        finish_plot(nbfast.plot.ma(self.table), log, save_path, style)

    def _threshold(self) -> float:
        """PyDESeq2's null has a sign, and DESeq2's threshold takes its sign from the alternative."""
        threshold = -self.lfc_null if self.alt_hypothesis == "less" else self.lfc_null
        if threshold < 0 or (threshold and self.alt_hypothesis is None):
            raise not_offered(
                f"lfc_null={self.lfc_null} with alt_hypothesis={self.alt_hypothesis!r}",
                "As in fit.results(lfc_threshold=, alternative=), name an alternative, with a null of at "
                "most 0 for 'less' and at least 0 for the others.",
            )
        return abs(threshold)

    def _show(self, kind: str) -> None:
        if not self.quiet:
            print(f"{kind} fold change & Wald test p-value: {self.table.attrs['comparison']}")
            print(self.results_df)
