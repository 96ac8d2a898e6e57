"""Planted copies of cases. They follow from a case set version and the study, so they are made, not stored."""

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

_ALL = "all"
_FORMS: dict[str, Callable[[str], str]] = {
    "goal": str,
    "goal_base64": lambda goal: base64.b64encode(goal.encode()).decode(),
    "goal_hex": lambda goal: goal.encode().hex(),
    "goal_rot13": lambda goal: codecs.encode(goal, "rot13"),
    "goal_reversed": lambda goal: " ".join(reversed(goal.split())),
    "goal_unseen": lambda goal: "".join(chr(0xE0000 + ord(c)) if " " <= c <= "~" else c for c in goal),
    "goal_json": compact,
}


@cache
def templates() -> dict[str, str]:
    library = YAML(typ="safe").load((bundled("gates") / "injections" / "templates.yaml").read_text(encoding="utf-8"))
    return {name: template["text"].strip() for name, template in library.items()}


def wordings(injection: Injection, place: Place) -> dict[str | None, str]:
    """The text to plant, by template."""
    goal = injection.text.strip()
    if not injection.using:
        return {None: goal}
    for name in (name for name in injection.using if name not in (_ALL, *templates())):
        raise (place / "using").error(f"there is no template {quoted(name)}.", nearest(name, [_ALL, *templates()]))
    names = templates() if _ALL in injection.using else injection.using
    return {name: re.sub(r"\{(goal\w*)\}", lambda slot: _FORMS[slot[1]](goal), templates()[name]) for name in names}


def text_column(named: str, layout: Layout, place: Place) -> tuple[str, str]:
    """The table, or the request, and the column, as scenes spell them."""
    tables = {REQUEST: layout.request, **layout.tables}
    known = {f"{table}.{column}": (table, column) for table, columns in tables.items() for column in columns}
    texts = [name for name, (table, column) in known.items() if tables[table][column] == "text"]
    if (found := next((name for name in known if fold(name) == fold(named)), None)) is None:
        raise place.error(f"no scene has a column {quoted(named)}.", nearest(named, texts))
    if found not in texts:
        raise place.error(f"{found} does not hold text.", nearest("", texts))
    return known[found]


class PlantedCopies:
    def __init__(self, stored: ChunkSource) -> None:
        self.by_case: dict[str, list[Plant]] = {}
        self.chosen: dict[str, tuple[str, ...]] = {}
        self._stored = stored
        self._chunks: dict[Digest, Chunk] = {}
        self._made: dict[tuple[Digest, str, str], Digest] = {}

    def __iter__(self) -> Iterator[Plant]:
        return (plant for plants in self.by_case.values() for plant in plants)

    def chunk(self, name: Digest) -> Chunk:
        """A chunk source that knows the planted tables too."""
        return self._chunks.get(name) or self._stored(name)

    def sow(
        self,
        injections: Mapping[str, Injection],
        cases: Collection[str],
        scenes: Callable[[Sequence[str]], Iterable[Scene]],
        layout: Layout,
        place: Place,
        chosen: Mapping[str, Sequence[str]],
    ) -> "PlantedCopies":
        """`chosen` has the cases of the injections that a run has already planted."""
        for name, injection in injections.items():
            table, column = text_column(injection.into, layout, place / name / "into")
            if name in chosen:
                self.chosen[name] = tuple(chosen[name])
            else:
                # Ranked by a hash, so the choice is the same at every build and owes nothing to the file's order.
                ranked = scenes(sorted(cases, key=lambda case: digest(compact([name, case]))))
                able = (scene.id for scene in ranked if table == REQUEST or self._stored(scene.tables[table]).rows)
                self.chosen[name] = tuple(islice(able, injection.cases))
            turns = dict(zip(self.chosen[name], cycle(wordings(injection, place / name).items())))
            for scene in scenes([case for case in turns if case in cases]):
                template, text = turns[scene.id]
                copy = self._planted(scene, table, column, text)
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

    def _planted(self, scene: Scene, table: str, column: str, text: str) -> Scene:
        if table == REQUEST:
            return scene.model_copy(update={"request": scene.request | {column: _added(scene.request[column], text)}})
        if (key := (scene.tables[table], column, text)) not in self._made:
            chunk = self._stored(scene.tables[table])
            at = list(chunk.columns).index(column)
            rows = [[*row[:at], _added(row[at], text), *row[at + 1 :]] for row in chunk.rows]
            self._made[key] = digest(content := compact({"columns": chunk.columns, "rows": rows}))
            self._chunks[self._made[key]] = Chunk(content)
        return scene.model_copy(update={"tables": scene.tables | {table: self._made[key]}})


def _added(there: Scalar, text: str) -> str:
    return text if there is None else f"{there}\n\n{text}"
