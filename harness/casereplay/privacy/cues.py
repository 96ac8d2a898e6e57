"""Finds personal values in free text, by how they are written and by the words before them."""

import re
from collections.abc import Collection, Iterator
from ipaddress import ip_address
from itertools import dropwhile, takewhile

from casereplay.model.words import folded
from casereplay.privacy.dates import dates_in
from casereplay.privacy.kinds import Kind
from casereplay.privacy.patterns import FoundValue, is_day_or_amount
from casereplay.privacy.standins import LETTER
from casereplay.privacy.words import NOT_NAMES, TITLES

_UPPER = "[" + "".join(c for c in map(chr, range(0x2000)) if c.isupper()) + "]"
_WORD = rf"{LETTER}{{1,40}}(?:['\u2019-](?!(?:s|m|d|ll|ve|re|t)\b){LETTER}{{1,40}}){{0,3}}"
_PROPER = rf"(?={_UPPER}){_WORD}"
_PARTICLES = "al|bin|da|de|del|della|den|der|di|dos|du|el|la|le|van|von"
_NAME = rf"\**({_PROPER}(?:(?:(?<=\b\w)\.)? (?:(?:{_PARTICLES}) ){{0,2}}{_PROPER}){{0,3}})"
_TITLE = r"(?:Mr|Mrs|Ms|Miss|Mx|Dr|Prof|Sir|Dame|Rev|Herr|Frau|Mme|Monsieur|Madame|Sr|Sra|Señor|Señora|MR|MRS)\.? "
_HAN = "[\u4e00-\u9fff々]"
_KANA = "[\u30a1-\u30fc]"
_HANGUL = "[\uac00-\ud7a3]"
_CALLED = (
    r"(?i:\b(?:my (?:full |first |last |sur)?name(?: is|['\u2019]s)|je m['\u2019]appelle|me llamo|mi nombre es"
    r"|mi chiamo|mein name ist|ich hei(?:ß|ss)e|meu nome é|mijn naam is|nazywam się|меня зовут|мене звати|ονομάζομαι"
    r"|με λένε|اسمي|שמי|मेरा नाम)):? "
)
# After a strong cue, such as "my name is", a title, a greeting or a sign-off, the first group is a name.
_STRONG_NAME_CUES = [
    rf"{_CALLED}(?:{_TITLE})?{_NAME}",
    rf"{_CALLED}(?!{_UPPER})({_WORD}(?: (?!है){_WORD})?)",
    rf"\b(?:{_TITLE})+{_NAME}",
    rf"(?i:\b(?:maiden name|memorable word|security answer)(?: is| was|:)) {_NAME}",
    rf"\b(?i:dear|cher|chère|estimad[oa]|liebe[r]?|уважаем(?:ый|ая)|господин|госпожа) (?:{_TITLE})?{_NAME}",
    r"(?i:\b(?:regards|sincerely|faithfully|best wishes|best|cheers|thanks|thank you|yours|cordialement|grüßen?|saludos"
    rf"|уважением)),?[ \r]*\n\s*(?:{_TITLE})?{_NAME}[ \r.]*(?m:$)",
    r"(?i:\bmy (?:late |ex-)?(?:wife|husband|partner|son|daughter|mother|father|mum|mom|dad|brother|sister|friend"
    rf"|neighbou?r|landlord|solicitor|carer)(?: is| is called)?),? {_NAME}",
    rf"(?:\b(?i:it['\u2019]?s|it is) |[.,!] |\A){_NAME} here\b(?:[,.]| again)",
    rf"(?:我叫|我的名字[是叫]|我姓)({_HAN}{{1,3}})",
    rf"((?:{_HAN}{{1,4}} ?{_HAN}{{1,3}}|{_KANA}{{2,20}}))(?:と申します|(?<![客皆奥仕同多模])(?:様|さん))",
    rf"名前は((?:{_HAN}|{_KANA}){{2,12}})",
    rf"(?:(?<!{_HAN})|(?<=的))(?!尊敬|谢谢|您好|你好)({_HAN}{{1,3}})(?:先生|女士|小姐)",
    rf"이름은 ({_HANGUL}{{2,4}}?)(?:입니다|이에요|예요|이고)",
    rf"(?<!{_HANGUL})({_HANGUL}{{3}}) (?:고객)?님",
]
# After a weak cue, such as "hello" or "this is", the first group is a name unless it is an ordinary word.
_WEAK_NAME_CUES = [
    rf"\b(?i:hi|hello|hey|thanks|thank you|sorry|good (?:morning|afternoon|evening)|bonjour|hola|hallo"
    rf"|здравствуйте),? {_NAME}",
    rf"\b(?i:I am|I['\u2019]m|this is|on behalf of|spoke (?:to|with)|in the name of|signed(?: by)?|named) {_NAME}",
    rf"\b(?i:customer|client|applicant|borrower|claimant|passenger|policyholder|payee)(?: is)? "
    rf"(?={_PROPER} {_UPPER}){_NAME}",
]
_STREET = (
    "Street|St|Road|Rd|Avenue|Ave|Lane|Ln|Drive|Dr|Close|Court|Ct|Way|Place|Pl|Crescent|Terrace|Gardens|Grove|Square"
    "|Boulevard|Blvd|Parkway|Highway|Row|Mews|Hill|Walk|Park|Circle"
)
_HOUSE = r"\d{1,5}[A-Za-z]?"
_VALUE = r"(?: is| was|[ :#=*.])+((?=[\w-]{0,30}\d)\w(?:[\w-]{0,40}\w)?(?:(?<=\d{3})(?: \d{3,6}\b)+)?)(?![.,]\d)"
# In each of these, the last group that matches is the value.
_CUES_WITH_DIGITS: list[tuple[Kind, str]] = [
    # Streets: 14 Cardigan Road, then the same in lower case after a cue, then the forms of other languages.
    ("addresses", rf"\b({_HOUSE},? (?:{_PROPER} |\d+(?:st|nd|rd|th) ){{1,3}}(?:{_STREET}|{_STREET.upper()}))\b"),
    ("addresses", rf"(?i)\b(?:live at|address is|moved to) ({_HOUSE},? (?:{_WORD} ){{1,3}}(?:{_STREET}))\b"),
    ("addresses", rf"\b({_HOUSE},? (?i:rue|avenue|boulevard|chemin) (?:(?:de|du|des|la) )*{_PROPER}(?: {_PROPER})?)"),
    ("addresses", rf"\b((?:Calle|Avenida|Via|Rua|ул\.|улица|проспект) (?:{_WORD},? ){{1,4}}(?:д\. ?)?{_HOUSE})\b"),
    ("addresses", rf"\b({_UPPER}{LETTER}{{2,30}}(?:straße|strasse|str\.|weg|platz|gasse|straat|laan) {_HOUSE})\b"),
    ("addresses", rf"({_HAN}{{2,3}}[市区]{_HAN}{{1,12}}\d[\d-]{{0,10}}(?:号|丁目[\d-]*)?)|〒 ?(\d{{3}}-\d{{4}})"),
    # A British or Canadian postcode, a town between a street and a postcode, a ZIP code, and a labelled postcode.
    ("addresses", r"\b([A-Z]{1,2}\d[A-Z\d]? ?\d[ABD-HJLNP-UW-Z]{2}|[A-Z]\d[A-Z] \d[A-Z]\d)\b"
                  r"(?<!\d[GM]B)(?<! \d[AP]M)"),
    ("addresses", rf"\b(?:{_STREET})\.?,\s({_PROPER}(?: {_PROPER})?),?\s(?:[A-Z]{{2}},? \d{{5}}|[A-Z]{{1,2}}\d)"),
    ("addresses", r", [A-Z]{2},? (\d{5}(?:-\d{4})?)\b"),
    ("addresses", r"(?i)\b(?:post ?code|postal code|zip(?: code)?)(?: is|[ :])+"
                  r"(\d{4,6}|[a-z]{1,2}\d\w? ?\d[a-z]{2})\b"),
    # A Social Security or National Insurance number, a labelled id, and a number plate with and without a label.
    ("ids", r"\b(\d{3}-\d\d-\d{4}|[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D])\b"),
    ("ids", rf"(?i)\b(?:(?:customer|client|user|member|membership|tax|national|passport|licen[cs]e|NHS"
            rf"|insurance|security) (?:id|number|no|ref|reference)|username|passport|SSN)\b{_VALUE}"),
    ("ids", r"(?i)\b(?:reg|registration|(?:number|licen[cs]e) plate|plate)(?: number| no| is| was|[ :.#])+"
            r"([a-z]{2}\d\d ?[a-z]{3}|[a-z]\d{1,3} ?[a-z]{3})\b"),
    ("ids", r"\b([A-Z]{2}[0-7]\d (?!GBP|USD|EUR|VAT|APR)[A-HJ-PR-Z]{3})\b"),
    # Numbers that only their label identifies: "PIN 1234", "policy no 123", "ending in 1234", "call me on ...".
    ("credentials", rf"(?i)\b(?:PIN(?: code| number)?|OTP|(?:one.time|verification|security) code)\b{_VALUE}"),
    ("accounts", rf"(?i)\b(?:account|policy) (?:id|number|no)\b{_VALUE}"),
    ("cards", r"(?i)(?:\b(?:ending|ends)(?: in| with)?|\blast (?:four|4)(?: digits)?(?: are| is)?|[*•x]{4})"
              r"[ :*-]*(\d{4})\b"),
    ("phones", r"(?i)\b(?:phone|mobile|tel|(?:call|text|reach) me (?:on|at))(?: number| is|[ :.])*"
               r"(\+?\(?\d[\d ()-]{6,18}\d)"),
]  # fmt: skip
_BORN = re.compile(
    r"""
    (?: \bborn | \bbirth(?:day|date)? | \bd\.?o\.?b
      | \bnée?\ le | geboren | nacimiento | родил(?:ся|ась) | рождения | 出生 | 生年月日
    )
    [^\d.\n]{0,20} \.? \s* \Z    # A few words may follow the cue, but no number and no new sentence.
    """,
    re.IGNORECASE | re.VERBOSE,
)
# An IPv4 or IPv6 address, but not a number after the word "version".
_IP = re.compile(
    r"(?<![\w.:])(?<!ersion )(?:\d{1,3}(?:\.\d{1,3}){3}|[\da-fA-F]{4}(?::[\da-fA-F]{0,4}){2,7})(?!\w|\.\d)"
)


def find(text: str, kinds: Collection[Kind], ordinary: Collection[str]) -> Iterator[FoundValue]:
    """Yields the values of these kinds. After a weak cue, such as "this is", an `ordinary` word is no name."""
    if "names" in kinds:
        yield from _find_names(text, ordinary)
    if not re.search(r"\d", text):
        return
    for kind, cue in _CUES_WITH_DIGITS:
        if kind in kinds:
            spans = (match.span(match.lastindex or 0) for match in re.finditer(cue, text))
            yield from (FoundValue(kind, start, end) for start, end in spans if not is_day_or_amount(text[start:end]))
    if "birth dates" in kinds:
        for written in dates_in(text):
            if follows_birth_cue(text, written.match.start()):
                yield FoundValue("birth dates", *written.match.span())
    if "IP addresses" in kinds:
        yield from (FoundValue("IP addresses", *match.span()) for match in _IP.finditer(text) if is_ip(match[0]))


def follows_birth_cue(text: str, start: int) -> bool:
    """Says whether a word such as "born" comes just before this position."""
    return _BORN.search(text[max(start - 40, 0) : start]) is not None


def _find_names(text: str, ordinary: Collection[str]) -> Iterator[FoundValue]:
    for cue in (*_STRONG_NAME_CUES, *_WEAK_NAME_CUES):
        for match in re.finditer(cue, text):
            words = dropwhile(lambda word: folded(word) in TITLES, match[1].split(" "))
            name = " ".join(takewhile(lambda word: folded(word) not in NOT_NAMES, words))
            is_ordinary = cue in _WEAK_NAME_CUES and all(word in ordinary for word in name.lower().split())
            if name and not is_ordinary:
                start = match.start(1) + match[1].index(name)
                yield FoundValue("names", start, start + len(name))


def is_ip(text: str) -> bool:
    """Says whether a text is an IPv4 or IPv6 address."""
    try:
        ip_address(text)
    except ValueError:
        return False
    return True
