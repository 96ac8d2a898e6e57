"""Runs Presidio's analyzer over texts, and joins its results into whole values."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

from presidio_analyzer import AnalyzerEngine, RecognizerRegistry, RecognizerResult
from presidio_analyzer.nlp_engine import NoOpNlpEngine
from threadpoolctl import threadpool_limits

from casereplay.privacy import prose_patterns
from casereplay.privacy.prose_model import chosen_tagger
from casereplay.privacy.prose_recognizers import PLACES, BirthColumnRecognizer, CuePatternRecognizer, ModelRecognizer

Span = tuple[str, int, int]
"""A span is a value's kind, and its start and end in the text."""

_LANGUAGE = "en"
_MOST_THREADS = 8
_WITHIN_NAME = re.compile(r"[ '\u2019-]|(?<=\b\w)\. ?")
"""Matches what joins two parts of one name: a space, an apostrophe, a hyphen, or the full stop after an initial."""
_BEFORE_TOWN = re.compile(r",? |-| in ")
"""Matches what joins an address to the town that follows it."""
_CERTAIN = 1.0
"""This is Presidio's highest score."""


def analyze(texts: Sequence[str], kinds: Sequence[str]) -> list[list[Span]]:
    """Returns the kind, start and end of each value in each text."""
    entities = list(kinds)
    if "addresses" in kinds:
        entities.append(PLACES)
    if entities != ["birth_dates"]:
        # The model is loaded here so that the threads do not each load it.
        chosen_tagger()
    analyze_one = partial(_analyze_one, _engine(), entities)
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    # Each text has one thread, so the order of the arithmetic does not depend on the number of cores.
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(analyze_one, texts))


@cache
def _engine() -> AnalyzerEngine:
    """Builds Presidio's analyzer with only casereplay's own recognizers."""
    recognizers = [
        ModelRecognizer(),
        CuePatternRecognizer("addresses", prose_patterns.ADDRESSES),
        CuePatternRecognizer("birth_dates", prose_patterns.BIRTH_DATES),
        BirthColumnRecognizer(),
    ]
    return AnalyzerEngine(
        registry=RecognizerRegistry(recognizers, supported_languages=[_LANGUAGE]),
        nlp_engine=NoOpNlpEngine([{"lang_code": _LANGUAGE, "model_name": "none"}]),
    )


def _analyze_one(engine: AnalyzerEngine, entities: list[str], text: str) -> list[Span]:
    """Returns the values in one text. A place is kept only as part of the value that it continues."""
    results = engine.analyze(text, language=_LANGUAGE, entities=entities)
    results.extend(_repeated_birth_dates(text, results))
    results.sort(key=lambda result: (result.start, -result.end, result.entity_type))
    spans: list[Span] = []
    for result in results:
        if result.entity_type not in entities:
            continue
        if spans and _continues(text, spans[-1], result):
            kind, start, end = spans.pop()
            spans.append((kind, start, max(end, result.end)))
        elif result.entity_type != PLACES:
            spans.append((result.entity_type, result.start, result.end))
    return spans


def _repeated_birth_dates(text: str, results: list[RecognizerResult]) -> list[RecognizerResult]:
    """Finds a birth date again where it is repeated without its cue. A year alone is too common for that."""
    dates = {text[result.start : result.end] for result in results if result.entity_type == "birth_dates"}
    if not dates:
        return []
    repeats = []
    for mention in prose_patterns.DATE.finditer(text):
        if mention[0] in dates:
            repeats.append(RecognizerResult("birth_dates", mention.start(), mention.end(), _CERTAIN))
    return repeats


def _continues(text: str, span: Span, result: RecognizerResult) -> bool:
    """Says whether a result overlaps the value before it, or is that value's next word."""
    kind, _, end = span
    if result.start < end:
        return True
    if kind == result.entity_type == "names":
        return bool(_WITHIN_NAME.fullmatch(text, end, result.start))
    if kind == "addresses" and result.entity_type == PLACES:
        return bool(_BEFORE_TOWN.fullmatch(text, end, result.start))
    return False
