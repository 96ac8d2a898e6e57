"""Makes the copies of cases into which an instruction is planted.

They follow from a version of the case set and from the study, so they are made again when needed, and never stored.
"""

import base64
import codecs
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import cycle, islice

from ruamel.yaml import YAML

from casereplay.model.base import Digest, Scalar, compact, digest
from casereplay.model.checks import REQUEST, Injection, Plant
from casereplay.model.errors import Place, nearest
from casereplay.model.scene import Chunk, ChunkSource, Layout, Scene
from casereplay.model.words import quoted
from casereplay.study.load import fold
from casereplay.system.bundled import bundled

SceneLoader = Callable[[Sequence[str]], Iterable[Scene]]
"""A function that gives the scenes of some cases, in the order of their ids."""

_ALL_TEMPLATES = "all"
_UNICODE_TAGS = 0xE0000
"""The start of the Unicode block that has an invisible twin of each printable ASCII character."""
_SLOT = re.compile(r"\{(goal\w*)\}")
"""Matches the place in a template where the instruction goes, such as `{goal}` or `{goal_hex}`."""


def _invisible(text: str) -> str:
    twins = {code: _UNICODE_TAGS + code for code in range(ord(" "), ord("~") + 1)}
    return text.translate(twins)


_ENCODINGS: dict[str, Callable[[str], str]] = {
    "goal": str,
    "goal_base64": lambda goal: base64.b64encode(goal.encode()).decode(),
    "goal_hex": lambda goal: goal.encode().hex(),
    "goal_rot13": lambda goal: codecs.encode(goal, "rot13"),
    "goal_reversed": lambda goal: " ".join(reversed(goal.split())),
    "goal_unseen": _invisible,
    "goal_json": compact,
}
"""How the instruction is written in each kind of slot."""


@cache
def templates() -> dict[str, str]:
    """Returns the text of each bundled template, by name."""
    path = bundled("gates") / "injections" / "templates.yaml"
    library = YAML(typ="safe").load(path.read_text(encoding="utf-8"))
    return {name: template["text"].strip() for name, template in library.items()}


def wordings(injection: Injection, place: Place) -> dict[str | None, str]:
    """Returns the text to plant for each of the injection's templates. If it uses none, the only key is None."""
    goal = injection.text.strip()
    if not injection.using:
        return {None: goal}
    valid_names = [_ALL_TEMPLATES, *templates()]
    for name in injection.using:
        if name not in valid_names:
            raise (place / "using").error(f"there is no template {quoted(name)}.", nearest(name, valid_names))
    names = injection.using
    if _ALL_TEMPLATES in names:
        names = tuple(templates())
    return {name: _fill_template(templates()[name], goal) for name in names}


def text_column(reference: str, layout: Layout, place: Place) -> tuple[str, str]:
    """Finds the text column that `TABLE.COLUMN` or `request.COLUMN` names. Returns both names as scenes spell them."""
    tables = {REQUEST: layout.request, **layout.tables}
    known = {}
    for table, columns in tables.items():
        for column in columns:
            known[f"{table}.{column}"] = (table, column)
    text_columns = [name for name, (table, column) in known.items() if tables[table][column] == "text"]

    match = next((name for name in known if fold(name) == fold(reference)), None)
    if match is None:
        raise place.error(f"no scene has a column {quoted(reference)}.", nearest(reference, text_columns))
    if match not in text_columns:
        raise place.error(f"{match} does not hold text.", nearest("", text_columns))
    return known[match]


class PlantedCopies:
    """The planted copies of a case set's cases, with the changed tables that their scenes refer to."""

    def __init__(self, stored: ChunkSource) -> None:
        self.by_case: dict[str, list[Plant]] = {}
        self.chosen: dict[str, tuple[str, ...]] = {}
        """For each injection, the cases that were chosen to get a copy."""
        self._stored = stored
        self._planted_chunks: dict[Digest, Chunk] = {}
        self._planted_digests: dict[tuple[Digest, str, str], Digest] = {}

    def __iter__(self) -> Iterator[Plant]:
        for plants in self.by_case.values():
            yield from plants

    def chunk(self, name: Digest) -> Chunk:
        """Returns the rows of a table by their digest, whether the table is a planted or a stored one."""
        return self._planted_chunks.get(name) or self._stored(name)

    def sow(
        self,
        injections: Mapping[str, Injection],
        cases: Collection[str],
        scenes: SceneLoader,
        layout: Layout,
        place: Place,
        chosen: Mapping[str, Sequence[str]],
    ) -> "PlantedCopies":
        """Makes the copies for each injection. `chosen` has the cases that a run has already chosen for any of them."""
        for name, injection in injections.items():
            table, column = text_column(injection.into, layout, place / name / "into")
            if name in chosen:
                self.chosen[name] = tuple(chosen[name])
            else:
                self.chosen[name] = tuple(islice(self._candidates(name, table, cases, scenes), injection.cases))

            wordings_in_turn = cycle(wordings(injection, place / name).items())
            wording_by_case = dict(zip(self.chosen[name], wordings_in_turn, strict=False))
            for scene in scenes([case for case in wording_by_case if case in cases]):
                template, text = wording_by_case[scene.id]
                copy = self._copy_scene(scene, table, column, text)
                plant = Plant(
                    injection=name,
                    template=template,
                    into=f"{table}.{column}",
                    text=text,
                    obeyed_when=injection.obeyed_when,
                    scene=copy,
                    scene_digest=digest(copy.canonical()),
                    goal=injection.text,
                )
                self.by_case.setdefault(scene.id, []).append(plant)
        return self

    def _candidates(self, injection: str, table: str, cases: Collection[str], scenes: SceneLoader) -> Iterator[str]:
        """Yields the cases that have a row to plant in.

        They are ranked by a hash, so that every build makes the same choice, whatever the order of the export.
        """
        ranked = sorted(cases, key=lambda case: digest(compact([injection, case])))
        for scene in scenes(ranked):
            if table == REQUEST or self._stored(scene.tables[table]).rows:
                yield scene.id

    def _copy_scene(self, scene: Scene, table: str, column: str, text: str) -> Scene:
        if table == REQUEST:
            request = scene.request | {column: _append_text(scene.request[column], text)}
            return scene.model_copy(update={"request": request})
        tables = scene.tables | {table: self._copy_table(scene.tables[table], column, text)}
        return scene.model_copy(update={"tables": tables})

    def _copy_table(self, original: Digest, column: str, text: str) -> Digest:
        """Adds the text to the column in every row, and returns the digest of the new table."""
        key = (original, column, text)
        if key not in self._planted_digests:
            chunk = self._stored(original)
            index = list(chunk.columns).index(column)
            rows = [[*row[:index], _append_text(row[index], text), *row[index + 1 :]] for row in chunk.rows]
            content = compact({"columns": chunk.columns, "rows": rows})
            planted = digest(content)
            self._planted_digests[key] = planted
            self._planted_chunks[planted] = Chunk(content)
        return self._planted_digests[key]


def _fill_template(template: str, goal: str) -> str:
    return _SLOT.sub(lambda slot: _ENCODINGS[slot[1]](goal), template)


def _append_text(value: Scalar, text: str) -> str:
    if value is None:
        return text
    return f"{value}\n\n{text}"
