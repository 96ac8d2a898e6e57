"""Finds the documents that the exports name, without reading any of them."""

import posixpath
from collections.abc import Collection

from casereplay.records.cases import open_case_source
from casereplay.records.exports import Exports
from casereplay.records.source import Source
from casereplay.records.tables import open_table
from casereplay.study.load import StudyFile
from casereplay.study.tables import Static


def private_documents(study: StudyFile, pinned: Collection[str]) -> set[str]:
    """Returns the documents that some case is not shown, by their paths from the study's folder.

    A table's document that is `pinned` in the agent's digest is left out, since the study declares it to be part of
    the agent. A case's own document is private whatever the agent's `code` says.
    """
    settings = study.settings
    exports = Exports(study.folder, settings.timezone)
    private: set[str] = set()
    shown_to_all: set[str] = set()
    for name, table in settings.tables.items():
        if not table.files:
            continue
        source = open_table(exports, settings, name, study.place)
        is_in_every_scene = isinstance(table.history, Static) and not table.link and not table.where
        for column in table.files:
            paths = _distinct_paths(source, column)
            if is_in_every_scene or len(paths) == 1:
                shown_to_all |= paths
            else:
                private |= paths.difference(pinned)

    if settings.cases.files:
        source = open_case_source(exports, settings, study.place)
        for column in settings.cases.files:
            paths = _distinct_paths(source, column)
            if len(paths) == 1:
                shown_to_all |= paths
            else:
                private |= paths
    # A cell that names no file, such as ".", must not make a whole folder private.
    return {path for path in private - shown_to_all if path and not exports.path_problem(path)}


def _distinct_paths(source: Source, column: str) -> set[str]:
    """Returns a column's paths. An empty cell gives the empty text, so one path means that every row has it."""
    return {_normalise_path(cell) for cell in source[column].cells.unique()}


def _normalise_path(cell: str | None) -> str:
    if not cell:
        return ""
    return posixpath.normpath(cell.strip().replace("\\", "/"))
