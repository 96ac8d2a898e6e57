"""Drafts the keys under `tables`: each export's name, its link to a case, its history and its hidden columns."""

import re

from casereplay.drafts.cases import CaseGuess
from casereplay.drafts.change_logs import ChangeLogGuess, as_change_log, logs_changes_to
from casereplay.drafts.choices import Ask, Candidate, choose
from casereplay.drafts.column_facts import ColumnFacts, is_named_like_customer, slug
from casereplay.drafts.document import DraftSection
from casereplay.drafts.hidden_columns import put_later_values, unreadable_note
from casereplay.drafts.histories import guess_history
from casereplay.drafts.links import LinkGuess, LinkTarget, names_customers, possible_links
from casereplay.drafts.profile import ExportProfile
from casereplay.study.links import CASE
from casereplay.study.load import RESERVED_TABLE, fold


def draft_tables(cases: CaseGuess, profiles: list[ExportProfile], ask: Ask | None) -> DraftSection:
    """Drafts a table for each export but the cases, and gives each change log to the table that it describes."""
    profiles = [profile for profile in profiles if not _holds_cases(profile, cases)]
    logs = [log for log in map(as_change_log, profiles) if log]
    waiting = [profile for profile in profiles if not as_change_log(profile)]
    if _hide_changing_columns(cases, logs):
        waiting.insert(0, cases.profile)
    request = [fact for fact in cases.profile.facts if fact.name in cases.section.values["show"]]
    case = LinkTarget(CASE, cases.profile, [*request, cases.id], steps=0)
    links = {profile: possible_links(profile, case) for profile in profiles}
    tables = DraftSection()
    while waiting or logs:
        if not waiting:  # No table has claimed this log as its history, so it is a table itself.
            waiting.append(logs.pop(0).profile)
        profile = _next_to_draft(waiting, links)
        waiting.remove(profile)
        name = _table_name(profile, tables)
        section = profile.options.copy()
        if links.get(profile):
            choice = choose(f"What links {profile.file} to a case?", links[profile], ask)
            owner = _put_linked_table(section, name, choice.value, choice.notes, logs, cases.outcome)
            del links[profile]
            for other, found in links.items():
                found.extend(possible_links(other, owner))
            tables.put(name, section)
            _use_link_to_case(cases, choice.value, section)
        elif _holds_other_customers(profile, cases):
            continue
        else:
            _put_history(section, profile, None, logs, cases.outcome)
            tables.put(name, section, "CHECK THIS: no values link it to a case, so each scene has all its known rows.")
        if profile is cases.profile:
            section.put("within", "30d", "CHECK THIS: keeps scenes small until you `link` it to something of the case")
        put_files(profile, section)
    return tables


def _next_to_draft(
    waiting: list[ExportProfile], links: dict[ExportProfile, list[Candidate[LinkGuess]]]
) -> ExportProfile:
    """Returns the export with the surest link, or the first one if none has a link.

    Another export may link better to that one than to the case, so its own weaker links are considered afterwards.
    """
    best_scores = {}
    for profile in waiting:
        if links.get(profile):
            best_scores[profile] = max(link.score for link in links[profile])
    return max(best_scores, key=lambda profile: best_scores[profile], default=waiting[0])


def _holds_cases(profile: ExportProfile, cases: CaseGuess) -> bool:
    """Says whether this is the case source or a further part of it, which as a table would show outcomes."""
    if profile is cases.profile:
        return True
    if {fold(fact.name) for fact in profile.facts} != {fold(fact.name) for fact in cases.profile.facts}:
        return False
    profile.warn(
        f"it is left out, since it has the same columns as the cases in {cases.profile.file}. "
        "To test its cases too, put them all in one sheet, or in files that one glob names."
    )
    return True


def _holds_other_customers(profile: ExportProfile, cases: CaseGuess) -> bool:
    """Says whether an unlinked export is about customers, whose records every scene would then show."""
    customers = [fact for fact in profile.facts if is_named_like_customer(fact) and cases.profile.column(fact.name)]
    if profile is cases.profile or not customers:
        return False
    profile.warn(
        f"it is left out, since too few values of {customers[0].name} are in {cases.profile.file}. "
        "Check that both exports cover the same customers, and write their ids alike."
    )
    return True


def _table_name(profile: ExportProfile, tables: DraftSection) -> str:
    """Returns a name for the export's table that is neither reserved nor already taken."""
    name = slug(profile.stem)
    while re.fullmatch(RESERVED_TABLE, name) or name in tables.values:
        name = f"all_{name}"
    return name


def _use_link_to_case(cases: CaseGuess, link: LinkGuess, table: DraftSection) -> None:
    """Acts on what a link shows: that a column is the customer, or that undated rows are the case's own."""
    if link.owner.name != CASE:
        return
    if link.target is not cases.id and names_customers(link.profile) and link.column is link.profile.facts[0]:
        why = f"It links to {link.profile.file}, and one customer's cases are not independent evidence."
        cases.section.replace("group", link.target.name, why)
    if link.target is cases.id and table.values["history"] == {"shape": "static"}:
        link.profile.warn(
            "its rows belong to the cases themselves, and nothing says when they were written. "
            "If that was after the arrival, remove the table from the draft."
        )


def _hide_changing_columns(cases: CaseGuess, logs: list[ChangeLogGuess]) -> bool:
    """Keeps today's values of changing columns out of the request. Says whether a log has the cases' changes."""
    own_logs = [log for log in logs if cases.id.is_unique and logs_changes_to(log, cases.profile, cases.id)]
    for log in own_logs:
        fields = log.changed_fields()
        shown = cases.section.values["show"]
        notes = [f"Hidden: {name}, which {log.profile.file} shows to change" for name in shown if fold(name) in fields]
        cases.section.put("show", [name for name in shown if fold(name) not in fields], *notes)
    return bool(own_logs)


def _put_linked_table(
    section: DraftSection,
    name: str,
    link: LinkGuess,
    notes: list[str],
    logs: list[ChangeLogGuess],
    outcome: ColumnFacts,
) -> LinkTarget:
    """Drafts a table that has a link, and returns it as something that other tables can link to."""
    _put_history(section, link.profile, link, logs, outcome)
    section.put("link", {link.column.name: f"{link.owner.name}.{link.target.name}"}, *notes)
    # Its link column adds nothing to the owner's, and a link back from a shared record finds other customers.
    hidden = section.values.get("hide", [])
    usable = [fact for fact in link.profile.facts if fact is not link.column and fact.name not in hidden]
    history = section.values["history"]
    if isinstance(history, DraftSection):
        known = [*history.values["key"], *history.values["tracked"]]
        if link.column.name not in known:
            why = f"CHECK THIS: {link.column.name} is taken never to change, to link on it"
            history.put("constant", [link.column.name], why)
        usable = [fact for fact in usable if fact.name in known]
    return LinkTarget(name, link.profile, usable, link.owner.steps + 1)


def _put_history(
    section: DraftSection,
    profile: ExportProfile,
    link: LinkGuess | None,
    logs: list[ChangeLogGuess],
    outcome: ColumnFacts,
) -> None:
    """Drafts `history`, and hides the columns that were written later or that a build would refuse."""
    link_column = link.column if link else None
    used_by_history = guess_history(profile, link_column, logs, section)
    history = section.values["history"]
    if isinstance(history, DraftSection):  # With a change log, only the tracked columns are shown.
        candidates = [fact for fact in profile.facts if fact.name in history.values["tracked"]]
    else:
        candidates = [fact for fact in profile.facts if fact not in used_by_history and fact is not link_column]
        put_later_values(section, profile, candidates, outcome)
    for fact in candidates:
        hidden = section.values.get("hide", [])
        if fact.read_error and fact.name not in hidden:
            section.put("hide", [*hidden, fact.name], unreadable_note(fact))
            profile.warn(unreadable_note(fact))


def put_files(profile: ExportProfile, section: DraftSection) -> None:
    """Drafts `files`, for the columns that hold the paths of documents."""
    names = []
    for fact in profile.facts:
        if fact.type != "text" or not fact.filled:
            continue
        if not any(profile.exports.path_problem(value) for value in fact.column.distinct):
            names.append(fact.name)
    if names:
        section.put("files", names, "every value is the path of a file here")
