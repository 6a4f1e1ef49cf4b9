import numpy as np
import pandas as pd
from mixed_data import NESTED, as_cells, simulated_study

import nbfast


def test_samples_give_pythons_table(run, tmp_path):
    counts, rows = simulated_study(8, 2, 100, changed="arm")
    counts.to_csv("counts.csv")
    rows.to_csv("rows.csv")
    design = "~ visit + arm + (1 | subject)"
    run(f"mixed counts.csv rows.csv --design '{design}' --exclude r0 --save-fit --xlsx --rnk --out out")
    expected = nbfast.mixed(counts.iloc[:, 1:], rows[1:], design).results()
    found = pd.read_csv("out/results.tsv", sep="\t", index_col=0)
    np.testing.assert_allclose(found[["pvalue", "df"]], expected[["pvalue", "df"]], rtol=1e-6)
    assert len(nbfast.load("out/fit.h5ad").samples) == 15
    assert {"report.html", "results.xlsx", "results.rnk"} < {
        path.name for path in (tmp_path / "out").iterdir()
    }


def test_cells_need_no_sheet_and_are_not_taken_as_replicates(run, refused):
    adata = as_cells(*simulated_study(6, 100, 100))
    adata.write_h5ad("cells.h5ad")
    assert "(1 | subject:visit)" in refused("mixed cells.h5ad --design '~ visit + (1 | subject)' --out out")
    run(f"mixed cells.h5ad --design '{NESTED}' --no-report --out out")
    found = pd.read_csv("out/results.tsv", sep="\t", index_col=0)
    np.testing.assert_allclose(found["stat"], nbfast.mixed(adata, design=NESTED).results()["stat"], atol=1e-9)
