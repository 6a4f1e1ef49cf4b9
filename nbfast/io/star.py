"""STAR's ReadsPerGene.out.tab, which counts the reads in three ways."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nbfast.core.headings import STAR_ROWS
from nbfast.io.delimited import TextTable
from nbfast.io.files import Notes
from nbfast.io.matrix import Matrix

STRANDS = ("unstranded", "forward", "reverse")  # in the order of STAR's columns
_STRANDED_SHARE = 0.8  # Stranded kits put about 90% or more on one strand, and unstranded kits 50%.


def is_star(table: TextTable) -> bool:
    """Whether STAR wrote the table."""
    has_four_columns = len(table.header) == 1 + len(STRANDS) and table.header[1].isdigit()
    return has_four_columns and (table.header[0] in STAR_ROWS or "ReadsPerGene" in table.path.name)


def keep_strand(matrices: Sequence[Matrix], strand: str | None, notes: Notes) -> list[Matrix]:
    """Keep the same one of the three columns in every file."""
    totals = np.array([matrix.counts.sum(axis=0) for matrix in matrices])
    called = [_call(forward, reverse) for _, forward, reverse in totals]
    kinds = {kind for kind in called if kind}
    share = totals[:, 1].sum() / max(totals[:, 1:].sum(), 1)
    evidence = f"{share:.0%} of the reads in genes are on the forward strand"
    if len(kinds) > 1:
        evidence = "the files differ: " + "; ".join(
            f"{matrices[called.index(kind)].path} is {kind}" for kind in sorted(kinds)
        )
    if strand is None:
        strand = kinds.pop() if len(kinds) == 1 else "unstranded"
        notes.warn(f"Used STAR's {strand} counts, as {evidence}. Set strand to choose another column.")
    elif strand != "unstranded" and kinds - {strand}:
        notes.warn(f"Used STAR's {strand} counts as asked, although {evidence}.")
    else:
        notes.inform(f"Used STAR's {strand} counts.")
    return [replace(m, samples=None, counts=m.counts[:, [STRANDS.index(strand)]]) for m in matrices]


def _call(forward: int, reverse: int) -> str | None:
    if not forward + reverse:
        return None
    if max(forward, reverse) < _STRANDED_SHARE * (forward + reverse):
        return "unstranded"
    return "forward" if forward > reverse else "reverse"
