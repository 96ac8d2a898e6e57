"""Lets a run be reported on the stored case set, once what that was built from is gone."""

import logging
import os
from collections.abc import Iterator
from dataclasses import replace

from casereplay.case_sets.accepted_concerns import check_acceptances
from casereplay.case_sets.build import PreparedStudy, prepare_audited, prepare_stored
from casereplay.case_sets.build_constraints import definitions_of, shape_of
from casereplay.case_sets.fingerprint import export_digests, file_digest, missing_exports, reading_digest
from casereplay.case_sets.queries import find_caseset
from casereplay.model.concern import Concern
from casereplay.model.errors import InputError, SourceGoneError
from casereplay.model.run import CaseSet, Census, Progress
from casereplay.model.words import listed, quoted
from casereplay.runs.terms import terms_of
from casereplay.store import casesets, runs
from casereplay.store.database import Store
from casereplay.study.load import StudyFile
from casereplay.study.protect_key import read_key

OUTDATED = "outdated-case-set"


def prepare_for_reading(study: StudyFile, store: Store, progress: Progress, *, replayed_version: int) -> PreparedStudy:
    """Builds from today's exports if they are there, and otherwise takes the latest stored version."""
    latest = find_caseset(store)
    try:
        _check_sources(study, latest.census)
        return prepare_audited(study, store, progress)
    except SourceGoneError as error:
        cause = str(error).splitlines()[0]
    logger = logging.getLogger("casereplay")
    logger.warning("%s The stored case set version %d is used.", cause, latest.version)

    prepared = prepare_stored(study, store, _with_stored_audit(store, latest, replayed_version)).without_leaks()
    check_acceptances(study, prepared.census, store)
    changes = list(_changes(study, store, latest.census))
    if not changes:
        return prepared
    concern = Concern(
        id=OUTDATED,
        kind=OUTDATED,
        why=f"Since case set version {latest.version} was built, {listed(changes)} changed. It cannot be built again.",
        mend="Undo that change, or put back everything that a build reads.",
        computed=False,
    )
    logger.warning("%s %s", concern.why, concern.mend)
    return replace(prepared, concerns=(concern,))


def _check_sources(study: StudyFile, census: Census) -> None:
    """Raises `SourceGoneError` for a missing export or key. Only a build shows a missing document or database."""
    missing = missing_exports(study) or _lost_parts(study, census)
    if missing:
        raise SourceGoneError(f"The exports lack {listed(map(quoted, missing), most=5)}.")
    if study.settings.protect.is_on:
        try:
            read_key(study)
        except InputError as error:
            raise SourceGoneError(str(error)) from None


def _lost_parts(study: StudyFile, census: Census) -> list[str]:
    """Gives the deleted parts of a split export. If anything else has changed too, they are just newer exports."""
    if census.inputs is None or census.inputs.reading != reading_digest(study):
        return []
    lost = [name for name in census.inputs.files if not os.path.lexists(study.folder / name)]
    return lost if lost and not _changed_files(study, census) else []


def _changed_files(study: StudyFile, census: Census) -> list[str]:
    """Gives the exports and documents that are there, and are not as the build read them."""
    built = dict(census.documents)
    today = {name: file_digest(study.folder / name) for name in census.documents}
    if census.inputs and census.inputs.reading:
        built |= census.inputs.files
        today |= export_digests(study)
    return [name for name, content in today.items() if content and content != built.get(name)]


def _changes(study: StudyFile, store: Store, census: Census) -> Iterator[str]:
    if not _has_same_settings(study, store, census):
        yield "the study's settings for its cases or tables"
    if files := _changed_files(study, census):
        yield f"the content of {listed(map(quoted, files), most=5)}"


def _has_same_settings(study: StudyFile, store: Store, census: Census) -> bool:
    if census.inputs and census.inputs.reading:
        return census.inputs.reading == reading_digest(study)
    # An earlier release recorded only some of the settings, with its builds and its runs.
    then = runs.runs(store)[-1].terms
    today = terms_of(study, {})
    return (
        census.shape in ("", shape_of(study))
        and census.definitions == definitions_of(study)
        and then.outcome == today.outcome
        and today.tags.items() <= then.tags.items()
    )


def _with_stored_audit(store: Store, caseset: CaseSet, replayed_version: int) -> CaseSet:
    """`build` and `review import` do not audit. An audit made since the run still covers the scenes that it saw."""
    audited = casesets.audited_census(store, replayed_version)
    if audited is None:
        return caseset
    census = caseset.census.model_copy(update={"suspects": audited.suspects, "not_checked": audited.not_checked})
    return caseset.model_copy(update={"census": census})
