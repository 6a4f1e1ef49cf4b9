"""What only a process of its own can show."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import nbfast
from nbfast.cli.common import with_wildcards

HELP = """
import sys
from nbfast.cli import main
for words in (["--version"], ["--help"], *([name, "-h"] for name in main.commands)):
    main(words, standalone_mode=False)
assert not {"pandas", "numpy"} & set(sys.modules)
"""

# Waits at the moment when both scratch files and a draft folder exist.
STALLED = """
import shutil, signal, sys, time, weakref
from nbfast.cli import main
from nbfast.data.by_gene import ByGene
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_IGN if "nohup" in sys.argv else signal.SIG_DFL)
def remove(*arguments, remove=shutil.rmtree, **options):
    if "twice" in sys.argv:
        signal.raise_signal(signal.SIGHUP)
    remove(*arguments, **options)
shutil.rmtree = remove
def stall(*_):
    if "finalizer" in sys.argv:
        weakref.finalize(set(), wait)
    wait()
def wait():
    print("fitting", flush=True)
    for _ in range(6000):  # A signal may go to another thread, and is then seen between blocks.
        time.sleep(0.01)
ByGene.map = stall
main(["normalize", "cells.h5ad", "--out", "new/out.h5ad"])
"""

WITHOUT_DASK = """
import sys
sys.modules["dask"] = sys.modules["distributed"] = None
import nbfast
from nbfast.cli import main
main(["normalize", "cells.h5ad", "--out", "out.h5ad", "--no-report"], standalone_mode=False)
try:
    nbfast.regularized_nb("cells.h5ad").residuals()
except nbfast.InputError as error:
    print(error)
"""


def python(code):
    return subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.PIPE, text=True).stdout


def test_help_and_version_import_nothing_heavy():
    printed = python(HELP)
    assert nbfast.__version__ in printed
    assert printed.count("Example") == 6


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(
    ("signals", "how", "status"),
    [
        ("INT", "finalizer", 1),
        ("TERM", "finalizer", 143),
        ("INT", "", 1),
        ("TERM", "", 143),
        ("HUP", "", 129),
        ("HUP", "twice", 129),
        ("HUP TERM", "nohup", 143),
    ],
)
def test_a_stop_leaves_nothing(cells, tmp_path, signals, how, status):
    with subprocess.Popen(
        [sys.executable, "-c", STALLED, how],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert process.stdout.readline() == "fitting\n"
        assert len(list(tmp_path.iterdir())) == 3
        for name in signals.split():
            process.send_signal(signal.Signals[f"SIG{name}"])
        assert "Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == status
    assert [path.name for path in tmp_path.iterdir()] == ["cells.h5ad"]


def test_only_the_lazy_array_needs_dask(cells):
    assert "nbfast[dask]" in python(WITHOUT_DASK)
    assert Path("out.h5ad").exists()


def test_a_folder_without_write_permission(refused, cells, monkeypatch):
    def denied(*_, **__):  # Permissions do not bind root.
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(Path, "mkdir", denied)
    assert "Permission denied. Choose another --out" in refused("normalize cells.h5ad --out out.h5ad")


def test_letters_that_matplotlib_lacks_raise_no_warning(bulk):
    bulk[1].replace("drug", "药物").to_csv("samples.csv")
    words = ["deseq", "counts.tsv", "samples.csv", "--design", "~ condition", "--out", "out"]
    said = subprocess.run([sys.executable, "-m", "nbfast", *words], check=True, capture_output=True).stderr
    assert b"Warning" not in said


def test_demo(run):
    run("demo here --no-report")
    results = pd.read_csv("here/bulk/results.tsv", sep="\t", index_col=0)
    assert results.loc["FBgn0261552", "log2FoldChange"] < -1  # pasilla itself, which was knocked down
    assert pd.read_csv("here/cells/qc.tsv", sep="\t")["keep"].mean() > 0.9
    assert Path("here/cells/residuals.h5ad").exists()


def test_windows_expands_patterns_of_files_and_no_formula():
    for name in ("a1b", "a2b"):
        Path(name).touch()
    words = ["deseq", "a*b", "--design", "a*b", "--reduced", "~ a", "--title", "~ %PATH%"]
    assert with_wildcards(words) == ["deseq", "a1b", "a2b", *words[2:]]
