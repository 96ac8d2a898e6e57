"""Numbers as people write them, and the ones that are dates, times or measures."""

import re
from decimal import Decimal

# Every repeat here is bounded or possessive, so that a megabyte of digits is read once.
NUMBER = r"(?>[1-9]\d{0,2}(?:[ ']\d{3}(?![\d%])){1,5}(?:[.,]\d++)?|\d++(?:[.,]\d++)*+)"
LONGEST = 40
MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)(?![a-z])"
)
YEAR = r"(?:19|20)\d\d"
_DAY = r"(?:[12]\d|3[01]|0?[1-9])"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:z|[+-]\d\d:?\d\d)?"
DATE_OR_TIME = re.compile(
    rf"(?<![\w/.-])(?:{YEAR}[-/.]\d\d?[-/.]{_DAY}(?:t{_CLOCK})?|{_DAY}[-/.]{_DAY}[-/.]{YEAR}|\d\d?/\d\d?/\d\d"
    rf"|{_CLOCK}(?: ?- ?{_CLOCK})?(?: ?[ap]m)?|{_DAY}(?:st|nd|rd|th)?(?: of)?[ -]?{MONTH}(?:,? {YEAR}|-?\d\d(?:\d\d)?)?"
    rf"|{MONTH}[ -](?:{YEAR}|{_DAY}(?:st|nd|rd|th)?(?:, {YEAR})?)|{YEAR}[-/](?:{YEAR}|\d\d)|\d\d?/{YEAR})"
    r"(?!\w|[-/.,]\d)",
    re.IGNORECASE,
)
MEASURE = re.compile(
    r"[ -]?(?:%|°|(?:per ?cent|percentage|prozent|apr|aer|[ap]\.?m|uhr|o'clock|gmt|bst|utc|cet|est|x|times"
    r"|(?:(?:working|business|calendar) )?(?:second|minute|min|hour|hr|day|night|week|month|year)s?"
    r"|tagen?|jours|días|(?:mile|metre|meter|litre|liter|point|item|unit|seat|passenger|customer|resident|star)s?"
    r"|people|k[gm]|[cm]m|lbs?|[km]wh?|[kmgt]b|mph)(?![^\W_]))",
    re.IGNORECASE,
)
"""What follows a number that is no money."""

_GROUPED = re.compile(r"([1-9]\d{0,2}([,. '])(?:\d{2,3}\2)*\d{3})(?:(?!\2)[.,](\d+))?")
_UNGROUPED = re.compile(r"(\d+)(?:[.,](\d+))?")

_SMALL = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(f"{_SMALL} eighteen nineteen".split(), 1)}
_WORDS |= {word: n * 10 for n, word in enumerate(_TENS.split(), 2)}
_WORD = "|".join([*_WORDS, "hundred", "thousand"])
SPELLED = rf"(?:{_WORD})\b(?:[ -](?:{_WORD})\b|(?:(?<=hundred)|(?<=thousand)) and (?:{_WORD})\b){{0,8}}"


def readings(number: str) -> tuple[Decimal, ...]:
    """What it may stand for, the likeliest first. Nothing, if its separators make no number."""
    if len(number) > LONGEST:
        return ()
    if grouped := _GROUPED.fullmatch(number):
        whole = Decimal(f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}")
        # 1.459 may be a price a litre. 5.000 is never five, or any 5 would vouch for five thousand.
        fraction = number.count(".") == 1 and grouped[2] == "." and not grouped[3] and number[-1] != "0"
        return (whole, Decimal(number)) if fraction else (whole,)
    plain = _UNGROUPED.fullmatch(number)
    return (Decimal(f"{plain[1]}.{plain[2] or 0}"),) if plain else ()


def spelled(words: str) -> Decimal:
    thousands = rest = 0
    for word in re.split("[ -]", words.lower()):
        if word == "thousand":
            thousands, rest = (rest or 1) * 1000, 0
        else:
            rest = (rest or 1) * 100 if word == "hundred" else rest + _WORDS.get(word, 0)
    return Decimal(thousands + rest)


def exact(number: float) -> Decimal:
    """Without its sign, since a debit of -12.5 is written £12.50."""
    return Decimal(str(number)).copy_abs()


def pence(value: Decimal) -> int:
    """In hundredths, with a half rounded up."""
    return int(value * 100 + Decimal("0.5"))
