"""From raw exports to the files of a study that builds."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from casereplay.curation.customers import find_customers
from casereplay.drafting.cases import CaseGuess, NoCases, guess_cases
from casereplay.drafting.choices import Ask, Candidate, Given, choose
from casereplay.drafting.document import Section
from casereplay.drafting.links import Link, Owner, names_customers, possible_links
from casereplay.drafting.profile import Profile, open_source, slug
from casereplay.drafting.tables import ChangeLog, as_change_log, guess_history, logs_changes_to, named_as_later
from casereplay.leaks.checks import certain_leaks, examine, one_each
from casereplay.leaks.surfaces import REQUEST
from casereplay.model.errors import InputError, Place, nearest
from casereplay.model.policy import ESCALATE, REFUSE, Policy
from casereplay.model.run import Progress
from casereplay.model.words import count, listed, quoted
from casereplay.records.exports import Exports
from casereplay.records.past import Past, rebuild
from casereplay.study.links import CASE
from casereplay.study.load import RESERVED_TABLE, STUDY_FILE, StudyFile, fold, source_files
from casereplay.study.settings import Settings

SCHEMA_FILE = "casereplay.schema.json"
AGENT_FILE = "agent.py"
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
    """The text of each file to write, and what the user should check."""

    files: dict[str, str]
    warnings: list[str]


def draft_study(
    folder: Path, paths: Sequence[Path], *, zone: str | None, given: Given, ask: Ask | None, progress: Progress
) -> Drafted:
    exports = Exports(folder, zone or "UTC")
    profiles = [Profile(exports, source, given, ask) for source in _sources(exports, paths, progress)]
    _check_formats(profiles, given)
    cases = _choose_cases(exports, profiles, given, ask)
    _put_files(exports, cases.profile, cases.section)
    tables = _tables(exports, cases, [profile for profile in profiles if profile is not cases.profile], ask)
    tools, action = _tools(tables, cases.labels)

    study = Section(version=1, name=slug(folder.name).replace("_", "-"))
    study.put("timezone", exports.zone)
    if zone is None:
        study.put("timezone", exports.zone, "CHECK THIS: the zone of times that name none, such as Europe/London")
    study.values |= {"cases": cases.section, "tables": tables, "tools": tools}
    study.put("agents", Section(starter={"python": f"{AGENT_FILE}:starter"}))
    gates = ["outcome"]
    if REFUSE in cases.labels:
        gates.append("refusal")
    if ESCALATE in cases.labels:
        gates.append("escalation")
    gates.append("consistency")
    study.put("gates", Section(**{gate: {"at_least": 0.95} for gate in gates}), "Agree these before the first run.")
    try:
        settings = Settings.model_validate(study.plain())
        past = rebuild(StudyFile(folder, settings, Policy(), Place(STUDY_FILE)), progress, exports)
        _put_group(cases, past)
        _warn_of_one_outcome(cases, past)
        _hide_leaks(study, past, progress)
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


def _source_name(exports: Exports, path: Path) -> str:
    try:
        return Path(os.path.relpath(path, exports.folder)).as_posix()
    except ValueError:  # It is on another drive.
        return path.as_posix()


def _sources(exports: Exports, paths: Sequence[Path], progress: Progress) -> list[str]:
    """Returns each export's `source`. Files with the same columns are one export, if a glob can name just those."""
    alike: dict[frozenset[str], list[str]] = {}
    for done, path in enumerate(dict.fromkeys(paths)):
        progress(f"Reading {path.name}", done, len(paths))
        name = _source_name(exports, path)
        columns = frozenset(map(fold, open_source(exports, source=name).names))
        alike.setdefault(columns, []).append(name)
    sources = []
    for names in alike.values():
        start = os.path.commonprefix(names)  # noqa: RUF071
        end = os.path.commonprefix([name[::-1] for name in names])[::-1]  # noqa: RUF071
        pattern = f"{start}*{end}"
        if len(names) > 1 and source_files(exports.folder, pattern) == sorted(names):
            sources.append(pattern)
        else:
            sources += names
    return sources


def _check_formats(profiles: list[Profile], given: Given) -> None:
    """Refuses a layout from the user that fits no file."""
    for name, layout in given.formats.items():
        holders = [profile for profile in profiles if profile.column(name)]
        if not holders:
            known = [fact.name for profile in profiles for fact in profile.facts]
            raise InputError(f"--format: no file has a column {quoted(name)}.", nearest(name, known))
        if all(name in profile.format_errors for profile in holders):
            problem = str(holders[0].format_errors[name]).partition("\n")[0]
            raise InputError(problem, f"Correct the cell, or the layout {quoted(layout)} after --format.")


def _choose_cases(exports: Exports, profiles: list[Profile], given: Given, ask: Ask | None) -> CaseGuess:
    if given.cases:
        name = _source_name(exports, given.cases)
        profile = next(p for p in profiles if name == p.file or name in source_files(exports.folder, p.file))
        cases = guess_cases(profile, given, ask)
        cases.section.put("source", profile.file, "You named it with --cases.")
        return cases

    candidates = []
    refusals = []
    for profile in profiles:
        if as_change_log(profile) and len(profiles) > 1:
            continue
        try:
            guess = guess_cases(profile, given, None)
        except NoCases as refusal:
            refusals.append(str(refusal).replace("\n", " "))
        else:
            candidates.append(Candidate(guess, profile.file, guess.strength, [guess.summary]))
    if not candidates:
        problem = f"{listed(profile.file for profile in profiles)}: no file has the look of a list of cases."
        raise InputError(problem, "\n".join(refusals) or "Name the file with --cases.")
    choice = choose("Which file holds the cases?", candidates, ask, flag="--cases")
    # Questions about columns are asked only now, so that they are all about the chosen file.
    cases = guess_cases(choice.value.profile, given, ask) if ask else choice.value
    cases.section.put("source", cases.profile.file, *choice.notes)
    return cases


def _put_group(cases: CaseGuess, past: Past) -> None:
    customers = find_customers(past, past.cases.rows["id"].to_list(), besides=cases.id.name)
    if "group" not in cases.section.values and customers and 2 * customers.cases >= past.cases.rows.height:
        spread = f"{count(customers.cases, 'case')} have {count(customers.distinct, 'value')}"
        why = f"It is named like a customer or an account, whose cases are not independent evidence: {spread}."
        cases.section.put("group", customers.column, why)


def _warn_of_one_outcome(cases: CaseGuess, past: Past) -> None:
    labels = past.cases.rows["original"]
    for label, times in labels.value_counts().rows():
        if times >= 0.99 * len(labels):
            past.exports.warn(
                f"{cases.profile.file}: {times:,} of {count(len(labels), 'case')} have the outcome {quoted(label)}, "
                "so it may not be the decision that you mean to test. Name another column with --outcome."
            )


def _tables(exports: Exports, cases: CaseGuess, profiles: list[Profile], ask: Ask | None) -> Section:
    logs = [log for log in map(as_change_log, profiles) if log]
    waiting = [profile for profile in profiles if not as_change_log(profile)]
    if _hide_changing_columns(cases, logs):
        waiting.insert(0, cases.profile)
    request = [fact for fact in cases.profile.facts if fact.name in cases.section.values["show"]]
    case = Owner(CASE, cases.profile, [*request, cases.id], steps=0)
    links = {profile: possible_links(profile, case) for profile in profiles}
    tables = Section()
    while waiting or logs:
        if not waiting:  # No table has claimed this log as its history, so it is a table itself.
            waiting.append(logs.pop(0).profile)
        # The surest link is made first, so that a bridge table is there before a weak link is considered.
        best = {other: max(link.score for link in links[other]) for other in waiting if links.get(other)}
        profile = max(best, key=best.__getitem__, default=waiting[0])
        waiting.remove(profile)
        name = slug(profile.stem)
        while re.fullmatch(RESERVED_TABLE, name) or name in tables.values:
            name = f"all_{name}"

        section = profile.options.copy()
        if profile in best:
            choice = choose(f"What links {profile.file} to a case?", links[profile], ask)
            owner = _put_linked_table(section, name, choice.value, choice.notes, logs)
            del links[profile]
            for other, found in links.items():
                found.extend(possible_links(other, owner))
            tables.put(name, section)
            _use_link_to_case(exports, cases, choice.value, section)
        else:
            _put_history(section, profile, None, logs)
            tables.put(name, section, "CHECK THIS: no values link it to a case, so each scene has all its known rows.")
        if profile is cases.profile:
            section.put("within", "30d", "CHECK THIS: keeps scenes small until you `link` it to something of the case")
        _put_files(exports, profile, section)
    return tables


def _use_link_to_case(exports: Exports, cases: CaseGuess, link: Link, table: Section) -> None:
    """Acts on what a link shows: that a column is the customer, or that undated rows are the case's own."""
    if link.owner.name != CASE:
        return
    if link.target is not cases.id and names_customers(link.profile) and link.column is link.profile.facts[0]:
        why = f"It links to {link.profile.file}, and one customer's cases are not independent evidence."
        cases.section.put("group", link.target.name, why)
    if link.target is cases.id and table.values["history"] == {"shape": "static"}:
        exports.warn(
            f"{link.profile.file}: its rows belong to the cases themselves, and nothing says when they were written. "
            "If that was after the arrival, remove the table from the draft."
        )


def _hide_changing_columns(cases: CaseGuess, logs: list[ChangeLog]) -> bool:
    """Keeps today's values of changing columns out of the request. Says whether a log has the cases' changes."""
    own_logs = [log for log in logs if cases.id.is_unique and logs_changes_to(log, cases.profile, cases.id)]
    for log in own_logs:
        fields = set(map(fold, log.field.values()))
        shown = cases.section.values["show"]
        notes = [f"Hidden: {name}, which {log.profile.file} shows to change" for name in shown if fold(name) in fields]
        cases.section.put("show", [name for name in shown if fold(name) not in fields], *notes)
    return bool(own_logs)


def _put_linked_table(section: Section, name: str, link: Link, notes: list[str], logs: list[ChangeLog]) -> Owner:
    """Drafts a table that has a link, and returns it as something that other tables can link to."""
    _put_history(section, link.profile, link, logs)
    section.put("link", {link.column.name: f"{link.owner.name}.{link.target.name}"}, *notes)
    # Its link column adds nothing to the owner's, and a link back from a shared record would find strangers.
    hidden = section.values.get("hide", [])
    usable = [fact for fact in link.profile.facts if fact is not link.column and fact.name not in hidden]
    history = section.values["history"]
    if isinstance(history, Section):
        known = [*history.values["key"], *history.values["tracked"]]
        if link.column.name not in known:
            why = f"CHECK THIS: {link.column.name} is taken never to change, to link on it"
            history.put("constant", [link.column.name], why)
        usable = [fact for fact in usable if fact.name in known]
    return Owner(name, link.profile, usable, link.owner.steps + 1)


def _put_history(section: Section, profile: Profile, link: Link | None, logs: list[ChangeLog]) -> None:
    spared = guess_history(profile, link.column if link else None, logs, section)
    history = section.values["history"]
    if isinstance(history, dict) and history["shape"] == "events":
        return  # An event's notes were written at the time of the event.
    if link:
        spared = [*spared, link.column]
    if later := named_as_later(profile, spared):
        section.put("hide", [fact.name for fact in later], "their names suggest that they were written later")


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


def _hide_leaks(study: Section, past: Past, progress: Progress) -> None:
    exports = past.exports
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
        table = study.values["tables"].values[owner]
        hidden[owner] = hidden.get(owner, 0) + 1
        if "shape: events" in leak.mend:
            exports.warn(f"{owner} is drafted as static, with {column} hidden. {leak.mend.partition(' Otherwise')[0]}")
        if hidden[owner] < len(past.tables[owner].timeline.shown):
            table.put("hide", [*table.values.get("hide", []), column], note)
        else:
            exports.warn(f"Every column of {owner} looks like a leak. Mend its `history`, or remove the table.")
