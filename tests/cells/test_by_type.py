"""pseudobulk_deseq is deseq on each type's sums."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control
from small_data import stored

import nbfast
from nbfast import InputError

DESIGN, SAMPLE, STIM = "~ donor + condition", ["donor", "condition"], ("condition", "stim", "ctrl")


@pytest.fixture(scope="module")
def cells():
    cells = nbfast.datasets.kang_bcells()[:, :1500].copy()
    kinds = np.resize(np.array(["a", "a", "b"], object), cells.n_obs)
    kinds[::60] = "rare"
    kinds[np.flatnonzero(cells.obs["condition"] == "stim")[::3]] = "stim only"
    cells.obs["kind"] = kinds
    return cells


@pytest.fixture(scope="module")
def fits(cells):
    return nbfast.pseudobulk_deseq(cells, DESIGN, sample=SAMPLE, by="kind")


@pytest.mark.parametrize("options", [{}, {"test": "permutation"}, {"shrink": "ashr", "lfc_threshold": 0.5}])
def test_each_type_is_deseq_on_its_sums(cells, fits, options):
    table = fits.results(STIM, **options)
    assert list(table.columns[:2]) == ["kind", "gene"] and list(table["kind"].unique()) == list(fits) == [
        "a",
        "b",
    ]
    for kind in fits:
        counts, samples = nbfast.pseudobulk(cells[cells.obs["kind"] == kind], SAMPLE)
        samples = samples[samples["n_cells"] >= 10]
        expected = nbfast.deseq(counts[samples.index], samples, DESIGN).results(STIM, **options)
        found = table[table["kind"] == kind].set_index("gene").rename_axis(None)
        pd.testing.assert_frame_equal(found[expected.columns], pd.DataFrame(expected), check_exact=True)
    tested = table.dropna(subset="padj")
    np.testing.assert_allclose(tested["padj_global"], false_discovery_control(tested["pvalue"]))
    assert table["padj_global"].count() == len(tested)


def test_what_is_left_out_is_named(cells, caplog):
    fits = nbfast.pseudobulk_deseq(cells, DESIGN, sample=SAMPLE, by="kind")
    assert "10 or more cells in 0 of the 16 samples" in fits.skipped["rare"]
    assert "'condition'" in fits.skipped["stim only"]
    assert "b: Left out" in caplog.text and "'1039_ctrl'" in caplog.text and "rare: skipped" in repr(fits)
    assert fits.n_cells.sum().to_dict() == cells.obs["kind"].value_counts().to_dict()
    with pytest.raises(KeyError, match="10 or more cells"):
        fits["rare"]


def test_a_type_that_lacks_a_level_never_answers_another_question(cells):
    cells = cells.copy()
    cells.obs["arm"] = cells.obs["donor"].map(
        dict(zip(cells.obs["donor"].cat.categories, "xyzxyzxy", strict=True))
    )
    cells.obs.loc[(cells.obs["arm"] == "z") & (cells.obs["kind"] == "b"), "kind"] = "a"
    fits = nbfast.pseudobulk_deseq(
        cells[cells.obs["kind"].isin(["a", "b"])], "~ arm", sample="donor", by="kind"
    )
    for contrast in (None, [0, 0, 1], ("arm", "z", "x")):
        table = fits.results(contrast)
        assert set(table["kind"]) == {"a"} and "'z'" in table.attrs["skipped"]["b"]
    assert set(fits.results([0, 1, 0])["kind"]) == set(fits.check([0, 1, 0], shuffles=1)) == {"a", "b"}


def test_other_sources(cells, tmp_path):
    by_sample = nbfast.pseudobulk(cells, SAMPLE).samples[SAMPLE].rename_axis("id").reset_index()
    bare = cells.copy()
    bare.obs = pd.DataFrame(
        {
            "id": cells.obs["donor"].astype(str) + "_" + cells.obs["condition"].astype(str),
            "kind": cells.obs["kind"],
        }
    )
    for source, options in (
        (stored(cells, tmp_path / "a.h5ad"), {"sample": SAMPLE}),
        (cells.to_df().T, {"sample": SAMPLE, "samples": cells.obs[::-1]}),
        (bare, {"sample": "id", "samples": by_sample.iloc[::-1]}),
    ):
        found = nbfast.pseudobulk_deseq(source, DESIGN, by="kind", min_cells=5, **options)
        expected = nbfast.pseudobulk_deseq(cells, DESIGN, by="kind", min_cells=5, sample=SAMPLE)
        np.testing.assert_allclose(found.results(STIM)["stat"], expected.results(STIM)["stat"], atol=1e-4)
    whole = nbfast.pseudobulk_deseq(cells, DESIGN, sample=SAMPLE)
    assert list(whole) == ["all"] and whole.results().columns[0] == "gene"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample": "donor"}, "'condition' varies within the sample .* 'ctrl', 'stim'"),
        ({"design": "~ kind"}, "'kind' varies within the sample"),
        ({"design": "~ conditon"}, "conditon"),
        ({"by": "donor"}, "not one of sample"),
        ({"min_cells": 1000}, "1000 or more cells in 0 of the 16"),
        ({"fit_type": "best", "min_cells": 0, "by": None}, "fit_type is 'best'"),
    ],
)
def test_refusals(cells, options, message):
    with pytest.raises(InputError, match=message):
        nbfast.pseudobulk_deseq(cells, **{"design": DESIGN, "sample": SAMPLE, "by": "kind", **options})
