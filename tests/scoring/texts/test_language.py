import sys

import pytest

from casereplay.model.errors import InputError
from casereplay.scoring.evidence import Finding
from casereplay.scoring.texts import language
from casereplay.scoring.texts.language import detect_language, language_problem, require_language
from tests.scoring.texts.messages import LABELLED

GERMAN = "Bitte verschieben Sie meine Rate auf den 15."
ENGLISH = "Your payment day has moved to the 15th."


def test_a_reply_in_another_language_fails():
    assert language_problem(GERMAN, ENGLISH) == (Finding.FAILED, "The request is in German and the reply in English")


def test_a_reply_in_the_same_language_is_no_fault():
    assert language_problem(GERMAN, "Ihre Rate für LN-004211 wird jetzt am 15. abgebucht.") is None


@pytest.mark.parametrize("unclear", ["", "OK", "LN-004211 £125.00 jo@example.com", "Maria Rossi", "\ud800"])
def test_what_cannot_be_told_is_unresolved(unclear):
    why = "The language of the {} cannot be told with confidence"
    assert language_problem(unclear, ENGLISH) == (Finding.UNRESOLVED, why.format("request"))
    assert language_problem(ENGLISH, unclear) == (Finding.UNRESOLVED, why.format("reply"))


def test_short_messages_are_mostly_told_and_never_wrongly():
    told = [(label, found) for label, message in LABELLED if (found := detect_language(message))]
    assert [pair for pair in told if pair[0] != pair[1]] == []
    assert len(told) >= 0.8 * len(LABELLED)


def test_without_the_library_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "py3langid.langid", None)
    monkeypatch.setattr(language, "_load_ranker", language._load_ranker.__wrapped__)
    with pytest.raises(InputError, match=r"casereplay\[language\]"):
        require_language()
