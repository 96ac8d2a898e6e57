"""Which files are an agent's code or a command's: at collection, and in a folder that holds a fix."""

import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from glob import glob
from pathlib import Path

from casereplay.bundles.bundle import Bundle, Tree
from casereplay.bundles.manifest import UNPACKED, is_safe
from casereplay.bundles.own_files import kind_of_file
from casereplay.bundles.workspace_files import Workspace, glob_test, read
from casereplay.case_sets.workspace import Study
from casereplay.case_sets.written_files import written_files
from casereplay.model.agent import Agent
from casereplay.model.errors import InputError, Place
from casereplay.runs.incident_repository import FOLDER
from casereplay.runs.private_files import document_paths, export_paths
from casereplay.store import log
from casereplay.store.database import STORE_FILE
from casereplay.study.load import STUDY_FILE, StudyFile, source_files
from casereplay.study.protect_key import written_key
from casereplay.user_code.digests import code_digests, imported_files

_KEY = "the key of `protect`"


def bar_study(workspace: Workspace, study: Study, file: StudyFile, pinned: Collection[str] = ()) -> None:
    """Keeps a study's records, the files written from them and its key out of the workspace's bundles.

    `pinned` has the files that an agent declares as its code, which may include a table's documents.
    """
    workspace.bar(dict(_barred(study, file)))
    workspace.bar(dict.fromkeys(document_paths(file, pinned), "a case's document"))
    source = file.settings.cases.source
    # An agent may well have its own copy of another export, such as a table of rates.
    for name in source_files(file.folder, source) if isinstance(source, str) else ():
        workspace.bar_copies(file.folder / name, "an export")
    if key_file := file.settings.protect.key_file:
        workspace.bar({file.folder / os.path.expanduser(key_file): _KEY})  # noqa: PTH111 - it never raises
    with suppress(InputError):  # The study has no key.
        workspace.bar_secret(written_key(file), _KEY)


def _barred(study: Study, file: StudyFile) -> Iterator[tuple[Path, str]]:
    folder, settings = file.folder, file.settings
    yield from ((path, "a report") for path in _written_for_people(study))
    patterns = [part.source for part in settings.sources() if isinstance(part.source, str) and part.source]
    yield from ((folder / pattern, "an export") for pattern in patterns)
    yield from ((path, "an export") for path in export_paths(file))
    for pattern in settings.incidents or (f"{FOLDER}/**/*.yaml", f"{FOLDER}/**/*.yml"):
        yield from ((folder / name, "an incident") for name in glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
    yield from ((path, "a workbook") for path in folder.glob("*.xlsx"))
    yield study.file, "the study file"
    yield study.store_file, "the store"
    if not folder.is_relative_to(study.outputs):
        yield study.outputs, "the store"


def _written_for_people(study: Study) -> list[Path]:
    """Returns the reports that have been edited beyond recognition. The others are kept out by their content."""
    with suppress(InputError), study.open_store() as store:  # A command's bundle does not need the store to be up.
        paths = [file.path for file in written_files(log.entries(store)) if file.run]
        return [path for path in paths if not kind_of_file(path)]
    return []


def any_workspace(folder: Path) -> Workspace:
    """One that may hold studies anywhere, whose exports and stores must stay out as well."""
    workspace = Workspace(folder, {})
    found = {path for path in workspace.visible if _is_study(path) and not workspace.why_not(path)}
    # A study's exports may be here though git ignores its file, or though that is in a folder above.
    around = (place / STUDY_FILE for place in (folder, *folder.parents))
    found.update(path for path in around if os.path.isfile(path))  # noqa: PTH113 - it never raises
    for path in sorted(found):
        study = Study(path)
        bar_study(workspace, study, study.load(needs_cases=False))
    workspace.bar({path: "the store" for path in workspace.visible if path.name == STORE_FILE})
    return workspace


def _is_study(path: Path) -> bool:
    if path.suffix.lower() not in (".yaml", ".yml") or not path.is_file():
        return False
    text = path.read_bytes().replace(b"\0", b"")
    has = [re.search(rb"\b(%b)\W?\s*:" % key, text) for key in (b"version", b"timezone", b"arrived_at|broken_when")]
    return path.name == STUDY_FILE or (all(has) and b"imported_at" not in text)


def could_be_code(agent: Agent, folder: Path) -> Callable[[Path], bool]:
    """For a file at the base commit, which may be gone today."""
    if agent.code or not agent.python:
        return glob_test(folder, agent.code or ["\0"])
    under = Path(os.path.normpath((folder / agent.python.rpartition(":")[0]).parent))
    return glob_test(under, ["**/*.py"])


def with_imports(path: Path) -> set[Path]:
    """A Python file, and the user's files that loading it would read."""
    top = path.parent
    while (top / "__init__.py").is_file() and top != top.parent:
        top = top.parent
    marks = {folder / "__init__.py" for folder in path.parents if folder.is_relative_to(top) and folder != top}
    return {path, *marks, *imported_files(path, {path.parent, top})}


def code_in(given: Path, bundle: Bundle) -> Tree:
    """The files that take the place of the bundle's code, and of nothing else."""
    if not given.is_dir():
        raise InputError(f"There is no folder {given}.", "Give the folder that holds the code, as the study's did.")
    folder, below, agent = given.resolve(), bundle.manifest.code.folder or "", bundle.agent
    folder = folder / below if below and (folder / below).is_dir() else folder
    top = folder.parents[below.count("/")] if below and folder.as_posix().endswith(f"/{below}") else folder
    try:
        workspace = any_workspace(top)
    except InputError:
        if not agent or agent.code:
            raise
        workspace = Workspace(top, {})  # it takes Python files alone, so a study that will not load bars nothing
    paths = _of_agent(agent, folder, bundle) if agent else {p for p in workspace.visible if p.is_relative_to(top)}
    # What the bundle has is taken whatever git makes of it here, or a file would be lost with no edit.
    own = {name: folder / posixpath.relpath(name, below or ".") for name in bundle.code}
    tree: Tree = {name: read(path) for name, path in own.items() if path.is_file()}
    for path in (path for path in paths if path.is_file() and not workspace.why_not(path)):
        name = posixpath.normpath(posixpath.join(below, Path(os.path.relpath(path, folder)).as_posix()))
        content = read(path)
        if is_safe(name) and not workspace.why_not_content(content.data):
            tree[name] = content
    return tree


def _of_agent(agent: Agent, folder: Path, bundle: Bundle) -> set[Path]:
    entry = folder / agent.python.rpartition(":")[0] if agent.python else None
    for path in filter(None, [entry, folder / agent.brief if agent.brief else None]):
        if not path.is_file():
            raise InputError(f"There is no file {path}.", "Give the folder that holds the code, as the study's did.")
    below = bundle.manifest.code.folder or "."
    names = {posixpath.relpath(name, below) for name in bundle.code}
    for globs in [[pattern] for pattern in agent.code] or [[]]:
        with suppress(InputError):  # a fix may delete all that one matched
            names |= {*code_digests(folder, [], globs, Place(""), entry and entry.parent)}
    paths = {Path(os.path.normpath(folder / name)) for name in names}
    return paths.union(*(with_imports(path) for path in paths if path.suffix == ".py" and path.is_file()))


def is_unpacked_from(folder: Path, bundle: Bundle) -> bool:
    marks = (place / UNPACKED for place in (folder.resolve(), *folder.resolve().parents))
    return any(mark.is_file() and mark.read_bytes().strip() == bundle.digest.encode() for mark in marks)
