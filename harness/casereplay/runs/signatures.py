"""`keygen`, `sign` and `verify`. None of them needs a study."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import ValidationError

from casereplay.case_sets.workspace import PathLike, Study
from casereplay.case_sets.written_files import WrittenFile, record_file
from casereplay.model.base import Digest, Frozen, Json
from casereplay.model.errors import InputError
from casereplay.model.policy import Verdict
from casereplay.model.words import quoted
from casereplay.reporting import certificate_file
from casereplay.reporting.certificate import Certificate, Signature
from casereplay.reporting.html import render_report
from casereplay.runs.recount import recount
from casereplay.store import log
from casereplay.system.archives import file_content
from casereplay.system.output_files import ORDINARY, changing, update_file, write_new, write_report

PASSPHRASE = "CASEREPLAY_KEY_PASSPHRASE"
_MAKE_ONE = "`casereplay keygen` makes a pair: NAME.key signs, and NAME.pub verifies."


class KeyPair(Frozen):
    key: Path
    public_key: Path
    fingerprint: str


class Signer(Frozen):
    fingerprint: str
    by: str
    signed_at: str
    trusted: bool
    """Its key is one that was given."""


class Signed(Signer):
    run: str
    summary: str
    """What was signed."""


class Verification(Frozen):
    valid: bool
    problems: tuple[str, ...]
    findings: tuple[str, ...] = ()
    """What was checked, and what could not be."""
    signed: bool = False
    signers: tuple[Signer, ...] = ()
    recomputed: bool = False
    digest: Digest | None = None
    verdict: Verdict | None = None
    summary: str | None = None


def keygen(name: PathLike = "casereplay") -> KeyPair:
    """Writes NAME.key and NAME.pub. The first is encrypted if CASEREPLAY_KEY_PASSPHRASE is set."""
    private = Path(name) if Path(name).suffix in (".key", ".pem") else Path(f"{os.fspath(name)}.key")
    public, key, secret = private.with_suffix(".pub"), Ed25519PrivateKey.generate(), _passphrase()
    for path in (path for path in (private, public) if path.exists()):
        raise InputError(f"{path} exists, and a key is never replaced.", "Choose another name.")
    locked = pem.BestAvailableEncryption(secret) if secret else pem.NoEncryption()
    write_new(private, key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, locked))
    write_new(public, key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo), ORDINARY)
    return KeyPair(
        key=private,
        public_key=public,
        fingerprint=certificate_file.fingerprint(certificate_file.public_text(key.public_key())),
    )


def sign(certificate: PathLike, key: PathLike, *, by: str = "") -> Signed:
    """Adds a signature to a JSON certificate, beside those of other keys."""
    path = Path(certificate)
    private = _private_key(Path(key))
    if not path.is_file():
        raise InputError(f"There is no file {path}.", "`casereplay report --out FILE.json` writes a certificate.")
    with changing(path):
        document, read = _signable(path)
        content = certificate_file.content_digest(document)
        own = certificate_file.signature_of(content, private, by)
        others = [one for one in read.signatures if one.public_key != own.public_key]
        signatures = [one.model_dump() for one in (*others, own)]
        update_file(path, [certificate_file.as_text(document | {"digest": content, "signatures": signatures})])
    return Signed(**dict(_signer(own, trusted=True)), run=read.run, summary=read.summary)


def _record_page(study: Study, certificate: Certificate, page: Path) -> None:
    """Lets `forget` remove the page. An auditor may have another study's store, or one that is read-only."""
    with suppress(InputError), study.open_store() as store:
        if any(entry.details.get("run") == certificate.run for entry in log.entries(store)):
            file = WrittenFile(path=page, run=certificate.run, version=certificate.caseset.version)
            record_file(store, f"the verified page of run {certificate.run}", file)


def _signable(path: Path) -> tuple[dict[str, Json], Certificate]:
    """Reads a certificate that has not been changed since it was written."""
    try:
        document = _document(path)
        read = Certificate.model_validate(document)
    except ValueError as fault:
        raise _no_certificate(path, fault) from None
    # One that was written with no digest can only be taken as it stands.
    if (read.digest or read.tested.trials_digest) and read.digest != certificate_file.content_digest(document):
        raise InputError(f"{path} has been changed since it was written.", "Write it again with `casereplay report`.")
    return document, read


def verify(
    certificate: PathLike,
    public_keys: Sequence[PathLike] = (),
    *,
    html: PathLike | None = None,
    study: Study | None = None,
) -> Verification:
    """Checks a JSON certificate, which each key given must have signed. With a study, it scores the trials again."""
    path = Path(certificate)
    paths = [public_keys] if isinstance(public_keys, str | os.PathLike) else public_keys
    wanted = {certificate_file.public_text(_public_key(Path(key))): os.fspath(key) for key in paths}
    try:
        document = _document(path)
        if document.get("digest") not in (None, certificate_file.content_digest(document)):
            return Verification(valid=False, problems=("Its content does not match its digest: it has been changed.",))
        read = Certificate.model_validate(document)
    except ValueError as fault:
        if b'"verdict"' not in file_content(path) or path.suffix.lower() in (".html", ".xml"):
            raise _no_certificate(path, fault) from None
        return Verification(valid=False, problems=(f"It is damaged, or is from a newer casereplay: {_why(fault)}.",))
    if read.digest is None:
        problem = "It has no digest, so a change cannot be ruled out. `casereplay report` writes one that has."
        return Verification(valid=False, problems=(problem,))
    good = [one for one in read.signatures if certificate_file.holds(one, read.digest)]
    signers = [_signer(one, trusted=one.public_key in wanted) for one in good]
    problems = ["A signature does not match: the content or the signature has been changed."] * (
        len(good) < len(read.signatures)
    )
    problems += [
        f"It is not signed by the key in {name}."
        for key, name in wanted.items()
        if key not in {s.public_key for s in good}
    ]
    findings = ["Its content matches its digest.", *map(_told, signers)]
    if not read.signatures:
        findings.append("It is unsigned, so anyone could have written it, digest and all.")
    counted = recount(study, read) if study and not problems else None
    findings.append(counted.finding if counted else "Its verdict was not recomputed from the trials.")
    problems += counted.problems if counted else ()
    if html is not None and not problems:
        write_report(Path(html), render_report(read, verified=findings))
        if study:
            _record_page(study, read, Path(html))
    return Verification(
        valid=not problems,
        problems=tuple(problems),
        findings=tuple(filter(None, findings)),
        signed=bool(good),
        signers=tuple(signers),
        recomputed=bool(counted and counted.done),
        digest=read.digest,
        verdict=read.verdict,
        summary=read.summary,
    )


def _signer(signature: Signature, *, trusted: bool) -> Signer:
    return Signer(
        fingerprint=certificate_file.fingerprint(signature.public_key),
        by=signature.by,
        signed_at=signature.signed_at,
        trusted=trusted,
    )


def _told(signer: Signer) -> str:
    name = signer.by and f" in the name of {quoted(signer.by)}"
    signed = f"It was signed at {signer.signed_at}{name} with the key {signer.fingerprint}"
    unknown = "which was not given. Anyone can make a key, so ask the signer for theirs, and give it with --public-key."
    return f"{signed}, {'which is the one given.' if signer.trusted else unknown}"


def _document(path: Path) -> dict[str, Json]:
    if not isinstance(document := certificate_file.parsed(file_content(path)), dict):
        raise ValueError("it is no JSON object")
    return document


def _why(fault: ValueError) -> str:
    if isinstance(fault, ValidationError):
        return f"{'.'.join(map(str, fault.errors()[0]['loc']))}: {fault.errors()[0]['msg'].lower()}"
    return str(fault)


def _no_certificate(path: Path, fault: ValueError) -> InputError:
    return InputError(
        f"{path} is no JSON certificate: {_why(fault)}.", "`casereplay report --out FILE.json` writes one."
    )


def _passphrase() -> bytes | None:
    return os.environ.get(PASSPHRASE, "").encode() or None


def _private_key(path: Path) -> Ed25519PrivateKey:
    data, key = file_content(path).removeprefix(b"\xef\xbb\xbf"), None
    load = pem.load_ssh_private_key if b"OPENSSH" in data else pem.load_pem_private_key
    for secret in (None, _passphrase()):
        with suppress(ValueError, TypeError, UnsupportedAlgorithm):
            key = key or load(data, secret)
    if not isinstance(key, Ed25519PrivateKey):
        mend = f"If it has a passphrase, put that in {PASSPHRASE}. {_MAKE_ONE}"
        raise InputError(f"{path} cannot be read as a private Ed25519 key.", mend)
    return key


def _public_key(path: Path) -> Ed25519PublicKey:
    data, key = file_content(path).removeprefix(b"\xef\xbb\xbf").strip(), None
    with suppress(ValueError, UnsupportedAlgorithm):
        key = pem.load_ssh_public_key(data) if data.startswith(b"ssh-") else pem.load_pem_public_key(data)
    if not isinstance(key, Ed25519PublicKey):
        raise InputError(f"{path} is no public Ed25519 key.", _MAKE_ONE)
    return key
