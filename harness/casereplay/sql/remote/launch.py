"""Prepares the command, the environment and the code that start the SQL server on another Python.

The code is read from the running copy of casereplay, so both sandboxes always run the same code.
"""

import ast
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from casereplay.model.limits import SizeLimit
from casereplay.sql.remote import server

_PACKAGE = "casereplay"


def server_command(python: str) -> list[str]:
    """Returns the command that starts the server. Its flags make Python ignore that machine's settings and packages."""
    return [python, "-I", "-S", "-c", _read_source(f"{__package__}.bootstrap")]


def server_environment() -> dict[str, str]:
    """Returns the variables that give the server the same limits as this process."""
    return {limit.variable: str(limit.most) for limit in SizeLimit}


@cache
def server_program() -> dict[str, object]:
    """Returns the first message to send. It has the server's module, and every module of casereplay that it imports."""
    sources: dict[str, str] = {}
    unread = [server.__name__]
    while unread:
        module = unread.pop()
        if module not in sources:
            sources[module] = _read_source(module)
            unread.extend(_imported_modules(sources[module]))
    # The packages are sent empty. The top one would import a library, and the others hold only a docstring.
    for module in list(sources):
        sources.update(dict.fromkeys(_parent_packages(module), ""))
    return {"main": server.__name__, "sources": sources}


def _read_source(module: str) -> str:
    path = module.removeprefix(f"{_PACKAGE}.").replace(".", "/")
    return files(_PACKAGE).joinpath(f"{path}.py").read_text(encoding="utf-8")


def _imported_modules(source: str) -> Iterator[str]:
    """Yields the module of each `from casereplay.MODULE import NAME` at the top level of the source."""
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.ImportFrom) and statement.module and statement.module.startswith(_PACKAGE):
            yield statement.module


def _parent_packages(module: str) -> list[str]:
    parts = module.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts))]
