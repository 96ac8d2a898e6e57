"""Loads a study file, and checks that its parts agree with each other."""

import os
import re
import unicodedata
from dataclasses import dataclass
from glob import glob
from pathlib import Path

from casereplay.model.errors import Place, nearest
from casereplay.model.policy import Policy
from casereplay.model.words import quoted
from casereplay.study.cases import Cases
from casereplay.study.document import read_document
from casereplay.study.links import CASE, link_order, targets
from casereplay.study.references import check_policy, check_references
from casereplay.study.settings import Settings
from casereplay.system.bundled import bundled

STUDY_FILE = "casereplay.yaml"
RESERVED_TABLE = r"case|request|reply|calls|(attempted|sqlite)_.*"


@dataclass(frozen=True)
class StudyFile:
    folder: Path
    settings: Settings
    policy: Policy
    place: Place


def load_study(path: Path) -> StudyFile:
    settings, place = read_document(path, Settings)
    _check_names(settings, place)
    _check_request(settings.cases, place / "cases" / "show")
    _check_links(settings, place / "tables")
    policy, policy_place = _policy(settings.gates, path.parent, place / "gates")
    check_references(settings, place)
    check_policy(policy, settings, policy_place)
    return StudyFile(path.parent, settings, policy, place)


def fold(name: str) -> str:
    """The form in which two spellings of a column or an outcome are the same."""
    composed = unicodedata.normalize("NFC", name)  # An accent may be a character of its own, or part of its letter.
    return " ".join(composed.split()).casefold()


def source_files(folder: Path, source: str) -> list[str]:
    """The file that a source names; or else those that it matches as a glob, in the order of their names."""
    matches = [] if os.path.lexists(folder / source) else glob(source, root_dir=folder, recursive=True)  # noqa: PTH207
    # Excel leaves a lock file such as ~$part1.xlsx beside a workbook that is open.
    return sorted(name for name in matches if not Path(name).name.startswith("~$")) or [source]


def _policy(gates: Policy | str, folder: Path, place: Place) -> tuple[Policy, Place]:
    if isinstance(gates, Policy):
        return gates, place
    shipped = {path.stem: path for path in sorted(bundled("gates").glob("*.yaml"))}
    path = shipped.get(gates, folder / gates)
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises on a name that is too long
        raise place.error(f"{quoted(gates)} is neither a file nor a bundled policy.", nearest(gates, shipped))
    return read_document(path, Policy)


def _check_names(settings: Settings, place: Place) -> None:
    for section, names in (("tables", list(settings.tables)), ("tools", list(settings.tools))):
        for index, name in enumerate(names):
            at = place / section / name
            if not re.fullmatch(r"[^\W\d][\w-]*", name):
                raise at.error(f"{quoted(name)} cannot be a name.", "Use letters, digits and underscores.")
            if name.lower() in map(str.lower, names[:index]):
                raise at.error(f"SQL cannot tell {quoted(name)} from an earlier name.", "Rename one.")
    for name in settings.tables:
        if re.fullmatch(RESERVED_TABLE, name, re.IGNORECASE):
            raise (place / "tables" / name).error(f"{quoted(name)} already has a meaning in SQL.", "Rename it.")


def written_later(cases: Cases) -> dict[str, str]:
    """The case source's columns that give the answer away, each with the key that says so."""
    outcome = cases.outcome
    keys = [(outcome.column, "outcome.column"), (outcome.overturned_to, "outcome.overturned_to")]
    keys += [(outcome.also_accept, "outcome.also_accept")]
    keys += [(one.overturned_to, "outcome.overturned_to") for one in outcome.compared().values()]
    keys += [(cases.closed_at, "closed_at"), *((column, "outcome.reveals") for column in outcome.reveals)]
    return {fold(column): key for column, key in keys if column}


def _check_request(cases: Cases, place: Place) -> None:
    later = written_later(cases)
    for index, column in enumerate(cases.show):
        if key := later.get(fold(column)):
            raise (place / index).error(
                f"{quoted(column)} is the case's `{key}`, so it would give the answer away.", "Take it out of `show`."
            )
        if fold(column) in map(fold, cases.show[:index]):
            raise (place / index).error(f"{quoted(column)} is listed twice.", "Remove one.")


def _check_links(settings: Settings, place: Place) -> None:
    link_order(settings, place)
    later = written_later(settings.cases)
    for name, table in settings.tables.items():
        for column, (owner, wanted) in targets(table).items():
            at, target = place / name / "link" / column, table.link[column]
            # A log's links read the arriving row, where these columns hold what was known then.
            if owner == CASE and (key := later.get(fold(wanted))) and not settings.cases.log:
                raise at.error(
                    f"{quoted(target)} is the case's `{key}`, so the rows that it picks would give the answer away.",
                    "Link on a column that was known at arrival.",
                )
