"""People who work at the same moment do not undo each other's work."""

import json
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

import casereplay
from casereplay.review import rulings
from casereplay.system import output_files
from tests.support import ROOT, cli_process, fill


@pytest.fixture
def certificate(tmp_path):
    path = tmp_path / "shared" / "certificate.json"
    path.parent.mkdir()
    document = json.loads((ROOT / "tests/formats/method-2/certificate.json").read_text(encoding="utf-8"))
    document.pop("signatures", None)
    path.write_text(json.dumps(document, indent=1), encoding="utf-8")
    return path


@pytest.fixture
def keys(tmp_path):
    return [casereplay.keygen(tmp_path / f"signer-{number}") for number in range(6)]


def test_threads_that_sign_at_once_all_keep_their_signatures(certificate, keys):
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda pair: casereplay.sign(certificate, pair.key), keys))
    assert casereplay.verify(certificate, [pair.public_key for pair in keys]).problems == ()
    assert list(certificate.parent.iterdir()) == [certificate]


@pytest.mark.slow
def test_processes_that_sign_at_once_all_keep_their_signatures(certificate, keys):
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda pair: cli_process("sign", certificate, "--key", pair.key), keys[:2]))
    assert len(casereplay.verify(certificate).signers) == 2


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_signing_through_a_link_keeps_the_file_shared(certificate, keys, tmp_path):
    certificate.chmod(0o660)
    link = tmp_path / "link.json"
    link.symlink_to(certificate)
    casereplay.sign(link, keys[0].key)
    assert casereplay.verify(certificate).signed
    assert stat.S_IMODE(certificate.stat().st_mode) == 0o660


def test_a_signer_who_cannot_get_the_lock_is_told_what_to_do(certificate, keys, monkeypatch):
    monkeypatch.setattr(output_files, "LOCK_WAIT_SECONDS", 0)
    with output_files.changing(certificate), ThreadPoolExecutor(1) as thread:
        error = thread.submit(casereplay.sign, certificate, keys[0].key).exception()
    assert "Another command is changing" in str(error)


def test_a_report_does_not_replace_a_certificate_that_was_signed_while_it_was_drawn(certificate, keys):
    def parts():
        casereplay.sign(certificate, keys[0].key)
        yield "A new report"

    with pytest.raises(casereplay.InputError, match="is a signed certificate"):
        output_files.write_report(certificate, parts())
    assert casereplay.verify(certificate).signed


@pytest.mark.slow
def test_an_import_does_not_overrule_one_that_was_stored_after_its_rows_were_checked(replayed, monkeypatch):
    first = fill(replayed.export(name="first.xlsx"), {"C5": "Agent is right"})
    second = fill(replayed.export(name="second.xlsx"), {"C5": "Expected outcome stands"})
    prepare = rulings.prepare

    def prepare_after_the_other_import(*arguments):
        monkeypatch.undo()
        casereplay.import_review(replayed.study, first)
        return prepare(*arguments)

    monkeypatch.setattr(rulings, "prepare", prepare_after_the_other_import)
    with pytest.raises(casereplay.InputError, match="Another command imported rulings"):
        casereplay.import_review(replayed.study, second)
    assert [entry.kind for entry in casereplay.log(replayed.study)].count("ruling") == 1
