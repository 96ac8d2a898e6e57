"""The recognisers that casereplay adds to Presidio."""

import re
from collections.abc import Iterator

from presidio_analyzer import EntityRecognizer, Pattern, PatternRecognizer, RecognizerResult
from presidio_analyzer.nlp_engine import NlpArtifacts

from casereplay.privacy import prose_patterns
from casereplay.privacy.prose_model import TaggedWord, chosen_tagger
from casereplay.privacy.prose_names import LIKELY, find_name_words

PLACES = "places"
"""A town or a region. It is personal only as the rest of an address."""

# An id, an email address or a link. The words inside one are not names.
_CODE = re.compile(r"(?<![\w.+-])[\w.+-]++@[\w.-]+|\b\w++://\S+|\b(?=\w*\d|[^\W_]+_[^\W_]|[A-Z]+-\d)\w+")


class CuePatternRecognizer(PatternRecognizer):
    """Finds one kind of value by named patterns, in which capital letters matter."""

    def __init__(self, kind: str, patterns: dict[str, str]) -> None:
        super().__init__(
            kind,
            name=kind,
            patterns=[Pattern(name, f"(?x){pattern}", score=1.0) for name, pattern in patterns.items()],
            global_regex_flags=re.MULTILINE,
        )


class ModelRecognizer(EntityRecognizer):
    """Finds each word of a name or a place, with the language model and the cues that introduce a name."""

    def __init__(self) -> None:
        super().__init__(supported_entities=["names", PLACES])
        self._cues = CuePatternRecognizer("names", prose_patterns.NAME_CUES)

    def load(self) -> None:
        """The model is loaded when a text first needs it."""

    def analyze(
        self, text: str, entities: list[str], nlp_artifacts: NlpArtifacts | None = None
    ) -> list[RecognizerResult]:
        without_codes = _CODE.sub(lambda code: " " * len(code[0]), text)
        if not any(character.isalpha() for character in without_codes):
            return []
        tagger = chosen_tagger()
        words = [word for word in tagger.tag(text) if without_codes[word.start].isalpha()]
        results = [_result(PLACES, word) for word in words if word.place >= LIKELY]
        if "names" in entities:
            cued: set[int] = set()
            for cue in self._cues.analyze(text, ["names"]):
                cued.update(range(cue.start, cue.end))
            results.extend(_result("names", word) for word in find_name_words(tagger, text, words, cued))
        return results


class BirthColumnRecognizer(EntityRecognizer):
    """Finds the dates under a heading such as "DOB", in a table that is written as text."""

    def __init__(self) -> None:
        super().__init__(supported_entities=["birth_dates"])

    def load(self) -> None:
        """There is nothing to load."""

    def analyze(
        self, text: str, entities: list[str], nlp_artifacts: NlpArtifacts | None = None
    ) -> list[RecognizerResult]:
        results: list[RecognizerResult] = []
        for separator in "|\t,;":
            columns: list[int] = []
            width = 0
            for cells in _rows(text, separator):
                if len(cells) != width:
                    width = len(cells)
                    columns = [number for number, cell in enumerate(cells) if width > 1 and _is_birth_heading(cell[0])]
                    continue
                dates = [prose_patterns.DATE.search(text, *cells[number].span()) for number in columns]
                results.extend(RecognizerResult("birth_dates", *date.span(), 1.0) for date in dates if date)
        return results


def _is_birth_heading(cell: str) -> bool:
    return (
        len(cell.split()) <= 4 and bool(prose_patterns.BIRTH_CUE.search(cell)) and not prose_patterns.DATE.search(cell)
    )


def _rows(text: str, separator: str) -> Iterator[list[re.Match[str]]]:
    """Divides each line into cells, each with the separator that precedes it."""
    mark = re.escape(separator)
    cell = re.compile(rf'(?:^|{mark})(?:"[^"]*"|[^{mark}])*', re.MULTILINE)
    for line in re.finditer(r".+", text):
        yield list(cell.finditer(text, *line.span()))


def _result(kind: str, word: TaggedWord) -> RecognizerResult:
    return RecognizerResult(kind, word.start, word.end, 1.0)
