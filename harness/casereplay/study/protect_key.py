"""Reads the secret key from which stand-ins are made. It is never written anywhere."""

import hashlib
import hmac
import os
from pathlib import Path

from casereplay.model.words import quoted
from casereplay.study.load import StudyFile

KEY_VARIABLE = "CASEREPLAY_PROTECT_KEY"
_SHORTEST_KEY = 32
_HOW_TO_MAKE = 'Make one with `python -c "import secrets; print(secrets.token_hex(32))"`'


def read_key(study: StudyFile) -> bytes:
    """Returns the key in the form that is used, which is a hash of what the user wrote."""
    return hashlib.sha256(written_key(study)).digest()


def written_key(study: StudyFile) -> bytes:
    """Returns the key as the user wrote it, in the study's `key_file` or in the environment."""
    key = os.fsencode(os.environ.get(KEY_VARIABLE, "")).strip()
    key_file = study.settings.protect.key_file
    if key_file is not None:
        key = _read_key_file(study, key_file, environment_key=key)
    if len(key) >= _SHORTEST_KEY:
        return key

    problem = "there is no key."
    if key:
        problem = f"the key has under {_SHORTEST_KEY} characters, and could be guessed."
    fix = (
        f"{_HOW_TO_MAKE}, and set {KEY_VARIABLE} to it, or name its file under `key_file`. "
        "Use the same one at every build: another gives other stand-ins."
    )
    raise (study.place / "protect").error(problem, fix)


def _read_key_file(study: StudyFile, name: str, *, environment_key: bytes) -> bytes:
    """Returns the key in the file, or the environment's if the file cannot be read. If both exist, they must agree."""
    place = study.place / "protect" / "key_file"
    path = study.folder / os.path.expanduser(name)  # noqa: PTH111 - it leaves an unknown ~user as it is
    if ".casereplay" in Path(os.path.normpath(path)).parts:
        raise place.error("a copy of the store would carry its own key.", "Keep the key elsewhere.")
    try:
        key = path.read_bytes().strip()
    except (OSError, ValueError):
        if environment_key:
            return environment_key
        fix = f"Put the study's key there, or in {KEY_VARIABLE}. If it has none yet: {_HOW_TO_MAKE}."
        raise place.error(f"{quoted(name)} cannot be read.", fix) from None
    if environment_key and environment_key != key:
        raise place.error(f"this file and {KEY_VARIABLE} hold different keys.", "Remove one.")
    return key


def keyed_digest(key: bytes, text: str) -> str:
    """Returns a digest that changes with the key and with the text, and reveals neither."""
    return "hmac:" + hmac.new(key, text.encode(), "sha256").hexdigest()
