"""The merged tables of nf-core/rnaseq, which hold estimates and keep their lengths in another file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, listed
from nbfast.core.files import Notes, plain_name
from nbfast.io.formats.transcripts import positive_lengths
from nbfast.io.sources import beside
from nbfast.io.text.delimited import TextTable, stripped
from nbfast.io.text.tables_in_text import load_table
from nbfast.io.text.values import as_numbers, cell_locator, check_amounts, check_unique

_COLUMNS = {
    ("gene_id", "gene_name"),
    ("gene_id", "transcript_id(s)"),
    ("tx", "gene_id"),
    ("transcript_id", "gene_id"),
}
_COUNTS = re.compile(r"merged\.(gene|transcript)_counts")
_NOT_COUNTS = re.compile(r"(gene|transcript)_(tpm|lengths)")
# The tables named _scaled and _length_scaled have been corrected for length already.
_UNSCALED = re.compile(r"(.*(?:gene|transcript))_counts(\.\w+)")


def holds_estimates(table: TextTable, frame: pd.DataFrame) -> bool:
    """Whether this is one of the tables of counts. Those of TPM and of lengths have the same columns."""
    if table.header[:2] not in _COLUMNS or _NOT_COUNTS.search(table.path.name):
        return False
    if _COUNTS.search(table.path.name) or _lengths_file(table.path):
        return True
    # Renamed, it is known by its values. Most genes share no reads with another, so most estimates are whole,
    # as normalized values never are. With nothing above 999, the points may be separating thousands.
    values = frame.select_dtypes("floating").to_numpy()
    positive = values[values > 0]
    return 2 * (positive == np.rint(positive)).sum() > positive.size and positive.max() > 999


def read_lengths(
    table: TextTable, genes: pd.Index, samples: Sequence[str], notes: Notes
) -> np.ndarray | None:
    """The lengths that lie beside a table of counts, for its genes and samples."""
    path = _lengths_file(table.path) if table.header[:2] in _COLUMNS else None
    if path is None or (lengths := load_table(path, notes)).header[:2] != table.header[:2]:
        return None
    frame = lengths.rows([1])
    ids = pd.Index(stripped(frame[0]))
    check_unique(ids, "id", path)
    if lacking := [*(name for name in samples if name not in lengths.header), *genes[~genes.isin(ids)]]:
        raise InputError(
            f"{path} has no lengths for {listed(lacking)} of {table.path}. "
            "Use the two files of one run, or move the lengths away to go without them."
        )
    locate = cell_locator(path, genes, samples)
    chosen = frame.iloc[ids.get_indexer(genes), [lengths.header.index(name) for name in samples]]
    values = as_numbers(chosen, locate, lengths.decimal)
    check_amounts(values, locate)
    notes.inform(f"Took the average lengths from {path}. They become offsets.")
    return positive_lengths(values, notes)


def _lengths_file(counts: Path) -> Path | None:
    name = _UNSCALED.fullmatch(plain_name(counts))
    return beside(counts, f"{name[1]}_lengths{name[2]}", f"{name[1]}_lengths.tsv") if name else None
