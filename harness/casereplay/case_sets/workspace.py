"""The `Study` class, which says where a study's file, store and outputs are."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import TypeAlias

from casereplay.case_sets.ownership import STATE_FOLDER, StoreGuard, missing_study_error
from casereplay.model.errors import InputError
from casereplay.store.address import CONNECTION_STRING, POSTGRES_URL
from casereplay.store.database import STORE_FILE, Store
from casereplay.study.cases import NO_CASES
from casereplay.study.load import STUDY_FILE, StudyFile, load_study

PathLike: TypeAlias = str | os.PathLike[str]
_SQLITE_URL = "sqlite:///"


class Study:
    """A study on disk. Nothing is cached, so each command reads the file as it is then.

    `path` is the study file or its folder. `store` is a folder, or a `sqlite:///` or `postgresql://` URL; by
    default `CASEREPLAY_STORE`, or else `.casereplay` beside the study file.
    """

    def __init__(self, path: PathLike = ".", store: PathLike | None = None) -> None:
        self.file = Path(path).expanduser().resolve()
        if self.file.is_dir():
            self.file /= STUDY_FILE

        default_folder = self.file.parent / STATE_FOLDER
        address = os.fspath(store or os.environ.get("CASEREPLAY_STORE") or default_folder)
        self._server_url: str | None = None
        if POSTGRES_URL.match(address):
            self._server_url = address
            self.outputs = default_folder
            self.store_file = default_folder / STORE_FILE  # This file is never made.
        else:
            self.outputs, self.store_file = _locate_local_store(address, self.file.parent)

        if not (self.file.is_file() or self.store_file.is_file() or self._server_url):
            raise missing_study_error(self.file)

    def load(self, *, needs_cases: bool = True) -> StudyFile:
        """Reads and checks the study file."""
        if not self.file.is_file():
            raise missing_study_error(self.file)
        study_file = load_study(self.file)
        if needs_cases and study_file.settings.cases is NO_CASES:
            fix = "Add it. A study that holds incidents alone is run with `casereplay incident check AGENT`."
            raise study_file.place.error("the key `cases` is missing.", fix)
        return study_file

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
        return closing(Store(self._server_url or self.store_file))

    def guard(self, store: Store) -> StoreGuard:
        """Returns the guard that checks whether this study may use the store."""
        if self._server_url:
            return StoreGuard(store, self.file, store_folder=None)
        return StoreGuard(store, self.file, store_folder=self.store_file.parent)


def _locate_local_store(address: str, study_folder: Path) -> tuple[Path, Path]:
    """Returns the folder for outputs and the store's file, given a folder or a `sqlite:///` URL."""
    if CONNECTION_STRING.search(address.removeprefix(str(study_folder))):
        problem = "The store's address is a connection string or holds a secret, so it is not shown here."
        raise InputError(problem, "Give a folder, sqlite:///FILE or postgresql://USER@HOST:PORT/NAME.")

    file = address.removeprefix(_SQLITE_URL)
    if address.startswith(_SQLITE_URL) and file not in ("", ":memory:"):
        return study_folder / STATE_FOLDER, Path(file).resolve()

    if "://" in address:
        scheme, _, _ = address.partition("://")  # The rest of the URL may hold a password.
        problem = f"The store's URL, which starts {scheme}://, names no file or known server."
        raise InputError(problem, "Give a folder, sqlite:///FILE or postgresql://USER@HOST/NAME.")

    folder = Path(address).expanduser().resolve()
    if folder.is_file():
        raise InputError(f"The store {address} is a file.", "Give a folder, or sqlite:///FILE.")
    return folder, folder / STORE_FILE
