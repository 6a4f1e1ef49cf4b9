"""nbfast as one of pertpy's methods of differential expression. pertpy is needed only to import this."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from pertpy.tools._differential_gene_expression import LinearModelBase

from nbfast.pydeseq2 import DeseqDataSet, DeseqStats

PERTPY_NAMES = {"log2FoldChange": "log_fc", "pvalue": "p_value", "padj": "adj_p_value"}


class NBFast(LinearModelBase):
    """Use this in place of `pertpy.tl.PyDESeq2`."""

    def __init__(self, adata: AnnData, design: str | pd.DataFrame | np.ndarray, **options: Any) -> None:
        super().__init__(adata, design, **options)
        self._given = design if isinstance(design, str) else pd.DataFrame(design, adata.obs_names)

    def _check_counts(self) -> None:
        """The fit checks the counts, and names any that is wrong."""

    def fit(self, **options: Any) -> None:
        """Fit the model. The options are those of `DeseqDataSet`."""
        adata = AnnData(self.data, self.adata.obs, self.adata.var[[]])
        self.dds = DeseqDataSet(adata=adata, design=self._given, **options)
        self.dds.deseq2()

    def _test_single_contrast(self, contrast: np.ndarray, **options: Any) -> pd.DataFrame:
        test = DeseqStats(self.dds, np.asarray(contrast), **options)
        test.run_wald_test()
        table = test.results_df.rename(columns=PERTPY_NAMES).sort_values("p_value", kind="stable")
        return table.reset_index(names="variable")
