import _thread
import signal
import threading
import time
from typing import NamedTuple

import numpy as np
import pytest

from nbfast._kernels import machine
from nbfast.core import runner
from nbfast.core.runner import Runner, joined, split, split_evenly, thread_shares


@pytest.mark.parametrize("costs", [[1] * 100, [0] * 5, [500, 1, 1], [1, 1, 500], [0, 0, 30, 0], [7], []])
def test_split_covers_every_item_once_in_bounded_runs(costs):
    runs = split(np.array(costs), 10)
    assert [i for run in runs for i in range(run.start, run.stop)] == list(range(len(costs)))
    assert all(run.stop > run.start and sum(costs[run]) <= 10 + max(costs[run]) for run in runs)


@pytest.mark.parametrize(("n_items", "most", "sizes"), [(10, 4, [3, 3, 4]), (2, 0.3, [1, 1]), (0, 4, [])])
def test_split_evenly(n_items, most, sizes):
    assert [run.stop - run.start for run in split_evenly(n_items, most)] == sizes


def test_named_tuples_are_joined_by_field():
    class Pair(NamedTuple):
        a: np.ndarray
        b: np.ndarray

    whole = joined([Pair(np.array([1]), np.array([2])), Pair(np.array([3]), np.array([4]))])
    assert (list(whole.a), list(whole.b)) == ([1, 3], [2, 4])


@pytest.mark.parametrize("has_openmp", [True, False])
def test_every_thread_is_given_work(has_openmp, monkeypatch):
    monkeypatch.setattr(runner.machine, "has_openmp", has_openmp)
    for threads in range(1, 129):
        for n_blocks in (Runner(threads).fewest_blocks, 200):
            shares = runner.thread_shares(threads, n_blocks)
            assert sum(shares) == threads and len(shares) <= n_blocks
            assert max(shares) <= (min(shares) + 1 if has_openmp else 1)


def test_blocks_that_run_together_have_all_the_threads(monkeypatch):
    monkeypatch.setattr(runner.machine, "has_openmp", True)
    together = threading.Barrier(4, timeout=30)
    shares = Runner(7).map("", lambda _block, threads: (together.wait(), threads)[1], range(16), 16)
    assert np.reshape(list(shares), (4, 4)).sum(axis=1).tolist() == [7] * 4


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_results_keep_their_order(threads):
    def late_first(block, offset, _threads):
        time.sleep(0.002 * (block % 4 == 0))
        return block + offset

    assert list(Runner(threads).map("", late_first, range(20), 20, 100)) == list(range(100, 120))


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_between_blocks(threads, request):
    # A process started in the background ignores Ctrl-C.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    started = []

    def work(block, _threads):
        started.append(block)
        if block == 3:
            _thread.interrupt_main()
        time.sleep(0.005)

    with pytest.raises(KeyboardInterrupt):
        list(Runner(threads).map("", work, range(1000), 1000))
    assert len(started) < 12


@pytest.mark.parametrize(
    ("progress", "delay", "is_shown"),
    [(True, 0, True), (True, 60, False), (False, 0, False), (None, 0, False)],
)
def test_a_bar_appears_only_for_long_work(progress, delay, is_shown, monkeypatch, capsys):
    monkeypatch.setattr(runner, "PROGRESS_DELAY", delay)
    results = Runner(1, progress).map("fitting", lambda block, _: time.sleep(0.02) or block, range(3), 3)
    assert list(results) == [0, 1, 2]
    assert ("fitting" in capsys.readouterr().err) == is_shown


@pytest.mark.parametrize("has_openmp", [True, False])
@pytest.mark.parametrize("threads", [1, 2, 3, 7, 64])
def test_the_last_blocks_leave_no_thread_idle(monkeypatch, has_openmp, threads):
    monkeypatch.setattr(machine, "has_openmp", has_openmp)
    for total in (50_000, 90_001, 170_000):
        n_blocks = len(split_evenly(total, Runner(threads).block_size(total, 10_000)))
        shares = thread_shares(threads, n_blocks)
        assert (sum(shares), n_blocks % len(shares)) == (threads, 0)
