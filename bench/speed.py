"""Time, peak memory and agreement beside each peer, one thread each."""

from __future__ import annotations

import platform
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench import cases
from bench.compare import in_brief
from bench.harness import Bench
from bench.page import duration, markdown, times
from nbfast._kernels import level


def tables(bench: Bench, only: str, chart: Path | None) -> Iterator[tuple[str, str]]:
    bench = replace(bench, work=bench.work / "timed")  # Its jobs are deleted; other suites keep theirs.
    versions: set[str] = set()
    for group in (cases.headline, cases.options, cases.unusual):
        ratios: dict[str, float] = {}
        rows = [
            row
            for case in group(bench.data)
            if re.search(only, case.name)
            for row in _rows(bench, case, versions, ratios)
        ]
        if rows:
            yield group.__name__, markdown(rows)
        if chart is not None and ratios and group is cases.headline:
            _draw(ratios, chart)
    software = ", ".join([f"Python {platform.python_version()}", *sorted(versions)])
    yield "machine", f"{_processor()}, kernels at level {level}; {software}."


def _rows(
    bench: Bench, case: cases.Case, versions: set[str], ratios: dict[str, float]
) -> Iterator[dict[str, object]]:
    data = case.load()
    if data is None:
        return
    job = bench.write_job(case.task, data, case.options)
    ours = bench.run("nbfast", job, timed=True)
    assert ours is not None
    n_genes, n_columns = data.counts.shape
    first: dict[str, object] = {
        "Work": case.name,
        "Size": f"{n_genes:,} × {n_columns:,}",
        "nbfast": duration(ours.seconds),
        "MB": round(ours.peak_mb),
    }
    print(first, file=sys.stderr)
    for peer in case.peers:
        theirs = bench.run(peer, job, timed=True) if bench.with_peers else None
        if theirs is not None:
            versions.update(theirs.version.split(", "))
            if first:
                label = case.name if peer == "R" else f"{case.name} (vs {peer})"
                ratios[label] = theirs.seconds / ours.seconds
            row = first | {
                "Peer": peer,
                "Its time": duration(theirs.seconds),
                "Its MB": round(theirs.peak_mb),
                "Ratio": f"**{times(theirs.seconds / ours.seconds)}**",
                "Agreement": "another test" if peer == "edgepython" else in_brief(ours, theirs, case.options),
            }
            print(row, file=sys.stderr)
            yield row
            first = {}
    if first:
        yield first
    shutil.rmtree(job)


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    found = [re.search(rf"^{field}\s*: (.*)", text, re.MULTILINE) for field in ("model name", "cpu family")]
    return f"{found[0][1]} (family {found[1][1]})" if found[0] and found[1] else platform.processor()


def _draw(ratios: dict[str, float], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 0.3 * len(ratios) + 1), layout="constrained")
    ax = figure.subplots()
    measured = list(ratios.values())
    bars = ax.barh(list(ratios), measured, color="#0072B2", height=0.65)
    ax.bar_label(bars, [times(ratio) for ratio in measured], padding=4)
    ax.set(xscale="log", xlim=(1, 3 * max(measured)), xlabel="times faster than R, one thread each")
    ax.xaxis.set_major_formatter("{x:,.0f}×")
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)
