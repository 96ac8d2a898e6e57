"""Keeps a store to one study, so that one study's rulings, runs and forgotten cases never count for another.

The store's log records each study that has written to it, and the last one recorded is the store's owner.
A study's "names" are its `name` and the name of its file. This table says who may use a store that has an owner:

| The study's names | Its file is where the owner's has been | Its file is elsewhere                         |
| ----------------- | -------------------------------------- | --------------------------------------------- |
| are the owner's   | allowed                                | allowed if it is a copy of the owner          |
| differ            | allowed unless the cases differ        | refused until `casereplay adopt` has been run |
| cannot be read    | allowed, so that data can be erased    | refused                                       |

A store has no owner if it is new, or if the first release wrote it. A study becomes its owner by writing to it, if the
store has no cases or has that study's cases.
"""

import os
from functools import cached_property
from pathlib import Path, PurePosixPath

from casereplay.case_sets.build_constraints import shape_of
from casereplay.case_sets.case_match import USE_OWN_STORE, CaseMatch, match_cases
from casereplay.case_sets.fingerprint import export_digests, reads_database
from casereplay.model.base import digest_of
from casereplay.model.errors import InputError
from casereplay.model.run import Census
from casereplay.model.words import quoted
from casereplay.store import casesets, log
from casereplay.store.database import Store
from casereplay.store.owner import StudyIdentity
from casereplay.study.load import STUDY_FILE, StudyFile, load_study

STATE_FOLDER = ".casereplay"
_FIX = f"{USE_OWN_STORE} If it is the same study, renamed or moved, run `casereplay adopt`."


class StoreGuard:
    """Checks that the study in `file` may use a store, by the rules at the top of this module.

    `store_folder` is None for a store on a server.
    """

    def __init__(self, store: Store, file: Path, store_folder: Path | None) -> None:
        self._store = store
        self._file = file
        self._store_folder = store_folder
        self._path_from_store = _relative_path(file, store_folder)
        self._is_recorded = False
        """Whether the log is known to have this study as it is now. If so, later writes need no check."""

    def check_reading(self) -> None:
        """Raises `InputError` if the store is known to be another study's. It is called when the store is opened."""
        owner_records = self._read_owner_records()
        if not owner_records:
            self._check_store_without_owner()
            return
        if self._file.name == STUDY_FILE and not self._file.exists():
            return  # The command names no study, and is about the store alone.
        if not self._is_owner(owner_records):
            raise self._refusal(owner_records[-1])

    def check_writing(self) -> None:
        """Checks again under the write lock, and decides whether the log should record this study.

        The log records the study that is left in `store.newcomer`.
        """
        self._store.newcomer = None
        if self._is_recorded:
            return
        self.check_reading()
        if self._study is None:
            return

        owner_records = self._read_owner_records()
        identity = self.identify(self._study)
        if identity in owner_records:
            self._is_recorded = True
        elif owner_records and _have_same_names(identity, owner_records[-1]):
            self._store.newcomer = identity  # This is the owner, in a new place or with new settings.
        else:
            self._claim_store(identity)

    def identify(self, study: StudyFile) -> StudyIdentity:
        """Returns what the log records about a study: its name, its place and a digest of its settings."""
        return StudyIdentity(
            name=study.settings.name,
            path=self._file.as_posix(),
            path_from_store=self._path_from_store,
            settings=digest_of([study.settings.canonical(), study.policy.canonical()]),
        )

    # Is this study the owner?

    def _read_owner_records(self) -> list[StudyIdentity]:
        """Returns each place and state in which the log has seen the owner under its present names, oldest first."""
        records = log.studies(self._store)
        return [record for record in records if _have_same_names(record, records[-1])]

    def _is_owner(self, owner_records: list[StudyIdentity]) -> bool:
        is_in_owners_place = any(self._is_in_place_of(record) for record in owner_records)
        if self._study is None:
            return is_in_owners_place
        if _have_same_names(self.identify(self._study), owner_records[-1]):
            return is_in_owners_place or self._is_copy_of_owner(self._study, owner_records)
        # The owner's file may have been given another `name`, or another study may have taken its place.
        return is_in_owners_place and not self._holds_other_cases()

    def _is_in_place_of(self, record: StudyIdentity) -> bool:
        """Says whether the study file is at the recorded path, or has moved from there together with the store."""
        if record.path == self._file.as_posix():
            return True
        return record.path_from_store is not None and record.path_from_store == self._path_from_store

    def _is_copy_of_owner(self, study: StudyFile, owner_records: list[StudyIdentity]) -> bool:
        """Says whether the study has the owner's settings and cases, as a colleague's checkout does."""
        has_same_settings = self.identify(study).settings in {record.settings for record in owner_records}
        censuses = casesets.censuses(self._store)
        if not censuses:
            return has_same_settings  # The store has no cases to compare.
        if not has_same_settings and shape_of(study) not in {census.shape for census in censuses}:
            return False  # No stored version was built with the settings by which this study makes its scenes.

        is_unchanged = has_same_settings and _was_built_from_same_files(study, censuses)
        # The same query can reach another database, so for such a study only the cases can tell.
        if is_unchanged and not reads_database(study):
            return True
        if self._case_match is CaseMatch.UNKNOWN:
            return is_unchanged
        return self._case_match is CaseMatch.SAME

    def _refusal(self, owner: StudyIdentity) -> InputError:
        if self._study:
            refused = f"{quoted(self._study.settings.name)} at {self._file}"
        elif self._file.is_file():
            refused = str(self._file)
        else:
            return missing_study_error(self._file)
        problem = f"The store {self._store.name} belongs to the study {quoted(owner.name)} at {owner.path}"
        return InputError(f"{problem}, so it cannot be used for {refused}.", _FIX)

    # May a study that the log does not name use the store?

    def _check_store_without_owner(self) -> None:
        """Refuses a folder's default store, once it has been used, to any file but the folder's default study."""
        default_study = self._file.with_name(STUDY_FILE)
        is_default_store = self._store_folder == self._file.with_name(STATE_FOLDER)
        if not is_default_store or self._file == default_study:
            return
        if default_study.is_file() and log.bodies(self._store):
            problem = (
                f"The store {self._store.name} does not say whose it is, and is taken to belong to {default_study}"
            )
            raise InputError(f"{problem}, so it cannot be used for {self._file}.", _FIX)

    def _claim_store(self, identity: StudyIdentity) -> None:
        """Makes this study the owner, if the store has no cases or has this study's cases.

        If the cases cannot be compared, the write goes ahead and the log records no new owner.
        """
        if self._holds_other_cases():
            raise InputError(f"The store {self._store.name} holds other cases than those of {self._file}.", _FIX)
        if not self._holds_cases() or self._case_match is CaseMatch.SAME:
            self._store.newcomer = identity

    # The evidence. The study and its exports are each read at most once.

    def _holds_cases(self) -> bool:
        return casesets.caseset(self._store) is not None

    def _holds_other_cases(self) -> bool:
        return self._holds_cases() and self._case_match in (CaseMatch.OTHER, CaseMatch.DOUBTFUL)

    @cached_property
    def _study(self) -> StudyFile | None:
        """The study, or None if its file is gone or invalid. Such a study can still read and erase its store."""
        if not self._file.is_file():
            return None
        try:
            return load_study(self._file)
        except InputError:
            return None

    @cached_property
    def _case_match(self) -> CaseMatch:
        """How the stored cases compare with the exported ones. It reads all the exports, so it is asked for last."""
        if self._study is None:
            return CaseMatch.UNKNOWN
        return match_cases(self._store, self._study)


def missing_study_error(file: Path) -> InputError:
    fix = "Go to the study's folder, or name it with --study PATH. `casereplay init DIR` starts a new one."
    return InputError(f"There is no study at {file}.", fix)


def _relative_path(file: Path, store_folder: Path | None) -> str | None:
    """Returns the path from the store to the study file. There is none from a server, or from another drive."""
    if store_folder is None or store_folder.drive != file.drive:
        return None
    return Path(os.path.relpath(file, store_folder)).as_posix()


def _have_same_names(first: StudyIdentity, second: StudyIdentity) -> bool:
    """Says whether two studies have the same `name` and the same file name."""
    return first.name == second.name and PurePosixPath(first.path).name == PurePosixPath(second.path).name


def _was_built_from_same_files(study: StudyFile, censuses: list[Census]) -> bool:
    """Says whether some stored version was built from every export file that the study can read today."""
    files = {name: content for name, content in export_digests(study).items() if content}
    return any(census.inputs and files.items() <= census.inputs.files.items() for census in censuses)
