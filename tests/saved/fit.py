"""Make fit.h5ad and fit_results.csv, from the root of the repository: python tests/saved/fit.py

The stored file stands for those that users have. When the format changes, keep it and add another.
"""

from pathlib import Path

import pandas as pd

import nbfast

counts, samples = nbfast.datasets.pasilla()
fit = nbfast.deseq(
    counts[::150], samples, "~ condition", reference={"condition": "untreated"}, min_replicates_for_replace=3
)
fit.save(Path(__file__).with_name("fit.h5ad"))
tables = [
    fit.results(),
    fit.results(shrink="apeglm").iloc[:, 1:3].add_prefix("apeglm_"),
    fit.vst().iloc[:, 0],
]
pd.concat(tables, axis=1).to_csv(Path(__file__).with_name("fit_results.csv"))
