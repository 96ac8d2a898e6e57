"""Works out which code an agent or a rule is made of, and takes its digests. No code is run."""

import ast
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from glob import glob
from itertools import product
from pathlib import Path

from casereplay.model.base import Digest, digest, digest_of
from casereplay.model.errors import Place
from casereplay.model.words import quoted
from casereplay.user_code.crashes import is_user_file


def code_digests(
    folder: Path, named: Iterable[Path], globs: Sequence[str], place: Place, under: Path | None = None
) -> dict[str, Digest]:
    """Returns the digest of each of an agent's files, by its path from `folder`.

    The files are the `named` ones and those that match the globs. If there are no globs, every `.py` file in the
    folder `under` is taken instead.
    """
    files = set(named)
    if under and not globs:
        files.update(_python_files(under))
    for pattern in globs:
        matches = [folder / name for name in glob(pattern, root_dir=folder, recursive=True)]  # noqa: PTH207
        matching_files = [path for path in matches if path.is_file()]
        if not matching_files:
            raise place.error(f"{quoted(pattern)} matches no file.", "Give a glob relative to the study file.")
        files.update(matching_files)
    return {relative_name(file, folder): digest(file.read_bytes()) for file in files}


def relative_name(file: Path, folder: Path) -> str:
    """Returns the name under which a file is recorded: its path from the folder, which may begin with `..`."""
    return Path(os.path.relpath(file, folder)).as_posix()


def is_installed(folder: Path) -> bool:
    """Says whether a folder holds installed programs, such as an interpreter. Those do not identify an agent."""
    return folder.name == "node_modules" or _is_environment(folder)


def _is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def _python_files(folder: Path) -> Iterator[Path]:
    """Yields the `.py` files under a folder, apart from those in hidden folders and virtual environments."""
    for parent_name, subfolders, names in os.walk(folder):
        parent = Path(parent_name)
        subfolders[:] = [name for name in subfolders if not name.startswith(".") and not _is_environment(parent / name)]
        for name in names:
            if name.endswith(".py") and (parent / name).is_file():
                yield parent / name


def function_digest(path: Path, name: str, study: Path) -> Digest:
    """Returns a digest of a function, of what it uses in its file, and of the study's files that it imports.

    So a new rule in the same file does not count as a change to the old ones. Load the function first, because its
    file may add folders to the import path.
    """
    statements = _statements_used_by(path, name)
    lines = path.read_bytes().splitlines()
    sources = [_source_of(statement, lines) for statement in statements if not _is_docstring(statement)]

    import_folders = {path.parent}
    for folder in map(Path, sys.path):
        if folder.is_relative_to(study) and is_user_file(str(folder)):
            import_folders.add(folder)
    import_digests: dict[Path, Digest] = {}
    _add_import_digests(statements, import_folders, import_digests)
    return digest_of([name, digest(b"\n".join(sources)), sorted(import_digests.values())])


def _source_of(statement: ast.stmt, lines: Sequence[bytes]) -> bytes:
    decorators = getattr(statement, "decorator_list", [])
    first_line = min(node.lineno for node in [statement, *decorators])
    return b"\n".join(lines[first_line - 1 : statement.end_lineno])


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def strings_used_by(path: Path, name: str) -> set[str]:
    """Returns the string literals in a function, and in what it uses in its file."""
    nodes = _walk_all(_statements_used_by(path, name))
    return {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}


def _statements_used_by(path: Path, name: str) -> list[ast.stmt]:
    """Returns the file's statements that define the function or could affect it, in the file's order."""
    statements = ast.parse(path.read_bytes()).body
    variables: set[str] = set()
    for statement in filter(_is_assignment, statements):
        variables |= _names_defined_by(statement)
    needed_names = {name}

    def could_affect_function(statement: ast.stmt) -> bool:
        defined = _names_defined_by(statement)
        if not defined or defined & needed_names:
            return True
        # An assignment such as `last = LIMITS.pop()` may change a variable that the function needs.
        return _is_assignment(statement) and bool(_names_used_by(statement) & needed_names & variables)

    used: set[ast.stmt] = set()
    while True:
        additions = [each for each in statements if each not in used and could_affect_function(each)]
        if not additions:
            return [statement for statement in statements if statement in used]
        for statement in additions:
            used.add(statement)
            needed_names.update(_names_used_by(statement))


def imported_files(path: Path, folders: Iterable[Path]) -> set[Path]:
    """Returns the files in these folders that a file imports, directly or through one another."""
    digests: dict[Path, Digest] = {}
    with suppress(SyntaxError, ValueError):
        _add_import_digests([ast.parse(path.read_bytes())], set(folders), digests)
    return set(digests)


def _is_assignment(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign | ast.AnnAssign)


def _names_used_by(statement: ast.stmt) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}


def _names_defined_by(statement: ast.stmt) -> set[str]:
    """Returns the names that a plain definition gives. Any other statement may change anything, and returns none."""
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() if not statement.decorator_list:
            return {statement.name}
        case ast.Import() | ast.ImportFrom():
            return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names} - {"*"}
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return {name}
    return set()


def _walk_all(trees: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for tree in trees:
        yield from ast.walk(tree)


def _imported_modules(trees: Iterable[ast.AST]) -> Iterator[str]:
    for node in _walk_all(trees):
        if isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from (alias.name for alias in node.names)


def _add_import_digests(trees: Iterable[ast.AST], folders: set[Path], digests: dict[Path, Digest]) -> None:
    """Adds each file that the code imports from the folders, and then its imports. A package counts as a whole."""
    for module, folder in product(_imported_modules(trees), folders):
        package = folder / module.partition(".")[0]
        for file in [package.with_suffix(".py"), *_python_files(package)]:
            if not file.is_file() or file in digests:
                continue
            source = file.read_bytes()
            digests[file] = digest(b"\n".join(source.splitlines()))
            with suppress(SyntaxError):
                _add_import_digests([ast.parse(source)], folders, digests)
