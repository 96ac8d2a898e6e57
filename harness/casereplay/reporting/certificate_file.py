"""A certificate as a JSON file: its digest, and its signatures."""

import json
from base64 import b64decode, b64encode
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from casereplay.model.base import Digest, Json, digest, digest_of, utc_text
from casereplay.model.words import visible
from casereplay.reporting.certificate import Certificate, Signature

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

_SEALS = ("digest", "signatures")


def content_digest(document: dict[str, Json]) -> Digest:
    """Over the JSON itself and not this release's reading of it, so any release reaches the same."""
    return digest_of({key: value for key, value in document.items() if key not in _SEALS})


def sealed(certificate: Certificate) -> dict[str, Json]:
    document = certificate.model_dump(mode="json")
    return document | {"digest": content_digest(document)}


def as_text(document: dict[str, Json]) -> str:
    """A character that could act on a terminal is written as JSON's escape for it, which reads back the same."""
    text = json.dumps(document, indent=2, ensure_ascii=False)
    for character in set(text):
        if visible(character) != character:
            text = text.replace(character, json.dumps(character)[1:-1])
    return text + "\n"


def parsed(content: bytes) -> Json:
    """Raises ValueError. A key given twice is refused, since a person might read the one that a program does not."""

    def unique(pairs: Sequence[tuple[str, Json]]) -> dict[str, Json]:
        if len(found := dict(pairs)) != len(pairs):
            raise ValueError("a key is given twice")
        return found

    try:
        return json.loads(content, object_pairs_hook=unique)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def public_text(key: "Ed25519PublicKey") -> str:
    return b64encode(key.public_bytes_raw()).decode()


def fingerprint(public_key: str) -> str:
    """Short enough for two people to compare aloud."""
    return digest(public_key).removeprefix("sha256:")[:32]


def signature_of(content: Digest, key: "Ed25519PrivateKey", by: str) -> Signature:
    at = utc_text(datetime.now(UTC).replace(microsecond=0))
    signed = b64encode(key.sign(_message(content, at, by))).decode()
    return Signature(public_key=public_text(key.public_key()), signed_at=at, by=by, signature=signed)


def holds(signature: Signature, content: Digest) -> bool:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    try:
        key, signed = (b64decode(text, validate=True) for text in (signature.public_key, signature.signature))
        Ed25519PublicKey.from_public_bytes(key).verify(signed, _message(content, signature.signed_at, signature.by))
    except (InvalidSignature, ValueError):
        return False
    # The last character of base64 has spare bits, which could otherwise be changed unseen.
    return (b64encode(key).decode(), b64encode(signed).decode()) == (signature.public_key, signature.signature)


def _message(content: Digest, at: str, by: str) -> bytes:
    return json.dumps(["casereplay certificate", content, at, by], separators=(",", ":")).encode()
