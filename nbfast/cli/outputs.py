"""A command's output files appear together or not at all, and never in the place of an input."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nbfast.cli.common import record, say
from nbfast.core.errors import InputError

RECORD = "settings.json"


def check_outputs(targets: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """Refuse an output that is an input, holds one, lies inside a zarr input, or is someone's folder."""
    from nbfast.io.chunks import is_zarr

    sources = [
        Path(os.path.realpath(path.expanduser())) for path in inputs if path is not None and path.exists()
    ]
    for target in targets:
        real = Path(os.path.realpath(target))
        for source in sources:
            is_same = source.is_relative_to(real) or (real.exists() and real.samefile(source))
            if is_same or (is_zarr(source) and real.is_relative_to(source)):
                raise InputError(
                    f"The output {target} would replace the input {source}. Choose another --out."
                )
        if real.is_dir() and not is_zarr(real):
            raise InputError(f"The output {target} would replace a folder. Choose another --out.")


@contextmanager
def staged(folder: Path, inputs: Iterable[Path | None]) -> Iterator[Path]:
    """Give a scratch folder whose files are moved into `folder` once all have been written."""
    from nbfast.io.output import atomic

    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write in {folder}: {nearest} is a file. Choose another --out.")
    with tempfile.TemporaryDirectory(prefix=".nbfast-", dir=nearest) as name:
        yield Path(name)
        drafts = sorted(Path(name).iterdir())
        check_outputs([folder / draft.name for draft in drafts], inputs)
        folder.mkdir(parents=True, exist_ok=True)
        for draft in drafts:
            with atomic(folder / draft.name) as place:
                draft.rename(place)
    say(f"Wrote {', '.join(str(folder / draft.name) for draft in drafts)}")


@contextmanager
def output_folder(folder: Path, inputs: list[Path | None]) -> Iterator[Path]:
    """Stage a folder of outputs with their record, and name any that are left from an earlier run."""
    earlier: set[str] = set()
    with suppress(OSError, ValueError, KeyError, TypeError):
        earlier = set(map(str, json.loads((folder / RECORD).read_text(encoding="utf-8"))["files"]))
    with staged(folder, inputs) as draft:
        yield draft
        files = sorted(path.name for path in draft.iterdir())
        (draft / RECORD).write_text(json.dumps({**record(), "files": files}, indent=2, default=str) + "\n")
    left = sorted(name for name in earlier - set(files) if (folder / name).exists())
    if left:
        say(f"Note: {', '.join(left)} in {folder} came from an earlier run, with other settings.")
