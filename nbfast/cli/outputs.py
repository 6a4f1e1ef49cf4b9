"""A command's outputs appear together or not at all, and replace only what an earlier run recorded."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from nbfast.cli.common import EARLIER, record, say
from nbfast.core.errors import InputError

RECORD = "settings.json"
ANNDATA_SUFFIXES = (".h5ad", ".zarr")
_REPORT_MARK = b'<p class="brand">nbfast '
_NOT_A_RECORD = (OSError, ValueError, KeyError, TypeError)

# From a run's settings to the files that go beside its output, and whether it writes each.
Companions = Callable[[Path, dict[str, Any]], dict[Path, bool]]


@contextmanager
def output_folder(folder: Path, inputs: list[Path | None], names: Iterable[str] = ()) -> Iterator[Path]:
    """Stage a folder of outputs with their record. `names` are checked before the work, and all after it."""
    recorded: set[str] = set()
    with suppress(*_NOT_A_RECORD):
        previous = json.loads((folder / RECORD).read_text(encoding="utf-8"))
        recorded = {RECORD, *map(str, previous["files"] + previous[EARLIER])}
    _check([folder / name for name in (*names, RECORD)], inputs, recorded)
    with _staged(folder, inputs, recorded) as draft:
        yield draft
        files = sorted(path.name for path in draft.iterdir())
        left = sorted(name for name in recorded - {RECORD, *files} if (folder / name).exists())
        contents = {**record(), "files": files, EARLIER: left}
        (draft / RECORD).write_text(json.dumps(contents, indent=2, default=str) + "\n", encoding="utf-8")
    _name_leftovers(folder, left)


@contextmanager
def output_file(path: Path, inputs: list[Path | None], companions: Companions) -> Iterator[Path]:
    """Stage an h5ad or zarr, which holds its own record, and the files beside it. Give its draft's path."""
    context = click.get_current_context()
    beside, recorded = companions(path, context.params), set()
    for output in {path, *map(path.with_suffix, ANNDATA_SUFFIXES)}:  # They share their companions' names.
        recorded |= _recorded_in(output, companions)
    # A report shows who wrote it, so a workflow that deletes the output before a rerun is not stopped.
    recorded |= {file.name for file in beside if _is_report(file)}
    _check([path, *(file for file in beside if beside[file])], inputs, recorded)
    left = [file.name for file in beside if not beside[file] and file.name in recorded and file.exists()]
    context.meta[EARLIER] = left
    with _staged(path.parent, inputs, recorded) as draft:
        yield draft / path.name
    _name_leftovers(path.parent, left)


def _recorded_in(output: Path, companions: Companions) -> set[str]:
    """The names that the run which wrote `output` recorded. A copy under another name is the user's."""
    if not output.exists():
        return set()
    from anndata.io import read_elem

    from nbfast.data.stored import opened

    try:
        with opened(output) as root:
            previous = json.loads(read_elem(root["uns/nbfast/record"]))
        if Path(previous["settings"]["out"]).name != output.name:
            return set()
        written = [
            file.name for file, is_written in companions(output, previous["settings"]).items() if is_written
        ]
        return {output.name, *written, *previous.get(EARLIER, [])}
    except _NOT_A_RECORD as error:
        if isinstance(error.__cause__, BlockingIOError):
            raise  # It says that the file is locked.
        return set()


def _is_report(path: Path) -> bool:
    return path.suffix == ".html" and path.is_file() and _REPORT_MARK in path.read_bytes()


def _check(targets: Iterable[Path], inputs: Iterable[Path | None], recorded: Collection[str]) -> None:
    """Refuse an output that would take the place of an input, of a part of one, or of anyone else's file."""
    from nbfast.io.formats.anndata_files import is_zarr

    sources = [Path(os.path.realpath(path)) for path in inputs if path is not None and path.exists()]
    for target in targets:
        real = Path(os.path.realpath(target))
        for source in sources:
            is_same = source.is_relative_to(real) or (real.exists() and real.samefile(source))
            if is_same or (is_zarr(source) and real.is_relative_to(source)):
                raise InputError(
                    f"The output {target} would replace the input {source}. Choose another --out."
                )
            if real.exists() and real.parent == source:
                raise InputError(
                    f"The output {target} would replace a file of the input folder {source}. "
                    "Choose another --out."
                )
        if real.exists() and not (is_zarr(real) if target.suffix.lower() == ".zarr" else real.is_file()):
            kind = "folder" if real.is_dir() else "file of another kind"
            raise InputError(f"The output {target} would replace a {kind}. Choose another --out.")
        if real.exists() and target.name not in recorded:
            raise InputError(
                f"{target} already exists, and no earlier run of nbfast recorded it. Move or delete it, or "
                "choose another --out."
            )


@contextmanager
def _staged(folder: Path, inputs: Iterable[Path | None], recorded: Collection[str]) -> Iterator[Path]:
    """Give a scratch folder whose files are moved into `folder` once all have been written."""
    from nbfast.io.output.atomic import atomic, needing_space, scratch_folder

    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write in {folder}: {nearest} is a file. Choose another --out.")
    with (
        scratch_folder(nearest, f"in {nearest}", "--out") as scratch,
        needing_space(f"the results in {folder.absolute()}"),
    ):
        yield scratch
        drafts = sorted(scratch.iterdir())
        _check([folder / draft.name for draft in drafts], inputs, recorded)
        folder.mkdir(parents=True, exist_ok=True)
        # An output that is a link may lie on another disk, so all are brought over before any is replaced.
        with ExitStack() as replacements:
            for draft in drafts:
                shutil.move(draft, replacements.enter_context(atomic(folder / draft.name)))
    say(f"Wrote {', '.join(str(folder / draft.name) for draft in drafts)}")


def _name_leftovers(folder: Path, names: list[str]) -> None:
    """Warn of files that could pass for this run's. They may be wanted, so they stay."""
    if names:
        paths = ", ".join(str(folder / name) for name in names)
        say(f"Note: Left from an earlier run, and not part of these results: {paths}")
