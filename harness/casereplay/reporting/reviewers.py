"""Says who made the rulings that a result rests on, and whether they look like one decision made many times."""

from collections import Counter
from collections.abc import Iterator, Sequence

from casereplay.answers.rulings import STANDING, Ruling, Rulings
from casereplay.model.words import count, folded, listed, quoted
from casereplay.scoring.evidence import Finding
from casereplay.scoring.scorecard import Scorecard

_FEWEST_FOR_A_PATTERN = 3
_SHARE_FOR_A_PATTERN = 0.9


def about_the_rulings(card: Scorecard, rulings: Rulings, run_by: str | None) -> Iterator[str]:
    """Yields the sentences that stand beside the verdict. `run_by` is the user who started the run."""
    latest = {ruling.case: ruling for ruling in rulings.all}
    counted = {row.id for row in card.evidence.rows}
    made = [
        ruling
        for case, ruling in latest.items()
        if not ruling.spot_check and (case in counted or rulings.excludes(case))
    ]
    favourable = [ruling for ruling in made if _favours_the_agent(ruling, card, rulings)]
    if favourable:
        yield _who_ruled(made, favourable)
        yield from _patterns(favourable, run_by)

    keys = (key for _, key in card.rulings.values())
    standing = Counter(key.ruling for key in keys if key.ruling and key.ruling.startswith(STANDING))
    for text, cases in standing.most_common():
        yield f"{text}. It set the outcome of {count(cases, 'case')} at once."


def _favours_the_agent(ruling: Ruling, card: Scorecard, rulings: Rulings) -> bool:
    """A ruling favours the agent if it leaves a case out, or if the case passes the outcome gate only with it."""
    if rulings.excludes(ruling.case):
        return True
    if ruling.case not in card.rulings:
        return False
    without_ruling, _ = card.rulings[ruling.case]
    still_wrong = any(
        found.gate == "outcome" and found.finding is Finding.FAILED for found in card.findings.get(ruling.case, ())
    )
    return without_ruling.is_wrong and not still_wrong


def _who_ruled(made: Sequence[Ruling], favourable: Sequence[Ruling]) -> str:
    reviewers = Counter(ruling.reviewer for ruling in favourable).most_common()
    if len(reviewers) == 1:
        names = quoted(reviewers[0][0])
    else:
        names = listed((f"{quoted(name)} ({cases:,})" for name, cases in reviewers), most=5)
    if len(made) == 1:
        return f"The one ruling on a disagreement went the agent's way, and was made by {names}."
    if len(favourable) == len(made):
        return f"All {len(made):,} rulings on disagreements went the agent's way, and were made by {names}."
    return f"Of {len(made):,} rulings on disagreements, {len(favourable):,} went the agent's way, made by {names}."


def _patterns(favourable: Sequence[Ruling], run_by: str | None) -> Iterator[str]:
    [(reason, times)] = Counter(_words(ruling.reason) for ruling in favourable).most_common(1)
    if times >= max(_FEWEST_FOR_A_PATTERN, _SHARE_FOR_A_PATTERN * len(favourable)):
        example = next(ruling.reason for ruling in favourable if _words(ruling.reason) == reason)
        how_many = f"All {times:,}" if times == len(favourable) else f"{times:,} of them"
        yield f"{how_many} give the same reason, {quoted(example)}, so they may have been made all at once."

    own = [ruling for ruling in favourable if run_by and _words(ruling.reviewer) == _words(run_by)]
    if own:
        yield f"{quoted(own[0].reviewer)} also ran the agent, so {count(len(own), 'ruling')} may not be independent."


def _words(text: str) -> str:
    """Drops letter case, spacing and punctuation, so that "OK." is "ok" and "a.khan" is "A Khan"."""
    return "".join(filter(str.isalnum, folded(text)))
