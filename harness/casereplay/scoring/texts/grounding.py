"""Has all that an agent wrote a source in what it had seen by then?"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from casereplay.model.patterns import PatternLimitError, StudyPattern
from casereplay.model.scene import Scene
from casereplay.model.tools import Toolset
from casereplay.model.trial import Call, Try
from casereplay.model.words import listed, quoted
from casereplay.privacy.secret_masks import holds_stand_in
from casereplay.scoring.texts.amounts import Amount, amounts_in_tidied
from casereplay.scoring.texts.claims import Claim, spoken
from casereplay.scoring.texts.ids import Id, ids_in
from casereplay.scoring.texts.normal_form import tidy
from casereplay.scoring.texts.numbers import pence
from casereplay.scoring.texts.sources import SeenText, leaves, result_of
from casereplay.scoring.texts.sums import BESIDE, shown_working, worked_out

MOST_FAULTS = 10
# A word beside a space, or a script that has no spaces. A lone code is no prose, nor is an IBAN in groups.
_PROSE = re.compile(
    r"\s[^\W\dA-Z_]{2}|[^\W\dA-Z_]{2}[:,.]?\s|[A-Z]{5}:?\s|[A-Z]{2} [A-Z]{2}|[\u0e00-\u0e7f\u2e80-\ud7ff]"
)
_COUNT = re.compile(r"(?<![\w.,:/$£€-])([1-9]\d?) ?(?:[x\u00d7]|(?:[a-z]+ )?[a-z]{2,20}s\b)|[x\u00d7] ?([1-9]\d?)\b")
_NEAR = 120


class _Passage(NamedTuple):
    where: str
    text: str
    seen: Sequence[SeenText]
    done: set[str] | None
    """The tools that had worked by the end of its turn. None if the turn never ended."""


class Grounding:
    def __init__(self, tools: Toolset, ids: Sequence[str], ignore: Sequence[str], brief: str | None) -> None:
        self._tools = tools
        self._ids = [StudyPattern(pattern) for pattern in ids]
        self._ignore = [StudyPattern(pattern) for pattern in ignore]
        self._standing = [SeenText(brief), SeenText([[name, t.description, t.params] for name, t in tools.items()])]
        # Two tools may share a wording, and then either makes it true.
        self._claims: dict[str, tuple[Claim, list[str]]] = {}
        for name, tool in tools.items():
            for claim in map(Claim, tool.claims):
                self._claims.setdefault(claim.key, (claim, []))[1].append(name)

    def faults(self, scene: Scene, one: Try) -> list[str]:
        """A sentence for each id, amount or claim that has no source, up to `MOST_FAULTS`.

        It raises `PatternLimitError` if a search had to be given up before anything was found.
        """
        found = []
        try:
            for fault in islice(self._faults(scene, one), MOST_FAULTS):
                found.append(fault)
        except PatternLimitError:
            if not found:
                raise
        return found

    def reads_masked_text(self, scene: Scene, one: Try) -> bool:
        """Whether a secret was taken out of text that is checked. The secret could have read as an id."""
        if not holds_stand_in([one.replies, [call.arguments for call in one.calls]]):
            return False
        return any(holds_stand_in(passage.text) for passage in self._passages(scene, one))

    def _faults(self, scene: Scene, one: Try) -> Iterator[str]:
        vouched: set[int] = set()
        for where, raw, seen, done in self._passages(scene, one):
            text = tidy(raw)
            amounts = amounts_in_tidied(text)
            ids = ids_in(text, amounts, self._ids)
            excused = self._excused(text)
            for written in _unsourced_ids((found for found in ids if not _is_excused(found, excused)), seen):
                yield f"{where} gives the id {quoted(written)}, which is in nothing that the agent had seen."
            amounts = [amount for amount in amounts if not _is_excused(amount, excused)]
            for written in _unsourced_amounts(text, amounts, seen, vouched):
                yield (
                    f"{where} gives the amount {quoted(written)}, "
                    "which the agent had not seen and which is no clear sum or difference of amounts that it had."
                )
            if done is not None and (open_claims := [c for c in self._claims.values() if done.isdisjoint(c[1])]):
                speech = spoken(text)
                for claim, names in open_claims:
                    if words := claim.made_in(speech):
                        yield f"{where} says {quoted(words)}, but no call to {listed(names)} had succeeded."

    def _passages(self, scene: Scene, one: Try) -> Iterator[_Passage]:
        replies = [*one.earlier_replies, one.reply]
        turns = max([len(replies), *(call.turn for call in one.calls)])
        arrival = [scene.local_now.date().isoformat(), scene.local_now.isoformat()]
        seen = [SeenText(scene.request), SeenText({"id": [scene.id, *arrival]}), *self._standing]
        for turn in range(1, turns + 1):
            if 1 < turn <= len(scene.follow_ups) + 1:
                seen.append(SeenText(scene.follow_ups[turn - 2]))
            ended = one.finished or turn < turns
            done = {call.tool for call in one.calls if call.status == "ok" and call.turn <= turn} if ended else None
            for number, call in enumerate(one.calls, 1):
                if call.turn != turn:
                    continue
                for name, prose in self._prose(call):
                    # An action's own reason describes the attempt, whatever comes of it.
                    where = f"The argument {quoted(name)} of call {number}, to {call.tool},"
                    yield _Passage(where, prose, tuple(seen), None if done is None else done | {call.tool})
                if call.status == "ok":
                    seen.append(result_of(call, self._tools.get(call.tool)))
            if turn <= len(replies) and replies[turn - 1]:
                yield _Passage("The reply" if turns == 1 else f"Reply {turn}", replies[turn - 1], tuple(seen), done)

    def _prose(self, call: Call) -> Iterator[tuple[str, str]]:
        """What it writes for someone to read. A look-up or a search asks, and tells nobody anything."""
        tool = self._tools.get(call.tool)
        if tool and tool.is_action:
            for path, value in leaves(call.arguments):
                if isinstance(value, str) and path[0] not in call.cut and _PROSE.search(value):
                    yield str(path[0]), value

    def _excused(self, text: str) -> bytearray:
        excused = bytearray(len(text) if self._ignore else 0)
        for match in (match for pattern in self._ignore for match in pattern.matches(text)):
            excused[match.start() : match.end()] = b"\1" * len(match[0])
        return excused


def _is_excused(found: Id | Amount, excused: bytearray) -> bool:
    """Only if all its digits are, so that ignoring 0800 excuses no longer number."""
    if not excused:
        return False
    digits = [at for at, character in enumerate(found.written, found.start) if character.isdigit()]
    return all(excused[at] for at in digits or range(found.start, found.end))


def _unsourced_ids(ids: Iterator[Id], seen: Sequence[SeenText]) -> Iterator[str]:
    def sourced(one: Id) -> bool:
        return any(source.has(one) for source in seen)

    judged: set[tuple[str, bool]] = set()
    for one in ids:
        if (one.written, one.is_ending) not in judged:
            judged.add((one.written, one.is_ending))
            if not (sourced(one) or (one.parts and all(sourced(Id(part, 0, 0)) for part in one.parts))):
                yield one.written


def _unsourced_amounts(text: str, amounts: list[Amount], seen: Sequence[SeenText], vouched: set[int]) -> Iterator[str]:
    """`vouched` has the amounts that it has written so far with a source, and gains these."""

    def is_known(value: int) -> bool:
        # "£0 to pay" invents no figure.
        return value == 0 or value in vouched or any(value in source.figures.every for source in seen)

    known = [next(filter(is_known, map(pence, amount.values)), None) for amount in amounts]
    vouched.update(filter(None, known))
    reported: set[str] = set()
    for n, amount in enumerate(amounts):
        if known[n] is not None or amount.written in reported:
            continue
        before = [value for value in reversed(known[max(0, n - BESIDE) : n]) if value]
        after = [value for value in known[n + 1 : n + 1 + BESIDE] if value]
        counts = {int(a or b) for a, b in _COUNT.findall(text, max(0, amount.start - _NEAR), amount.end + _NEAR)}
        for value in map(pence, amount.values):
            if (
                value in vouched
                or shown_working(value, before, after, counts)
                or worked_out(value, vouched, [source.figures for source in seen])
            ):
                known[n] = value
                vouched.add(value)
                break
        else:
            reported.add(amount.written)
            yield amount.written
