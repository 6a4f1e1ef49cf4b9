import tempfile

import pytest
from small_data import simulated_cells

import nbfast


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Make small counts take many chunks and blocks."""
    monkeypatch.setattr("nbfast.data.stored.ENTRIES_PER_CHUNK", 8000)
    monkeypatch.setattr("nbfast.data.by_gene.ENTRIES_PER_BLOCK", 10_000)
    monkeypatch.setattr("nbfast.cells.residuals.VALUES_PER_LAZY_CHUNK", 15_000)
    monkeypatch.setattr("nbfast.fitting.block.COUNTS_PER_BLOCK", 1)
    monkeypatch.setattr("nbfast.fitting.block.FEWEST_GENES", 32)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Whatever a test does, it leaves no scratch files."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not list(folder.glob("nbfast*"))


@pytest.fixture(scope="session")
def adata():
    return simulated_cells()


@pytest.fixture(scope="session")
def in_memory(adata):
    """Models that were fitted in one piece."""
    return {method: getattr(nbfast, method)(adata) for method in ("regularized_nb", "sctransform")}
