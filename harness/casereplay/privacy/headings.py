"""Tells from a key or a column's name whether its values are personal."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from casereplay.model.words import folded
from casereplay.privacy.kinds import Kind
from casereplay.privacy.words import CATEGORIES, OF_THINGS, PEOPLE, QUANTITIES, THINGS

_NUMBER = r"(_?(id|no|nr|num|number|ref|reference))"
_PERSON = "|".join(sorted(PEOPLE - {"agent"}))
# Each pattern matches the end of a key, once `words_of` has made it singular, lower case and joined by underscores.
# The first kind that matches is the key's.
_ENDINGS: dict[Kind, str] = {
    "credentials": r"pin(_?(code|number))?|t?otp(_code)?|(one_time|verification|security|sms)_code"
    r"|(security|secret|memorable)_(answer|word|phrase)",
    "emails": r"e_?mail(_?address)?|correo|courriel|почта|邮箱|メール",
    "IP addresses": r"ip(_?v)?(_?addr(ess)?)?|remote_addr|mac_address",
    "birth dates": r"dob|d_o_b|birth_?(date|day)|date_?of_?birth|born(_on)?|geburtsdatum|(fecha_(de_)?)?nacimiento"
    r"|date_(de_)?naissance|дата_рождения|出生日期|生年月日",
    "phones": rf"((tele|cell|mobile)?_?phone|mobile|tel|fax|msisdn|landline|whatsapp|telefono?){_NUMBER}?"
    r"|телефон|电话|電話(番号)?",
    "cards": rf"(card|cc){_NUMBER}|card|pan|cvv|cvc|last_?(four|digit)|(card|account)_(last|ending)",
    "accounts": rf"(account|acct|acc|iban|bban|routing|bsb|payment_method){_NUMBER}?|sort_?code|payment_id"
    r"|policy_?(no|num|number)",
    "ids": rf"({_PERSON}|membership|national|tax|taxpayer|device|loyalty|frequent_flyer|identity){_NUMBER}"
    r"|user_?name|login"
    rf"|(ssn|nino|ni|nhs|sin|tin|utr|cpf|dni|bsn|pesel|aadhaar|passport|social_security|national_insurance){_NUMBER}?"
    rf"|licen[cs]e{_NUMBER}|driving_licen[cs]e|(licen[cs]e|number)_plate|vin|vehicle_reg(istration)?|паспорт|身份证号?",
    "addresses": r"addr(ess)?(_?line)?|street(_name)?|house_(no|name|number)|post(al)?_?code|zip(_?code)?|eircode"
    r"|(birth_?place|place_of_birth)|adresse|anschrift|strasse|plz|direccion|адрес|地址|住所",
    "names": r"(first|last|middle|given|family|full|sur|fore|maiden|nick|legal|preferred|f|l)_?name|name_on_\w+"
    r"|account_name|next_of_kin|vorname|nachname|prenom|apellido|имя|фамилия|отчество|фио|姓名|氏名|姓|이름|성명|الاسم|नाम",
}
_PATTERNS = {kind: re.compile(rf"(^|_)({folded(ending)})$") for kind, ending in _ENDINGS.items()}
_WORDS_FOR_NAME = {"name", "nom", "nombre", "nome", "naam"}
_WRAPPERS = {"data", "detail", "info", "information", "list", "record", "result", "row", "value"}
"""These words say nothing of what an object is: `customer_details` is a customer."""
_PLACES = {"address", "billing", "delivery", "home", "mailing", "residence", "shipping"}
_IN_ADDRESS = {"line", "city", "town", "locality", "suburb", "building", "flat", "apartment", "lat", "latitude", "lng"}
_IN_ADDRESS |= {"lon", "longitude"}
_COUNTING_WORDS = {"count", "has", "is", "max", "min", "n", "num", "total"}
_NOT_DONE_BY_PEOPLE = {"caused", "covered", "grouped", "needed", "ordered", "required", "shipped", "sorted"}
_OF_A_PERSON = {"emails", "phones", "birth dates", "names"}
_NAME_PARTS = {"first", "middle", "last", "given", "family", "full"}
_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_PLURAL_ENDING = re.compile(r"(?<=ss)es$|(?<=[a-z]{2}[^su])s$|(?<=^id)s$|(?<=^ip)s$")
"""Matches the ending of a plural. The s of `address` and of `status` is not one."""


@lru_cache(maxsize=10_000)
def words_of(key: str) -> tuple[str, ...]:
    """Splits a key into singular words in lower case. `billingAddresses2` gives billing and address."""
    spaced = _CAMEL_CASE_BREAK.sub(" ", key)
    words = re.findall(r"[^\s\d_.:/()'-]+", folded(spaced))
    return tuple(_PLURAL_ENDING.sub("", word) for word in words)


def is_category(key: str) -> bool:
    """Says whether a heading names something that many people share, such as a sex or a status."""
    return not CATEGORIES.isdisjoint(words_of(key)[-1:])


def is_own_number(key: str) -> bool:
    """Says whether a heading names the firm's own number for a person, such as `customer_id`, or just `id`."""
    return re.fullmatch(rf"(.*_)?({_PERSON}){_NUMBER}|id", "_".join(words_of(key))) is not None


def is_quantity(key: str) -> bool:
    """Says whether a heading names an amount or a count."""
    return not QUANTITIES.isdisjoint(words_of(key)[-1:])


@lru_cache(maxsize=10_000)
def plain_kind(key: str) -> Kind | None:
    """Returns the kind of personal data that a key names by itself, without its value or its context."""
    spelled_out = re.sub(r"(?i)(last_?)4", r"\1_four", key)
    joined = "_".join(words_of(spelled_out))
    for kind, pattern in _PATTERNS.items():
        if pattern.search(joined):
            return kind
    return None


def kind_of(path: Sequence[str], value: str, beside: Collection[str] = ()) -> Kind | None:
    """Returns the kind of personal data that a value is, judging by its key and the keys around it.

    `path` is the tool or table and the keys down to the value. `beside` are the other keys of the value's object.
    """
    if not path:
        return None
    key = path[-1]
    words = words_of(key)
    if not words or _is_sum_or_count(key, words, value):
        return None
    if kind := plain_kind(key):
        return kind
    noun = words[-1]
    qualifiers = words[:-1]
    if noun == "by" and qualifiers and qualifiers[-1].endswith("ed") and qualifiers[-1] not in _NOT_DONE_BY_PEOPLE:
        is_name = value.istitle() and not re.search(r"\d", value)  # The key is like `approved_by`.
    elif noun in PEOPLE and noun != "agent":
        is_name = QUANTITIES.isdisjoint(qualifiers)
    elif noun in _WORDS_FOR_NAME:
        is_name = _is_persons_name(qualifiers, _parent_words(path), value, beside)
    elif noun in _NAME_PARTS:
        is_name = not _WORDS_FOR_NAME.isdisjoint(_parent_words(path))
    elif noun in _IN_ADDRESS and _is_in_home_address(qualifiers, _parent_words(path), beside):
        return "addresses"
    elif not qualifiers and noun in ("id", "number", "no", "value"):
        return _inherited_kind(noun, _parent_words(path))
    else:
        return None
    if is_name:
        return "names"
    return None


def _is_sum_or_count(key: str, words: Sequence[str], value: str) -> bool:
    if re.fullmatch(r"-?\d+\.\d\d?", value):
        return True
    noun = words[-1]
    qualifiers = words[:-1]
    is_plural = not folded(key).rstrip("0123456789").endswith(noun)
    if is_plural and noun != "id" and re.fullmatch(r"\d\d?", value):
        return True
    return not _COUNTING_WORDS.isdisjoint(qualifiers[:1]) or "per" in qualifiers


def _parent_words(path: Sequence[str]) -> list[str]:
    """Returns the words of the nearest key above the value's own that says what the object is."""
    for key in reversed(path[:-1]):
        # A key with a digit is most often a row's id, which says nothing of what the row is.
        if re.search(r"\d", key):
            continue
        words = [word for word in words_of(key) if word not in _WRAPPERS]
        if words:
            return words
    return []


def _is_persons_name(qualifiers: Sequence[str], parent: Sequence[str], value: str, beside: Collection[str]) -> bool:
    """Says whether a key that ends in `name` holds the name of a person, and not of a thing."""
    if not qualifiers and _has_key_of_kind(beside, _OF_A_PERSON) and THINGS.isdisjoint(parent[-1:]):
        return True
    for word in reversed([*parent, *qualifiers]):
        if word in PEOPLE:
            return True
        if word in THINGS:
            return False
    if value.islower() or re.search(r"\d", value):
        return False
    return all(OF_THINGS.isdisjoint(words_of(key)) for key in beside)


def _is_in_home_address(qualifiers: Sequence[str], parent: Sequence[str], beside: Collection[str]) -> bool:
    """Says whether a key such as `city` is part of a person's address."""
    if (_PLACES | PEOPLE).intersection(qualifiers or parent):
        return True
    return not qualifiers and _has_key_of_kind(beside, {"addresses"})


def _inherited_kind(noun: str, parent: Sequence[str]) -> Kind | None:
    """Returns the kind of a bare key such as `number`, which is that of the object that holds it."""
    if kind := plain_kind("_".join(parent)):
        return kind
    if noun == "id" and PEOPLE.intersection(parent[-1:]):
        return "ids"
    return None


def _has_key_of_kind(keys: Collection[str], kinds: Collection[str]) -> bool:
    return any(plain_kind(key) in kinds for key in keys)
