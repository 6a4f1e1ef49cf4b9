"""Run nbfast and whichever peers are installed on the same inputs, and print tables in Markdown."""

from __future__ import annotations

import argparse
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from bench.harness import Bench
from bench.page import DOCS, update_docs

SUITES = ("speed", "interfaces", "scale", "agreement", "calibration", "trust", "mixed", "clusters")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("suite", nargs="?", choices=SUITES, default="speed")
    parser.add_argument(
        "--data", type=Path, help="real data: see bench/README.md. Without it, bundled and simulated"
    )
    parser.add_argument(
        "--only", default="", metavar="PATTERN", help="speed: only the cases whose name matches"
    )
    parser.add_argument(
        "--peer-python", default=sys.executable, help="a Python that has PyDESeq2 and sctransform"
    )
    parser.add_argument("--no-peers", action="store_true", help="speed: time nbfast alone")
    parser.add_argument("--work", type=Path, help="keep inputs and the peers' untimed answers here")
    parser.add_argument("--docs", action="store_true", help="also write the tables into docs/")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="nbfast-bench-") as scratch:
        bench = Bench(
            arguments.data, arguments.work or Path(scratch), arguments.peer_python, not arguments.no_peers
        )
        more = (
            (arguments.only, DOCS / "speed.png" if arguments.docs else None)
            if arguments.suite == "speed"
            else ()
        )
        for name, text in import_module(f"bench.{arguments.suite}").tables(bench, *more):
            print(f"\n## {name}\n\n{text}", flush=True)
            if arguments.docs:
                update_docs(name, text)


if __name__ == "__main__":
    main()
