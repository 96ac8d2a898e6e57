"""The key to the stand-ins. It is read from where the user keeps it, and never written anywhere."""

import hashlib
import hmac
import os
from pathlib import Path

from casereplay.model.words import quoted
from casereplay.study.load import StudyFile

KEY_VARIABLE = "CASEREPLAY_PROTECT_KEY"
_SHORTEST = 32
_MAKE = 'Make one with `python -c "import secrets; print(secrets.token_hex(32))"`'


def read_key(study: StudyFile) -> bytes:
    return hashlib.sha256(written_key(study)).digest()


def written_key(study: StudyFile) -> bytes:
    """Returns the key as the user wrote it."""
    place, name = study.place / "protect", study.settings.protect.key_file
    key = os.fsencode(os.environ.get(KEY_VARIABLE, "")).strip()
    if name is not None:
        path = study.folder / os.path.expanduser(name)  # noqa: PTH111 - it leaves an unknown ~user as it is
        if ".casereplay" in Path(os.path.normpath(path)).parts:
            raise (place / "key_file").error("a copy of the store would carry its own key.", "Keep the key elsewhere.")
        try:
            filed = path.read_bytes().strip()
        except (OSError, ValueError):
            if not key:
                mend = f"Put the study's key there, or in {KEY_VARIABLE}. If it has none yet: {_MAKE}."
                raise (place / "key_file").error(f"{quoted(name)} cannot be read.", mend) from None
            filed = key
        if key and key != filed:
            raise (place / "key_file").error(f"this file and {KEY_VARIABLE} hold different keys.", "Remove one.")
        key = filed
    if len(key) < _SHORTEST:
        problem = f"the key has under {_SHORTEST} characters, and could be guessed." if key else "there is no key."
        mend = f"{_MAKE}, and set {KEY_VARIABLE} to it, or name its file under `key_file`."
        raise place.error(problem, f"{mend} Use the same one at every build: another gives other stand-ins.")
    return key


def keyed_digest(key: bytes, text: str) -> str:
    """It changes with the key and with the text, and tells neither."""
    return "hmac:" + hmac.new(key, text.encode(), "sha256").hexdigest()
