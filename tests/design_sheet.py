"""A small balanced sample sheet for the tests of designs."""

import pandas as pd


def sheet(**columns):
    """Twelve samples, crossing three conditions with two batches, with any columns added or replaced."""
    base = {
        "condition": list("AAAABBBBCCCC"),
        "batch": ["p", "q"] * 6,
        "age": [31.5, 40, 52, 47, 63, 29, 35, 58, 44, 71, 26, 50],
    }
    return pd.DataFrame(base | columns, index=[f"s{i}" for i in range(1, 13)])
