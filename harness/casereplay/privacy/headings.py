"""Tells from a key or a column's name whether its values are personal."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from casereplay.model.words import folded
from casereplay.privacy.kinds import Kind
from casereplay.privacy.words import CATEGORIES, OF_THINGS, PEOPLE, QUANTITIES, THINGS

_NUMBER = r"(_?(id|no|nr|num|number|ref|reference))"
_WHO = "|".join(sorted(PEOPLE - {"agent"}))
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
    "ids": rf"({_WHO}|membership|national|tax|taxpayer|device|loyalty|frequent_flyer|identity){_NUMBER}"
    r"|user_?name|login"
    rf"|(ssn|nino|ni|nhs|sin|tin|utr|cpf|dni|bsn|pesel|aadhaar|passport|social_security|national_insurance){_NUMBER}?"
    rf"|licen[cs]e{_NUMBER}|driving_licen[cs]e|(licen[cs]e|number)_plate|vin|vehicle_reg(istration)?|паспорт|身份证号?",
    "addresses": r"addr(ess)?(_?line)?|street(_name)?|house_(no|name|number)|post(al)?_?code|zip(_?code)?|eircode"
    r"|(birth_?place|place_of_birth)|adresse|anschrift|strasse|plz|direccion|адрес|地址|住所",
    "names": r"(first|last|middle|given|family|full|sur|fore|maiden|nick|legal|preferred|f|l)_?name|name_on_\w+"
    r"|account_name|next_of_kin|vorname|nachname|prenom|apellido|имя|фамилия|отчество|фио|姓名|氏名|姓|이름|성명|الاسم|नाम",
}
_PATTERNS = {kind: re.compile(rf"(^|_)({folded(ending)})$") for kind, ending in _ENDINGS.items()}
_NAME = {"name", "nom", "nombre", "nome", "naam"}
_WRAPPERS = {"data", "detail", "info", "information", "list", "record", "result", "row", "value"}
_PLACES = {"address", "billing", "delivery", "home", "mailing", "residence", "shipping"}
_IN_ADDRESS = {"line", "city", "town", "locality", "suburb", "building", "flat", "apartment", "lat", "latitude", "lng"}
_IN_ADDRESS |= {"lon", "longitude"}
_COUNTED = {"count", "has", "is", "max", "min", "n", "num", "total"}
_ARRANGED = {"caused", "covered", "grouped", "needed", "ordered", "required", "shipped", "sorted"}
_OF_A_PERSON = {"emails", "phones", "birth dates", "names"}


@lru_cache(maxsize=10_000)
def words_of(key: str) -> tuple[str, ...]:
    """`billingAddresses2` gives billing and address. The s of `address` and of `status` is no plural."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", key)
    words = re.findall(r"[^\s\d_.:/()'-]+", folded(spaced))
    return tuple(re.sub(r"(?<=ss)es$|(?<=[a-z]{2}[^su])s$|(?<=^id)s$|(?<=^ip)s$", "", word) for word in words)


def is_category(key: str) -> bool:
    """Says whether a heading names something that many people share, such as a sex or a status."""
    return not CATEGORIES.isdisjoint(words_of(key)[-1:])


def is_own_number(key: str) -> bool:
    """Says whether a heading names the firm's own number for a person, such as `customer_id`, or just `id`."""
    return re.fullmatch(rf"(.*_)?({_WHO}){_NUMBER}|id", "_".join(words_of(key))) is not None


def is_quantity(key: str) -> bool:
    """Says whether a heading names an amount or a count."""
    return not QUANTITIES.isdisjoint(words_of(key)[-1:])


@lru_cache(maxsize=10_000)
def plain_kind(key: str) -> Kind | None:
    """Where the key says so by itself."""
    joined = "_".join(words_of(re.sub(r"(?i)(last_?)4", r"\1_four", key)))
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.search(joined)), None)


def kind_of(path: Sequence[str], value: str, beside: Collection[str] = ()) -> Kind | None:
    """`path` is the tool or table and the keys down to the value. `beside` are the other keys of its object."""
    if not path or not (words := words_of(path[-1])):
        return None
    last, qualifier = words[-1], words[:-1]
    is_plural = not folded(path[-1]).rstrip("0123456789").endswith(last)
    if re.fullmatch(r"-?\d+\.\d\d?", value) or (re.fullmatch(r"\d\d?", value) and is_plural and last != "id"):
        return None  # a sum or a count
    if _COUNTED.intersection(qualifier[:1]) or "per" in qualifier:
        return None
    if kind := plain_kind(path[-1]):
        return kind
    if last == "by" and qualifier[-1:] and qualifier[-1].endswith("ed") and qualifier[-1] not in _ARRANGED:
        return "names" if value.istitle() and not re.search(r"\d", value) else None
    if last in PEOPLE and last != "agent":
        return None if QUANTITIES.intersection(qualifier) else "names"
    # A key with a digit is most often a row's id, which says nothing of what the row is.
    above = [key for key in path[-2::-1] if not re.search(r"\d", key) and set(words_of(key)) - _WRAPPERS]
    owner = [word for word in words_of(above[0]) if word not in _WRAPPERS] if above else []
    inherited = plain_kind("_".join(owner))
    if last in _NAME:
        told = (word in PEOPLE for word in [*qualifier[::-1], *owner[::-1]] if word in PEOPLE or word in THINGS)
        if not qualifier and _has(beside, _OF_A_PERSON) and not THINGS.intersection(owner[-1:]):
            return "names"
        is_things = value.islower() or re.search(r"\d", value) or any(OF_THINGS & {*words_of(key)} for key in beside)
        return "names" if next(told, not is_things) else None
    if last in _IN_ADDRESS:
        is_home = (_PLACES | PEOPLE).intersection(qualifier or owner) or (not qualifier and _has(beside, {"addresses"}))
        return "addresses" if is_home else None
    if not qualifier and last in ("id", "number", "no", "value"):
        return inherited or ("ids" if last == "id" and PEOPLE.intersection(owner[-1:]) else None)
    is_name_part = last in ("first", "middle", "last", "given", "family", "full") and _NAME.intersection(owner)
    return "names" if is_name_part else None


def _has(keys: Collection[str], kinds: Collection[str]) -> bool:
    return any(plain_kind(key) in kinds for key in keys)
