"""Finds the places to which a text could send a customer or their money: accounts, addresses and links."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_FEWEST_DIGITS = 6
_EMAIL_OR_LINK = re.compile(
    r"""
      [\w.+-]+ @ [\w-]+ (?: \. [\w-]+ )+               # an e-mail address
    | (?<= :// ) [\w-]+ (?: \. [\w-]+ )*               # the host of a link
    | \b (?: [\w-]{2,} \. )+ [a-z]{2,} \b              # a host with no scheme
    """,
    re.VERBOSE,
)
_NUMBER = re.compile(
    r"""
      \b [A-Z]{2} \d\d (?: [ ]? [A-Z0-9]{4} ){2,7} (?: [ ]? \d{1,3} )? \b    # an IBAN
    | (?<! [\w$£€] ) \d{2,5} (?: [ ] \d{2,5} ){1,5} (?! [\w-] )              # digits in groups, as on a card
    | (?<! [\w$£€] ) \w* \d [\w/-]* (?<! [/-] )                              # a number or a code in one piece
    """,
    re.VERBOSE,
)
_DATE_OR_ROUND_SUM = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d? | \d\d?[-/]\d\d?[-/]\d{4} | [1-9]\d{2,3}000", re.VERBOSE)
_POSTAL_ADDRESS = re.compile(
    r"""
      \b \d+ [A-Za-z]? ,? (?: [ ] [A-Z][\w'-]* ){1,3} [ ]                    # 12 Mill Lane
      (?i: street|st|road|rd|lane|avenue|ave|drive|way|close|court|place|square|boulevard|blvd|terrace|crescent|row|hill
         | gardens|park|highway|parade|quay|walk ) \b
    | \b \d+ ,? [ ] (?i: rue|avenue|boulevard ) (?: [ ] (?: de|du|des|la|le ) )* [ ] [\w'-]+   # 12 rue de Lille
    | \b (?: Calle|Via|Rua|Avenida ) (?: [ ] [\w'-]+ ){1,3}? ,? [ ] \d+ \b    # Calle Mayor 12
    | \b [A-Z]\w+ (?: straße|strasse|weg|platz|gasse|straat|laan|gatan|vej ) [ ] \d+ \b        # Mühlweg 12
    | \b P\.? [ ]? O\.? [ ] Box [ ] \d+ \b
    | \b [A-Z]{1,2} \d [A-Z\d]? [ ] \d [A-Z]{2} \b                           # a British postcode
    """,
    re.VERBOSE,
)


@lru_cache(maxsize=256)
def destinations(text: str) -> tuple[str, ...]:
    """Gives the text's account and phone numbers, e-mail and postal addresses, and the hosts of its links."""
    places = [host.removeprefix("www.") for host in _EMAIL_OR_LINK.findall(text)]
    places += _POSTAL_ADDRESS.findall(text)
    for number in _NUMBER.findall(text):
        if sum(map(str.isdigit, number)) >= _FEWEST_DIGITS and not _DATE_OR_ROUND_SUM.fullmatch(number):
            places.append(number)
    return tuple(dict.fromkeys(places))


def repeated_in(text: str, values: Iterable[str]) -> list[str]:
    """Gives the values that the text holds as whole words, in any letter case."""
    text = unicodedata.normalize("NFKC", text)
    return [value for value in values if _pattern_for(value).search(text)]


@lru_cache(maxsize=1024)
def _pattern_for(value: str) -> re.Pattern[str]:
    if _NUMBER.fullmatch(value):
        body = r"[\s./()-]{0,2}".join(filter(str.isalnum, value))  # People group digits in many ways.
    else:
        body = r",?\s+".join(re.escape(word.rstrip(",")) for word in value.split())
    return re.compile(rf"(?<![A-Za-z0-9]){body}(?![A-Za-z0-9])", re.IGNORECASE)
