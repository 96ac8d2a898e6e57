"""`refresh`: a new version from newer exports, and what differs from the last."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from casereplay.answers.keys import AnswerKey
from casereplay.case_sets.build import Build, built, commit, prepare
from casereplay.case_sets.carry_over import logged, remembered, stored_rulings
from casereplay.case_sets.differences import has_other_reader
from casereplay.case_sets.queries import find_caseset
from casereplay.case_sets.workspace import PathLike, Study
from casereplay.model.base import Digest, Frozen, digest_of
from casereplay.model.errors import nearest, several
from casereplay.model.run import CaseSet, Census, Progress, silent
from casereplay.model.scene import Columns
from casereplay.model.words import count, listed, pairs, quoted
from casereplay.store import casesets, log
from casereplay.store.casesets import Member, UnsealedCaseSet
from casereplay.store.database import Store, expand


class Drift(Frozen):
    before: float
    after: float


class Refresh(Build):
    since: int
    """The version that it is compared with."""
    dry_run: bool
    new_cases: tuple[str, ...]
    aged_out: tuple[str, ...]
    outcomes_changed: dict[str, tuple[str, str]]
    """What the exports said, and what they say."""
    scenes_changed: tuple[str, ...]
    settings_changed: bool
    """The study itself now shows something else, which would explain changed scenes."""
    reader_changed: bool
    """Another release built the earlier version, which would explain them too."""
    drift: dict[str, Drift]
    """Each outcome's and tag's share of the cases."""
    added: tuple[str, ...]
    kept: tuple[str, ...]
    """They are no longer in the exports, and stay as they were."""


def refresh(
    study: Study,
    *,
    add: PathLike | Collection[str] = (),
    since: int | None = None,
    dry_run: bool = False,
    progress: Progress = silent,
) -> Refresh:
    """Seals a version from today's exports. `add` pins cases: a file of ids, or the ids.

    It is compared with the version `since`, by default the latest.
    """
    file = study.load()
    reading_warnings: list[str] = []
    if isinstance(add, str | os.PathLike):
        from casereplay.case_sets.case_id_lists import read_case_ids  # It is slow to load.

        add = read_case_ids(Path(add), file.settings.cases.id, reading_warnings.append)
    wanted = sorted(set(add))
    with study.open_store() as store:
        latest, last, entries = find_caseset(store), find_caseset(store, since), log.entries(store)
        casesets.refuse_forgotten(store, wanted, "Take it out of the cases to add.")
        memory = remembered(store, file, stored_rulings(store), wanted, keeps_all=True)
        prepared = prepare(file, store, progress, memory=memory)
        content, census, then = prepared.content, prepared.census, casesets.members(store, last.version)
        sealed = casesets.members(store, latest.version)
        now = {m.case: m for m in sorted(content.members)} if isinstance(content, UnsealedCaseSet) else sealed
        if lacking := [
            f"There is no closed case {quoted(c)} to add. {nearest(c, now)}" for c in wanted if c not in now
        ]:
            raise several(lacking, "It may be open, excluded, or not exported yet. Nothing was sealed.")
        before = _keys(store, then, {})
        after = _keys(store, now, content.blobs if isinstance(content, UnsealedCaseSet) else {})
        added, kept = (
            sorted(set(wanted) - logged(entries, "added")),
            sorted(set(census.carried) - logged(entries, "kept")),
        )
        if dry_run:
            is_new = now != sealed
            version, name = latest.version + is_new, digest_of(sorted(now.values())) if is_new else latest.digest
            caseset = CaseSet(version=version, digest=name, cases=len(now), census=census)
        else:
            if added or kept:  # first, so that no later build can drop what this version holds
                with store.writing():
                    summary = f"Added {count(len(added), 'case')}, and kept {len(kept):,} that the exports have lost"
                    log.record(store, "pin", summary, {"added": added, "kept": kept})
            caseset, is_new = commit(prepared, store)
    both, build = [case for case in now if case in then], built(prepared, caseset, is_new)
    said = {case: (_exported(case, before, last.census), _exported(case, after, census)) for case in both}
    lost = sorted(
        (logged(entries, "added", "failed") | {r.case for r in memory.rulings.all}) & then.keys() - now.keys()
    )
    lost = [case for case in lost if not memory.rulings.excludes(case)]
    warning = (
        f"These were to stay, but are now excluded or open, or cannot be kept as the study has changed: {listed(lost)}."
    )
    return Refresh(
        **dict(build) | {"warnings": (*reading_warnings, *build.warnings, *[warning] * bool(lost))},
        since=last.version,
        dry_run=dry_run,
        new_cases=tuple(case for case in now if case not in then),
        aged_out=tuple(case for case in then if case not in now),
        outcomes_changed={case: pair for case, pair in said.items() if pair[0] != pair[1]},
        scenes_changed=tuple(case for case in both if then[case].scene != now[case].scene),
        settings_changed=last.census.shape not in ("", census.shape) or _columns(last.census) != _columns(census),
        reader_changed=has_other_reader(last.census, census),
        drift=dict(_drift(before.values(), after.values())),
        added=tuple(added),
        kept=census.carried,
    )


def _columns(census: Census) -> dict[str, Columns]:
    return {"request": census.layout.request, **census.layout.tables}


def _keys(store: Store, members: Mapping[str, Member], unsealed: Mapping[Digest, bytes]) -> dict[str, AnswerKey]:
    names = {member.answer for member in members.values()}
    texts = casesets.blobs(store, names - unsealed.keys()) | {
        n: expand(unsealed[n]).decode() for n in names & unsealed.keys()
    }
    keys = {name: AnswerKey.model_validate_json(text) for name, text in texts.items()}
    return {case: keys[member.answer] for case, member in members.items()}


def _exported(case: str, keys: Mapping[str, AnswerKey], census: Census) -> str:
    key = keys[case]
    key = key.unruled(census.unruled.get(case, (key.original,))) if key.ruling else key
    values = {name: value for name, value in key.agreed_arguments().items() if not key.arguments[name].in_request}
    return " or ".join(key.accepted) + (f" ({pairs(values)})" if values else "")


def _drift(before: Collection[AnswerKey], after: Collection[AnswerKey]) -> Iterator[tuple[str, Drift]]:
    def shares(keys: Collection[AnswerKey]) -> dict[str, float]:
        found = Counter(key.expected for key in keys).most_common()
        found += sorted(Counter(f"tag {tag}" for key in keys for tag in key.tags).items())
        return {name: round(n / len(keys), 6) for name, n in found}

    then, now = shares(before), shares(after)
    return ((name, Drift(before=then.get(name, 0), after=now.get(name, 0))) for name in now | then)
