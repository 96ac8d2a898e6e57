"""Finds the study's records as they were known at the time of a recording, so that they can be stored with it."""

import csv
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from casereplay.case_sets.queries import choose_cases, find_caseset
from casereplay.incidents.script import Script, column_type
from casereplay.model.base import Row, utc_text
from casereplay.model.checks import REQUEST
from casereplay.model.errors import InputError, nearest
from casereplay.model.limits import SizeLimit
from casereplay.model.recording import Rows
from casereplay.model.run import Progress
from casereplay.model.scene import Chunk, Scene
from casereplay.model.words import listed, plain, quoted
from casereplay.store import casesets
from casereplay.store.blobs import chunk_reader
from casereplay.store.database import Store
from casereplay.study.cases import NO_CASES, Cases, Outcome
from casereplay.study.links import CASE, targets
from casereplay.study.load import StudyFile, fold

_ID_COLUMN = "casereplay_id"
_ARRIVAL_COLUMN = "casereplay_at"
_OUTCOME_COLUMN = "casereplay_outcome"


class NoRecordsError(Exception):
    """No records can be frozen with the recording.

    The message ends a sentence in `Recording.gaps`. That is part of the incident's digest, so do not reword it.
    """


def records_of_case(store: Store, case: str) -> dict[str, Rows]:
    """Returns the records in a case's scene. It refuses a case that is forgotten or held back."""
    casesets.refuse_forgotten(store, [case], "Choose another case.")
    caseset = find_caseset(store)
    members = casesets.members(store, caseset.version)
    chosen = choose_cases(list(members), [case])
    [scene] = casesets.scenes(store, [members[case_id] for case_id in chosen])
    if case in caseset.census.held_back:
        raise InputError(f"The case {quoted(case)} is held back.", "Only `run --final` replays it.")
    return records_of_scene(store, scene)


def records_of_scene(store: Store, scene: Scene) -> dict[str, Rows]:
    """Returns a scene's tables and its request, in the form in which a recording holds them."""
    read_chunk = chunk_reader(store)
    tables = {name: _chunk_to_rows(read_chunk(chunk)) for name, chunk in scene.tables.items()}
    tables[REQUEST] = Rows(columns=scene.request_columns, rows=(scene.request,))
    return tables


def records_at_the_time(
    study: StudyFile, script: Script, user_links: Mapping[str, str], forgotten: Collection[str], progress: Progress
) -> dict[str, Rows]:
    """Returns the records that a build would give to a case that arrived when the session began.

    `user_links` are the values from --link, which say whose records are wanted.
    """
    link_columns = _link_columns(study)
    for name in user_links:
        if fold(name) not in link_columns:
            raise InputError(f"No table is linked on case.{name}.", nearest(name, link_columns.values()))
    if not study.settings.tables:
        return {}
    if study.settings.protect.is_on:
        raise NoRecordsError("the study's `protect` keeps them out of the store. --case ID takes a case's scene")

    links: Row = {name: _find_link_value(key, script, user_links) for key, name in link_columns.items()}
    if forgotten and study.settings.cases is not NO_CASES:
        _refuse_forgotten_links(study, links, forgotten)
    if script.recording.at is None:
        raise NoRecordsError("the trace has no time, and today's records may hold the outcome. --at TIME gives one")
    unknown = [name for name, value in links.items() if value is None]
    if unknown:
        raise NoRecordsError(f"the trace has no single {listed(unknown)}. --link {unknown[0]}=VALUE gives one")

    tables = _rebuild_tables(study, script, links, progress)
    SizeLimit.SCENE_ROWS.check(sum(len(table.rows) for table in tables.values()), "The incident's scene")
    added_fields = {name: value for name, value in links.items() if name not in script.request}
    columns = {name: column_type([value]) for name, value in added_fields.items()}
    tables[REQUEST] = Rows(columns=columns, rows=(added_fields,))
    return tables


def _link_columns(study: StudyFile) -> dict[str, str]:
    """Returns the columns of a case on which tables are linked, by their folded names."""
    columns = {}
    for table in study.settings.tables.values():
        for owner, column in targets(table).values():
            if owner == CASE:
                columns[fold(column)] = column
    return columns


def _rebuild_tables(study: StudyFile, script: Script, links: Row, progress: Progress) -> dict[str, Rows]:
    """Rebuilds the study's history for one invented case, which has these links and arrives with the session."""
    from casereplay.case_sets.chunks import chunks_of  # Both bring in polars.
    from casereplay.records.history import rebuild

    with TemporaryDirectory(prefix="casereplay-") as folder:
        path = Path(folder, "incident.csv")
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow([_ID_COLUMN, _ARRIVAL_COLUMN, _OUTCOME_COLUMN, *links])
            writer.writerow(["1", utc_text(script.now), "unknown", *links.values()])
        cases = Cases(
            source=str(path),
            id=_ID_COLUMN,
            arrived_at=_ARRIVAL_COLUMN,
            show=(_ID_COLUMN,),
            outcome=Outcome(column=_OUTCOME_COLUMN),
        )
        settings = study.settings.model_copy(update={"cases": cases})
        history = rebuild(replace(study, settings=settings), progress)
    tables = {}
    for name, views in history.tables.items():
        chunks = [chunk for batch in chunks_of(views)[1] for chunk in batch]
        tables[name] = _chunk_to_rows(Chunk(chunks[views.of_case[0]].decode()))
    return tables


def _refuse_forgotten_links(study: StudyFile, links: Row, forgotten: Collection[str]) -> None:
    """Refuses the values of a table's link if, among the exported cases, only forgotten ones have them."""
    from casereplay.records.cases import open_case_source  # Both bring in polars.
    from casereplay.records.exports import Exports

    exports = Exports(study.folder, study.settings.timezone, frozenset(forgotten))
    source = open_case_source(exports, study.settings, study.place)
    ids = source[study.settings.cases.id].cells
    values = {fold(name): value for name, value in links.items()}
    for table in study.settings.tables.values():
        columns = [column for owner, column in targets(table).values() if owner == CASE]
        session_keys = [_link_key(values[fold(column)]) for column in columns]
        if not columns or None in session_keys:
            continue
        rows = zip(ids, *(source[column].cells for column in columns), strict=True)
        owners = {case for case, *cells in rows if list(map(_link_key, cells)) == session_keys}
        if owners and owners.issubset(forgotten):
            problem = f"Only forgotten cases have this session's {listed(columns)}, so nothing of it can be stored."
            raise InputError(problem, "Import another customer's session.")


def _link_key(value: object) -> str | None:
    """Returns the form in which a link's values are compared, so that an id may have lost its leading zeros."""
    if value is None:
        return None
    return str(value).strip().lstrip("0")


def _find_link_value(key: str, script: Script, user_links: Mapping[str, str]) -> str | None:
    """Returns a link's value from the user, or else from the request, or else from the calls' arguments.

    It is None if the first of those that has the link gives it several different values.
    """
    call_arguments = [call.arguments for call in script.recording.calls]
    for mappings in ([user_links], [script.request], call_arguments):
        values: set[str] = set()
        for mapping in mappings:
            values.update(plain(value) for name, value in mapping.items() if fold(name) == key)
        values.discard("")
        if len(values) > 1:
            return None
        if values:
            return values.pop()
    return None


def _chunk_to_rows(chunk: Chunk) -> Rows:
    return Rows(columns=chunk.columns, rows=tuple(chunk.named_rows()))
