"""The encrypted original of a bundle whose failure did not survive redaction, and its key."""

import os
import secrets
from datetime import UTC, datetime
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import AwareDatetime, Field, ValidationError

from casereplay.bundles.archive import packed
from casereplay.bundles.bundle import Bundle
from casereplay.bundles.errors import BundleError
from casereplay.bundles.verification import opened
from casereplay.model.base import Digest, Frozen, utc_text
from casereplay.model.errors import InputError

_NONCE = 12


class OriginalKey(Frozen):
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
    """It shows that this copy of the key is gone. It cannot speak for any other."""

    key_id: str
    bundle: Digest
    expires: AwareDatetime
    destroyed_at: AwareDatetime
    method: str = "overwritten with zeros, flushed and unlinked"


def enclosed(redacted: Bundle, original: Bundle, expires: datetime) -> tuple[Bundle, OriginalKey]:
    key, nonce = OriginalKey(id=secrets.token_hex(8), secret=secrets.token_hex(32), expires=expires), os.urandom(_NONCE)
    sealed = nonce + AESGCM(bytes.fromhex(key.secret)).encrypt(nonce, packed(original), _terms(key.id, expires))
    bundle = redacted.edited({"sanitiser.original": {"digest": sealed, "key_id": key.id, "expires": utc_text(expires)}})
    return bundle, key.model_copy(update={"bundle": bundle.digest})


def original_of(bundle: Bundle, key: OriginalKey) -> Bundle:
    original = bundle.manifest.sanitiser.original
    if original is None or original.key_id != key.id:
        raise InputError("That key is not this bundle's.", "Give its own, or leave out --key.")
    if original.expires <= datetime.now(UTC):
        why = f"Its original expired at {utc_text(original.expires)}. `bundle destroy-key` destroys the key."
        raise BundleError("REDACTION_DAMAGE", why)
    sealed, terms = bundle.blobs[original.digest], _terms(original.key_id, original.expires)
    try:
        return opened(
            AESGCM(bytes.fromhex(key.secret)).decrypt(sealed[:_NONCE], sealed[_NONCE:], terms), "The original"
        )
    except (InvalidTag, ValueError):
        raise BundleError("DIGEST_FAILURE", "The original, its expiry or its key has been changed.") from None


def destroy(path: Path) -> KeyDestruction:
    key, real = OriginalKey.read(path), path.resolve()
    with real.open("r+b") as file:
        file.write(bytes(real.stat().st_size))
        file.flush()
        os.fsync(file.fileno())
    real.unlink()
    return KeyDestruction(key_id=key.id, bundle=key.bundle, expires=key.expires, destroyed_at=datetime.now(UTC))


def _terms(key_id: str, expires: datetime) -> bytes:
    """Bound to the ciphertext, so that a later expiry cannot be written into the manifest."""
    return f"{key_id} {utc_text(expires)}".encode()
