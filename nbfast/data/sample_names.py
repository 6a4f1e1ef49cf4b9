"""What a sample is called, given the path of its file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePosixPath

_COMPRESSION = re.compile(r"\.(gz|bz2|xz)$", re.IGNORECASE)
_TOOL_ENDING = re.compile(
    r"[._-]?(ReadsPerGene\.out\.tab|Aligned\.(sortedByCoord\.|toTranscriptome\.)?out\.[bs]am)$"
    r"|(^|[._-])(quant(\.genes)?\.sf|abundance\.tsv|(genes|isoforms)\.results|matrix\.mtx)$"
    r"|(^|[._-])((rna_seq\.)?(augmented_)?star_gene_counts\.tsv|UniqueAndMult-\w+\.mtx|quants_mat\.mtx)$"
    r"|(^|[._-])(filtered|raw)_(feature|gene)_bc_matri(x|ces)(_h5)?(\.h5)?$|^outs$"
    r"|([._-](sorted|sort|dedup|markdup))*\.(bam|sam|cram)$"
    r"|([._-](htseq|featurecounts|counts?|dge))*\.(txt|tsv|csv|tab|counts?|xlsx|sf|h5|h5ad|zarr)$",
    re.IGNORECASE,
)
ALIGNMENT_ENDINGS = (".bam", ".sam", ".cram")


def sample_names(paths: Sequence[str]) -> list[str]:
    """The part of each path that tells it from the others, without what tools add to a sample's name."""
    parts = [_named_parts(path) for path in paths]
    for level in range(1, min(map(len, parts)) + 1):
        names = [path_parts[-level] for path_parts in parts]
        if len(set(names)) == len(names):
            return _without_common_ending(names)
        if len(set(names)) > 1:
            break
    # As with control/1.txt, control/2.txt and treated/1.txt, no one level tells them all apart.
    start = n_shared(parts)
    return ["_".join(path_parts[start:]) or path_parts[-1] for path_parts in parts]


def n_shared(sequences: Sequence[Sequence[str]]) -> int:
    """The length of the beginning that all have in common."""
    return len(list(takewhile(lambda items: len(set(items)) == 1, zip(*sequences, strict=False))))


def _named_parts(path: str) -> list[str]:
    *folders, name = PurePosixPath(path.replace("\\", "/")).parts
    return [
        short for part in (*folders, _COMPRESSION.sub("", name)) if (short := _TOOL_ENDING.sub("", part))
    ] or [name]


def _without_common_ending(names: list[str]) -> list[str]:
    """Cut shared extensions, as in "a.star.gbgout". A shared "_1" or ".5" may be part of the name."""
    shared = names[0][len(names[0]) - n_shared([name[::-1] for name in names]) :]
    ending = re.search(r"\.[A-Za-z].*|_(quant|salmon|kallisto|counts?)$", shared)
    if len(names) == 1 or ending is None or ending[0] in names:
        return names
    return [name.removesuffix(ending[0]) for name in names]
