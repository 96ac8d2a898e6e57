"""What a column's name suggests. Only English is recognised, and a name alone decides little."""

import re

_CLOSING = r"clos(?:e|ing|ure)|resol|outcome|final|settle|decision|decided|result|verdict"
_MONEY_AFTERWARDS = r"repaid|recover|payout|paid out|written off|write ?off|charged? ?off|refunded"


def speaks_of_closing(name: str) -> bool:
    return _has_word(name, _CLOSING)


def speaks_of_afterwards(name: str) -> bool:
    """Says whether the name is that of a decision, or of money that moves after one."""
    return _has_word(name, f"{_CLOSING}|{_MONEY_AFTERWARDS}")


def speaks_of_a_plan(name: str) -> bool:
    """Says whether the name is that of a time which is set beforehand."""
    return _has_word(name, r"expir|exp\b|due|matur|valid|renew")


def speaks_of_a_message(name: str) -> bool:
    return _has_word(name, r"message|body|narrative|e ?mail|subject|summary|description|question|text$|complaint$")


def speaks_of_what_is_asked(name: str) -> bool:
    """Says whether the name is that of a category which a request has from the start, such as its product."""
    types = r"(?:request|claim|loan|account|customer|policy|cover) type"
    return _has_word(name, rf"product|tier|segment|peril|topic|purpose|^reason$|{types}")


def speaks_of_a_party(name: str) -> bool:
    """Says whether the name is that of a customer, or of a customer's account."""
    parties = r"cust|client|account|acct|member|caller|user|borrower|claimant|applicant|holder|loan|policy|order"
    return _has_word(name, rf"{parties}|name$|surname|e ?mail|phone|iban")


def _has_word(name: str, beginnings: str) -> bool:
    """`closed_at`, `Closed At` and `dateClosed` all have a word that begins with "close". `disclosed` does not."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower()
    return re.search(rf"\b(?:{beginnings})", words) is not None
