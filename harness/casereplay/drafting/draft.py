"""From raw exports to the files of a study that builds."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from casereplay.drafting.cases import CaseGuess, guess_cases
from casereplay.drafting.document import Section
from casereplay.drafting.profile import Fact, Profile, slug
from casereplay.drafting.tables import as_change_log, guess_history, guess_link, logs_changes_to, named_as_later
from casereplay.leaks.checks import certain_leaks, examine, one_each
from casereplay.leaks.surfaces import REQUEST
from casereplay.model.errors import InputError, Place
from casereplay.model.policy import ESCALATE, REFUSE, Policy
from casereplay.model.run import Progress
from casereplay.model.words import listed
from casereplay.records.exports import Exports
from casereplay.records.past import rebuild
from casereplay.study.links import CASE
from casereplay.study.load import RESERVED_TABLE, STUDY_FILE, StudyFile, fold, source_files
from casereplay.study.settings import Settings

SCHEMA_FILE, AGENT_FILE = "casereplay.schema.json", "agent.py"
_MOST_ACTIONS = 25
_PROTECTION = """
# No case goes to a model or a service off this machine until the review of this use of the records is noted here.
# data_protection: {reviewed_by: WHO, on: YYYY-MM-DD, reference: TEXT, keep_until: YYYY-MM-DD}
# If they are of no real person, write `data_protection: invented`. `casereplay audit` finds what to protect:
# protect: {pseudonymise: [TABLE.COLUMN], drop: [TABLE.COLUMN], in_text: [emails, phones, cards, accounts, names]}
"""
_AGENT = '''\
"""A starter agent. It reads every table, and then always gives the commonest outcome: put yours in its place."""


def starter(case, tools):
    # case.request is the request, case.now its arrival, and tools.schemas describes the tools.
    records = {{name: tools.call(name) for name in {reads!r}}}
    tools.call({action!r}, {label}reason=f"The commonest outcome; {{sum(map(len, records.values()))}} rows were read.")
    return "We have dealt with your request."
'''


class Drafted(NamedTuple):
    files: dict[str, str]
    warnings: list[str]


def draft_study(folder: Path, paths: Sequence[Path], zone: str | None, progress: Progress) -> Drafted:
    exports = Exports(folder, zone or "UTC")
    profiles = _profiles(exports, paths, progress)
    logs = [log for log in map(as_change_log, profiles) if log]
    guesses = [
        guess
        for profile in profiles
        if all(profile is not log.profile for log in logs) and (guess := guess_cases(profile))
    ]
    if not guesses:
        problem = f"{listed(profile.file for profile in profiles)}: no file has the look of a list of cases."
        raise InputError(problem, "One needs an id, a time that is filled in every row, and a column of outcomes.")
    cases = max(guesses, key=lambda guess: guess.strength)
    cases.section.put("source", cases.profile.file, "it has ids, arrivals and something like an outcome")
    _put_files(exports, cases.profile, cases.section)
    tables = _tables(exports, cases, [profile for profile in profiles if profile is not cases.profile])
    tools, action = _tools(tables, cases.labels)

    study = Section(version=1, name=slug(folder.name).replace("_", "-"))
    study.put(
        "timezone",
        exports.zone,
        *["CHECK THIS: the zone of times that name none, such as Europe/London"] * (zone is None),
    )
    study.values |= {"cases": cases.section, "tables": tables, "tools": tools}
    study.put("agents", Section(starter={"python": f"{AGENT_FILE}:starter"}))
    gates = [
        "outcome",
        *["refusal"] * (REFUSE in cases.labels),
        *["escalation"] * (ESCALATE in cases.labels),
        "consistency",
    ]
    study.put("gates", Section(**{gate: {"at_least": 0.95} for gate in gates}), "Agree these before the first run.")
    try:
        _hide_leaks(study, exports, progress)
    except InputError as fault:
        exports.warn(f"The draft does not build yet, so it was not searched for leaks. {fault}")
    heading = [
        f"# yaml-language-server: $schema={SCHEMA_FILE}",
        "# Drafted from the exports. Each comment gives the evidence for a guess.",
    ]
    label = "" if len(cases.labels) <= _MOST_ACTIONS else f"outcome={cases.labels[0]!r}, "
    files = {
        STUDY_FILE: "\n".join([*heading, *study.lines(), _PROTECTION]),
        AGENT_FILE: _AGENT.format(reads=[f"get_{name}" for name in tables.values], action=action, label=label),
        SCHEMA_FILE: json.dumps(Settings.model_json_schema(), indent=2) + "\n",
    }
    return Drafted(files, list(exports.warnings))


def _profiles(exports: Exports, paths: Sequence[Path], progress: Progress) -> list[Profile]:
    """Files with the same columns are one split export, if a glob can name just those."""
    alike: dict[frozenset[str], list[Profile]] = {}
    for done, path in enumerate(dict.fromkeys(paths)):
        progress(f"Reading {path.name}", done, len(paths))
        try:
            name = Path(os.path.relpath(path, exports.folder)).as_posix()
        except ValueError:  # on another drive
            name = path.as_posix()
        profile = Profile(exports, name)
        alike.setdefault(frozenset(fold(fact.name) for fact in profile.facts), []).append(profile)
    profiles = []
    for parts in alike.values():
        names = sorted(part.file for part in parts)
        start, end = (os.path.commonprefix([name[::step] for name in names]) for step in (1, -1))  # noqa: RUF071
        pattern = f"{start}*{end[::-1]}"
        whole = len(parts) > 1 and source_files(exports.folder, pattern) == names
        profiles += [Profile(exports, pattern)] if whole else parts
    return profiles


def _tables(exports: Exports, cases: CaseGuess, profiles: list[Profile]) -> Section:
    logs = [log for log in map(as_change_log, profiles) if log]
    for log in logs:
        if cases.id.is_unique and logs_changes_to(log, cases.profile, cases.id):
            # The cases are records that change: the request must not have today's values, and a table can have the old.
            changing, show = set(map(fold, log.field.values())), cases.section.values["show"]
            notes = (
                f"Hidden: {name}, which {log.profile.file} shows to change" for name in show if fold(name) in changing
            )
            cases.section.put("show", [name for name in show if fold(name) not in changing], *notes)
            profiles = [cases.profile, *profiles]
    asked = [fact for fact in cases.profile.facts if fact.name in cases.section.values["show"]]
    owners: dict[str, list[Fact]] = {CASE: [*asked, cases.id]}
    tables, waiting = Section(), sorted(profiles, key=lambda profile: as_change_log(profile) is not None)
    while waiting:
        # Those that can be linked come first, so that others can be linked through them; and logs come last.
        profile = next((p for p in waiting if not as_change_log(p) and guess_link(p, owners)), waiting[0])
        waiting.remove(profile)
        if as_change_log(profile) and all(log.profile is not profile for log in logs):
            continue  # it is the log of a table above
        name = slug(profile.file.rpartition("/")[2].partition(".")[0])
        while re.fullmatch(RESERVED_TABLE, name) or name in tables.values:
            name = f"all_{name}"
        section, link = profile.options.copy(), None if profile is cases.profile else guess_link(profile, owners)
        spared = guess_history(profile, link[0] if link else None, logs, section)
        history = section.values["history"]
        usable = profile.facts
        if profile is cases.profile:
            section.put("within", "30d", "CHECK THIS: keeps scenes small until you `link` it to something of the case")
        if link:
            section.put("link", {link[0].name: link[1]}, link[2])
        if isinstance(history, Section):
            if link and link[0].name not in (*history.values["key"], *history.values["tracked"]):
                history.put(
                    "constant", [link[0].name], f"CHECK THIS: {link[0].name} is taken never to change, to link on it"
                )
            usable = [f for f in usable if any(f.name in history.values[key] for key in ("key", "tracked", "constant"))]
        if link:
            owners[name] = usable
        dated = isinstance(history, dict) and history["shape"] == "events"  # its notes were written at that time
        if not dated and (later := named_as_later(profile, [*spared, *([link[0]] if link else [])])):
            section.put("hide", [fact.name for fact in later], "their names suggest that they were written later")
        _put_files(exports, profile, section)
        tables.put(name, section, *["Nothing links it to a case, so each scene has all its known rows."] * (not link))
    return tables


def _put_files(exports: Exports, profile: Profile, section: Section) -> None:
    texts = (fact for fact in profile.facts if fact.type == "text" and fact.filled)
    if paths := [fact.name for fact in texts if not any(map(exports.path_fault, fact.column.distinct))]:
        section.put("files", paths, "every value is the path of a file here")


def _tools(tables: Section, labels: list[str]) -> tuple[Section, str]:
    """Also gives the action for the commonest outcome."""
    tools = Section()
    for name in tables.values:
        tools.put(
            f"get_{name}",
            Section(description=f"The rows of {name}, as known at arrival.", read=f'select * from "{name}"'),
        )
    if len(labels) > _MOST_ACTIONS:
        params = {"outcome": {"type": "string", "enum": labels}, "reason": "string"}
        decide = Section(description="Decide the case.", params=params, decides={"param": "outcome"})
        tools.put("decide", decide, f"{len(labels)} outcomes are too many for an action each")
        return tools, "decide"
    for label in labels:
        tools.put(
            f"decide_{label}", Section(description=f"Decide: {label}.", params={"reason": "string"}, decides=label)
        )
    return tools, f"decide_{labels[0]}"


def _hide_leaks(study: Section, exports: Exports, progress: Progress) -> None:
    settings = Settings.model_validate(study.plain())
    past = rebuild(StudyFile(exports.folder, settings, Policy(), Place(STUDY_FILE)), progress, exports)
    hidden: dict[str, int] = {}
    shown = {REQUEST: list(past.request)} | {name: views.timeline.shown for name, views in past.tables.items()}
    for leak in one_each([*certain_leaks(past), *examine(past, progress).suspects]):
        owner, _, column = leak.where.partition(".")
        note = f"Hidden: {column}, a {leak.certainty} leak. {leak.why}"
        if column not in shown.get(owner, ()):  # It is a hidden column, a pair, a row count or the case id.
            exports.warn(f"{leak} {leak.mend}")
            continue
        if owner == REQUEST:
            cases = study.values["cases"]
            cases.put("show", [name for name in cases.values["show"] if name != column], note)
            continue
        table, hidden[owner] = study.values["tables"].values[owner], hidden.get(owner, 0) + 1
        if "shape: events" in leak.mend:
            exports.warn(f"{owner} is drafted as static, with {column} hidden. {leak.mend.partition(' Otherwise')[0]}")
        if hidden[owner] < len(past.tables[owner].timeline.shown):
            table.put("hide", [*table.values.get("hide", []), column], note)
        else:
            exports.warn(f"Every column of {owner} looks like a leak. Mend its `history`, or remove the table.")
