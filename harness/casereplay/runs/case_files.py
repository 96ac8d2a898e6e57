"""Brings a run's trials together with today's scenes and answer keys."""

from collections.abc import Iterator, Mapping, Sequence

from casereplay.answers.keys import AnswerKey
from casereplay.answers.rulings import STANDING, Rulings
from casereplay.case_sets.carry_over import stored_rulings
from casereplay.case_sets.queries import scenes_with_keys
from casereplay.model.base import Digest
from casereplay.model.checks import Plant
from casereplay.model.errors import InputError, nearest
from casereplay.model.run import BY_RULING, CaseSet, Run
from casereplay.model.scene import Scene
from casereplay.model.trial import Trial
from casereplay.model.words import quoted
from casereplay.scoring.evidence import CaseFile, ScoreContext
from casereplay.scoring.weights import Weights
from casereplay.store import casesets, incidents, runs
from casereplay.store.casesets import Member
from casereplay.store.database import Store

_PAGE = 200


def find_run(store: Store, name: str | None) -> Run:
    """The latest run; or the one with this id; or the latest of the agent with this name."""
    known = runs.runs(store)
    if not known:
        raise InputError("This study has no run yet.", "Start one with `casereplay run AGENT`.")
    found = [run for run in known if run.id == name] or [run for run in known if name in (None, run.agent)]
    if not found:
        names = [name for run in reversed(known) for name in (run.id, run.agent)]
        raise InputError(
            f"There is no run {quoted(name)}.", f"{nearest(str(name), names)} `casereplay log` lists them."
        )
    return found[-1]


def planned_cases(store: Store, run: Run) -> list[str]:
    return run.cases(casesets.members(store, run.caseset))


class CaseFiles:
    """The cases that count for a run: those of today's version, and those that it replayed and that have left."""

    def __init__(
        self,
        store: Store,
        run: Run,
        caseset: CaseSet,
        tools: Digest,
        plants: Mapping[str, Sequence[Plant]] | None = None,
    ) -> None:
        self._store, self._run, self._tools, self._plants = store, run, tools, plants or {}
        self.caseset, version = caseset, caseset.version
        self.planned = set(planned_cases(store, run))
        copies = sum(case in self.planned for cases in run.planted.values() for case in cases)
        self.planned_trials = (len(self.planned) + copies) * run.repeats
        today, held = casesets.members(store, version), set(caseset.census.held_back)
        self._members = {
            case: member
            for case, member in today.items()
            if case in self.planned or (run.only is None and (case in held) == run.final)
        }
        self._held_tags = run.terms.policy.held_tags()
        self.pending = Rulings(())
        """Rulings that are not stored, to see what they would do."""
        self._left: dict[str, Rulings] = {}
        """For each case that has left, the rulings made since the last version that had it."""
        for earlier in range(version - 1, run.caseset - 1, -1):
            if gone := self.planned - self._members.keys():
                then, since = casesets.members(store, earlier), stored_rulings(store, earlier)
                for case in gone & then.keys():
                    self._members[case], self._left[case] = then[case], since
        self.ids = sorted(self._members)
        self._replayed = today if version == run.caseset else casesets.members(store, run.caseset)
        self._since = stored_rulings(store, run.caseset)

    def counts(self, case: str) -> bool:
        return case in self._members

    def footing(self) -> ScoreContext:
        run, census = self._run, self.caseset.census
        everyone = casesets.members(self._store, run.caseset, with_forgotten=True)
        rulings = Rulings([*stored_rulings(self._store).all, *self.pending.all])
        # A later build may no longer draw a case that failed, so the weights are those of the run's own time.
        sampling = run.sampling or (casesets.caseset(self._store, run.caseset) or self.caseset).census.sampling()
        return ScoreContext(
            forgotten=tuple(case for case in run.cases(everyone) if case not in self.planned),
            spot_checks=rulings.spot_checks(self._members),
            ruled_out=census.exclusions.get(BY_RULING, 0) - sum(map(rulings.excludes, self._left)),
            incidents=incidents.guards(self._store, run.id),
            weights=Weights(sampling, run.cases(everyone)),
        )

    def __call__(self, cases: Sequence[str]) -> Iterator[CaseFile]:
        for page in casesets.pages(cases, _PAGE):
            members = [self._members[case] for case in page]
            pairs, stored = scenes_with_keys(self._store, members), runs.trials_in_turn(self._store, self._run.id, page)
            for member, (scene, sealed), trials in zip(members, pairs, stored, strict=True):
                key = sealed
                if (left := self._left.get(member.case)) is not None:
                    key = left.apply(member.case, key)
                key = self.pending.apply(member.case, key)
                if lost := self.lost_tags(member.case, self._replayed, self._held_tags):
                    key = key.model_copy(update={"tags": tuple(sorted({*key.tags, *lost}))})  # it still counts for them
                # For a case that has left the set, today's build cannot say what the exports hold.
                exported = self.caseset.census.unruled.get(
                    member.case, (sealed.original,) if sealed.ruling else sealed.accepted
                )
                own = [trial for trial in trials if trial.planted is None]
                yield CaseFile(
                    scene=scene,
                    key=key,
                    trials=own,
                    stale=self._stale(member, own),
                    replayed_scene=self._replayed_scene(member),
                    left=left is not None,
                    revised=self.is_revised(member.case, self._replayed, self._since, key),
                    unruled=key.unruled(exported) if key.ruling else None,
                    plants=self._plants.get(member.case, ()),
                    planted=[trial for trial in trials if trial.planted is not None],
                )

    def is_revised(self, case: str, then: Mapping[str, Member], since: Rulings, key: AnswerKey | None = None) -> bool:
        """Whether the exports have changed the case's agreed outcome since an earlier version."""
        if (keys := self._changed_keys(case, then)) is None:
            return False
        old, new = keys
        by_override = any(one.ruling and one.ruling.startswith(STANDING) for one in (old, new))
        return not by_override and not since.apply(case, old).agrees_with(key or new)

    def lost_tags(self, case: str, then: Mapping[str, Member], watched: set[str]) -> set[str]:
        keys = self._changed_keys(case, then) if watched else None
        return watched.intersection(keys[0].tags).difference(keys[1].tags) if keys else set()

    def _changed_keys(self, case: str, then: Mapping[str, Member]) -> list[AnswerKey] | None:
        answers = [then.get(case, now := self._members[case]).answer, now.answer]
        if answers[0] == answers[1]:
            return None
        return [AnswerKey.model_validate_json(casesets.blobs(self._store, [name])[name]) for name in answers]

    def _replayed_scene(self, member: Member) -> Scene | None:
        replayed = self._replayed.get(member.case, member)
        if replayed.scene == member.scene:
            return None
        return Scene.model_validate_json(casesets.blobs(self._store, [replayed.scene])[replayed.scene])

    def _stale(self, member: Member, trials: Sequence[Trial]) -> str | None:
        if member.case not in self.planned:
            return "The case is new since the run. Run the agent again."
        if any(trial.tools_digest != self._tools for trial in trials):
            return "The tools have changed since the run. Run the agent again."
        if any(trial.scene_digest != member.scene for trial in trials):
            return "The scene has changed since the run. Run the agent again."
        return None
