"""Loads the functions of a study's Python tools."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from casereplay.model.errors import Place
from casereplay.model.tools import Toolset
from casereplay.model.words import quoted
from casereplay.user_code.loader import loaded, locate


@contextmanager
def tool_functions(tools: Toolset, folder: Path, place: Place) -> Iterator[dict[str, Callable[..., object]]]:
    functions = {}
    with ExitStack() as stack:
        for name, tool in tools.items():
            if tool.python:
                at = place / name / "python"
                path, function = locate(folder, tool.python, at)
                functions[name] = stack.enter_context(loaded(path, function, ["scene"], str(at), list(tool.params)))
                if inspect.iscoroutinefunction(functions[name]):
                    raise at.error(f"{quoted(function)} is async.", "Make the tool a plain function.")
        yield functions
