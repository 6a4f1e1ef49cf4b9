"""Read the R outputs in reference/smooth."""

import gzip
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest


def each_case(name):
    """Run a test on every case of a file, given as `r` with R's vectors and scalars as attributes."""
    cases = {}
    with gzip.open(Path(__file__).parent / "reference" / "smooth" / f"{name}.txt.gz", "rt") as lines:
        for line in lines:
            key, *numbers = line.split()
            case, field = key.split(".")
            vector = np.array(numbers, dtype=float)
            vector.flags.writeable = False
            cases.setdefault(case, {})[field] = vector if len(vector) > 1 else vector.item()
    return pytest.mark.parametrize("r", [SimpleNamespace(**case) for case in cases.values()], ids=list(cases))
