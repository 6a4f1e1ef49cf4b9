"""Which files in a folder hold counts, and what their samples are called."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from nbfast.core.errors import InputError, listed
from nbfast.core.files import Notes, plain_name, reading
from nbfast.data.sample_names import sample_names

# The endings of the files that tools write for each sample, the preferred first.
_TOOL_FILES = (
    "quant.sf",
    "abundance.tsv",
    ".genes.results",
    ".isoforms.results",
    "ReadsPerGene.out.tab",
    "star_gene_counts.tsv",
    ".sf",
    "merged.gene_counts.tsv",
    "merged.genes_long.tsv",
)
_OTHER_FILE = re.compile(
    r"(readme|samples?(.?(sheet|info|table))?|meta(data)?|coldata|design|targets)(\.\w+)?"
    r"|.*tx2gene.*|.*\.(summary|log|bam|bai|sam|fastq|fq|gtf|md|json|html|pdf|png|sh|py|r|cls)",
    re.IGNORECASE,
)


def visible(folder: Path) -> list[Path]:
    """What a folder holds, in order of name and without hidden files."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))


def beside(path: Path, *names: str) -> Path | None:
    """The first of some files, compressed or not, that is in the same folder as `path`."""
    with reading(path.parent):
        present = {plain_name(other): other for other in reversed(visible(path.parent))}
    return next((present[name] for name in names if name in present), None)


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
