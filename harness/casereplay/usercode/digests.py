"""Says which code an agent or a rule is made of."""

import ast
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from glob import glob
from pathlib import Path

from casereplay.model.base import Digest, digest, digest_of
from casereplay.model.errors import Place
from casereplay.model.words import quoted


def code_digests(folder: Path, entry: Path, globs: Sequence[str], place: Place) -> dict[str, Digest]:
    """An agent's code: the entry file, and the globs' files or else every `.py` file under its folder."""
    files = {entry, *([] if globs else _python_files(entry.parent))}
    for pattern in globs:
        matches = [folder / name for name in glob(pattern, root_dir=folder, recursive=True)]  # noqa: PTH207
        matches = [file for file in matches if file.is_file()]
        if not matches:
            raise place.error(f"{quoted(pattern)} matches no file.", "Give a glob relative to the study file.")
        files.update(matches)
    return {Path(os.path.relpath(file, folder)).as_posix(): digest(file.read_bytes()) for file in files}


def _python_files(folder: Path) -> Iterator[Path]:
    for top, folders, names in os.walk(folder):
        here = Path(top)
        environments = [f for f in folders if any((here / f / m).exists() for m in ("pyvenv.cfg", "conda-meta"))]
        folders[:] = [f for f in folders if not f.startswith(".") and f not in environments]
        yield from (here / name for name in names if name.endswith(".py") and (here / name).is_file())


def function_digest(path: Path, name: str) -> Digest:
    """Covers the function, what it uses in its file, and the files beside it that it imports.

    So a new rule in the same file does not count as a change to the old ones.
    """
    statements = ast.parse(path.read_bytes()).body
    wanted, used = {name}, list[ast.stmt]()
    while more := [s for s in statements if s not in used and (not (b := _binds(s)) or b & wanted)]:
        used += more
        wanted |= {node.id for s in more for node in ast.walk(s) if isinstance(node, ast.Name)}
    lines = path.read_bytes().splitlines()
    own = [
        b"\n".join(lines[min(n.lineno for n in [s, *getattr(s, "decorator_list", [])]) - 1 : s.end_lineno])
        for s in statements
        if s in used and not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))
    ]
    imported: dict[Path, Digest] = {}
    _digest_imports(used, path.parent, imported)
    return digest_of([name, digest(b"\n".join(own)), sorted(imported.values())])


def _binds(statement: ast.stmt) -> set[str]:
    """The names that a plain definition gives. Any other statement may change anything, and binds none."""
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return {statement.name}
        case ast.Import() | ast.ImportFrom():
            return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names} - {"*"}
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return {name}
    return set()


def _digest_imports(statements: Sequence[ast.AST], folder: Path, found: dict[Path, Digest]) -> None:
    for node in (node for statement in statements for node in ast.walk(statement)):
        names = [a.name for a in node.names] if isinstance(node, ast.Import) else []
        names += [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
        for top in (folder / name.partition(".")[0] for name in names):
            for file in [top.with_suffix(".py"), *_python_files(top)]:
                if file.is_file() and file not in found:
                    found[file] = digest(b"\n".join(file.read_bytes().splitlines()))
                    with suppress(SyntaxError):
                        _digest_imports([ast.parse(file.read_bytes())], folder, found)
