"""Outputs appear whole or not at all."""

from pathlib import Path

import pytest

from nbfast.core.errors import InputError
from nbfast.io.output.atomic import atomic


def fill(path, is_folder, text):
    if is_folder:
        path.mkdir()
    (path / text if is_folder else path).write_text(text)


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.is_file() and p.read_text() for p in folder.rglob("*")}


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("is_folder", [False, True])
def test_success_replaces(tmp_path, is_folder, exists):
    if exists:
        fill(tmp_path / "out.gz", is_folder, "old")
    with atomic(tmp_path / "out.gz") as draft:
        assert (draft.parent, draft.suffix) == (tmp_path, ".gz")
        fill(draft, is_folder, "new")
    assert contents(tmp_path) == ({"out.gz": False, "out.gz/new": "new"} if is_folder else {"out.gz": "new"})


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("is_folder", [False, True])
def test_failure_leaves_no_trace(tmp_path, is_folder, error):
    fill(tmp_path / "out", is_folder, "old")
    before = contents(tmp_path)
    with pytest.raises(error), atomic(tmp_path / "out") as draft:
        fill(draft, is_folder, "new")
        raise error
    assert contents(tmp_path) == before


def test_interruption_during_the_swap_restores_the_folder(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    fill(tmp_path / "out", True, "old")
    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "out") as draft:
        fill(draft, True, "new")
    assert contents(tmp_path) == {"out": False, "out/old": "old"}


def test_a_file_never_replaces_a_folder(tmp_path):
    fill(tmp_path / "out", True, "old")
    with pytest.raises(InputError, match="a folder has that name"), atomic(tmp_path / "out") as draft:
        fill(draft, False, "new")
    assert contents(tmp_path) == {"out": False, "out/old": "old"}


def test_missing_folder(tmp_path):
    with pytest.raises(InputError, match="does not exist"), atomic(tmp_path / "absent" / "out"):
        pass
