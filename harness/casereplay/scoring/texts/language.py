"""Is the reply in the language of the request?"""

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
_LEAD = 6
"""How many times likelier than the next language the best must be."""
_SHORTEST = 12
_LONGEST = 2000


def require_language() -> None:
    _ranker()


def language_fault(request: str, reply: str) -> Judgement | None:
    asked, answered = language_of(request[:_LONGEST]), language_of(reply[:_LONGEST])
    if asked is None or answered is None:
        which = "reply" if asked else "request" if answered else "request and of the reply"
        return Judgement(Finding.UNRESOLVED, f"The language of the {which} cannot be told with confidence")
    if asked == answered:
        return None
    return Judgement(Finding.FAILED, f"The request is in {asked} and the reply in {answered}")


@lru_cache(maxsize=1024)
def language_of(text: str) -> str | None:
    """Its name in English, or None where it cannot be told."""
    # Ids, amounts and addresses are in no language.
    words = " ".join(word for word in text.split() if not re.search(r"[\d@_]|://", word) or max(word) >= "\u0e00")
    if len("".join(filter(str.isalpha, words)).encode()) < _SHORTEST:
        return None
    shares: dict[str, float] = defaultdict(float)
    for code, share in _ranker()(words):
        shares[_VARIETIES.get(code, code)] += share
    best = max(shares, key=shares.__getitem__)
    # A rare neighbour, as Extremaduran is to Spanish, takes a share of every short text and is no real rival.
    rival = max(shares[code] for code in LANGUAGES if code != best)
    return LANGUAGES.get(best) if shares[best] >= _LEAD * rival else None


@cache
def _ranker() -> Callable[[str], list[tuple[str, float]]]:
    try:
        from py3langid.langid import MODEL_FILE, LanguageIdentifier  # type: ignore[import-untyped]
    except ImportError:
        raise missing_extra("Telling the language of a reply", "language") from None
    rank: Callable[[str], list[tuple[str, float]]] = LanguageIdentifier.from_model_file(
        MODEL_FILE, norm_probs=True
    ).rank
    return rank
