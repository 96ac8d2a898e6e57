import hashlib
import json
import shutil
import subprocess
from base64 import b64decode

import pytest

import casereplay
from casereplay import InputError
from tests.support import ROOT, cli

pytestmark = pytest.mark.slow


@pytest.fixture
def signed(replayed, monkeypatch):
    """The failing run's certificate, signed with the key `risk`."""
    monkeypatch.chdir(replayed.folder)
    casereplay.report(replayed.study, "lenient", out="c.json")
    casereplay.sign("c.json", casereplay.keygen("risk").key, by="Head of risk")
    return replayed.folder / "c.json"


def resealed(path, change):
    """Forged with care: changed, unsigned, and given the digest that the manual describes."""
    document = {
        key: value for key, value in json.loads(path.read_text()).items() if key not in ("digest", "signatures")
    }
    change(document)
    content = json.dumps(document, sort_keys=True, separators=(",", ":")).encode()
    path.write_text(json.dumps(document | {"digest": "sha256:" + hashlib.sha256(content).hexdigest()}))
    return path


def test_verify_needs_no_store_and_says_plainly_who_signed(signed, tmp_path):
    casereplay.keygen(tmp_path / "other")
    away = shutil.copy(signed, tmp_path)

    def verify(*more):
        done = cli("verify", away, *more, cwd=tmp_path)
        return done.returncode, done.stdout.split("  ")[0]

    assert verify("--public-key", signed.with_name("risk.pub"), "--html", "c.html") == (0, "VERIFIED")
    page = (tmp_path / "c.html").read_text()
    assert all(text in page for text in ("<h1>Fail", "Head of risk", "which is the one given", "2 of 6 cases failed"))
    assert [verify(), verify("--public-key", "other.pub")] == [(0, "UNKNOWN KEY"), (1, "INVALID")]
    resealed(tmp_path / "c.json", lambda document: None)
    assert verify() == (0, "UNSIGNED")
    assert not casereplay.verify(away, [signed.with_name("risk.pub")]).valid


def leaves(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        yield (*path, key)
        yield from leaves(item, (*path, key))


def test_a_change_to_any_value_or_its_removal_is_found(signed):
    text, changed = signed.read_text(), signed.with_name("changed.json")
    assert casereplay.verify(signed, ["risk.pub"]).valid
    paths = list(leaves(json.loads(text)))
    for *parents, last in paths:
        for removed in (False, True):
            holder = document = json.loads(text)
            for key in parents:
                holder = holder[key]
            holder.pop(last) if removed else holder.__setitem__(
                last, holder[last] + 1 if type(holder[last]) in (int, float) else "x"
            )
            changed.write_text(json.dumps(document))
            assert not casereplay.verify(changed, ["risk.pub"], html="never.html").valid, (*parents, last)
    for damaged in (text[:-20], text.replace('"verdict": "fail"', '"verdict": "pass", "verdict": "fail"', 1)):
        changed.write_text(damaged)
        assert not casereplay.verify(changed).valid
    assert len(paths) > 300
    assert signed.with_name("never.html").exists() is False


def test_a_certificate_survives_being_saved_on_windows(signed):
    signed.write_bytes(signed.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert casereplay.verify(signed, ["risk.pub"]).valid


def test_openssl_verifies_a_signature_as_the_manual_describes_it(signed):
    document = json.loads(signed.read_text())
    [one] = document["signatures"]
    message = f'["casereplay certificate","{document["digest"]}","{one["signed_at"]}","Head of risk"]'
    signed.with_name("message").write_text(message)
    signed.with_name("signature").write_bytes(b64decode(one["signature"]))
    command = "openssl pkeyutl -verify -pubin -inkey risk.pub -rawin -in message -sigfile signature"
    assert subprocess.run(command.split(), capture_output=True).returncode == 0


def test_with_the_store_the_verdict_is_recomputed_on_the_certificate_s_own_terms(signed, replayed):
    assert (
        casereplay.verify(signed, study=replayed.study).findings[-1]
        == "The stored trials give the same counts and verdict."
    )
    replayed.rule({"C2": "Agent is right"}, "lenient")
    replayed.set({"gates.outcome.at_least": 0.1, "rules.one-a-year.broken_when": "select 1 where 0"})
    (replayed.folder / "cases.csv").unlink()
    later = casereplay.verify(signed, study=replayed.study)
    assert later.valid is True
    assert later.recomputed is True
    assert "taking rules as stated" in later.findings[-1]
    forged = resealed(signed, lambda document: document.update(verdict="pass"))
    assert casereplay.verify(forged).valid
    assert casereplay.verify(forged, study=replayed.study).problems == (
        "The stored trials give the verdict fail, not pass.",
    )
    forged = resealed(signed, lambda document: document["gates"]["refusal"].update(passed=1))
    assert "other figures for the refusal gate" in casereplay.verify(forged, study=replayed.study).problems[0]


def test_several_may_sign_and_nothing_signed_or_secret_is_replaced(signed, replayed, monkeypatch):
    monkeypatch.setenv("CASEREPLAY_KEY_PASSPHRASE", "a long phrase")
    pair = casereplay.keygen("audit")
    casereplay.sign(signed, pair.key)
    assert [s.trusted for s in casereplay.verify(signed, ["audit.pub"]).signers] == [False, True]
    assert pair.key.stat().st_mode & 0o777 == 0o600
    assert b"ENCRYPTED" in pair.key.read_bytes()
    monkeypatch.delenv("CASEREPLAY_KEY_PASSPHRASE")
    for attempt, said in [
        (lambda: casereplay.sign(signed, pair.key), "CASEREPLAY_KEY_PASSPHRASE"),
        (lambda: casereplay.sign(signed, "risk.pub"), "cannot be read as a private"),
        (lambda: casereplay.verify(signed, ["risk.key"]), "not a public Ed25519 key"),
        (lambda: casereplay.verify("cases.csv"), "not a JSON certificate"),
        (lambda: casereplay.keygen("risk"), "never replaced"),
        (lambda: casereplay.report(replayed.study, out=signed), "is a signed certificate"),
        (
            lambda: casereplay.sign(replayed.edit("c.json", '"fail"', '"pass"').folder / "c.json", "risk.key"),
            "has been changed",
        ),
    ]:
        with pytest.raises(InputError, match=said):
            attempt()


def test_a_certificate_of_the_first_format_can_be_signed_verified_and_drawn(tmp_path):
    old = shutil.copy(ROOT / "tests/formats/first/certificate.json", tmp_path)
    assert "no digest" in casereplay.verify(old).problems[0]
    pair = casereplay.keygen(tmp_path / "key")
    casereplay.sign(old, pair.key)
    assert casereplay.verify(old, [pair.public_key], html=tmp_path / "c.html").valid
    assert "<h1>Fail" in (tmp_path / "c.html").read_text()


def test_a_pass_cannot_be_cleaned_of_its_rulings(replayed):
    replayed.set({"gates.outcome.at_least": 0.6}).rule({"C5": "Agent is right"})
    casereplay.report(replayed.study, out=(path := replayed.folder / "c.json"))
    assert casereplay.verify(path, study=replayed.study).valid
    resealed(path, lambda document: document.update(summary=document["summary"].partition(";")[0]))
    assert "rulings" in casereplay.verify(path, study=replayed.study).problems[0]
