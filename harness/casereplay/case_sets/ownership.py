"""Keeps a store to one study, so that no ruling, run or forgotten case of one counts for another."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath

from casereplay.case_sets.build_constraints import shape_of
from casereplay.case_sets.case_match import OWN_STORE, CaseMatch, match_cases
from casereplay.case_sets.fingerprint import export_digests
from casereplay.model.base import digest_of
from casereplay.model.errors import InputError
from casereplay.model.words import quoted
from casereplay.store import casesets, log
from casereplay.store.database import Store
from casereplay.store.owner import StudyIdentity
from casereplay.study.load import STUDY_FILE, StudyFile, load_study
from casereplay.study.sources import Query

STATE_FOLDER = ".casereplay"
_FIX = f"{OWN_STORE} If it is the same study, renamed or moved, run `casereplay adopt`."


class StoreGuard:
    """Refuses a store to every study but its own. `store_folder` is None for a store on a server."""

    def __init__(self, store: Store, file: Path, store_folder: Path | None) -> None:
        self._store = store
        self._file = file
        self._path = file.as_posix()
        self._store_folder = store_folder
        self._path_from_store = None
        if store_folder and store_folder.drive == file.drive:
            self._path_from_store = Path(os.path.relpath(file, store_folder)).as_posix()
        self._is_recorded = False

    def check_reading(self) -> None:
        """Raises `InputError` if the store is known to be another study's."""
        known = self._known()
        if not known:
            self._check_unrecorded_file()
        elif self._file.name == STUDY_FILE and not self._file.exists():
            return  # The command names no study, and is about the store alone.
        else:
            self._check_against(known)

    def check_writing(self) -> None:
        """Checks again under the write lock, and has the log record a study that it lacks."""
        self._store.newcomer = None
        if self._is_recorded:
            return
        self.check_reading()
        if self._study is None:
            return
        known = self._known()
        own = self.identity(self._study)
        self._is_recorded = own in known
        if self._is_recorded:
            return
        has_owners_names = bool(known) and _names(own) == _names(known[-1])
        if has_owners_names or self._may_claim():
            self._store.newcomer = own

    def identity(self, study: StudyFile) -> StudyIdentity:
        settings = digest_of([study.settings.canonical(), study.policy.canonical()])
        name = study.settings.name
        return StudyIdentity(name=name, path=self._path, path_from_store=self._path_from_store, settings=settings)

    @cached_property
    def _study(self) -> StudyFile | None:
        """A study that is gone or broken can still read and erase its store."""
        with suppress(InputError):
            return load_study(self._file) if self._file.is_file() else None
        return None

    def _known(self) -> list[StudyIdentity]:
        """Gives each place and state in which the store has seen its study, under the names that it has now."""
        recorded = log.studies(self._store)
        return [one for one in recorded if _names(one) == _names(recorded[-1])]

    def _check_against(self, known: list[StudyIdentity]) -> None:
        owner = known[-1]
        is_in_place = any(self._is_at(one) for one in known)
        if self._study is None:
            if is_in_place:
                return
            if not self._file.is_file():
                raise missing_study(self._file)
        else:
            own = self.identity(self._study)
            if _names(own) == _names(owner):
                if is_in_place or self._is_copy(self._study, known):
                    return
            elif is_in_place and not self._holds_other_cases():
                return  # The same file has another `name`.
        other = f"{quoted(self._study.settings.name)} at {self._file}" if self._study else self._file
        problem = f"The store {self._store.name} belongs to the study {quoted(owner.name)} at {owner.path}"
        raise InputError(f"{problem}, so it cannot be used for {other}.", _FIX)

    def _is_at(self, place: StudyIdentity) -> bool:
        has_moved_with_store = place.path_from_store is not None and place.path_from_store == self._path_from_store
        return place.path == self._path or has_moved_with_store

    def _is_copy(self, study: StudyFile, known: list[StudyIdentity]) -> bool:
        """Says whether the study asks the same question of the same cases, as a colleague's checkout does."""
        censuses = casesets.censuses(self._store)
        has_known_settings = self.identity(study).settings in {one.settings for one in known}
        if not censuses:
            return has_known_settings
        if not has_known_settings and shape_of(study) not in {census.shape for census in censuses}:
            return False
        files = {name: content for name, content in export_digests(study).items() if content}
        is_as_built = any(census.inputs and files.items() <= census.inputs.files.items() for census in censuses)
        # The same query can reach another database, so only its cases can tell.
        reads_a_database = any(isinstance(part.source, Query) for part in study.settings.sources())
        if has_known_settings and is_as_built and not reads_a_database:
            return True
        return self._match is CaseMatch.SAME or (
            self._match is CaseMatch.UNKNOWN and has_known_settings and is_as_built
        )

    def _check_unrecorded_file(self) -> None:
        """A folder's default store that names no study is taken for that of the folder's default study."""
        usual = self._file.with_name(STUDY_FILE)
        is_default_store = self._store_folder == self._file.with_name(STATE_FOLDER)
        if is_default_store and usual != self._file and usual.is_file() and log.bodies(self._store):
            problem = f"The store {self._store.name} does not say whose it is, and is taken to belong to {usual}"
            raise InputError(f"{problem}, so it cannot be used for {self._file}.", _FIX)

    def _may_claim(self) -> bool:
        """A store that does not know the study's name, as none from the first release does, must have its cases."""
        if self._holds_other_cases():
            raise InputError(f"The store {self._store.name} holds other cases than those of {self._file}.", _FIX)
        return casesets.caseset(self._store) is None or self._match is CaseMatch.SAME

    def _holds_other_cases(self) -> bool:
        has_cases = casesets.caseset(self._store) is not None
        return has_cases and self._match in (CaseMatch.OTHER, CaseMatch.DOUBTFUL)

    @cached_property
    def _match(self) -> CaseMatch:
        return match_cases(self._store, self._study) if self._study else CaseMatch.UNKNOWN


def missing_study(file: Path) -> InputError:
    fix = "Go to the study's folder, or name it with --study PATH. `casereplay init DIR` starts a new one."
    return InputError(f"There is no study at {file}.", fix)


def _names(study: StudyIdentity) -> tuple[str, str]:
    return study.name, PurePosixPath(study.path).name
