"""Where a study's file, store and outputs are."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import TypeAlias

from casereplay.case_sets.ownership import STATE_FOLDER as STATE_FOLDER
from casereplay.case_sets.ownership import StoreGuard, missing_study
from casereplay.model.errors import InputError
from casereplay.store.address import CONNECTION_STRING, POSTGRES_URL
from casereplay.store.database import STORE_FILE, Store
from casereplay.study.cases import NO_CASES
from casereplay.study.load import STUDY_FILE, StudyFile, load_study

PathLike: TypeAlias = str | os.PathLike[str]
_SQLITE_URL = "sqlite:///"


class Study:
    """A study on disk. Nothing is cached: each workflow reads the file as it is then.

    `path` is the study file or its folder. `store` is a folder, or a `sqlite:///` or `postgresql://` URL; by
    default `CASEREPLAY_STORE`, or else `.casereplay` beside the study file.
    """

    def __init__(self, path: PathLike = ".", store: PathLike | None = None) -> None:
        given = Path(path).expanduser().resolve()
        self.file = given / STUDY_FILE if given.is_dir() else given
        where = os.fspath(store or os.environ.get("CASEREPLAY_STORE") or self.file.parent / STATE_FOLDER)
        self._url = where if POSTGRES_URL.match(where) else None
        if self._url:
            self.outputs = self.file.parent / STATE_FOLDER
            self.store_file = self.outputs / STORE_FILE  # never made
        elif CONNECTION_STRING.search(where.removeprefix(str(self.file.parent))):
            problem = "The store's address is a connection string or holds a secret, so it is not shown here."
            raise InputError(problem, "Give a folder, sqlite:///FILE or postgresql://USER@HOST:PORT/NAME.")
        elif where.startswith(_SQLITE_URL) and where.removeprefix(_SQLITE_URL) not in ("", ":memory:"):
            self.store_file = Path(where.removeprefix(_SQLITE_URL)).resolve()
            self.outputs = self.file.parent / STATE_FOLDER
        elif "://" in where:
            # The rest of the URL may hold a password.
            problem = f"The store's URL, which starts {where.partition('://')[0]}://, names no file or known server."
            raise InputError(problem, "Give a folder, sqlite:///FILE or postgresql://USER@HOST/NAME.")
        else:
            self.outputs = Path(where).expanduser().resolve()
            self.store_file = self.outputs / STORE_FILE
            if self.outputs.is_file():
                raise InputError(f"The store {where} is a file.", "Give a folder, or sqlite:///FILE.")
        if not (self.file.is_file() or self.store_file.is_file() or self._url):
            raise missing_study(self.file)

    def load(self, *, needs_cases: bool = True) -> StudyFile:
        if not self.file.is_file():
            raise missing_study(self.file)
        file = load_study(self.file)
        if needs_cases and file.settings.cases is NO_CASES:
            mend = "Add it. A study that holds incidents alone is run with `casereplay incident check AGENT`."
            raise file.place.error("the key `cases` is missing.", mend)
        return file

    @contextmanager
    def open_store(self) -> Iterator[Store]:
        """Opens the store, and refuses it if it belongs to another study."""
        with self.open_any_store() as store:
            guard = self.guard(store)
            guard.check_reading()
            store.before_writing = guard.check_writing
            yield store

    def open_any_store(self) -> AbstractContextManager[Store]:
        """Opens the store whoever it belongs to. It is for commands that check a store, and for `adopt`."""
        return closing(Store(self._url or self.store_file))

    def guard(self, store: Store) -> StoreGuard:
        return StoreGuard(store, self.file, None if self._url else self.store_file.parent)
