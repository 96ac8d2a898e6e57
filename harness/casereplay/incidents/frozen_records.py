"""Freezes, beside a recording, the study's records as they were known at its time."""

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
from casereplay.store.database import Store
from casereplay.study.cases import NO_CASES, Cases, Outcome
from casereplay.study.links import CASE, targets
from casereplay.study.load import StudyFile, fold

_ID, _AT, _OUTCOME = "casereplay_id", "casereplay_at", "casereplay_outcome"


class NoRecordsError(Exception):
    """The rest of a sentence, saying why none were frozen."""


def records_of_case(store: Store, case: str) -> dict[str, Rows]:
    casesets.refuse_forgotten(store, [case], "Choose another case.")
    members = casesets.members(store, (caseset := find_caseset(store)).version)
    [scene] = casesets.scenes(store, [members[one] for one in choose_cases(list(members), [case])])
    if case in caseset.census.held_back:
        raise InputError(f"The case {quoted(case)} is held back.", "Only `run --final` replays it.")
    return records_of_scene(store, scene)


def records_of_scene(store: Store, scene: Scene) -> dict[str, Rows]:
    tables = {name: _rows(casesets.chunk_source(store)(chunk)) for name, chunk in scene.tables.items()}
    return tables | {REQUEST: Rows(columns=scene.request_columns, rows=(scene.request,))}


def records_at_the_time(
    study: StudyFile, script: Script, given: Mapping[str, str], forgotten: Collection[str], progress: Progress
) -> dict[str, Rows]:
    """As a build would make them for a case that arrived when the session began."""
    wanted = {fold(c): c for table in study.settings.tables.values() for o, c in targets(table).values() if o == CASE}
    for name in (name for name in given if fold(name) not in wanted):
        raise InputError(f"No table is linked on case.{name}.", nearest(name, wanted.values()))
    if not study.settings.tables:
        return {}
    if study.settings.protect.is_on:
        raise NoRecordsError("the study's `protect` keeps them out of the store. --case ID takes a case's scene")
    links: Row = {name: _value(key, script, given) for key, name in wanted.items()}
    if forgotten and study.settings.cases is not NO_CASES:
        _refuse_forgotten_links(study, links, forgotten)
    if script.recording.at is None:
        raise NoRecordsError("the trace has no time, and today's records may hold the outcome. --at TIME gives one")
    if unknown := [name for name, value in links.items() if value is None]:
        raise NoRecordsError(f"the trace has no single {listed(unknown)}. --link {unknown[0]}=VALUE gives one")
    from casereplay.case_sets.chunks import chunks_of  # both bring in polars
    from casereplay.records.history import rebuild

    with TemporaryDirectory(prefix="casereplay-") as folder:
        with (path := Path(folder, "incident.csv")).open("w", encoding="utf-8", newline="") as file:
            header = [_ID, _AT, _OUTCOME, *links]
            csv.writer(file).writerows([header, ["1", utc_text(script.now), "unknown", *links.values()]])
        cases = Cases(source=str(path), id=_ID, arrived_at=_AT, show=(_ID,), outcome=Outcome(column=_OUTCOME))
        past = rebuild(replace(study, settings=study.settings.model_copy(update={"cases": cases})), progress)
    tables = {}
    for name, views in past.tables.items():
        chunks = [chunk for batch in chunks_of(views)[1] for chunk in batch]
        tables[name] = _rows(Chunk(chunks[views.of_case[0]].decode()))
    SizeLimit.SCENE_ROWS.check(sum(len(table.rows) for table in tables.values()), "The incident's scene")
    links = {name: value for name, value in links.items() if name not in script.request}
    return tables | {REQUEST: Rows(columns={name: column_type([v]) for name, v in links.items()}, rows=(links,))}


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
        wanted = [_link_key(values[fold(column)]) for column in columns]
        if not columns or None in wanted:
            continue
        rows = zip(ids, *(source[column].cells for column in columns), strict=True)
        owners = {case for case, *cells in rows if list(map(_link_key, cells)) == wanted}
        if owners and owners.issubset(forgotten):
            problem = f"Only forgotten cases have this session's {listed(columns)}, so nothing of it can be stored."
            raise InputError(problem, "Import another customer's session.")


def _link_key(value: object) -> str | None:
    """A link still finds its rows when an id has lost its leading zeros."""
    return None if value is None else str(value).strip().lstrip("0")


def _value(key: str, script: Script, given: Mapping[str, str]) -> str | None:
    """From the user; or else from the request; or else from the calls, if they agree."""
    for places in ([given], [script.request], [call.arguments for call in script.recording.calls]):
        if values := {plain(v) for place in places for name, v in place.items() if fold(name) == key and plain(v)}:
            return values.pop() if len(values) == 1 else None
    return None


def _rows(chunk: Chunk) -> Rows:
    return Rows(columns=chunk.columns, rows=tuple(chunk.named_rows()))
