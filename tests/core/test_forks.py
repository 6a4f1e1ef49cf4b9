"""A forked child never waits for a lock that another thread of its parent held."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks")

START = """
import functools, multiprocessing, os, sys, threading, time
import numpy as np, pandas as pd, nbfast
from nbfast.core.runner import Runner

counts = np.random.default_rng(0).negative_binomial(5, 0.05, (3000, 8))
samples = pd.DataFrame({"group": list("aaaabbbb")})
is_held = threading.Event()

def fit():
    return nbfast.deseq(counts, samples, "~ group", threads=2).results()

def in_child(work):
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0, child.exitcode

def hold():
    if not is_held.is_set():
        is_held.set()
        time.sleep(0.5)

def fork_during(work):
    threading.Thread(target=work, daemon=True).start()
    assert is_held.wait(60)
    in_child(work)
"""

WHILE_FITTING = """
def check():
    assert fit().equals(expected)

def keep_fitting():
    while True:
        fit()

expected = fit()
in_child(check)
check()
threading.Thread(target=keep_fitting, daemon=True).start()
for _ in range(5):
    in_child(check)
"""

IN_THE_FIRST_IMPORT = """
sys.addaudithook(lambda event, arguments: event == "import" and "scipy.special._" in arguments[0] and hold())
fork_during(fit)
"""

IN_A_LIBRARYS_CACHED_PROPERTY = """
class Table:
    @functools.cached_property
    def index(self):
        hold()

fork_during(lambda: Runner().run("", lambda *_: Table().index, [0]))
"""

IN_A_PROGRESS_BAR = """
class Terminal:
    write = staticmethod(lambda text: "block" in text and hold())
    flush = staticmethod(lambda: None)

sys.stderr, nbfast.core.runner.PROGRESS_DELAY = Terminal(), -1
fork_during(lambda: Runner(1, True).run("", lambda *_: None, range(3)))
"""

IN_A_PICTURE = """
from nbfast.report.figures import simple_picture
fork_during(lambda: simple_picture("", "", lambda *_, ax: hold(), None))
"""

BESIDE_A_PROGRAM_THAT_RUNS_IN_ITS_IMPORT = """
with open("server.py", "w") as file:
    file.write("from __main__ import *; Runner().run('', lambda *_: is_held.set() or time.sleep(60), [0])")
threading.Thread(target=__import__, args=["server"], daemon=True).start()
assert is_held.wait(60)
started = time.monotonic()
in_child(int)
assert time.monotonic() - started < 10
"""

MOMENTS = {
    "while fitting": WHILE_FITTING,
    "first import": IN_THE_FIRST_IMPORT,
    "cached property": IN_A_LIBRARYS_CACHED_PROPERTY,
    "progress bar": IN_A_PROGRESS_BAR,
    "picture": IN_A_PICTURE,
    "another's import": BESIDE_A_PROGRAM_THAT_RUNS_IN_ITS_IMPORT,
}


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_forked_child_finishes(moment, tmp_path):
    program = f"{START}{MOMENTS[moment]}os._exit(0)"
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120, cwd=tmp_path)
