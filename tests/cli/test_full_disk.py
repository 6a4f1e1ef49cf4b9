"""Wherever the space runs out, there is one message, no crash and nothing half written."""

import asyncio
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from nbfast.io.output import hdf5
from nbfast.io.output.stream import write_cells

pytestmark = pytest.mark.skipif(os.name != "posix", reason="limits the size of files")

# Raises the limit until the work succeeds. A crash may come as late as the exit.
RISING_LIMIT = """
import os, pathlib, resource, shlex, sys, tempfile
from click.testing import CliRunner
import nbfast
from nbfast.cli import main

def command(line):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == result.stderr.count("Error"), result.stderr
    return result.stderr.partition("Error: ")[2]

def save(result):
    try:
        result.save("saved.h5ad")
    except nbfast.InputError as error:
        return str(error)

def contents():
    return {path: path.is_file() and path.read_bytes() for path in pathlib.Path().rglob("*")}

tempfile.tempdir, cells = os.getcwd(), nbfast.read_counts("cells.h5ad")
assert not eval(sys.argv[1])
before, limit = contents(), 100
while True:
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
    if not (message := eval(sys.argv[1])):
        break
    print(message.strip())
    assert contents() == before, limit
    limit = int(limit * 1.7)
"""
DESEQ = "deseq counts.tsv samples.csv --design ~condition --out out"


@pytest.mark.parametrize(
    ("work", "place"),
    [
        ("command('normalize cells.h5ad --no-report --save-model --out out.h5ad')", "the results in"),
        ("command('normalize cells.h5ad --no-report --out out.zarr')", "the results in"),
        (f"command('{DESEQ} --save-fit --no-report')", "the results in"),
        ("command('qc cells.h5ad --min-genes 90 --no-report --out out')", "the results in"),
        ("save(nbfast.sctransform(cells))", "saved.h5ad"),
        ("save(nbfast.deseq('counts.tsv', 'samples.csv', '~ condition'))", "saved.h5ad"),
    ],
)
def test_every_limit_on_the_size_of_files(bulk, cells, work, place):
    done = subprocess.run([sys.executable, "-c", RISING_LIMIT, work], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    messages = done.stdout.splitlines()
    assert all("File too large" in message for message in messages)
    assert all(message.startswith((f"Cannot write {place}", "Cannot use scratch")) for message in messages)
    assert messages[-1].startswith("Cannot write")


def test_hdf5_reads_back_what_it_could_not_write(tmp_path):
    values = np.arange(100_000)
    with pytest.raises(KeyboardInterrupt), hdf5.new_hdf5(tmp_path / "a.h5") as (root, check):
        root["early"] = values
        check.__self__.failure = KeyboardInterrupt()
        root["early"][50_000:] = -values[50_000:]
        root["late"] = values
        found = root["early"][:], root["late"][:]
    np.testing.assert_array_equal(found, [np.where(values < 50_000, values, -values), values])


def test_zarr_has_stopped_writing_when_the_error_arrives(cells, tmp_path, monkeypatch):
    store = pytest.importorskip("zarr", "3").storage.LocalStore
    put, late = store.set, []

    async def failing(self, key, value):
        if key == "X/0.0":
            raise OSError("full")
        if key == "X/1.0":
            await asyncio.sleep(0.5)
            late.append(key)
        await put(self, key, value)

    monkeypatch.setattr(store, "set", failing)
    monkeypatch.setattr("nbfast.io.output.stream.VALUES_PER_ZARR_CHUNK", 30_000)
    with pytest.raises(OSError, match="full"):
        write_cells(
            tmp_path / "a.zarr", cells.obs, cells.var, {}, [{"X": cells.X.toarray(), "counts": cells.X}]
        )
    assert late


def test_a_result_larger_than_the_disk_is_refused_before_the_fit(refused, cells, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=200_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "needs 0.3 MB, and the output's disk has 0.2 MB free" in refused(
        "normalize cells.h5ad --out a.h5ad"
    )


def test_writing_stops_at_the_first_chunk_that_fails(cells, tmp_path, monkeypatch):
    def chunks():
        monkeypatch.setattr(hdf5._UnfailingFile, "failure", OSError("full"))
        yield {"X": cells.X}
        yield {"X": cells.X}

    remaining = chunks()
    with pytest.raises(OSError, match="full"):
        write_cells(tmp_path / "a.h5ad", cells.obs, cells.var, {}, remaining)
    assert len(list(remaining)) == 1
