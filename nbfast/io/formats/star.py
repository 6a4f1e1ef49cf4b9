"""STAR's ReadsPerGene.out.tab, which counts the reads in three ways."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from nbfast.core.arguments import Strand
from nbfast.core.errors import InputError, named
from nbfast.core.files import Notes
from nbfast.data.headings import STAR_ROWS
from nbfast.io.formats.count_matrix import Matrix
from nbfast.io.text.delimited import TextTable

STRANDS = get_args(Strand)  # in the order of STAR's columns
_GDC_STRANDS = ("unstranded", "stranded_first", "stranded_second")
_STRANDED_SHARE = 0.8  # Stranded kits put about 90% or more on one strand, and unstranded kits 50%.


def is_star(table: TextTable, matrix: Matrix) -> bool:
    """Whether STAR wrote the table. The GDC adds a header, gene names and normalized values."""
    if matrix.samples is not None:
        return matrix.samples in (STRANDS, _GDC_STRANDS)
    has_four_columns = len(table.header) - 1 == matrix.counts.shape[1] == len(STRANDS)
    return has_four_columns and (table.header[0] in STAR_ROWS or "ReadsPerGene" in table.path.name)


def keep_strand(matrices: Sequence[Matrix], strand: str | None, notes: Notes) -> list[Matrix]:
    """Keep one of the three columns of each file."""
    totals = np.array([matrix.counts.sum(axis=0, dtype=float) for matrix in matrices])
    called = [_call(forward, reverse) for _, forward, reverse in totals]
    kinds = sorted({kind for kind in called if kind})
    share = totals[:, 1].sum() / max(totals[:, 1:].sum(), 1)
    evidence = f"{share:.0%} of the reads in genes are on the forward strand"
    if len(kinds) > 1:
        evidence = "; ".join(f"{matrices[called.index(kind)].path} is {kind}" for kind in kinds)
    if strand is not None:
        if strand != "unstranded" and set(kinds) - {strand}:
            notes.warn(f"Used STAR's {strand} counts as asked, although {evidence}.")
        else:
            notes.inform(f"Used STAR's {strand} counts.")
    elif len(kinds) < 2:
        strand = kinds[0] if kinds else "unstranded"
        notes.warn(f"Used STAR's {strand} counts, as {evidence}. Set {named('strand')} for another column.")
    elif "unstranded" in kinds:
        raise InputError(
            f"STAR's files differ in strand: {evidence}. Check that they belong together. To count both "
            f"strands in all, pass {named('strand', 'unstranded')}, and put the kit in the design."
        )
    else:  # Kits of opposite strands count the same thing, each in its own column.
        notes.warn(f"Used each of STAR's files on its own strand, as they differ: {evidence}.")
    return [
        replace(m, samples=None, counts=m.counts[:, [STRANDS.index(strand or kind or "unstranded")]])
        for m, kind in zip(matrices, called, strict=True)
    ]


def _call(forward: int, reverse: int) -> str | None:
    if not forward + reverse:
        return None
    if max(forward, reverse) < _STRANDED_SHARE * (forward + reverse):
        return "unstranded"
    return "forward" if forward > reverse else "reverse"
