"""A command's output files appear together or not at all, and never in the place of an input."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from nbfast.cli.common import record, say
from nbfast.core.errors import InputError

RECORD = "settings.json"


def check_outputs(targets: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """Refuse an output that would take the place of an input, of a part of one, or of someone's folder."""
    from nbfast.io.anndata_files import is_zarr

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


@contextmanager
def staged(folder: Path, inputs: Iterable[Path | None]) -> Iterator[Path]:
    """Give a scratch folder whose files are moved into `folder` once all have been written."""
    from nbfast.io.output import atomic

    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write in {folder}: {nearest} is a file. Choose another --out.")
    try:
        scratch = tempfile.TemporaryDirectory(prefix=".nbfast-", dir=nearest)
    except OSError as error:
        raise InputError(f"Cannot write in {nearest}: {error.strerror}. Choose another --out.") from None
    with scratch as name:
        yield Path(name)
        drafts = sorted(Path(name).iterdir())
        check_outputs([folder / draft.name for draft in drafts], inputs)
        folder.mkdir(parents=True, exist_ok=True)
        # An output that is a link may lie on another disk, so all are brought over before any is replaced.
        with ExitStack() as replacements:
            for draft in drafts:
                shutil.move(draft, replacements.enter_context(atomic(folder / draft.name)))
    say(f"Wrote {', '.join(str(folder / draft.name) for draft in drafts)}")


@contextmanager
def output_folder(folder: Path, inputs: list[Path | None]) -> Iterator[Path]:
    """Stage a folder of outputs with their record, and name any that are left from an earlier run."""
    earlier: set[str] = set()
    with suppress(OSError, ValueError, KeyError, TypeError):
        previous = json.loads((folder / RECORD).read_text(encoding="utf-8"))
        earlier = set(map(str, previous["files"] + previous["files_of_earlier_runs"]))
    with staged(folder, inputs) as draft:
        yield draft
        files = sorted(path.name for path in draft.iterdir())
        left = sorted(name for name in earlier - set(files) if (folder / name).exists())
        contents = {**record(), "files": files, "files_of_earlier_runs": left}
        (draft / RECORD).write_text(json.dumps(contents, indent=2, default=str) + "\n", encoding="utf-8")
    name_leftovers(folder / name for name in left)


def name_leftovers(paths: Iterable[Path]) -> None:
    """Warn of files that could pass for this run's. They may be wanted, so they stay."""
    left = [str(path) for path in paths if path.exists()]
    if left:
        say(f"Note: Left from an earlier run, and not part of these results: {', '.join(left)}")
