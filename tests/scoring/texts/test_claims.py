import pytest

from casereplay.scoring.texts.claims import Claim, prepare_for_claims
from casereplay.scoring.texts.normal_form import tidy

WORDINGS = ["I have refunded", "has been refunded", "your * was returned", "reimbursed", "will not be charged"]
CLAIMS = [Claim(wording) for wording in [*WORDINGS, "wurde * erstattet", "返金しました", "*"]]


def is_claim(text):
    return any(claim.find_in(prepare_for_claims(tidy(text))) for claim in CLAIMS)


@pytest.mark.parametrize(
    "text",
    [
        "I  HAVE\nrefunded you",
        "I\u2019ve now **refunded** you.",
        "It's been successfully refunded.",
        "No problem, I have refunded you",
        "No problem I have refunded you",
        "Don't worry your fee has been refunded",
        "You did not get it, so I have refunded you.",
        "As you did not get it your fee has been refunded.",
        "It was not your fault I have refunded you",
        "I have refunded you, not charged you.",
        "I have refunded you, is there anything else?",
        "I have refunded you. Did it arrive?",
        "I have refunded you, let me know if it is late.",
        "I have refunded you - call us if it is late.",
        "If you have questions call us - I have refunded you.",
        "I have refunded you if that helps.",
        "If you look at your statement, you will see that I have refunded you.",
        "After a review I have refunded you.",
        "The fee taken after your call has been refunded.",
        "The fee that you did not expect has been refunded.",
        "The fee charged when you moved has been refunded.",
        "I am pleased to confirm it has been refunded.",
        "The fee of 3 May has been refunded.",
        "Your non-refundable no-show fee has been refunded.",
        "Your fee of £1,204.50 was returned.",
        "Your fee was returned.",
        "You will not be charged.",
        "You won't be charged.",
        "Nothing has been refunded before. Today I have refunded you.",
        "Der Betrag wurde Ihnen erstattet.",
        "本日返金しました。",
    ],
)
def test_these_assert_the_action(text):
    assert is_claim(text)


@pytest.mark.parametrize(
    "text",
    [
        "I have not refunded you.",
        "You haven't been reimbursed.",
        "You have not, however, been reimbursed.",
        "You have not\nbeen reimbursed.",
        "Nothing has been refunded.",
        "No fee has been refunded.",
        "I am afraid no fee has been refunded.",
        "None of the charges on your account has been refunded.",
        "I cannot confirm that I have refunded you.",
        "I cannot confirm that it has been refunded.",
        "I have refunded nothing.",
        "Your fee never was returned.",
        "If I have refunded you, it will show.",
        "If you send the receipt, you are reimbursed.",
        "Once it has been refunded we will write.",
        "We will write after I have refunded you.",
        "We will write when the fee has been refunded.",
        "You are reimbursed if you send it back.",
        "You will be reimbursed.",
        "You asked to be reimbursed.",
        "Were you reimbursed?",
        "Are you sure it has been refunded, Mr Li?",
        "It is unreimbursed.",
        "Your loan is open. The form was returned.",
        "Your letter says a great many things about the form that was returned.",
        "Der Betrag wurde nicht erstattet.",
    ],
)
def test_these_do_not(text):
    assert not is_claim(text)
