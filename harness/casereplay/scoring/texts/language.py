"""Checks that a reply is in the language of the request."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache, lru_cache

from casereplay.model.errors import missing_extra
from casereplay.scoring.evidence import Finding, Judgement

_NAMES = (
    "af Afrikaans, am Amharic, ar Arabic, bg Bulgarian, bn Bengali, ca Catalan, cs Czech, cy Welsh, da Danish, "
    "de German, el Greek, en English, es Spanish, et Estonian, eu Basque, fa Persian, fi Finnish, fr French, ga Irish, "
    "gu Gujarati, he Hebrew, hi Hindi, hr Croatian, hu Hungarian, hy Armenian, id Indonesian, is Icelandic, "
    "it Italian, ja Japanese, ka Georgian, ko Korean, lt Lithuanian, lv Latvian, ms Malay, mt Maltese, nl Dutch, "
    "no Norwegian, pa Punjabi, pl Polish, pt Portuguese, ro Romanian, ru Russian, sk Slovak, sl Slovene, so Somali, "
    "sq Albanian, sr Serbian, sv Swedish, sw Swahili, ta Tamil, te Telugu, th Thai, tl Tagalog, tr Turkish, "
    "uk Ukrainian, ur Urdu, vi Vietnamese, zh Chinese"
)
LANGUAGES = {entry[:2]: entry[3:] for entry in _NAMES.split(", ")}
_VARIETIES = {"nn": "no", "ary": "ar", "arz": "ar", "wuu": "zh", "yue": "zh", "pcm": "en", "hbo": "he", "grc": "el"}
"""Maps the code of a variety to the code of the language that it counts as."""
_LEAD = 6
"""The best language must be this many times likelier than the next."""
_FEWEST_BYTES = 12
_MOST_CHARACTERS = 2000
_NOT_A_WORD = re.compile(r"[\d@_]|://")
_FIRST_UNSPACED_SCRIPT = "\u0e00"
"""From Thai onwards, a script may put no spaces between words, so a whole sentence can look like one word."""


def require_language() -> None:
    """Raises an error if the `language` extra is not installed."""
    _load_ranker()


def language_problem(request: str, reply: str) -> Judgement | None:
    """Gives a judgement if the languages differ or cannot be identified, and None if they are the same."""
    request_language = detect_language(request[:_MOST_CHARACTERS])
    reply_language = detect_language(reply[:_MOST_CHARACTERS])
    if request_language and reply_language:
        if request_language == reply_language:
            return None
        return Judgement(Finding.FAILED, f"The request is in {request_language} and the reply in {reply_language}")

    if request_language:
        unknown = "reply"
    elif reply_language:
        unknown = "request"
    else:
        unknown = "request and of the reply"
    return Judgement(Finding.UNRESOLVED, f"The language of the {unknown} cannot be told with confidence")


@lru_cache(maxsize=1024)
def detect_language(text: str) -> str | None:
    """Gives the English name of the text's language, or None if it cannot be identified with confidence."""
    words = " ".join(filter(_is_in_a_language, text.split()))
    letters = "".join(filter(str.isalpha, words))
    if len(letters.encode()) < _FEWEST_BYTES:
        return None
    shares: dict[str, float] = defaultdict(float)
    for code, share in _load_ranker()(words):
        shares[_VARIETIES.get(code, code)] += share
    best = max(shares, key=shares.__getitem__)
    # Only the listed languages count as rivals. A rare relative, as Extremaduran is of Spanish, takes a share of every
    # short text.
    rival_share = max(shares[code] for code in LANGUAGES if code != best)
    if shares[best] >= _LEAD * rival_share:
        return LANGUAGES.get(best)
    return None


def _is_in_a_language(word: str) -> bool:
    """Says whether a word is something other than an id, an amount or an address."""
    return not _NOT_A_WORD.search(word) or max(word) >= _FIRST_UNSPACED_SCRIPT


@cache
def _load_ranker() -> Callable[[str], list[tuple[str, float]]]:
    """Loads the function that gives the probability of each language for a text."""
    try:
        from py3langid.langid import MODEL_FILE, LanguageIdentifier  # type: ignore[import-untyped]
    except ImportError:
        raise missing_extra("Telling the language of a reply", "language") from None
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    rank: Callable[[str], list[tuple[str, float]]] = identifier.rank
    return rank
