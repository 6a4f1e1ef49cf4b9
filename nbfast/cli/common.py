"""What the commands share: their options, their messages, and how they fail."""

from __future__ import annotations

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from nbfast import __version__
from nbfast.cli.wording import with_options
from nbfast.core.errors import InputError, log


class _HomePath(click.Path):
    """Expands a ~, which shells leave alone in --out=~/results."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(os.path.expanduser(value), param, ctx)  # noqa: PTH111 (Path's raises on ~name)


PATH = _HomePath(path_type=Path)
EARLIER = "files_of_earlier_runs"  # In the record, and in the context's `meta` until that is written.


class Messages(logging.Handler):
    """Prints what the library chose or dropped, and keeps it for the report and the record."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self.notes: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        note = with_options(record.getMessage())
        if note not in self.notes:
            self.notes.append(note)
            say(f"Note: {note}")


class Commands(click.Group):
    """Runs a command so that bad input ends in one message, and a stop leaves nothing half written."""

    def invoke(self, ctx: click.Context) -> Any:
        ctx.obj, level = Messages(), log.level
        log.addHandler(ctx.obj)
        log.setLevel(logging.INFO)
        if threading.current_thread() is threading.main_thread():
            _exit_on_signals(ctx)
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(with_options(str(error))) from None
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


def _exit_on_signals(ctx: click.Context) -> None:
    """Unwind on SIGTERM and SIGHUP as on Ctrl-C, unless they are ignored, as under nohup."""
    stops = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    stops = [number for number in stops if signal.getsignal(number) not in (signal.SIG_IGN, None)]

    def stop(number: int, _frame: object) -> None:
        for each in stops:  # A closing terminal sends a second SIGHUP, which would cut the cleaning short.
            signal.signal(each, lambda *_: None)
        sys.exit(128 + number)

    for number in stops:
        ctx.call_on_close(partial(signal.signal, number, signal.signal(number, stop)))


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


def shared_options(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option("--no-report", is_flag=True, help="Skip the HTML report.")(command)
    return click.option("--threads", type=click.IntRange(1), help="By default all cores.")(command)
