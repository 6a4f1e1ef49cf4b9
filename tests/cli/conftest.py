import shlex

import pytest
from click.testing import CliRunner
from small_data import simulated_bulk, simulated_cells

from nbfast.cli import main


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    """Run a command that must succeed, and return what it said."""

    def run(line):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        assert result.stdout == ""
        return result.stderr

    return run


@pytest.fixture
def refused(tmp_path):
    """Run a command that must end in one message and change no file, and return the message."""

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def refused(line):
        before = contents()
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code != 0
        assert result.stderr.count("Error: ") == 1
        assert contents() == before
        return result.stderr.partition("Error: ")[2]

    return refused


@pytest.fixture
def bulk(tmp_path):
    counts, samples = simulated_bulk()
    counts.to_csv(tmp_path / "counts.tsv", sep="\t")
    samples.to_csv(tmp_path / "samples.csv")
    return counts, samples


@pytest.fixture
def cells(tmp_path):
    adata = simulated_cells()
    adata.write_h5ad(tmp_path / "cells.h5ad")
    return adata
