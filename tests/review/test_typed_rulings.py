"""Rulings can be given as typed values, with no workbook."""

import pytest

import casereplay
from casereplay.answers.rulings import RulingKind
from casereplay.model.workbook_columns import Reference
from casereplay.review.ruling_request import RulingRequest
from casereplay.review.rulings import apply_rulings
from tests.support import counts, fill, sheet_rows


def request(reference, case="C5", kind=RulingKind.AGENT_IS_RIGHT):
    return RulingRequest(where="The form", case=case, kind=kind, reference=reference, reason="Policy", reviewer="Owner")


def test_a_typed_ruling_is_stored_and_equals_the_same_ruling_from_a_workbook(replayed):
    workbook = replayed.export("sound")
    reference = Reference.read(sheet_rows(workbook)["C5"]["Reference"])

    applied = apply_rulings(replayed.study, [request(reference)])
    assert applied.caseset.version == 2
    assert counts(replayed.score("sound"), "outcome") == (6, 0, 0)

    imported = casereplay.import_review(replayed.study, fill(workbook, {"C5": "Agent is right"}))
    assert imported.rulings == ()
    assert imported.already == 1


def test_no_typed_ruling_is_stored_if_one_is_refused(replayed):
    reference = Reference(run=replayed.score("sound").run, rulings=0, copy="form", version=1)
    with pytest.raises(casereplay.InputError, match=r"The form, case C9: run .* has no case"):
        apply_rulings(replayed.study, [request(reference), request(reference, case="C9")])
    assert "ruling" not in [entry.kind for entry in casereplay.log(replayed.study)]
