"""Names, addresses and birth dates in free text. Every person and address here is invented."""

import json
import re
import subprocess
import sys

import pytest

from casereplay.model.errors import InputError
from casereplay.privacy import prose

needs_extra = pytest.mark.skipif(not prose.is_installed(), reason="The extra `privacy` is not installed.")


def with_model(test):
    """The tests that load the model share one worker, so that it is loaded once."""
    return pytest.mark.slow(pytest.mark.xdist_group("privacy_model")(needs_extra(test)))


def marked(text, kinds=prose.KINDS):
    """Returns the text with each value that is found written as «kind|value»."""
    for kind, start, end in reversed(prose.find_in_prose([text], kinds)[0]):
        text = f"{text[:start]}«{kind}|{text[start:end]}»{text[end:]}"
    return text


def unmarked(text):
    return re.sub(r"«\w+\||»", "", text)


def test_a_missing_extra_is_refused_with_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "presidio_analyzer", None)
    with pytest.raises(InputError, match=re.escape('pip install "casereplay[privacy]"')):
        prose.find_in_prose(["Ask Nia Bevan."], ["names"])


def test_kinds_that_need_no_model_need_no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "presidio_analyzer", None)
    assert prose.find_in_prose(["Ask Nia Bevan."], ["emails"]) == [[]]


@pytest.mark.slow
def test_asking_whether_the_extra_is_installed_does_not_import_it():
    program = "import sys, casereplay.privacy.prose as p; p.is_installed(); print('spacy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


@with_model
@pytest.mark.parametrize(
    "expected",
    [
        "hi its «names|tariq», i moved to «addresses|3 orchard close» and my dob is «birth_dates|4 jan 91»",
        "THIS IS «names|JOHN MCALLISTER» OF «addresses|12 HIGH STREET, PERTH»",
        "Mrs «names|Oyelaran»\n«addresses|Flat 3, 19 Quay Road\nWhitby\nYO21 3PU»\n\nRegards\n«names|J. P. Sexton»",
        "«names|Jean-Luc van der Berg» is «names|Mary-Jane O'Brien»'s son.",
        "Send it to «addresses|1600 N. Elm St., Apt 4B, Dayton, Ohio 45402». Then call «names|José García».",
        "She lives at «addresses|77 Kingsway» and works at «addresses|Lindenstraße 14, 10115 Berlin».",
        "**Date of Birth:** «birth_dates|1987-05-22»\n**Opened:** 2020-01-03\nChecked «birth_dates|1987-05-22» again.",
        "Agent: Can you confirm your date of birth?\nCustomer: Sure. It's «birth_dates|March 4th, 1990»",
        "| Name | DOB | Joined |\n|---|---|---|\n| «names|Ann Lee» | «birth_dates|01/02/1980» | 03/04/2020 |",
    ],
)
def test_whole_values_are_found(expected):
    assert marked(unmarked(expected)) == expected


@with_model
@pytest.mark.parametrize(
    "text",
    [
        "Refund of £1,250.00 for order ORD-88213 was paid on 12/09/2024. Claim CLM-2024-0042 is open.",
        "I made 2 payments by the way, and waited 5 working days. It is a 10 minute drive. We charge a flat 25 fee.",
        "Wells Fargo declined the Klarna chargeback. The patient has Crohn's disease and takes Metformin.",
        "The customer was late 3 times and will pay the bill in May. Mark as resolved. Grant the refund.",
        "DOB verified. Payment due 12/09/2025.",
        "She was born last year and the policy started on 1 March 2024.",
        "IP address: 10.0.0.1, address: unchanged",
        "",
    ],
)
def test_ids_amounts_firms_and_ordinary_dates_are_left_alone(text):
    assert marked(text) == text


@with_model
def test_only_the_kinds_asked_for_are_found():
    expected = "Nia Bevan of «addresses|19 Quay Road» was born on 1 May 1970."
    assert marked(unmarked(expected), ["addresses"]) == expected


@with_model
def test_a_name_is_found_beyond_the_length_that_the_model_reads_at_once():
    expected = "The payment was late again. " * 90 + "Please write to «names|Greta Holm»."
    assert marked(unmarked(expected)) == expected


@with_model
def test_what_is_found_in_a_text_does_not_depend_on_the_other_texts():
    texts = ["Ask Nia Bevan.", "Nothing is owed.", "Ask Nia Bevan."]
    assert prose.find_in_prose(texts, ["names"]) == [[("names", 4, 13)], [], [("names", 4, 13)]]


@with_model
def test_a_model_that_cannot_be_had_is_refused_with_the_variable_to_set(monkeypatch, tmp_path):
    monkeypatch.setenv("CASEREPLAY_PRIVACY_MODEL", str(tmp_path / "absent"))
    with pytest.raises(InputError, match=r"(?s)is not a folder.*Set CASEREPLAY_PRIVACY_MODEL"):
        prose.find_in_prose(["Ask Nia Bevan."], ["names"])


@with_model
def test_a_folder_with_another_kind_of_model_is_refused(monkeypatch, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "gpt2", "id2label": {"0": "O"}}))
    (tmp_path / "tokenizer_config.json").write_text("{}")
    monkeypatch.setenv("CASEREPLAY_PRIVACY_MODEL", str(tmp_path))
    with pytest.raises(InputError, match="not a BERT model"):
        prose.find_in_prose(["Ask Nia Bevan."], ["names"])
