"""GenePattern's GCT tables, versions 1.2 and 1.3."""

from __future__ import annotations

import re
from pathlib import Path

import pandas as pd

from nbfast.core.errors import InputError
from nbfast.core.files import Notes
from nbfast.io.formats.count_matrix import Matrix, read_matrix
from nbfast.io.text.tables_in_text import find_table

# The version, then the numbers of genes and samples, and in 1.3 those of their descriptions.
_OPENING = re.compile(rb"\W{0,3}#1\.[23]\s+(\d+)[\t ]+(\d+)(?:[\t ]+(\d+)[\t ]+(\d+))?[\t ]*\r?\n")


def read_gct(
    path: Path, data: bytes, notes: Notes, *, round_counts: bool, sheet: pd.DataFrame | None
) -> Matrix | None:
    """Read a GCT file, or return None if the text is something else."""
    opening = _OPENING.match(data)
    if opening is None:
        return None
    n_genes, n_samples = int(opening[1]), int(opening[2])
    n_described, n_sample_rows = int(opening[3] or 1), int(opening[4] or 0)
    lines = data[opening.end() :].split(b"\n", n_sample_rows + 1)
    text = b"\n".join([lines[0], *lines[n_sample_rows + 1 :]])
    table = find_table(path, text)
    matrix = read_matrix(table, notes, round_counts=round_counts, sheet=sheet, n_described=n_described)
    n_rows, n_columns = text.strip().count(b"\n"), sum(map(bool, table.header[1 + n_described :]))
    if n_genes not in (n_rows, len(matrix.genes)) or n_columns != n_samples:
        raise InputError(
            f"{path} declares {n_genes:,} rows and {n_samples:,} samples, but has {n_rows:,} and "
            f"{n_columns:,}. Copy it again if it was cut short, or correct its second line."
        )
    return matrix
