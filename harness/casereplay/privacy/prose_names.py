"""Decides which words are parts of names, from the language model's tags and from how the words are written."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import pairwise

from casereplay.privacy.prose_model import TaggedWord, WordTagger
from casereplay.privacy.words import ALSO_WORDS, NOT_NAMES, TITLES

LIKELY = 0.5
_POSSIBLE = 0.1
_LONGEST_NAME = 4
_JOINERS = ("-", "'", "\u2019")
_FORM_WORDS = frozenset({"acct", "ask", "attn", "cc", "cheers", "dear", "dob", "fyi", "pls", "re", "ref", "ssn", "tel"})
"""The model takes these for names, since it learned from news and not from letters."""
_DISEASE = re.compile(r"(?i)(?:['\u2019]s?)? (?:disease|syndrome|lymphoma|palsy)\b")


def find_name_words(tagger: WordTagger, text: str, words: list[TaggedWord], cued: Collection[int]) -> list[TaggedWord]:
    """Returns the words that are parts of names. `cued` has the positions that follow a cue such as "Mrs"."""
    words = [word for word in words if not _DISEASE.match(text, word.end)]
    names = {word for word in words if word.person >= LIKELY or word.start in cued}
    for run in _proper_runs(text, words):
        if names.isdisjoint(run) and _is_name_alone(tagger, text[run[0].start : run[-1].end]):
            names.update(run)
    names = {word for word in names if len(word.text) > 1 and not _is_ordinary(word)}

    spellings = {word.text for word in names if len(word.text) > 2 and word.text.lower() not in ALSO_WORDS}
    names.update(word for word in words if word.text in spellings)

    for ordered in (words, words[::-1]):
        for word, neighbour in pairwise(ordered):
            if word in names and _continues_name(text, word, neighbour):
                names.add(neighbour)
    return [word for word in words if word in names]


def _is_ordinary(word: TaggedWord) -> bool:
    return word.text.lower() in NOT_NAMES or word.text.lower() in _FORM_WORDS


def _is_proper(word: TaggedWord) -> bool:
    """Says whether a word seems to name something, though perhaps not a person."""
    if word.person >= _POSSIBLE or word.person + word.place + word.organisation >= LIKELY:
        return True
    return word.text.istitle() and not word.is_in_vocabulary


def _proper_runs(text: str, words: list[TaggedWord]) -> Iterator[list[TaggedWord]]:
    """Yields each run of proper words that is short enough to be a name."""
    runs: list[list[TaggedWord]] = []
    for word in words:
        if not _is_proper(word) or _is_ordinary(word):
            continue
        if runs and text[runs[-1][-1].end : word.start] in (" ", *_JOINERS):
            runs[-1].append(word)
        else:
            runs.append([word])
    return (run for run in runs if len(run) <= _LONGEST_NAME)


@lru_cache(maxsize=10_000)
def _is_name_alone(tagger: WordTagger, phrase: str) -> bool:
    """Asks the model about a phrase on its own, since in a form or a list it often takes a person for a firm."""
    words = [word for word in tagger.tag(f"About {phrase}.")[1:] if word.text.isalpha()]
    return sum(word.person for word in words) > LIKELY * len(words)


def _continues_name(text: str, name: TaggedWord, word: TaggedWord) -> bool:
    """Says whether a word just before or after a word of a name is part of that name."""
    is_after = word.start > name.start
    first = min(word, name, key=lambda tagged: tagged.start)
    gap = text[first.end : max(name.start, word.start)]
    is_capitalised = word.text[0].isupper()
    if gap in _JOINERS:
        return not is_after or (len(word.text) > 2 and (is_capitalised or _is_proper(word)))
    is_after_initial = len(first.text) == 1 and gap in (".", ". ")
    if gap != " " and not is_after_initial:
        return False
    if len(word.text) == 1:
        is_initial = is_capitalised and word.text not in ("A", "I")
        return is_initial or word.person >= LIKELY
    if _is_ordinary(word):
        return is_after and word.text.istitle() and word.person >= LIKELY and word.text.lower() not in TITLES
    if word.person >= _POSSIBLE:
        return True
    return is_capitalised and (_is_proper(word) or (is_after and word.text.lower() in ALSO_WORDS))
