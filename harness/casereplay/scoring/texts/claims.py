"""Wording which asserts that an action was done."""

import re
from typing import TYPE_CHECKING

from casereplay.model.patterns import StudyPattern
from casereplay.model.words import quoted
from casereplay.scoring.texts.normal_form import tidy

if TYPE_CHECKING:
    from regex import Match

_CONTRACTIONS = {"can't": "can not", "won't": "will not", "cannot": "can not", "n't": " not", "'ve": " have"}
_CONTRACTIONS |= {"'ll": " will", "'re": " are", "'m": " am", "'d": " would", "'s been": " has been", "it's": "it is"}
_CONTRACTION = re.compile(r"(?:\b(?:can't|won't|cannot|it's(?! been))|n't|'(?:ve|ll|re|m|d|s been))\b", re.IGNORECASE)
_ASIDE = re.compile(
    r"\b(?:no (?:problem|worries)|(?:not to|do not|no need to) worry|not a problem|not only|kein problem"
    r"|pas de (?:problème|souci)|no hay problema|once (?:again|more))\b",
    re.IGNORECASE,
)
_INTERJECTION = re.compile(r", (?:however|unfortunately|therefore|of course),", re.IGNORECASE)
_WRAPPED = re.compile(r" ?\n ?(?=[a-z])")
_GAP = r"[\s,:\"'()-]{1,8}"
_ADVERBS = rf"(?:(?:now|just|already|also|successfully|fully|therefore|duly|gone ahead and){_GAP}){{0,3}}"
_FEW_WORDS = r"((?:[^\s.!?;]{1,40}+(?:\.\w[^\s.!?;]{0,40}+){0,3}\s{1,3}){0,6}?)"
_REACH = 240

_SENTENCE = re.compile(r"[.!?;](?!\w)|[\n。]")
_CLAUSE = re.compile(r",(?!\d)|[:()\u2013—]| - |\b(?:but|and|so|because|which|aber|und|mais|pero)\b")
_NEGATION = re.compile(
    r"\b(?:not|never|nothing|none|neither|nor|unable|nicht|nie|kein\w{0,2}|pas|aucune?|jamais|niet|geen|non|não"
    r"|nunca|ningún|ninguna)\b(?!-)|(?:^ ?|\b(?:that|afraid|\w+ly|far|yet) )no\b(?!-|\.? ?\d)|\bno $"
)
_REPORTING = re.compile(r"\b(?:confirm|say|tell|mean|think|believe|see|show|sure|true|claim|guarantee|promise)\b")
_GIVES_A_REASON = re.compile(r" ?(?:as|since|although|though|while|given)\b(?! of| yet)")
_SPEAKER = re.compile(r"\w .{0,200}?\b(?:i|we)\b")
_IF = r"if|unless|once|until|whether|as soon as|provided that|should you|wenn|falls|sobald|si|indien"
_CONDITION = re.compile(rf"\b(?:{_IF}|when|after|before)\b")
_OPENS_WITH_IF = re.compile(rf"\W{{0,4}}(?:{_IF})\b(?!.*(?:\b(?:but|so|see|notice|find|note)\b|[\u2013—]| - ))")
_IF_AFTER = re.compile(
    rf"(?:(?!\b(?:know|contact|call|ask|reply|in case)\b).)*?\b(?:{_IF})\b(?! (?:that|this|it) help)"
)
_MODAL = re.compile(
    r"(?<!\d )(?<!in )\b(?:will|would|could|can|might|may|should|shall|must|to)"
    r"(?: (?:then|soon|only|\w+ly))?(?: (?:be|have|been|get|it))* ?$"
)
_NOT_YET = re.compile(r"\b(?:will|would|could|might|should|to be)\b")
_DENIED_AFTER = re.compile(r" (?:you )?(?:nothing|none|no|not|nicht|kein\w{0,2}|niet|geen)\b(?!-|\.? ?\d)")
_ASKS = re.compile(r"\W{0,4}(?:has|have|had|is|are|was|were|do|does|did|can|could|would|shall|should|will|why)\b")
_FINITE = ("has", "have", "was", "were", "is", "are")
_SUBJECT = re.compile(r"\b(?:it|they|you|the|your|this|that|an?|any\w*|one)\b")
_DATES_A_THING = re.compile(r" ?(?:the|your|this) (?:\S+ ){1,5}(?:\w+ed|taken|paid|made) (?:after|before|when)\b")


def spoken(text: str) -> str:
    """A tidied text as claims are sought in it."""
    text = _INTERJECTION.sub("", _spelled_out(_WRAPPED.sub(" ", text)))
    return _ASIDE.sub(",", text).replace(" ,", ",")


def _spelled_out(text: str) -> str:
    return _CONTRACTION.sub(lambda short: _CONTRACTIONS.get(short[0].lower(), short[0]), text)


class Claim:
    def __init__(self, wording: str) -> None:
        runs = [re.findall(r"[^\s,:.!\"'()-]+", _spelled_out(tidy(run))) for run in wording.split("*")]
        runs = [run for run in runs if run]
        self.key = " * ".join(" ".join(run) for run in runs).lower()
        """The same for two wordings that match the same."""
        body = (_GAP + _FEW_WORDS).join((_GAP + _ADVERBS).join(map(re.escape, run)) for run in runs)
        # Chinese and Japanese have no edge to a word.
        edge = r"[^\W\u2e80-\ud7ff]"
        pattern = rf"(?i)(?<!{edge}){body}(?!{edge})" if runs else "(?!)"
        self._pattern = StudyPattern(pattern, f"the claim {quoted(wording)}")

    def made_in(self, text: str) -> str | None:
        """The words with which a `spoken` text first asserts it."""
        at = 0
        while match := self._pattern.search(text, at):
            if _is_asserted(match, text):
                return " ".join(match[0].split())
            at = match.start() + 1
        return None


def _is_asserted(match: "Match[str]", text: str) -> bool:
    """Judged by its own clause: "You did not get it, so I have refunded you" holds a "not" and is a claim."""
    start, end = match.span()
    opening = _SENTENCE.split(text[max(0, start - _REACH) : start].lower())[-1]
    following = text[end : end + _REACH].lower()
    stop = _SENTENCE.search(following)
    closing = following[: stop.start()] if stop else following
    before, (after, *later) = _CLAUSE.split(opening)[-1], _CLAUSE.split(closing)
    said = match[0].lower()
    within = [_CLAUSE.split(words.lower())[-1] for words in match.groups()]

    if stop and stop[0] == "?" and (not later or _ASKS.match(opening + said)):
        return False
    if any(_NEGATION.search(words) or _NOT_YET.search(words) for words in within) or _DENIED_AFTER.match(after):
        return False
    if _OPENS_WITH_IF.match(opening) or _IF_AFTER.match(after) or _MODAL.search(before):
        return False
    first_word = said.split()[0]
    return not (_is_conditional(before, first_word) or _is_negated(before, first_word))


def _is_conditional(before: str, first_word: str) -> bool:
    thing = _DATES_A_THING.match(before)  # "The fee taken after your call has been refunded"
    # "After a review I have refunded you" has moved on to a new subject. "After I have refunded you" has not.
    conditions = _CONDITION.finditer(before, thing.end() if thing else 0)
    return any(not _SPEAKER.search(before[condition.end() :] + first_word) for condition in conditions)


def _is_negated(before: str, first_word: str) -> bool:
    for negation in _NEGATION.finditer(before):
        between = before[negation.end() :]
        if _REPORTING.search(between):
            return True
        # In "The fee that you did not expect has been refunded" it belongs to another verb.
        other_verb = negation[0] in ("not", "never") and first_word in _FINITE and between.strip()
        moved_on = _GIVES_A_REASON.match(before) or _SPEAKER.search(f"x {between}{first_word}")
        if not (moved_on or (other_verb and not _SUBJECT.search(between))):
            return True
    return False
