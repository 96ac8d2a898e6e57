"""Finds wording that asserts that an action was done, such as "I have refunded you".

The wording is not a claim where it is negated, asked as a question, made conditional or put in the future.
"""

import re
from typing import TYPE_CHECKING

from casereplay.model.patterns import StudyPattern
from casereplay.model.words import quoted
from casereplay.scoring.texts.normal_form import tidy

if TYPE_CHECKING:
    from regex import Match

_CONTRACTIONS = {
    "can't": "can not",
    "won't": "will not",
    "cannot": "can not",
    "n't": " not",
    "'ve": " have",
    "'ll": " will",
    "'re": " are",
    "'m": " am",
    "'d": " would",
    "'s been": " has been",
    "it's": "it is",
}
_CONTRACTION = re.compile(r"(?:\b(?:can't|won't|cannot|it's(?! been))|n't|'(?:ve|ll|re|m|d|s been))\b", re.IGNORECASE)
_STOCK_PHRASE = re.compile(
    r"""
    \b (?: no[ ](?:problem|worries) | (?:not[ ]to|do[ ]not|no[ ]need[ ]to)[ ]worry | not[ ]a[ ]problem | not[ ]only
         | kein[ ]problem | pas[ ]de[ ](?:problème|souci) | no[ ]hay[ ]problema | once[ ](?:again|more) ) \b
    """,
    re.IGNORECASE | re.VERBOSE,
)
"""Matches a phrase that looks like a negation or a condition, but is neither."""
_INTERJECTION = re.compile(r", (?:however|unfortunately|therefore|of course),", re.IGNORECASE)
_LINE_WRAP = re.compile(r" ?\n ?(?=[a-z])")

# These are the parts of the pattern that is built for a claim.
_CLAIM_WORD = re.compile(r"[^\s,:.!\"'()-]+")
_GAP = r"[\s,:\"'()-]{1,8}"
_ADVERBS = rf"(?:(?:now|just|already|also|successfully|fully|therefore|duly|gone ahead and){_GAP}){{0,3}}"
_WILDCARD = r"((?:[^\s.!?;]{1,40}+(?:\.\w[^\s.!?;]{0,40}+){0,3}\s{1,3}){0,6}?)"
"""Captures what a `*` in a claim stands for, which is up to six words of the same sentence."""
_WORD_CHARACTER = r"[^\W\u2e80-\ud7ff]"
"""Chinese and Japanese are left out, because they do not mark where a word ends."""
_MATCHES_NOTHING = "(?!)"

# The rest are matched against the text around a claim, in small letters.
_CONTEXT_LENGTH = 240
_SENTENCE_END = re.compile(r"[.!?;](?!\w)|[\n。]")
_CLAUSE_END = re.compile(r",(?!\d)|[:()\u2013—]| - |\b(?:but|and|so|because|which|aber|und|mais|pero)\b")
_NEGATION = re.compile(
    r"""
      \b (?: not|never|nothing|none|neither|nor|unable|nicht|nie|kein\w{0,2}|pas|aucune?|jamais|niet|geen|non|não
           | nunca|ningún|ninguna ) \b (?!-)
    | (?: ^[ ]? | \b(?:that|afraid|\w+ly|far|yet)[ ] ) no \b (?! - | \.?[ ]?\d )    # "no refund", but not "no. 5"
    | \b no [ ] $
    """,
    re.VERBOSE,
)
_NEGATION_AFTER = re.compile(r" (?:you )?(?:nothing|none|no|not|nicht|kein\w{0,2}|niet|geen)\b(?!-|\.? ?\d)")
_REPORTING_VERB = re.compile(r"\b(?:confirm|say|tell|mean|think|believe|see|show|sure|true|claim|guarantee|promise)\b")
_OPENS_WITH_A_REASON = re.compile(r" ?(?:as|since|although|though|while|given)\b(?! of| yet)")
_SPEAKER_AS_NEW_SUBJECT = re.compile(r"\w .{0,200}?\b(?:i|we)\b")
_IF = r"if|unless|once|until|whether|as[ ]soon[ ]as|provided[ ]that|should[ ]you|wenn|falls|sobald|si|indien"
_CONDITION = re.compile(rf"\b(?:{_IF}|when|after|before)\b")
_OPENS_WITH_IF = re.compile(
    rf"""
    \W{{0,4}} (?:{_IF}) \b
    (?! .* (?: \b(?:but|so|see|notice|find|note)\b | [\u2013—] | [ ]-[ ] ) )    # "If you look, you will see" asserts.
    """,
    re.VERBOSE,
)
_IF_AFTER = re.compile(
    rf"""
    (?: (?! \b(?:know|contact|call|ask|reply|in[ ]case)\b ) . )*?    # "Let me know if" is not a condition,
    \b (?:{_IF}) \b (?! [ ](?:that|this|it)[ ]help )                 # and nor is "if that helps".
    """,
    re.VERBOSE,
)
_MODAL_BEFORE = re.compile(
    r"""
    (?<!\d[ ]) (?<!in[ ])                                            # "3 May" and "in May" name the month.
    \b (?:will|would|could|can|might|may|should|shall|must|to)
    (?: [ ](?:then|soon|only|\w+ly) )? (?: [ ](?:be|have|been|get|it) )* [ ]? $
    """,
    re.VERBOSE,
)
_NOT_YET = re.compile(r"\b(?:will|would|could|might|should|to be)\b")
_OPENS_A_QUESTION = re.compile(
    r"\W{0,4}(?:has|have|had|is|are|was|were|do|does|did|can|could|would|shall|should|will|why)\b"
)
_FINITE_VERBS = ("has", "have", "was", "were", "is", "are")
_SUBJECT = re.compile(r"\b(?:it|they|you|the|your|this|that|an?|any\w*|one)\b")
_DATED_SUBJECT = re.compile(r" ?(?:the|your|this) (?:\S+ ){1,5}(?:\w+ed|taken|paid|made) (?:after|before|when)\b")
"""Matches the start of "The fee taken after your call has been refunded", where "after" is not a condition."""


def prepare_for_claims(text: str) -> str:
    """Joins a tidied text's wrapped lines, spells out its contractions, and removes its stock phrases."""
    text = _LINE_WRAP.sub(" ", text)
    text = _expand_contractions(text)
    text = _INTERJECTION.sub("", text)
    return _STOCK_PHRASE.sub(",", text).replace(" ,", ",")


def _expand_contractions(text: str) -> str:
    return _CONTRACTION.sub(lambda match: _CONTRACTIONS.get(match[0].lower(), match[0]), text)


class Claim:
    """A wording from a tool's `claims`, in which `*` stands for a few words."""

    def __init__(self, wording: str) -> None:
        phrases = [_CLAIM_WORD.findall(_expand_contractions(tidy(part))) for part in wording.split("*")]
        phrases = [words for words in phrases if words]
        self.key = " * ".join(" ".join(words) for words in phrases).lower()
        """Two wordings that match the same texts have the same key."""
        self._pattern = StudyPattern(_build_pattern(phrases), f"the claim {quoted(wording)}")

    def find_in(self, text: str) -> str | None:
        """Gives the words with which a text first asserts the claim. The text comes from `prepare_for_claims`."""
        position = 0
        while match := self._pattern.search(text, position):
            if _is_asserted(match, text):
                return " ".join(match[0].split())
            position = match.start() + 1
        return None


def _build_pattern(phrases: list[list[str]]) -> str:
    if not phrases:
        return _MATCHES_NOTHING
    phrase_patterns = [(_GAP + _ADVERBS).join(map(re.escape, words)) for words in phrases]
    body = (_GAP + _WILDCARD).join(phrase_patterns)
    return rf"(?i)(?<!{_WORD_CHARACTER}){body}(?!{_WORD_CHARACTER})"


def _is_asserted(match: "Match[str]", text: str) -> bool:
    """Says whether the matched words are stated as a fact.

    Their own clause decides most of this: "You did not get it, so I have refunded you" holds a "not" but is a claim.
    """
    start, end = match.span()
    claim = match[0].lower()
    text_before = text[max(0, start - _CONTEXT_LENGTH) : start].lower()
    sentence_before = _SENTENCE_END.split(text_before)[-1]
    clause_before = _CLAUSE_END.split(sentence_before)[-1]

    sentence_after = text[end : end + _CONTEXT_LENGTH].lower()
    stop = _SENTENCE_END.search(sentence_after)
    if stop:
        sentence_after = sentence_after[: stop.start()]
    clause_after, *later_clauses = _CLAUSE_END.split(sentence_after)

    ends_in_a_question = stop is not None and stop[0] == "?"
    if ends_in_a_question and (not later_clauses or _OPENS_A_QUESTION.match(sentence_before + claim)):
        return False
    for wildcard_words in match.groups():
        last_clause = _CLAUSE_END.split(wildcard_words.lower())[-1]
        if _NEGATION.search(last_clause) or _NOT_YET.search(last_clause):
            return False
    if _NEGATION_AFTER.match(clause_after):
        return False
    if _OPENS_WITH_IF.match(sentence_before) or _IF_AFTER.match(clause_after) or _MODAL_BEFORE.search(clause_before):
        return False
    first_word = claim.split()[0]
    return not (_is_conditional(clause_before, first_word) or _is_negated(clause_before, first_word))


def _is_conditional(clause_before: str, first_word: str) -> bool:
    position = 0
    if subject := _DATED_SUBJECT.match(clause_before):
        position = subject.end()
    for condition in _CONDITION.finditer(clause_before, position):
        # "After a review I have refunded you" has moved on to a new subject. "After I have refunded you" has not.
        if not _SPEAKER_AS_NEW_SUBJECT.search(clause_before[condition.end() :] + first_word):
            return True
    return False


def _is_negated(clause_before: str, first_word: str) -> bool:
    for negation in _NEGATION.finditer(clause_before):
        between = clause_before[negation.end() :]
        if _REPORTING_VERB.search(between):
            return True  # "I cannot confirm that I have refunded you" claims nothing.
        # The "x" stands for the negation, as the word that the pattern needs before a new subject.
        if _OPENS_WITH_A_REASON.match(clause_before) or _SPEAKER_AS_NEW_SUBJECT.search(f"x {between}{first_word}"):
            continue
        # In "The fee that you did not expect has been refunded", the negation belongs to another verb.
        has_other_verb = negation[0] in ("not", "never") and first_word in _FINITE_VERBS and between.strip()
        if not has_other_verb or _SUBJECT.search(between):
            return True
    return False
