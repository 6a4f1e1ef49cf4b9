"""Which files in a folder hold counts, and what their samples are called."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path, PurePosixPath

from nbfast.core.errors import InputError, listed
from nbfast.io.files import Notes, plain_name

# The endings of the files that tools write for each sample, the preferred first.
_TOOL_FILES = (
    "quant.sf",
    "abundance.tsv",
    ".genes.results",
    ".isoforms.results",
    "ReadsPerGene.out.tab",
    ".sf",
)
_OTHER_FILE = re.compile(
    r"(readme|samples?(.?(sheet|info|table))?|meta(data)?|coldata|design|targets)(\.\w+)?"
    r"|.*tx2gene.*|.*\.(summary|log|bam|bai|sam|fastq|fq|gtf|md|json|html|pdf|png|sh|py|r|cls)",
    re.IGNORECASE,
)
_TOOL_ENDING = re.compile(
    r"[._-]?(ReadsPerGene\.out\.tab|Aligned\.(sortedByCoord\.|toTranscriptome\.)?out\.[bs]am)$"
    r"|(^|[._-])(quant(\.genes)?\.sf|abundance\.tsv|(genes|isoforms)\.results|matrix\.mtx)$"
    r"|(^|[._-])(filtered|raw)_(feature|gene)_bc_matri(x|ces)(_h5)?(\.h5)?$|^outs$"
    r"|([._-](sorted|sort|dedup|markdup))*\.(bam|sam|cram)$"
    r"|([._-](htseq|featurecounts|counts?|dge))*\.(txt|tsv|csv|tab|counts?|xlsx|sf|h5|h5ad|zarr)$",
    re.IGNORECASE,
)
ALIGNMENT_ENDINGS = (".bam", ".sam", ".cram")


def visible(folder: Path) -> list[Path]:
    """What a folder holds, in order of name and without hidden files."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))


def files_within(folder: Path, depth: int) -> list[Path]:
    """The files in a folder and in `depth` levels of folders below it."""
    found = []
    for path in visible(folder):
        if not path.is_dir():
            found.append(path)
        elif depth and os.access(path, os.R_OK | os.X_OK):
            found += files_within(path, depth - 1)
    return found


def count_files(folder: Path, notes: Notes) -> list[Path]:
    """The files of counts in a folder, or in its folder for each sample."""
    files = files_within(folder, depth=1)
    for ending in _TOOL_FILES:
        if found := [path for path in files if plain_name(path).endswith(ending)]:
            return found
    files = [path for path in files if not _OTHER_FILE.fullmatch(plain_name(path))]
    files = [path for path in files if path.parent == folder] or files
    if not files:
        raise InputError(f"The folder {folder} holds no files of counts. Give the files themselves.")
    endings = [Path(plain_name(path)).suffix for path in files]
    usual = Counter(endings).most_common(1)[0][0]
    found = [path for path, ending in zip(files, endings, strict=True) if ending == usual]
    if len(found) < len(files):
        others = listed(path.name for path in files if path not in found)
        notes.warn(f"Read the {usual or 'plain'} files in {folder}, and not {others}.")
    return found


def file_samples(paths: Sequence[Path]) -> list[str]:
    """Name a sample after each file."""
    return sample_names([Path(os.path.normpath(path.absolute())).as_posix() for path in paths])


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
    n_shared = _n_shared(parts)
    return ["_".join(path_parts[n_shared:]) or path_parts[-1] for path_parts in parts]


def _n_shared(sequences: Sequence[Sequence[str]]) -> int:
    """The length of the beginning that all have in common."""
    return len(list(takewhile(lambda items: len(set(items)) == 1, zip(*sequences, strict=False))))


def _named_parts(path: str) -> list[str]:
    *folders, name = PurePosixPath(path.replace("\\", "/")).parts
    return [
        short for part in (*folders, plain_name(Path(name))) if (short := _TOOL_ENDING.sub("", part))
    ] or [name]


def _without_common_ending(names: list[str]) -> list[str]:
    """Cut shared extensions, as in "a.star.gbgout". A shared "_1" or ".5" may be part of the name."""
    shared = names[0][len(names[0]) - _n_shared([name[::-1] for name in names]) :]
    ending = re.search(r"\.[A-Za-z].*|_(quant|salmon|kallisto|counts?)$", shared)
    if len(names) == 1 or ending is None or ending[0] in names:
        return names
    return [name.removesuffix(ending[0]) for name in names]
