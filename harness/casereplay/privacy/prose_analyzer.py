"""Sets up Presidio's analyzer with a recogniser for each kind of value."""

import re
from collections.abc import Collection
from functools import cache

from presidio_analyzer import (
    AnalyzerEngine,
    EntityRecognizer,
    Pattern,
    PatternRecognizer,
    RecognizerRegistry,
    RecognizerResult,
)
from presidio_analyzer.nlp_engine import NlpArtifacts, NoOpNlpEngine

from casereplay.privacy import prose_patterns
from casereplay.privacy.prose_model import chosen_tagger

_LANGUAGE = "en"


class ModelRecognizer(EntityRecognizer):
    """Finds what the language model tags."""

    def __init__(self) -> None:
        super().__init__(supported_entities=["names"])

    def load(self) -> None:
        """The model is loaded when a text first needs it."""

    def analyze(
        self, text: str, entities: list[str], nlp_artifacts: NlpArtifacts | None = None
    ) -> list[RecognizerResult]:
        words = [word for word in chosen_tagger().tag(text) if text[word.start : word.end].isalpha()]
        return [RecognizerResult("names", word.start, word.end, word.person) for word in words if word.person > 0.4]


def analyze(text: str, kinds: Collection[str]) -> list[tuple[str, int, int]]:
    """Returns the kind, start and end of each value, with values that overlap joined into one."""
    results = _engine().analyze(text, language=_LANGUAGE, entities=list(kinds))
    results.sort(key=lambda result: (result.start, -result.end, result.entity_type))
    spans: list[tuple[str, int, int]] = []
    for result in results:
        if spans:
            kind, start, end = spans[-1]
            is_next_word = kind == result.entity_type and text[end : result.start] in (" ", "-", "'")
            if result.start < end or is_next_word:
                spans[-1] = (kind, start, max(end, result.end))
                continue
        spans.append((result.entity_type, result.start, result.end))
    return spans


@cache
def _engine() -> AnalyzerEngine:
    recognizers = [
        ModelRecognizer(),
        _pattern_recognizer("addresses", prose_patterns.ADDRESSES),
        _pattern_recognizer("birth_dates", prose_patterns.BIRTH_DATES),
    ]
    return AnalyzerEngine(
        registry=RecognizerRegistry(recognizers, supported_languages=[_LANGUAGE]),
        nlp_engine=NoOpNlpEngine([{"lang_code": _LANGUAGE, "model_name": "none"}]),
    )


def _pattern_recognizer(kind: str, patterns: dict[str, str]) -> PatternRecognizer:
    return PatternRecognizer(
        kind,
        name=kind,
        patterns=[Pattern(name, pattern, score=1.0) for name, pattern in patterns.items()],
        global_regex_flags=re.VERBOSE | re.MULTILINE,
    )
