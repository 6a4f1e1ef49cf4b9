"""Every CPU level gives the same answers, and is built on vectors."""

import os
import platform
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nbfast
from nbfast import _kernels


def analyses():
    counts, samples = nbfast.datasets.pasilla()
    table = nbfast.deseq(counts.iloc[::5], samples, "~ type + condition").results(shrink="apeglm")
    cells = nbfast.datasets.pbmc()[:, ::8].copy()
    return table, nbfast.regularized_nb(cells).residuals(), nbfast.sctransform(cells).residuals()


@cache
def at_default_level():
    return analyses()


@pytest.fixture
def expected():
    return at_default_level()


def test_levels_agree(expected, kernels):
    table, *residuals = analyses()
    assert_array_equal(table["padj"] < 0.1, expected[0]["padj"] < 0.1)
    for column in ("stat", "log2FoldChange", "lfcSE"):
        assert_allclose(table[column], expected[0][column], rtol=1e-4, atol=1e-6)
    for found, wanted in zip(residuals, expected[1:], strict=True):
        assert np.abs(found - wanted).to_numpy().max() < 1e-5


@pytest.mark.skipif(platform.system() == "Windows", reason="MSVC has no vector extensions")
def test_each_level_has_its_vector_width(kernels):
    assert kernels.n_lanes == {"baseline": 2, "avx2": 4, "avx512": 8}[kernels.__name__.rpartition(".")[2]]


@pytest.mark.parametrize("wanted", ["baseline", "avx512"])
def test_the_environment_lowers_the_level_and_never_raises_it(wanted):
    program = "from nbfast import _kernels; print(_kernels.level)"
    chosen = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | {"NBFAST_CPU": wanted}, text=True
    )
    assert chosen.strip() == _kernels.runnable_levels()[0 if wanted == "baseline" else -1]
