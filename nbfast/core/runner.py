"""Run one function over blocks of work: in turn, on threads, or on a Dask cluster."""

from __future__ import annotations

import math
import pickle
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakSet

import numpy as np

from nbfast._kernels import machine
from nbfast.core.errors import InputError, check_choice
from nbfast.core.resources import resolve_threads

if TYPE_CHECKING:
    from collections.abc import Generator

Result = TypeVar("Result")

# The kernels share a block among threads. Running a few blocks at once also overlaps the reading and the
# NumPy around them; running more would only cost memory.
MOST_BLOCKS_AT_ONCE = 4
PROGRESS_DELAY = 1.0  # Seconds. Shorter work shows no bar.
BYTES_PER_TASK = 8_000_000  # Dask warns of a task above 10 MB.


def split(costs: np.ndarray, most: float) -> list[slice]:
    """Cut items into runs of about equal cost, `most` each unless one item costs more."""
    ends = np.cumsum(costs, dtype=np.float64)
    if not len(ends):
        return []
    n_runs = int(ends[-1] // most) + 1
    cuts = np.searchsorted(ends, ends[-1] * np.arange(1, n_runs) / n_runs) + 1
    return [slice(*pair) for pair in pairwise(sorted({0, *cuts.tolist(), len(costs)}))]


def split_evenly(n_items: int, most: float) -> list[slice]:
    """Cut items into equal runs of at most `most`, and at least one."""
    n_runs = -(-n_items // max(1, int(most)))
    return [slice(n_items * i // n_runs, n_items * (i + 1) // n_runs) for i in range(n_runs)]


def thread_shares(threads: int, n_blocks: int) -> list[int]:
    """Give the threads of each block that runs at once. Without OpenMP, a block can use only one."""
    if not machine.has_openmp:
        return [1] * max(min(threads, n_blocks), 1)
    width = max(min(threads, MOST_BLOCKS_AT_ONCE, n_blocks // 4), 1)
    return [(threads + k) // width for k in range(width)]


def in_parts(function: Callable[[int], Result], n_parts: int) -> list[Result]:
    """Call function(part) on a thread for each part, with or without OpenMP."""
    if n_parts == 1:
        return [function(0)]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(n_parts) as pool:
        return list(pool.map(function, range(n_parts)))


def joined(results: Sequence[Any]) -> Any:
    """Join the blocks' arrays end to end, or their named tuples field by field."""
    if len(results) == 1:
        return results[0]
    if isinstance(results[0], tuple):
        return type(results[0])(*map(joined, zip(*results, strict=True)))
    return np.concatenate(results)


@dataclass(frozen=True)
class Runner:
    """Where blocks run. Results never depend on it."""

    threads: int = 1
    progress: bool | None = False
    client: Any = None

    @classmethod
    def of(
        cls, threads: int | None, progress: bool | None = None, client: Any = False, is_stored: bool = False
    ) -> Runner:
        """Take the public arguments of these names. A cluster's workers bring their own threads."""
        if not hasattr(client, "submit"):
            check_choice("client", client, (None, True, False))
            found = _current_client() if client or (client is None and is_stored) else None
            if client and found is None:
                raise InputError(
                    "client is True, but no Dask client is open here. Open one, or leave it out."
                )
            client = found
        return cls(resolve_threads(1 if client and threads is None else threads), progress, client)

    @property
    def fewest_blocks(self) -> int:
        """How many blocks it takes to keep all the threads at work."""
        return 1 if machine.has_openmp else self.threads

    def block_size(self, total: float, most: float) -> float:
        """Lower the size of blocks until the last of them leave no thread idle."""
        n_blocks = max(math.ceil(total / most), self.fewest_blocks)
        width = len(thread_shares(self.threads, n_blocks))
        return total / (n_blocks + -n_blocks % width) + 1

    def map(
        self, label: str, function: Callable[..., Result], blocks: Iterable[Any], n_blocks: int, *shared: Any
    ) -> Iterator[Result]:
        """Yield function(block, *shared, threads) in order. Ctrl-C takes effect between blocks."""
        shares = thread_shares(self.threads, n_blocks)
        if self.client is not None:
            results = self._on_cluster(function, blocks, shared)
        elif len(shares) > 1:
            results = self._on_threads(function, blocks, shared, shares)
        else:
            results = (function(block, *shared, self.threads) for block in blocks)
        with closing(results):
            yield from _with_progress(results, label, n_blocks) if self._shows_progress() else results

    def map_genes(
        self,
        label: str,
        function: Callable[..., Result],
        pieces: Sequence[slice],
        block_of: Callable[[slice], Any],
        by_gene: tuple[np.ndarray, ...],
        *shared: Any,
    ) -> Result:
        """Run function(block, *by_gene, *shared, threads) on each piece of the genes, and join the results.

        A result is an array with an entry for each gene, or a named tuple of them.
        """
        blocks = ((block_of(piece), *(array[piece] for array in by_gene)) for piece in pieces)
        return joined(list(self.map(label, _on_genes, blocks, len(pieces), function, *shared)))

    def run(self, label: str, function: Callable[[Any, int], None], blocks: Sequence[Any]) -> None:
        """Call function(block, threads) for what it writes in this process's memory."""
        deque(self.map(label, function, blocks, len(blocks)), maxlen=0)

    def _shows_progress(self) -> bool:
        if self.progress is None:
            return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        return self.progress

    def _on_threads(
        self, function: Callable[..., Result], blocks: Iterable[Any], shared: tuple, shares: list[int]
    ) -> Generator[Result]:
        from concurrent.futures import ThreadPoolExecutor

        free: SimpleQueue[int] = SimpleQueue()
        for share in shares:
            free.put(share)
        own = threading.local()

        def work(block: Any) -> Result:
            if not hasattr(own, "share"):
                own.share = free.get()
            return function(block, *shared, own.share)

        with ThreadPoolExecutor(len(shares)) as pool:
            yield from _in_order((pool.submit(work, block) for block in blocks), 2 * len(shares))

    def _on_cluster(
        self, function: Callable[..., Result], blocks: Iterable[Any], shared: tuple
    ) -> Generator[Result]:
        import cloudpickle

        def submit(call: Callable[..., Any], *futures: Any) -> Any:
            # Arguments ride in tasks, unlike scattered data, so a lost worker's tasks can run again.
            whole = cloudpickle.dumps(call)
            first, *rest = (whole[piece] for piece in split_evenly(len(whole), BYTES_PER_TASK))
            pieces = [first, *(self.client.submit(bytes, piece, pure=False) for piece in rest)]
            return self.client.submit(_call_pickled, pieces, *futures, pure=False)

        def submit_block(block: Any) -> Any:
            if getattr(block, "is_dask", False):
                source = self.client.compute(block.source)
                return submit(partial(_call_on_source, function, block.with_source(None)), common, source)
            return submit(partial(_call, function, block), common)

        common = submit(partial(list, (*shared, self.threads)))
        n_slots = sum(self.client.nthreads().values())
        yield from _in_order(map(submit_block, blocks), 3 * max(n_slots, 1))


def _on_genes(arguments: tuple, function: Callable[..., Result], *shared: Any) -> Result:
    block, *by_gene = arguments  # A block that is on disk is loaded where it is used.
    return function(block.load() if hasattr(block, "load") else block, *by_gene, *shared)


def _call_pickled(pieces: list[bytes], *arguments: Any) -> Any:
    return pickle.loads(b"".join(pieces))(*arguments)


def _call(function: Callable[..., Result], block: Any, arguments: list) -> Result:
    return function(block, *arguments)


def _call_on_source(function: Callable[..., Result], block: Any, arguments: list, source: Any) -> Result:
    return function(block.with_source(source), *arguments)


def _in_order(futures: Iterator[Any], most_pending: int) -> Iterator[Any]:
    pending: deque[Any] = deque()
    try:
        for future in futures:
            pending.append(future)
            if len(pending) >= most_pending:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _with_progress(results: Iterator[Result], label: str, n_blocks: int) -> Iterator[Result]:
    started = time.monotonic()
    for n_done, result in enumerate(results, 1):
        yield result
        if n_done < n_blocks and time.monotonic() - started > PROGRESS_DELAY:
            yield from _bar(results, desc=label, total=n_blocks, initial=n_done)


def _bar(results: Iterator[Result], **options: Any) -> Iterable[Result]:
    """A bar with its own lock. tqdm's can be held at a fork, and fixes multiprocessing's start method."""
    has_widgets = "ipykernel" in sys.modules and find_spec("ipywidgets") is not None
    tqdm = import_module("tqdm.notebook" if has_widgets else "tqdm").tqdm
    own = type("Bar", (tqdm,), {"_lock": threading.RLock(), "_instances": WeakSet(), "monitor_interval": 0})
    return own(results, position=len(tqdm._instances), leave=False, unit="block", **options)


def _current_client() -> Any:
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return None
    with suppress(ValueError):
        distributed.get_worker()
        return None  # A task that waits for tasks of its own can stall the cluster.
    with suppress(ValueError):
        return distributed.default_client()
    return None
