"""Chooses the image of the container sandbox. This module works without the `containers` extra."""

import os
import re
import sqlite3
import sys
from typing import NamedTuple

from casereplay.model.errors import InputError, Place
from casereplay.model.words import quoted

IMAGE_VARIABLE = "CASEREPLAY_SANDBOX_IMAGE"
_DEFAULT_PLACE = f"The container sandbox (`sandbox.image` or {IMAGE_VARIABLE} names another image)"
_POSTGRES_VARIABLE = "CASEREPLAY_POSTGRES_IMAGE"
# This matches the name of a PostgreSQL image, with any registry, tag or digest.
_POSTGRES_IMAGE = re.compile(r"(.*/)?postgres(ql)?([:@][^/]*)?")
_NEWER_SQLITE = (3, 43)
"""This version changed how SQLite adds and rounds. Debian 12, bookworm, has an older one, and trixie a newer one."""


class ImageChoice(NamedTuple):
    """The name of an image, and the place that chose it, for messages."""

    name: str
    place: str


def default_image() -> str:
    """Returns the official Python image that is closest to this machine's Python and SQLite."""
    debian = "bookworm" if sqlite3.sqlite_version_info < _NEWER_SQLITE else "trixie"
    return f"python:{sys.version_info.major}.{sys.version_info.minor}-slim-{debian}"


def choose_image(study_image: str | None, place: Place) -> ImageChoice:
    """Returns the first that is set of the study's `sandbox.image`, the environment variable and the default."""
    if study_image:
        return ImageChoice(study_image, str(place))
    if os.environ.get(IMAGE_VARIABLE):
        return ImageChoice(os.environ[IMAGE_VARIABLE], IMAGE_VARIABLE)
    return ImageChoice(default_image(), _DEFAULT_PLACE)


def refuse_postgres_settings(choice: ImageChoice) -> None:
    """Raises `InputError` with the upgrade step, if the settings are still those for a sandbox on PostgreSQL."""
    if _POSTGRES_IMAGE.fullmatch(choice.name):
        raise postgres_image_error(choice.name, choice.place)
    postgres_image = os.environ.get(_POSTGRES_VARIABLE)
    # Whoever set that variable may be unable to pull the default image, or not allowed to.
    if postgres_image and choice.place == _DEFAULT_PLACE:
        raise postgres_image_error(postgres_image, _POSTGRES_VARIABLE)


def postgres_image_error(name: str, place: str) -> InputError:
    return InputError(
        f"{place}: {quoted(name)} is a PostgreSQL image, but the container sandbox now runs SQLite in a Python image.",
        f"Remove that setting to use {default_image()}. Or name another Python image in `sandbox.image` or in "
        f"{IMAGE_VARIABLE}, which replaces {_POSTGRES_VARIABLE}.",
    )
