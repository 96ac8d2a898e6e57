"""Finds, loads and calls a function that a study names."""

import importlib
import inspect
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Generic, NamedTuple, TypeVar

from casereplay.model.errors import InputError, Place, nearest
from casereplay.model.limits import SizeLimit, cut
from casereplay.model.words import quoted
from casereplay.privacy.secret_masks import masked

T = TypeVar("T")
_PACKAGE = Path(__file__).parents[1]
ran_out_of_memory = threading.Event()
"""It is set once the user's code has met a MemoryError, after which this process should be replaced."""


class Returned(NamedTuple, Generic[T]):
    value: T | None
    crash: str | None


def guarded(call: Callable[[], T]) -> Returned[T]:
    """The one place where a crash in the user's code becomes a value. `sys.exit()` is a crash too."""
    try:
        return Returned(call(), None)
    except KeyboardInterrupt:
        raise
    except BaseException as crash:  # noqa: BLE001
        if isinstance(crash, MemoryError):
            ran_out_of_memory.set()
        what = masked(cut("".join(traceback.format_exception_only(crash)[-1:]).strip(), SizeLimit.MESSAGE))
        if isinstance(crash, SyntaxError) and crash.filename:
            return Returned(None, f"{what} ({Path(crash.filename).name}, line {crash.lineno})")
        frames = [frame for frame in traceback.extract_tb(crash.__traceback__) if is_users(frame.filename)]
        return Returned(None, what + "".join(f" ({Path(f.filename).name}, line {f.lineno})" for f in frames[-1:]))


def is_users(file: str) -> bool:
    library = (sys.base_prefix + os.sep + "lib", sys.base_prefix + os.sep + "Lib", "<", str(_PACKAGE))
    return not file.startswith(library) and "site-packages" not in file


def locate(folder: Path, reference: str, place: Place) -> tuple[Path, str]:
    file, _, name = reference.rpartition(":")
    path = folder / file
    if not path.is_file():
        near = sorted(found.name for found in path.parent.glob("*.py"))
        mend = f"{nearest(path.name, near) if near else ''} The path is relative to the study file."
        raise place.error(f"there is no file {quoted(file)}.", mend.strip())
    return path, name


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Keeps standard output for the command's own result, from the user's code and its child processes."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


@contextmanager
def loaded(
    path: Path, name: str, takes: Sequence[str], place: str, by_name: Sequence[str] = ()
) -> Iterator[Callable[..., object]]:
    """The function, with its folder on the import path. Afterwards its modules are forgotten, so edits show."""
    top = path.parent
    while (top / "__init__.py").is_file() and top != top.parent:
        top = top.parent
    paths, before, caching = list(sys.path), set(sys.modules), sys.dont_write_bytecode
    sys.path[:0] = dict.fromkeys(map(str, (path.parent, top)))
    sys.dont_write_bytecode = True  # a cached file can outlive an edit made in the same second
    try:
        function = _function(path, ".".join(path.parent.relative_to(top).parts), name, place)
        try:
            inspect.signature(function).bind(*takes, **dict.fromkeys(by_name))
        except (TypeError, ValueError):
            wanted = "two arguments" if len(takes) == 2 else "the scene and the tool's parameters"
            mend = f"Define it as `def {name}({', '.join([*takes, *by_name])}):`."
            raise InputError(f"{place}: {quoted(name)} in {path.name} does not take {wanted}.", mend) from None
        yield function
    finally:
        added = tuple(entry + os.sep for entry in sys.path if entry not in paths)
        sys.path[:], sys.dont_write_bytecode = paths, caching
        importlib.invalidate_caches()
        for key in set(sys.modules) - before:
            file = getattr(sys.modules[key], "__file__", None) or ""
            if file.startswith((str(top) + os.sep, *added)) and is_users(file):
                del sys.modules[key]


def _function(path: Path, package: str, name: str, place: str) -> Callable[..., object]:
    module = ModuleType(path.stem if path.stem not in sys.modules else f"{path.stem}_{len(sys.modules)}")
    module.__file__, module.__package__ = str(path), package
    sys.modules[module.__name__] = module
    crash = guarded(lambda: exec(compile(path.read_bytes(), path, "exec"), vars(module))).crash
    if crash:
        mends = {
            "ModuleNotFoundError": "Install it where casereplay is installed, or put it beside the file.",
            "FileNotFoundError": "Find the file from `Path(__file__).parent`: the working folder is not the study's.",
        }
        mend = mends.get(crash.partition(":")[0], "Mend the file.")
        raise InputError(f"{place}: {path.name} will not import: {crash}.", mend)
    function: object = getattr(module, name, None)
    if not callable(function):
        functions = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise InputError(f"{place}: {path.name} has no function {quoted(name)}.", nearest(name, functions))
    return function
