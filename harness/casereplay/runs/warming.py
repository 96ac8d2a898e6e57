"""Loads what the verdict, the page and the workbook will need, while a run waits for its agent."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module

from casereplay.reporting.html import REPORT_TEMPLATES, template

_steps: list[Callable[[], object]] = [
    *(partial(import_module, name) for name in ("numpy", "scipy.special", "casereplay.review.workbook_writer")),
    *(partial(template, name) for name in REPORT_TEMPLATES),
]


def warm_up() -> None:
    """Takes one step, if any is left. A fault in it will show again where the thing is needed."""
    if _steps:
        # On a thread, since Ctrl-C in the middle of an import can come out as another error. The run waits for it,
        # since beside it each row that the run read or wrote would have to queue for Python's lock.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(_steps.pop(0)).exception()
