"""Encrypts the original of a bundle whose failure did not survive redaction, and manages the key to it."""

import os
import secrets
from datetime import UTC, datetime
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import AwareDatetime, Field, ValidationError

from casereplay.bundles.archive import zip_bundle
from casereplay.bundles.bundle import Bundle
from casereplay.bundles.errors import BundleError
from casereplay.bundles.verification import open_bundle
from casereplay.model.base import Digest, Frozen, utc_text
from casereplay.model.errors import InputError

_NONCE_BYTES = 12
_KEY_BYTES = 32
_KEY_ID_BYTES = 8


class OriginalKey(Frozen):
    """The content of a key file: the AES-256 key to one bundle's original."""

    id: str
    secret: str = Field(pattern=r"^[0-9a-f]{64}$", repr=False)
    expires: AwareDatetime
    bundle: Digest = ""

    @classmethod
    def read(cls, path: Path) -> "OriginalKey":
        try:
            return cls.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            raise InputError(f"There is no key at {path}.", "If it was destroyed, the original is gone.") from None
        except ValidationError:
            raise InputError(f"{path} is not a bundle's key.", "Give the file that `bundle create` named.") from None


class KeyDestruction(Frozen):
    """The receipt for destroying one copy of a key. It says nothing about any other copy."""

    key_id: str
    bundle: Digest
    expires: AwareDatetime
    destroyed_at: AwareDatetime
    method: str = "overwritten with zeros, flushed and unlinked"


def attach_original(redacted: Bundle, original: Bundle, expires: datetime) -> tuple[Bundle, OriginalKey]:
    """Returns the redacted bundle with the encrypted original inside it, and the new key to that original."""
    key = OriginalKey(id=secrets.token_hex(_KEY_ID_BYTES), secret=secrets.token_hex(_KEY_BYTES), expires=expires)
    nonce = os.urandom(_NONCE_BYTES)
    cipher = AESGCM(bytes.fromhex(key.secret))
    ciphertext = cipher.encrypt(nonce, zip_bundle(original), _associated_data(key.id, expires))
    section = {"digest": nonce + ciphertext, "key_id": key.id, "expires": utc_text(expires)}
    bundle = redacted.with_changes({"sanitiser.original": section})
    return bundle, key.model_copy(update={"bundle": bundle.digest})


def decrypt_original(bundle: Bundle, key: OriginalKey) -> Bundle:
    original = bundle.manifest.sanitiser.original
    if original is None or original.key_id != key.id:
        raise InputError("That key does not belong to this bundle.", "Give the bundle's own key, or leave out --key.")
    if original.expires <= datetime.now(UTC):
        why = f"The bundle's original expired at {utc_text(original.expires)}. Run `bundle destroy-key` on its key."
        raise BundleError("REDACTION_DAMAGE", why)
    blob = bundle.blobs[original.digest]
    nonce = blob[:_NONCE_BYTES]
    ciphertext = blob[_NONCE_BYTES:]
    try:
        cipher = AESGCM(bytes.fromhex(key.secret))
        content = cipher.decrypt(nonce, ciphertext, _associated_data(original.key_id, original.expires))
        return open_bundle(content, "The original")
    except (InvalidTag, ValueError):
        raise BundleError("DIGEST_FAILURE", "The original, its expiry or its key has been changed.") from None


def destroy_key_file(path: Path) -> KeyDestruction:
    """Overwrites a key file with zeros and deletes it. If the path is a link, it destroys the file behind it."""
    key = OriginalKey.read(path)
    real_path = path.resolve()
    with real_path.open("r+b") as file:
        file.write(bytes(real_path.stat().st_size))
        file.flush()
        os.fsync(file.fileno())
    real_path.unlink()
    return KeyDestruction(key_id=key.id, bundle=key.bundle, expires=key.expires, destroyed_at=datetime.now(UTC))


def _associated_data(key_id: str, expires: datetime) -> bytes:
    """Returns the text that is bound to the ciphertext, so that nobody can write a later expiry into the manifest."""
    return f"{key_id} {utc_text(expires)}".encode()
