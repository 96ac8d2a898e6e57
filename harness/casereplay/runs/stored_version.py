"""This module loads the latest stored case set version for a command that only reads, and checks that it is current.

| the exports | the version is | the command |
| --- | --- | --- |
| are as the last build read them | current | uses it |
| are gone, and nothing else has changed | taken to be current | uses it, and says so |
| or the settings for reading them have changed | outdated | uses it, with a concern that holds any pass back |
"""

import logging
import os
from dataclasses import replace
from typing import NamedTuple

from casereplay.case_sets.accepted_concerns import check_acceptances
from casereplay.case_sets.build import PreparedStudy, prepare_audited, prepare_stored
from casereplay.case_sets.build_constraints import definitions_of, shape_of
from casereplay.case_sets.fingerprint import export_digests, file_digest, missing_exports, reading_digest
from casereplay.case_sets.queries import find_caseset
from casereplay.model.concern import Concern
from casereplay.model.errors import InputError, SourceGoneError
from casereplay.model.run import BY_RULING, CaseSet, Census, Progress
from casereplay.model.words import listed, quoted
from casereplay.runs.terms import terms_of
from casereplay.store import casesets, runs
from casereplay.store.database import Store
from casereplay.study.load import StudyFile
from casereplay.study.protect_key import read_key

OUTDATED = "outdated-case-set"

_logger = logging.getLogger("casereplay")


class StoredVersion(NamedTuple):
    """Holds a stored case set version, and the study with its SQL checked against that version."""

    prepared: PreparedStudy
    caseset: CaseSet


def load_stored_version(study: StudyFile, store: Store, progress: Progress, *, replayed_version: int) -> StoredVersion:
    """Returns the latest stored version, with the concern `outdated-case-set` if it is not current. It stores nothing.

    `replayed_version` is the version that the run to be scored was made on.
    """
    latest = find_caseset(store)
    try:
        _check_sources_exist(study, latest.census)
        return _load_with_exports(study, store, latest, replayed_version, progress)
    except SourceGoneError as error:
        cause = str(error).splitlines()[0]
    _logger.warning("%s The stored case set version %d is used.", cause, latest.version)
    return _load_without_exports(study, store, latest, replayed_version)


def _load_with_exports(
    study: StudyFile, store: Store, latest: CaseSet, replayed_version: int, progress: Progress
) -> StoredVersion:
    changes = []
    if _has_input_digests(latest.census):
        changes = _changes_since_build(study, store, latest.census)

    if not changes:
        # This reads no export if the last build had the same inputs. But digests cannot show that for a database, after
        # an upgrade, or for a build that was not audited. The cases are then worked out in memory, and compared.
        prepared = prepare_audited(study, store, progress)
        if isinstance(prepared.content, CaseSet):
            return StoredVersion(prepared, prepared.content)
        has_same_cases = sorted(prepared.content.members) == list(
            casesets.members(store, latest.version, with_forgotten=True).values()
        )
        if has_same_cases and _scoring_facts(prepared.census) == _scoring_facts(latest.census):
            return StoredVersion(prepared, latest.model_copy(update={"census": prepared.census}))
        changes = ["the cases that the exports give"]

    concern = _outdated_concern(
        why=f"Since case set version {latest.version} was built, {listed(changes)} changed.",
        fix="Run `casereplay score`, which builds the case set again and scores the run on it.",
    )
    try:
        prepared, caseset = _prepare_on_version(study, store, latest, replayed_version)
    except InputError as error:
        raise InputError(f"{concern.why} The study does not fit that version: {error}", concern.mend) from None
    _logger.warning("%s %s", concern.why, concern.mend)
    return StoredVersion(replace(prepared, has_exports=True, concerns=(concern,)), caseset)


def _load_without_exports(study: StudyFile, store: Store, latest: CaseSet, replayed_version: int) -> StoredVersion:
    prepared, caseset = _prepare_on_version(study, store, latest, replayed_version)
    changes = _changes_since_build(study, store, latest.census)
    if not changes:
        return StoredVersion(prepared, caseset)
    concern = _outdated_concern(
        why=f"Since case set version {latest.version} was built, {listed(changes)} changed. It cannot be built again.",
        fix="Undo that change, or put back everything that a build reads and run `casereplay score`.",
    )
    _logger.warning("%s %s", concern.why, concern.mend)
    return StoredVersion(replace(prepared, concerns=(concern,)), caseset)


def _prepare_on_version(study: StudyFile, store: Store, latest: CaseSet, replayed_version: int) -> StoredVersion:
    """Checks the study's SQL, leaks and acceptances against a stored version. It reads no export."""
    caseset = _with_stored_audit(store, latest, replayed_version)
    prepared = prepare_stored(study, store, caseset).without_leaks()
    check_acceptances(study, prepared.census, store)
    return StoredVersion(prepared, caseset)


def _with_stored_audit(store: Store, caseset: CaseSet, replayed_version: int) -> CaseSet:
    """Adds the findings of the latest audit since the run, which still cover the scenes that the agent saw.

    The latest build may have none of its own, because `build` and `review import` do not audit.
    """
    audited = casesets.audited_census(store, replayed_version)
    if audited is None:
        return caseset
    census = caseset.census.model_copy(update={"suspects": audited.suspects, "not_checked": audited.not_checked})
    return caseset.model_copy(update={"census": census})


def _outdated_concern(*, why: str, fix: str) -> Concern:
    return Concern(id=OUTDATED, kind=OUTDATED, why=why, mend=fix, computed=False)


def _scoring_facts(census: Census) -> tuple[object, ...]:
    """Returns the parts of a census that the gates depend on. `verify` takes them from the stored census."""
    return census.held_back, census.unruled, census.exclusions.get(BY_RULING, 0), census.usual_tables


def _check_sources_exist(study: StudyFile, census: Census) -> None:
    """Raises `SourceGoneError` for a missing export or key. Only a build shows a missing document or database."""
    missing = missing_exports(study) or _deleted_parts(study, census)
    if missing:
        raise SourceGoneError(f"The exports lack {listed(map(quoted, missing), most=5)}.")
    if study.settings.protect.is_on:
        try:
            read_key(study)
        except InputError as error:
            raise SourceGoneError(str(error)) from None


def _deleted_parts(study: StudyFile, census: Census) -> list[str]:
    """Returns the deleted files of a split export. If anything else has changed too, these are just newer exports."""
    if census.inputs is None or census.inputs.reading != reading_digest(study):
        return []
    deleted = [name for name in census.inputs.files if not os.path.lexists(study.folder / name)]
    if deleted and not _changed_files(study, census):
        return deleted
    return []


def _has_input_digests(census: Census) -> bool:
    """Early releases did not record the digests of a build's settings and files."""
    return census.inputs is not None and bool(census.inputs.reading)


def _changes_since_build(study: StudyFile, store: Store, census: Census) -> list[str]:
    """Returns a phrase for each of the build's inputs that has changed. It compares digests, and parses no export."""
    changes = []
    if not _has_same_settings(study, store, census):
        changes.append("the study's settings for its cases or tables")
    files = _changed_files(study, census)
    if files:
        changes.append(f"the content of {listed(map(quoted, files), most=5)}")
    return changes


def _changed_files(study: StudyFile, census: Census) -> list[str]:
    """Returns the exports and documents that exist, and are not as the build read them."""
    digests_at_build = dict(census.documents)
    digests_today = {name: file_digest(study.folder / name) for name in census.documents}
    if census.inputs and _has_input_digests(census):
        digests_at_build |= census.inputs.files
        digests_today |= export_digests(study)
    return [name for name, digest in digests_today.items() if digest and digest != digests_at_build.get(name)]


def _has_same_settings(study: StudyFile, store: Store, census: Census) -> bool:
    if census.inputs and _has_input_digests(census):
        return census.inputs.reading == reading_digest(study)
    # An early release recorded only some of the settings, partly with its builds and partly with its runs.
    recorded_terms = runs.runs(store)[-1].terms
    terms_today = terms_of(study, {})
    return (
        census.shape in ("", shape_of(study))
        and census.definitions == definitions_of(study)
        and recorded_terms.outcome == terms_today.outcome
        and terms_today.tags.items() <= recorded_terms.tags.items()
    )
