"""Says which code an agent or a rule is made of."""

import ast
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from glob import glob
from pathlib import Path

from casereplay.model.base import Digest, digest, digest_of
from casereplay.model.errors import Place
from casereplay.model.words import quoted
from casereplay.user_code.loader import is_users


def code_digests(
    folder: Path, named: Iterable[Path], globs: Sequence[str], place: Place, under: Path | None = None
) -> dict[str, Digest]:
    """An agent's code: the named files, and the globs' files or else every `.py` file `under` a folder."""
    files = {*named, *(_python_files(under) if under and not globs else ())}
    for pattern in globs:
        matches = [folder / name for name in glob(pattern, root_dir=folder, recursive=True)]  # noqa: PTH207
        matches = [file for file in matches if file.is_file()]
        if not matches:
            raise place.error(f"{quoted(pattern)} matches no file.", "Give a glob relative to the study file.")
        files.update(matches)
    return {Path(os.path.relpath(file, folder)).as_posix(): digest(file.read_bytes()) for file in files}


def is_installed(folder: Path) -> bool:
    """Whether it holds other people's programs, such as an interpreter, which say nothing of which agent this is."""
    return folder.name == "node_modules" or _is_environment(folder)


def _is_environment(folder: Path) -> bool:
    return any((folder / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))


def _python_files(folder: Path) -> Iterator[Path]:
    for top, folders, names in os.walk(folder):
        here = Path(top)
        folders[:] = [f for f in folders if not f.startswith(".") and not _is_environment(here / f)]
        yield from (here / name for name in names if name.endswith(".py") and (here / name).is_file())


def function_digest(path: Path, name: str, study: Path) -> Digest:
    """Covers the function, what it uses in its file, and the study's files that it imports. Load it first.

    So a new rule in the same file does not count as a change to the old ones.
    """
    used = _statements_used_by(path, name)
    lines = path.read_bytes().splitlines()
    own = [
        b"\n".join(lines[min(n.lineno for n in [s, *getattr(s, "decorator_list", [])]) - 1 : s.end_lineno])
        for s in used
        if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))
    ]
    imported: dict[Path, Digest] = {}
    folders = {path.parent, *(p for p in map(Path, sys.path) if p.is_relative_to(study) and is_users(str(p)))}
    _digest_imports(used, folders, imported)
    return digest_of([name, digest(b"\n".join(own)), sorted(imported.values())])


def strings_used_by(path: Path, name: str) -> set[str]:
    """Gives the string literals in a function, and in what it uses in its file."""
    nodes = (node for statement in _statements_used_by(path, name) for node in ast.walk(statement))
    return {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}


def _statements_used_by(path: Path, name: str) -> list[ast.stmt]:
    """Gives, in the file's order, its statements that define the function or could bear on it."""
    statements = ast.parse(path.read_bytes()).body
    variables = {bound for s in statements if isinstance(s, ast.Assign | ast.AnnAssign) for bound in _binds(s)}
    wanted, used = {name}, list[ast.stmt]()

    def matters(statement: ast.stmt) -> bool:
        may_alter = isinstance(statement, ast.Assign | ast.AnnAssign) and _names(statement) & wanted & variables
        return not _binds(statement) or bool(_binds(statement) & wanted or may_alter)

    while more := [s for s in statements if s not in used and matters(s)]:
        used += more
        wanted = wanted.union(*map(_names, more))
    return [statement for statement in statements if statement in used]


def imported_files(path: Path, folders: Iterable[Path]) -> set[Path]:
    """The files in these folders that a file imports, directly or through one another. Nothing is run."""
    found: dict[Path, Digest] = {}
    with suppress(SyntaxError, ValueError):
        _digest_imports([ast.parse(path.read_bytes())], set(folders), found)
    return set(found)


def _names(statement: ast.stmt) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}


def _binds(statement: ast.stmt) -> set[str]:
    """The names that a plain definition gives. Any other statement may change anything, and binds none."""
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return set() if statement.decorator_list else {statement.name}
        case ast.Import() | ast.ImportFrom():
            return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names} - {"*"}
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return {name}
    return set()


def _digest_imports(statements: Sequence[ast.AST], folders: set[Path], found: dict[Path, Digest]) -> None:
    for node in (node for statement in statements for node in ast.walk(statement)):
        names = [a.name for a in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            names = [node.module] if node.module else [alias.name for alias in node.names]
        for top in (folder / name.partition(".")[0] for name in names for folder in folders):
            for file in [top.with_suffix(".py"), *_python_files(top)]:
                if file.is_file() and file not in found:
                    found[file] = digest(b"\n".join(file.read_bytes().splitlines()))
                    with suppress(SyntaxError):
                        _digest_imports([ast.parse(file.read_bytes())], folders, found)
