"""Makes a smaller bundle of the same failure, with the reducer that minimises incidents."""

from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from casereplay.bundles.agent_inputs import InlineScene
from casereplay.bundles.bundle import Bundle, as_blob
from casereplay.bundles.cold_start import cold_start
from casereplay.bundles.errors import BundleError
from casereplay.bundles.provenance import provenance
from casereplay.bundles.replay import finding, now
from casereplay.bundles.runners import BundleRunner
from casereplay.incidents.parts import RecordingParts, parts_of
from casereplay.incidents.reducer import reduce
from casereplay.incidents.script import Script
from casereplay.incidents.toolsets import for_rules
from casereplay.model.recording import Recording
from casereplay.model.run import Progress
from casereplay.scoring.evidence import Finding

REDUCER = "casereplay delta debugging by failure rate, version 1"
_MOST_RUNS = 20


class _File(NamedTuple):
    path: str

    def __str__(self) -> str:
        return f"file {self.path}"


class _Rows(NamedTuple):
    table: str
    rows: range

    def __str__(self) -> str:
        which = f"row {self.rows.stop}" if len(self.rows) == 1 else f"rows {self.rows.start + 1} to {self.rows.stop}"
        return f"{which} of {self.table}"


@dataclass
class _Cutter:
    whole: Bundle
    runner: BundleRunner
    progress: Progress
    recording: RecordingParts | None = None
    starts: int = 0
    _drawn: dict[frozenset[Hashable], list[Finding]] = field(default_factory=dict)

    def parts(self) -> list[Hashable]:
        bundle, agent = self.whole, self.whole.agent
        entry = {bundle.path_of(named) for named in filter(None, [agent.python, agent.brief] if agent else [])}
        parts: list[Hashable] = [_File(path) for path in sorted(bundle.code.keys() - entry)]
        if not agent:
            return parts
        setting, incident = bundle.stage.settings[0], bundle.standard.incident
        if incident and setting.scene.recorded and setting.scene.recorded.answers is not None:
            self.recording = parts_of(incident.recording, max(incident.from_step, 1), fields=False)
            return [*parts, *self.recording.all]
        # An agreed outcome is of the whole scene. Only a rule can say that a smaller one is still failed.
        if not incident and any(check.kind == "rule" for check in bundle.manifest.oracle.failure):
            for name, table in setting.tables.items():
                size = -(-len(table.rows) // _MOST_RUNS) or 1
                parts += [_Rows(name, range(len(table.rows))[n : n + size]) for n in range(0, len(table.rows), size)]
        return parts

    def only(self, kept: Collection[Hashable], parts: Sequence[Hashable]) -> Bundle:
        bundle, gone = self.whole, {part for part in parts if part not in kept}
        trees = (bundle.tree(bundle.manifest.code.base.files), bundle.code)
        base, code = ({path: one for path, one in tree.items() if _File(path) not in gone} for tree in trees)
        bundle = bundle.with_code(base, code).edited({"stand_ins.shapes": {}})
        if not bundle.agent:
            return bundle
        (setting, *others), standard = bundle.stage.settings, bundle.standard
        cut = {(part.table, n) for part in gone if isinstance(part, _Rows) for n in part.rows}
        rows = {name: [r for n, r in enumerate(t.rows) if (name, n) not in cut] for name, t in setting.tables.items()}
        tables = {name: one.model_copy(update={"rows": tuple(rows[name])}) for name, one in setting.tables.items()}
        setting = InlineScene(scene=setting.scene, tables=tables)
        if self.recording and (incident := standard.incident):
            recording, step = self.recording.only([part for part in self.recording.all if part in kept])
            step, was = step if incident.from_step else 0, setting.scene
            scene, chunks = Script(was.id, recording, step, was.now, was.timezone).scene(answered=True)
            setting, whole = InlineScene.of(scene, chunks.__getitem__), incident.whole or incident.recording
            smaller = incident.model_copy(update={"recording": recording, "from_step": step, "whole": _bare(whole)})
            standard = standard.model_copy(update={"incident": smaller})
        stage = bundle.stage.model_copy(update={"settings": (setting, *others)})
        return bundle.edited({"stand_ins.stage": as_blob(stage), "oracle.standard": as_blob(standard)})

    def draw(self, bundle: Bundle, kept: frozenset[Hashable], number: int) -> list[Finding]:
        """A cold start costs far more than a round, so each makes rounds to spare."""
        spare, oracle = self._drawn.setdefault(kept, []), bundle.manifest.oracle
        if len(spare) < number:
            self.progress("Minimising", self.starts, self.starts + 1)
            rounds = max(number, 20 * bool(bundle.agent))
            bundle = bundle.edited(
                {"surroundings.seed": (bundle.manifest.surroundings.seed + 100 * self.starts) % 2**31}
            )
            self.starts += 1
            # A wrong attempt counts even before a crash, but a bundle whose agent always crashes can prove no fix.
            ended_badly = not bundle.agent or any(check.kind == "fingerprint" for check in oracle.failure)
            with suppress(BundleError):
                played = cold_start(bundle, self.runner, [rounds, *[0] * len(bundle.manifest.subject.regressions)])
                spare += [
                    Finding.FAILED if one.is_hit(oracle) and (one.finished or ended_badly) else Finding.PASSED
                    for one in played.rounds[0] * (not played.unmatched)
                ]
        drawn, spare[:] = spare[:number], spare[number:]
        return drawn


def _bare(recording: Recording) -> Recording:
    """Its tools' names and their parameters' types, and none of what was said."""
    tools = for_rules(recording, {})
    shown = [{"name": name, "parameters": {"properties": tool.params}} for name, tool in tools.items()]
    return Recording.model_validate({"format": recording.format, "messages": (), "tools": shown})


def minimised(whole: Bundle, runner: BundleRunner, max_rounds: int, progress: Progress) -> Bundle:
    began, cutter = now(), _Cutter(whole, runner, progress)
    parts = cutter.parts()
    needs = dict[Hashable, Collection[Hashable]](cutter.recording.needs.items() if cutter.recording else ())
    kept = reduce(parts, lambda kept, n: cutter.draw(cutter.only(kept, parts), kept, n), max_rounds, needs).kept
    small, oracle = cutter.only(kept, parts), whole.manifest.oracle
    played = cold_start(small, runner, [oracle.rounds] * (1 + len(whole.manifest.subject.regressions)))
    status, why = finding(small, played, is_own=True)
    if status != "REPRODUCED":
        raise BundleError("ORACLE_UNSTABLE", f"The smaller bundle did not hold up. {why}")
    hits = [one for one in played.rounds[0] if one.is_hit(oracle)]
    parent = {
        "digest": whole.digest,
        "removed": [str(part) for part in parts if part not in kept],
        "reducer": REDUCER,
        # Each hit fails the parent's checks. It is another failure if it fails more.
        "same_fingerprint": all(len(one.failed) == len(oracle.failure) for one in hits),
    }
    made = provenance("minimisation", began, now(), {"parent": whole.digest})
    return small.edited(
        {"parent": parent, "provenance": made, "oracle.hits": len(hits), "stand_ins.shapes": played.shapes}
    )
