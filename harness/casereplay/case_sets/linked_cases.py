"""Where a forgotten case's customer may still be found: in other scenes, and in the exports."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache

from casereplay.model.base import Digest, Frozen, compact
from casereplay.model.scene import ChunkSource, Scene
from casereplay.privacy.headings import kind_of
from casereplay.privacy.people import People, ProtectedValue
from casereplay.store import casesets, erasure
from casereplay.store.database import Store
from casereplay.study.links import CASE, targets
from casereplay.study.load import StudyFile, fold, source_files


class LinkedCases(Frozen):
    linked: dict[str, tuple[str, ...]]
    """For each table, the other cases that its link ties to the same rows."""
    unlinked: tuple[str, ...]
    """Tables with no link, whose rows every scene may hold."""
    quoting: tuple[str, ...] = ()
    """The cases that no link ties to the customer, but whose request or later messages name or quote them."""


def export_files(study: StudyFile) -> tuple[str, ...]:
    sources = [part.source for part in study.settings.sources()]
    files = {name for source in sources if isinstance(source, str) for name in source_files(study.folder, source)}
    queried = not all(isinstance(source, str) for source in sources)
    return (*sorted(files), *["the database that the study queries"] * queried)


def neighbours(store: Store, study: StudyFile, cases: Collection[str]) -> LinkedCases:
    links = {name: targets(table) for name, table in study.settings.tables.items() if table.link}
    chunks = casesets.chunk_source(store)

    @cache
    def keys_in(table: str, name: Digest) -> frozenset[str]:
        """The values of the link's columns. Where those are hidden, whole rows stand in for them."""
        chunk = chunks(name)
        at = {fold(column): n for n, column in enumerate(chunk.columns)}
        wanted = [fold(column) for column in links[table]]
        columns = [at[column] for column in wanted] if at.keys() >= {*wanted} else at.values()
        return frozenset(compact([str(row[n]) for n in columns]) for row in chunk.rows)

    def keys_of(scene: Scene) -> Iterator[tuple[str, str]]:
        request = {fold(column): value for column, value in scene.request.items()}
        for table in links.keys() & scene.tables.keys():
            yield from ((table, key) for key in keys_in(table, scene.tables[table]))
            # A customer's first case has no rows yet, but its request says whose they will be.
            given = [request.get(fold(column)) if owner == CASE else None for owner, column in links[table].values()]
            if None not in given:
                yield table, compact([str(value) for value in given])

    members = erasure.every_member(store)
    own = [member for member in members if member.case in cases]
    theirs = {key for scene in casesets.scenes(store, own) for key in keys_of(scene)}
    found: dict[str, set[str]] = {}
    for scene in casesets.scenes(store, [member for member in members if theirs and member.case not in cases]):
        for table, _ in theirs.intersection(keys_of(scene)):
            found.setdefault(table, set()).add(scene.id)
    # An earlier version may have tables that the study has dropped, and whose links are not known.
    tables = {table for scene in casesets.scenes(store, own) for table in scene.tables}
    linked = {table: tuple(sorted(found[table])) for table in sorted(found)}
    values = {value for scene in casesets.scenes(store, own) for value in _personal_values(scene, links, chunks)}
    customer = People(values)
    known = set(cases).union(*found.values())
    others = casesets.scenes(store, [member for member in members if values and member.case not in known])
    quoting = {scene.id for scene in others if _quotes(customer, [*scene.request.values(), *scene.follow_ups])}
    return LinkedCases(linked=linked, unlinked=tuple(sorted(tables - links.keys())), quoting=tuple(sorted(quoting)))


def _personal_values(scene: Scene, linked: Collection[str], chunks: ChunkSource) -> Iterator[ProtectedValue]:
    """Yields the names, addresses, phone numbers and emails in a scene's request and linked tables."""
    rows = [row for name, chunk in scene.tables.items() if name in linked for row in chunks(chunk).named_rows()]
    for row in [scene.request, *rows]:
        for column, value in row.items():
            kind = kind_of([column], str(value), row.keys())
            if value and kind in ("names", "addresses", "phones", "emails"):
                yield ProtectedValue(kind, str(value))


def _quotes(customer: People, values: Sequence[object]) -> bool:
    """One word of a name is not enough, since many people share it."""
    text = "\n".join(value for value in values if isinstance(value, str))
    found = {text[start:end] for start, end in customer.find(text)}
    return len(found) > 1 or not all(map(str.isalpha, found))
