"""This module says what a column's name suggests. It recognises only English, and a name alone decides little."""

import re

# Each entry is a regular expression for the beginning of a word in a name.
_CLOSING = ("clos(?:e|ing|ure)", "resol", "outcome", "final", "settle", "decision", "decided", "result", "verdict")
_LATER_PAYMENT = ("repaid", "recover", "payout", "paid out", "written off", "write ?off", "charged? ?off", "refunded")
_SCHEDULED_TIME = ("expir", r"exp\b", "due", "matur", "valid", "renew")
_MESSAGE = (
    "message",
    "body",
    "narrative",
    "e ?mail",
    "subject",
    "summary",
    "description",
    "question",
    "text$",
    "complaint$",
)
_REQUEST_CATEGORY = (
    "product",
    "tier",
    "segment",
    "peril",
    "topic",
    "purpose",
    "^reason$",
    "(?:request|claim|loan|account|customer|policy|cover) type",
)
_PERSON = ("cust", "client", "member", "caller", "user", "borrower", "claimant", "applicant", "holder")
_ACCOUNT = ("account", "acct", "loan", "policy", "order")
_PERSONAL_DETAIL = ("name$", "surname", "e ?mail", "phone", "iban")

_WORD_BREAK = re.compile(
    r"""
      (?<=[a-z]) (?=[A-Z])  # The point before a capital, as in dateClosed.
    | [\W_]+                # Spaces, punctuation and underscores.
    """,
    re.VERBOSE,
)


def suggests_closing(name: str) -> bool:
    """Says whether the name is that of a decision, or of the end of a case."""
    return _has_word(name, _CLOSING)


def suggests_result(name: str) -> bool:
    """Says whether the name is that of a decision, or of money that moves after one."""
    return _has_word(name, _CLOSING + _LATER_PAYMENT)


def suggests_scheduled_time(name: str) -> bool:
    """Says whether the name is that of a time which is set beforehand."""
    return _has_word(name, _SCHEDULED_TIME)


def suggests_message(name: str) -> bool:
    """Says whether the name is that of a text which a customer wrote."""
    return _has_word(name, _MESSAGE)


def suggests_request_category(name: str) -> bool:
    """Says whether the name is that of a category which a request has from the start, such as its product."""
    return _has_word(name, _REQUEST_CATEGORY)


def suggests_party(name: str) -> bool:
    """Says whether the name is that of a customer, or of a customer's account."""
    return _has_word(name, _PERSON + _ACCOUNT + _PERSONAL_DETAIL)


def _has_word(name: str, beginnings: tuple[str, ...]) -> bool:
    """Says whether a word in the name has one of these beginnings.

    `closed_at`, `Closed At` and `dateClosed` all have a word that begins with "close". `disclosed` does not.
    """
    words = _WORD_BREAK.sub(" ", name).lower()
    any_beginning = "|".join(beginnings)
    return re.search(rf"\b(?:{any_beginning})", words) is not None
