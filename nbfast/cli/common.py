"""What the commands share: their options, their messages, and how they fail."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable, Sequence
from glob import glob
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args

import click

from nbfast import __version__
from nbfast.cli.stops import exit_on_signals
from nbfast.core.errors import InputError, in_command, log


class _HomePath(click.Path):
    """Expands a ~, which shells leave alone in --out=~/results."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(os.path.expanduser(value), param, ctx)  # noqa: PTH111 (Path's raises on ~name)


PATH = _HomePath(path_type=Path)
EARLIER = "files_of_earlier_runs"  # In the record, and in the context's `meta` until that is written.
_RENAMED = {
    "regressors": "regress",
    "extra_regressors": "regress",
    "lengths": "no_lengths",
    "annotations": "annotation",
    "n_comps": "n_pcs",
}


def _option_of(argument: str) -> str:
    return "--" + _RENAMED.get(argument, argument).replace("_", "-")


def worded(message: str) -> str:
    """Name options where a message names arguments."""
    return in_command(message, _option_of)


class Messages(logging.Handler):
    """Prints what the library chose or dropped, and keeps it for the report and the record."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self.notes: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        note = worded(vars(record)["marked"])
        if note not in self.notes:
            self.notes.append(note)
            say(f"Note: {note}")


class Commands(click.Group):
    """Runs a command so that bad input ends in one message, and a stop leaves nothing half written."""

    def main(self, args: Sequence[str] | None = None, *more: Any, **options: Any) -> Any:
        """On Windows click expands every word, and would take a formula's ~ for the home folder."""
        if args is None and os.name == "nt":
            args = with_wildcards(sys.argv[1:])
        return super().main(args, *more, **options)

    def invoke(self, ctx: click.Context) -> Any:
        ctx.obj, level = Messages(), log.level
        log.addHandler(ctx.obj)
        log.setLevel(logging.INFO)
        ctx.with_resource(exit_on_signals())
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(worded(error.marked)) from None
        except MemoryError:
            raise click.ClickException(
                "Out of memory. Use fewer threads, or give cells as an h5ad file."
            ) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(f"{error}. Check the disk's space and permissions.") from None
        finally:
            log.removeHandler(ctx.obj)
            log.setLevel(level)


def with_wildcards(words: list[str]) -> list[str]:
    """Expand patterns of files, as a Unix shell would have. A formula stays as it is."""
    return [
        match
        for before, word in pairwise(["", *words])
        for match in (before not in ("--design", "--reduced") and sorted(glob(word))) or [word]  # noqa: PTH207
    ]


def say(text: object) -> None:
    """Report progress. Nothing is printed on standard output."""
    click.echo(str(text), err=True)


def notes() -> list[str]:
    return list(click.get_current_context().obj.notes)


def record() -> dict[str, Any]:
    """Say how the outputs were made."""
    context = click.get_current_context()
    return {
        "nbfast": __version__,
        "command": context.command.name,
        "settings": context.params,
        "notes": notes(),
        EARLIER: context.meta.get(EARLIER, []),
    }


def one_of(choices: Any) -> click.Choice:
    return click.Choice(get_args(choices))


def shared_options(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option("--no-report", is_flag=True, help="Skip the HTML report.")(command)
    return click.option("--threads", type=click.IntRange(1), help="By default all cores.")(command)
