"""Loads the functions of a study's Python tools."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from casereplay.model.errors import Place
from casereplay.model.tools import Toolset
from casereplay.model.words import quoted
from casereplay.user_code.loader import load_function, locate


@contextmanager
def tool_functions(tools: Toolset, folder: Path, place: Place) -> Iterator[dict[str, Callable[..., object]]]:
    """Yields the function of each Python tool, by the tool's name. The modules are unloaded afterwards."""
    functions = {}
    with ExitStack() as imports:
        for name, tool in tools.items():
            if not tool.python:
                continue
            tool_place = place / name / "python"
            path, function_name = locate(folder, tool.python, tool_place)
            function = imports.enter_context(
                load_function(
                    path, function_name, positional=["scene"], keywords=list(tool.params), place=str(tool_place)
                )
            )
            if inspect.iscoroutinefunction(function):
                raise tool_place.error(f"{quoted(function_name)} is async.", "Make the tool a plain function.")
            functions[name] = function
        yield functions
