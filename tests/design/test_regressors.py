import numpy as np
import pandas as pd
import pytest

from nbfast import InputError
from nbfast.design.encoding import Encoding
from nbfast.fitting.regressors import check_rank, encode

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "reads": RNG.integers(10**4, 10**6, 45),
        "cell type": RNG.choice(["CD4+", "CD4-", "day 3"], 45),
        "x": RNG.normal(size=45),
        "lane": np.arange(45) % 2 + 9,
    }
)


def design_of(table, encoding):
    coded = encode(table, encoding)
    terms = np.vstack([np.ones(len(table)), coded.z[:, : len(table)]])
    return pd.DataFrame(np.einsum("tn,ntc->nc", terms, coded.loadings[coded.stratum]), columns=encoding.names)


def test_the_design_has_numbers_as_given_and_factors_less_their_first_level():
    design = design_of(TABLE, Encoding.of(TABLE))
    assert list(design)[:4] == ["Intercept", "reads", "cell type_CD4-_vs_CD4+", "cell type_day 3_vs_CD4+"]
    kinds = pd.get_dummies(TABLE["cell type"], drop_first=True)
    expected = np.column_stack([np.ones(45), TABLE["reads"], kinds, TABLE[["x", "lane"]]])
    np.testing.assert_allclose(design, expected, atol=1e-12)


def test_each_batch_has_its_own_coefficients():
    rest = TABLE.drop(columns="lane")
    shared, design = design_of(rest, Encoding.of(rest)), design_of(TABLE, Encoding.of(TABLE, "lane"))
    assert list(design) == [f"lane_{lane}:{name}" for lane in (9, 10) for name in shared]
    expected = np.hstack([shared.mul(TABLE["lane"] == lane, axis=0) for lane in (9, 10)])
    np.testing.assert_allclose(design, expected, atol=1e-12)


def test_z_is_white_and_ignores_the_order_of_cells():
    z, turned = (encode(table, Encoding.of(table)).z[:, :45] for table in (TABLE, TABLE[::-1]))
    np.testing.assert_allclose(np.cov(z, ddof=0), np.eye(3), atol=1e-12)
    np.testing.assert_array_equal(turned[:, ::-1], z)


def test_types_decide_the_coding():
    table = pd.DataFrame(
        {
            "ordered": pd.Categorical(["b", "a", "b"], ["unused", "b", "a"]),
            "flag": [True, False, True],
            "mixed": [1, "1", "z"],
            "nullable": pd.array([1, 2, 4], "Int64"),
        }
    )
    expected = {"ordered": ("b", "a"), "flag": ("False", "True"), "mixed": ("1", "z"), "nullable": None}
    assert Encoding.of(table).levels == expected


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.assign(x=[np.inf, *TABLE["x"][1:]]), "'x' is not a finite number for 1 cell: '0'"),
        (TABLE.assign(run=[None, *"a" * 44]), "'run' has no value"),
        (TABLE.assign(y=0.1), "'y' is constant"),
        (TABLE.assign(y=TABLE["reads"] / 3 - TABLE["x"]), "'y' is constant, or follows"),
        (TABLE.assign(y=TABLE["lane"].astype(str)), "'y_9_vs_10' is constant, or follows"),
        (pd.DataFrame({"id": np.arange(1500).astype(str)}), "'id' has 1,500 levels"),
        (pd.DataFrame(RNG.integers(0, 400, (99_000, 2)).astype(str), columns=["a", "b"]), "combinations"),
    ],
)
def test_refuses(table, message):
    with pytest.raises(InputError, match=message):
        encoding = Encoding.of(table)
        check_rank(encode(table, encoding), encoding.names)
