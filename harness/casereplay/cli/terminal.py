"""Prints to the terminal. What customers and agents wrote stays text: it is never markup, and moves no cursor."""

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

from casereplay.model.words import listed, visible

_COLOURS = {"pass": "green", "fail": "red", "insufficient": "yellow"}
_WIDEST_PARAGRAPH = 110
_WIDEST_COLUMN = 60
_SECONDS_BETWEEN_UPDATES = 0.05


def say(text: str = "", *, err: bool = False) -> None:
    """Prints a line, with any control characters written as escapes."""
    typer.echo(visible(text), err=err)


def paragraph(text: str, indent: str = "") -> None:
    """Prints a text wrapped to the terminal's width, or as one line if the output goes to a file or a pipe."""
    width = sys.maxsize
    if sys.stdout.isatty():
        width = min(shutil.get_terminal_size().columns, _WIDEST_PARAGRAPH) - 1
    wrapped = textwrap.fill(
        text,
        width,
        initial_indent=indent,
        subsequent_indent=" " * len(indent),
        break_long_words=False,
        break_on_hyphens=False,
    )
    say(wrapped)


def print_case_list(title: str, cases: Sequence[str]) -> None:
    """Prints a list item with the number of cases and the first few of them."""
    if cases:
        paragraph(f"{title}: {len(cases):,} ({listed(cases, most=5)}).", "- ")
    else:
        paragraph(f"{title}: none.", "- ")


def styled(text: str, verdict: str) -> str:
    """Gives a text the colour of a verdict. Typer takes the colour out again if the output is no terminal."""
    if os.environ.get("NO_COLOR"):
        return text
    return typer.style(text, fg=_COLOURS[verdict], bold=True)


def complain(message: str) -> None:
    """Prints an error, with any secret in it masked."""
    say(f"Error: {_masked(message)}", err=True)


def warn(messages: Iterable[str]) -> None:
    """Prints warnings, with any secret in them masked."""
    for warning in messages:
        say(f"Warning: {_masked(warning)}", err=True)


def show_crash(_kind: object, crash: BaseException, _frames: object) -> None:
    """Takes the place of `sys.excepthook`, since a traceback may quote a secret or a customer's text."""
    say(_masked("".join(traceback.format_exception(crash))).rstrip(), err=True)


def show_logs_as_text() -> None:
    """Masks secrets and escapes control characters in whatever is logged, and in Python's warnings."""
    logging.lastResort = _LogPrinter(logging.WARNING)
    warnings.showwarning = lambda message, *_: warn([str(message)])


class _LogPrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(_masked(self.format(record)), err=True)


def _masked(text: str) -> str:
    from casereplay.privacy.secret_masks import masked  # It imports pydantic, which `--help` does not need.

    return masked(text)


def emit(value: object) -> None:
    """Prints a value as one line of JSON."""
    print(json.dumps(value))


def table(header: Sequence[str], rows: Iterable[Sequence[str]], indent: str = "") -> None:
    """Prints rows in aligned columns. If the last column is headed `verdict`, it is coloured."""
    lines = [list(map(_on_one_line, row)) for row in (header, *rows)]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*lines, strict=True)]
    for *cells, last in lines:
        padded = map(str.ljust, cells, widths)
        if header[-1] == "verdict" and last in _COLOURS:
            last = styled(last, last)
        line = indent + "  ".join([*padded, last])
        typer.echo(line.rstrip())


def _on_one_line(cell: str) -> str:
    return visible(cell).replace("\n", "\\n").replace("\t", "\\t")


def shown(path: Path) -> str:
    """Writes a path relative to the current folder, if it is under that folder."""
    path = path.absolute()
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return str(path)


def command(*words: str, study: Path | None = None, store: str | None = None) -> str:
    """Writes a command to suggest to the user. It repeats their --study and --store, less any password."""
    arguments = ["casereplay", *words]
    if study:
        arguments += ["--study", str(study)]
    if store:
        from casereplay.store.address import without_password

        arguments += ["--store", without_password(store)]
    return f"`{shlex.join(arguments)}`"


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
        task = bar.add_task("Starting", total=1)
        current_step = ""
        updated_at = 0.0

        def update(doing: str, done: int, total: int) -> None:
            nonlocal current_step, updated_at
            if doing != current_step:
                current_step = doing
                bar.reset(task, description=visible(doing), total=total, completed=done)
            elif time.monotonic() > updated_at + _SECONDS_BETWEEN_UPDATES or done == total:
                updated_at = time.monotonic()
                bar.update(task, completed=done)

        yield update
