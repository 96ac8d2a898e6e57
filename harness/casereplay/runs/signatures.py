"""`keygen`, `sign` and `verify` make keys, sign a certificate and check one. None of them needs a study."""

import codecs
import os
from collections.abc import Mapping, Sequence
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
from casereplay.runs.recount import Recount, recount
from casereplay.store import log
from casereplay.system.archives import file_content
from casereplay.system.output_files import ORDINARY, changing, update_file, write_new, write_report

PASSPHRASE = "CASEREPLAY_KEY_PASSPHRASE"
_HOW_TO_MAKE_KEYS = "`casereplay keygen` makes a pair: NAME.key signs, and NAME.pub verifies."


class KeyPair(Frozen):
    """Names the two files that `keygen` wrote."""

    key: Path
    public_key: Path
    fingerprint: str


class Signer(Frozen):
    """Describes one valid signature on a certificate."""

    fingerprint: str
    by: str
    signed_at: str
    trusted: bool
    """It is True if the caller supplied the signer's key."""


class Signed(Signer):
    """Describes the signature that `sign` added, and the certificate that it is on."""

    run: str
    summary: str
    """The certificate's summary, so that the signer can see what they have signed."""


class Verification(Frozen):
    """Holds the result of `verify`."""

    valid: bool
    problems: tuple[str, ...]
    findings: tuple[str, ...] = ()
    """Sentences that say what was checked, and what could not be."""
    signed: bool = False
    signers: tuple[Signer, ...] = ()
    recomputed: bool = False
    digest: Digest | None = None
    verdict: Verdict | None = None
    summary: str | None = None


def keygen(name: PathLike = "casereplay") -> KeyPair:
    """Writes NAME.key and NAME.pub. The first is encrypted if CASEREPLAY_KEY_PASSPHRASE is set."""
    private_path = Path(name)
    if private_path.suffix not in (".key", ".pem"):
        private_path = Path(f"{os.fspath(name)}.key")
    public_path = private_path.with_suffix(".pub")
    for path in (private_path, public_path):
        if path.exists():
            raise InputError(f"{path} exists, and a key is never replaced.", "Choose another name.")

    private_key = Ed25519PrivateKey.generate()
    public_key = private_key.public_key()
    passphrase = _passphrase()
    encryption = pem.BestAvailableEncryption(passphrase) if passphrase else pem.NoEncryption()
    write_new(private_path, private_key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, encryption))
    write_new(public_path, public_key.public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo), ORDINARY)
    fingerprint = certificate_file.fingerprint(certificate_file.encode_public_key(public_key))
    return KeyPair(key=private_path, public_key=public_path, fingerprint=fingerprint)


def sign(certificate: PathLike, key: PathLike, *, by: str = "") -> Signed:
    """Adds a signature to a JSON certificate, beside those of other keys."""
    path = Path(certificate)
    private_key = _read_private_key(Path(key))
    if not path.is_file():
        raise InputError(f"There is no file {path}.", "`casereplay report --out FILE.json` writes a certificate.")
    with changing(path):
        document, content = _read_unchanged_certificate(path)
        digest = certificate_file.content_digest(document)
        new_signature = certificate_file.make_signature(digest, private_key, by)
        others = [signature for signature in content.signatures if signature.public_key != new_signature.public_key]
        signatures = [signature.model_dump() for signature in (*others, new_signature)]
        update_file(path, [certificate_file.format_json(document | {"digest": digest, "signatures": signatures})])
    return Signed(**dict(_signer(new_signature, trusted=True)), run=content.run, summary=content.summary)


def _read_unchanged_certificate(path: Path) -> tuple[dict[str, Json], Certificate]:
    """Returns a certificate as JSON and as a typed value. It refuses one that was changed after it was written."""
    try:
        document = _read_json_object(path)
        content = Certificate.model_validate(document)
    except ValueError as error:
        raise _not_a_certificate(path, error) from None
    # An early release wrote no digests at all. Such a certificate can only be taken as it stands.
    should_have_digest = content.digest or content.tested.trials_digest
    if should_have_digest and content.digest != certificate_file.content_digest(document):
        raise InputError(f"{path} has been changed since it was written.", "Write it again with `casereplay report`.")
    return document, content


def verify(
    certificate: PathLike,
    public_keys: Sequence[PathLike] = (),
    *,
    html: PathLike | None = None,
    study: Study | None = None,
) -> Verification:
    """Checks a JSON certificate's digest and signatures. Each of the public keys must have signed it.

    With a study, it also scores the stored trials again. With `html`, it writes a page from a valid certificate.
    """
    path = Path(certificate)
    key_files = _read_public_keys(public_keys)
    try:
        document = _read_json_object(path)
        if document.get("digest") not in (None, certificate_file.content_digest(document)):
            return _invalid("Its content does not match its digest: it has been changed.")
        content = Certificate.model_validate(document)
    except ValueError as error:
        if not _looks_like_a_certificate(path):
            raise _not_a_certificate(path, error) from None
        return _invalid(f"It is damaged, or is from a newer casereplay: {_describe_error(error)}.")
    if content.digest is None:
        return _invalid("It has no digest, so a change cannot be ruled out. `casereplay report` writes one that has.")

    valid_signatures = [
        signature for signature in content.signatures if certificate_file.is_valid_signature(signature, content.digest)
    ]
    problems = _signature_problems(content, valid_signatures, key_files)
    signers = [_signer(signature, trusted=signature.public_key in key_files) for signature in valid_signatures]
    findings = ["Its content matches its digest.", *map(_describe_signer, signers)]
    if not content.signatures:
        findings.append("It is unsigned, so anyone could have written both its content and its digest.")

    recomputation = Recount(done=False, finding="Its verdict was not recomputed from the trials.")
    if study and not problems:
        recomputation = recount(study, content)
    if recomputation.finding:
        findings.append(recomputation.finding)
    problems.extend(recomputation.problems)

    if html is not None and not problems:
        write_report(Path(html), render_report(content, verified=findings))
        if study:
            _log_page(study, content, Path(html))
    return Verification(
        valid=not problems,
        problems=tuple(problems),
        findings=tuple(findings),
        signed=bool(valid_signatures),
        signers=tuple(signers),
        recomputed=recomputation.done,
        digest=content.digest,
        verdict=content.verdict,
        summary=content.summary,
    )


def _invalid(problem: str) -> Verification:
    return Verification(valid=False, problems=(problem,))


def _signature_problems(
    certificate: Certificate, valid_signatures: Sequence[Signature], key_files: Mapping[str, str]
) -> list[str]:
    problems = []
    if len(valid_signatures) < len(certificate.signatures):
        problems.append("A signature does not match: the content or the signature has been changed.")
    signing_keys = {signature.public_key for signature in valid_signatures}
    for key, file in key_files.items():
        if key not in signing_keys:
            problems.append(f"It is not signed by the key in {file}.")
    return problems


def _log_page(study: Study, certificate: Certificate, page: Path) -> None:
    """Logs the page, so that `forget` can remove it.

    A failure is ignored, because an auditor may have another study's store, or one that is read-only.
    """
    with suppress(InputError), study.open_store() as store:
        if any(entry.details.get("run") == certificate.run for entry in log.entries(store)):
            file = WrittenFile(path=page, run=certificate.run, version=certificate.caseset.version)
            record_file(store, f"the verified page of run {certificate.run}", file)


def _signer(signature: Signature, *, trusted: bool) -> Signer:
    return Signer(
        fingerprint=certificate_file.fingerprint(signature.public_key),
        by=signature.by,
        signed_at=signature.signed_at,
        trusted=trusted,
    )


def _describe_signer(signer: Signer) -> str:
    sentence = f"It was signed at {signer.signed_at}"
    if signer.by:
        sentence += f" in the name of {quoted(signer.by)}"
    sentence += f" with the key {signer.fingerprint}"
    if signer.trusted:
        return f"{sentence}, which is the one given."
    return (
        f"{sentence}, which was not given. "
        "Anyone can make a key, so ask the signer for theirs, and give it with --public-key."
    )


def _read_json_object(path: Path) -> dict[str, Json]:
    document = certificate_file.parse_json(file_content(path))
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    return document


def _looks_like_a_certificate(path: Path) -> bool:
    """Tells a damaged JSON certificate, which is invalid, from a file of another kind, which is a wrong argument."""
    return b'"verdict"' in file_content(path) and path.suffix.lower() not in (".html", ".xml")


def _describe_error(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    location = ".".join(map(str, first["loc"]))
    return f"{location}: {first['msg'].lower()}"


def _not_a_certificate(path: Path, error: ValueError) -> InputError:
    return InputError(
        f"{path} is not a JSON certificate: {_describe_error(error)}.",
        "`casereplay report --out FILE.json` writes one.",
    )


def _passphrase() -> bytes | None:
    return os.environ.get(PASSPHRASE, "").encode() or None


def _read_private_key(path: Path) -> Ed25519PrivateKey:
    """Reads a key in PEM or OpenSSH format. It need not be encrypted, even if a passphrase is set."""
    content = file_content(path).removeprefix(codecs.BOM_UTF8)
    load = pem.load_ssh_private_key if b"OPENSSH" in content else pem.load_pem_private_key
    for passphrase in (None, _passphrase()):
        with suppress(ValueError, TypeError, UnsupportedAlgorithm):
            key = load(content, passphrase)
            if isinstance(key, Ed25519PrivateKey):
                return key
    raise InputError(
        f"{path} cannot be read as a private Ed25519 key.",
        f"If it has a passphrase, put that in {PASSPHRASE}. {_HOW_TO_MAKE_KEYS}",
    )


def _read_public_keys(paths: Sequence[PathLike] | PathLike) -> dict[str, str]:
    """Returns the name of each key's file, by the key as a signature spells it."""
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    return {certificate_file.encode_public_key(_read_public_key(Path(path))): os.fspath(path) for path in paths}


def _read_public_key(path: Path) -> Ed25519PublicKey:
    content = file_content(path).removeprefix(codecs.BOM_UTF8).strip()
    load = pem.load_ssh_public_key if content.startswith(b"ssh-") else pem.load_pem_public_key
    with suppress(ValueError, UnsupportedAlgorithm):
        key = load(content)
        if isinstance(key, Ed25519PublicKey):
            return key
    raise InputError(f"{path} is not a public Ed25519 key.", _HOW_TO_MAKE_KEYS)
