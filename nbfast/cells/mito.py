"""Find the genes of the mitochondrial genome."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, listed, named
from nbfast.data.counts import Counts
from nbfast.data.labels import find_genes

_HUMAN = (
    *(198695, 198712, 198727, 198763, 198786, 198804, 198840, 198886, 198888, 198899, 198938, 209082, 210049),
    *(210077, 210082, 210100, 210107, 210112, 210117, 210127, 210135, 210140, 210144, 210151, 210154, 210156),
    *(210164, 210174, 210176, 210184, 210191, 210194, 210195, 210196, 211459, 212907, 228253),
)
_MOUSE = (*range(64336, 64362), *range(64363, 64373), 65947)
_FLY = (*range(13672, 13677), *range(13678, 13682), *range(13683, 13711), 262952)
_ZEBRAFISH = (63895, 63899, 63905, 63908, 63910, 63911, 63912, 63914, 63916, 63917, 63921, 63922, 63924)
_IDS = {"ensg00000": _HUMAN, "ensmusg00000": _MOUSE, "fbgn0": _FLY, "ensdarg00000": _ZEBRAFISH}
# In lower case, after any mark of a species. R writes MT.CO1, and the fly's symbols are like mt:CoI.
_NAME = re.compile(
    r"\n(?:[a-z0-9]+_+)?(?:mt[-:]|mt[._](?:nd\d|co[1-3i]|atp|cyt?b|rnr\d)|(?:"
    + "|".join(f"{prefix}(?:{'|'.join(f'{n:06}' for n in numbers)})" for prefix, numbers in _IDS.items())
    + r")(?!\d))"
)


def mito_mask(cells: Counts, given: Any, is_needed: bool) -> np.ndarray:
    """Mark the genes that are given, or else those that an id or a symbol shows to be mitochondrial."""
    genes, symbols = cells.labels.genes, cells.symbols
    mask = np.zeros(len(genes), bool)
    if given is not None:
        mask[find_genes(symbols.set_axis(genes), given, named("mito_genes"))] = True
    else:
        for names in (genes, *(column for _, column in symbols.items())):
            mask[_matches(names)] = True
    if not mask.any() and (is_needed or given is not None):
        raise InputError(
            f"The mitochondrial share is needed, and no gene is mitochondrial. The genes are named like "
            f"{listed(genes[:3])}. Name the mitochondrial ones with {named('mito_genes')}, or do without it."
        )
    return mask


def _matches(names: pd.Index | pd.Series) -> np.ndarray:
    # One search of all the names is many times faster than a search of each.
    lines = list(map(str, names.tolist()))
    if "\n" in "".join(lines):
        lines = [name.replace("\n", " ") for name in lines]
    text = "\n".join(["", *lines]).lower()
    starts = np.array([found.start() for found in _NAME.finditer(text)], np.intp)
    return np.searchsorted(
        np.flatnonzero(np.frombuffer(text.encode("ascii", "replace"), np.uint8) == 10), starts
    )
