"""fit.compare gives what results gives for each pair."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import nbfast


def screen(n_guides=6):
    random = np.random.default_rng(0)
    sheet = pd.DataFrame(
        {"guide": np.repeat([f"g{k}" for k in range(n_guides)], 6), "lane": ["x", "y"] * 3 * n_guides}
    )
    means = random.lognormal(0, 3, (400, 1)) * random.lognormal(0, 1.5, (400, n_guides)).repeat(6, axis=1)
    return random.poisson(random.gamma(2, means / 2)), sheet


@pytest.mark.parametrize(
    ("fitting", "options"),
    [
        ({}, {}),
        ({"beta_prior": True}, {}),
        ({}, {"shrink": "ashr"}),
        ({"reduced": "~ lane"}, {"test": "wald"}),
    ],
)
def test_every_pair_is_its_own_results(fitting, options):
    counts, sheet = screen()
    fit = nbfast.deseq(sparse.csr_array(counts), sheet, "~ lane + guide", **fitting)
    table = fit.compare("guide", shrink=options.get("shrink"))
    assert table["comparison"].nunique() == 15 and (table["status"] == "zero_in_both_groups").any()
    for label, found in table.groupby("comparison", observed=True):
        expected = pd.DataFrame(fit.results(("guide", *label.split()[1::2]), **options))
        pd.testing.assert_frame_equal(
            found[expected.columns].reset_index(drop=True), expected, check_exact=True
        )


def test_against_one_level():
    fit = nbfast.deseq(*screen(3), "~ lane * guide")
    table = fit.compare("guide", versus="g1", at={"lane": "y"})
    assert list(table["comparison"].unique()) == [
        fit.results(("guide", g, "g1"), at={"lane": "y"}).attrs["comparison"] for g in ("g0", "g2")
    ]
    with pytest.raises(nbfast.InputError, match="g0"):
        fit.compare("guide", versus="control")
