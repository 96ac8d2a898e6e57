"""Printing. What customers and agents wrote stays text: it is never markup, and never moves the cursor."""

import json
import logging
import os
import shlex
import shutil
import sys
import textwrap
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import typer

from casereplay.model.words import visible

_COLOURS = {"pass": "green", "fail": "red", "insufficient": "yellow"}


def say(text: str = "", *, err: bool = False) -> None:
    typer.echo(visible(text), err=err)


def paragraph(text: str, indent: str = "") -> None:
    """Wrapped on a terminal, and one line elsewhere."""
    width = min(shutil.get_terminal_size().columns, 110) - 1 if sys.stdout.isatty() else sys.maxsize
    hanging = " " * len(indent)
    say(
        textwrap.fill(
            text,
            width,
            initial_indent=indent,
            subsequent_indent=hanging,
            break_long_words=False,
            break_on_hyphens=False,
        )
    )


def styled(text: str, verdict: str) -> str:
    """Coloured on a terminal, and plain elsewhere."""
    return text if os.environ.get("NO_COLOR") else typer.style(text, fg=_COLOURS[verdict], bold=True)


def complain(message: str) -> None:
    say(f"Error: {_masked(message)}", err=True)


def warn(messages: Iterable[str]) -> None:
    for warning in messages:
        say(f"Warning: {_masked(warning)}", err=True)


def show_crash(_kind: object, crash: BaseException, _frames: object) -> None:
    """Takes the place of `sys.excepthook`, since a traceback may quote a secret or a customer's text."""
    say(_masked("".join(traceback.format_exception(crash))).rstrip(), err=True)


def show_logs_as_text() -> None:
    """Does the same for whatever casereplay or a library logs, and for Python's warnings."""
    logging.lastResort = _LogPrinter(logging.WARNING)
    warnings.showwarning = lambda message, *_: warn([str(message)])


class _LogPrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(_masked(self.format(record)), err=True)


def _masked(text: str) -> str:
    from casereplay.privacy.secret_masks import masked  # it imports pydantic, which `--help` does without

    return masked(text)


def emit(value: object) -> None:
    print(json.dumps(value))


def table(header: Sequence[str], rows: Iterable[Sequence[str]], indent: str = "") -> None:
    """A last column headed `verdict` is coloured."""
    lines = [[visible(cell).replace("\n", "\\n").replace("\t", "\\t") for cell in row] for row in (header, *rows)]
    widths = [min(max(map(len, column)), 60) for column in zip(*lines, strict=True)]
    for *cells, last in lines:
        last = styled(last, last) if header[-1] == "verdict" and last in _COLOURS else last
        typer.echo((indent + "  ".join([*map(str.ljust, cells, widths), last])).rstrip())


def shown(path: Path) -> str:
    """A path as short as it can be from here."""
    path = path.absolute()
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def command(*words: str, study: Path | None = None, store: str | None = None) -> str:
    """A command to suggest, which works from where the user is."""
    if store:
        from casereplay.store.address import without_password

        store = without_password(store)
    options = [word for flag, value in (("--study", study), ("--store", store)) if value for word in (flag, str(value))]
    return f"`{shlex.join(['casereplay', *words, *options])}`"


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Gives a progress callback. It draws on standard error, and only if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda _doing, _done, _total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task, current, drawn = bar.add_task("Starting", total=1), "", 0.0

        def update(doing: str, done: int, total: int) -> None:
            nonlocal current, drawn
            if doing != current:
                current = doing
                bar.reset(task, description=visible(doing), total=total, completed=done)
            elif time.monotonic() > drawn + 0.05 or done == total:
                drawn = time.monotonic()
                bar.update(task, completed=done)

        yield update
