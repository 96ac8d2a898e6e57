"""The leak screen: ranks everything that an agent is shown by how well it predicts the outcome.

A strong predictor becomes a suspect only if its timing is unproven and it has the form of a leak.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice, product

import numpy as np
import polars as pl

from casereplay.leaks import names
from casereplay.leaks.forms import TEXT_EDGE, Form, Forms, Prediction
from casereplay.leaks.pairs import can_be_paired, pair_forms
from casereplay.leaks.predictors import FEWEST_OF_AN_OUTCOME, MOST_OUTCOMES, CrossValidator
from casereplay.leaks.shown import MOST_ROWS, ShownKind, ShownValue, case_id, follow_ups, shown_in
from casereplay.leaks.surfaces import REQUEST, ShownTable, examples, folded
from casereplay.leaks.write_times import WriteTime
from casereplay.model.leaks import AuditFindings, Leak, Predictor
from casereplay.model.run import Progress
from casereplay.model.words import count, listed, quoted
from casereplay.records.history import RebuiltHistory

STRONG = 0.7
"""The strength from which something in the form of a code is a suspect."""
_STRONG_FOR_A_LABEL = 0.5
_WORTH_LISTING = 0.1
"""A pair is listed if it is this much stronger than either of its columns."""
_FEWEST_TO_LEARN_FROM = 30
_MOST_CASES = 4000
_LEAST_SAMPLE = 500
_MOST_CELLS = 100_000
_MOST_PAIRED = 50
_STRONGEST_NUMBERS = 6
_MOST_NAMED_PAIRS = 60


@dataclass(frozen=True)
class _Result:
    """What the screen found for one shown thing, or for one pair."""

    shown: ShownValue
    strength: float = 0.0
    why: str | None = None
    """If it is a suspect, a sentence that says what was seen."""


def screen(
    past: RebuiltHistory, surfaces: Sequence[ShownTable], too_late: Collection[str], progress: Progress
) -> AuditFindings:
    """`too_late` names the columns that are known to show a time after the arrival."""
    cases = past.cases.rows.height
    sample = _sample(cases, sum(len(surface.values) for surface in surfaces))
    everything = [shown for surface in surfaces for shown in shown_in(surface, sample)]
    everything.append(case_id(past, sample))
    if past.follow_ups:
        everything.append(follow_ups(past, sample))
    everything = [replace(one, timing=WriteTime.AFTER_ARRIVAL) if one.where in too_late else one for one in everything]
    groups = _groups(past, sample, everything)
    learner = CrossValidator(past.cases.rows["original"].gather(sample), groups)

    if len(sample) < _FEWEST_TO_LEARN_FROM or len(learner.labels) < 2:
        note = (
            f"Nothing was screened: learning needs {_FEWEST_TO_LEARN_FROM} cases, "
            f"with two outcomes that each have {FEWEST_OF_AN_OUTCOME} or more."
        )
        return _findings(past, sample, [_Result(shown) for shown in everything], [note])

    forms = Forms(learner, *_outcome_names(past))
    was_overturned = past.cases.rows["overturned"].gather(sample).is_not_null()
    appeals = CrossValidator(was_overturned.cast(pl.String), groups)
    results = []
    for done, shown in enumerate(everything):
        progress("Screening what is shown", done, len(everything))
        results.append(_screen_one(shown, forms, appeals))

    pairable = [result for result in results if result.why is None and can_be_paired(result.shown)]
    row_counts = {result.shown.where: result.strength for result in results if result.shown.kind is ShownKind.ROW_COUNT}
    pairs = list(_screen_pairs(learner, pairable[:_MOST_PAIRED], row_counts))

    notes = [*_taken_on_trust([*results, *pairs]), *_sample_limits(past, sample, learner), *_reading_limits(everything)]
    if unpaired := [result.shown.where for result in pairable[_MOST_PAIRED:]]:
        notes.append(f"Pairs were made of {_MOST_PAIRED} columns only, and not of {listed(unpaired, most=3)}.")
    return _findings(past, sample, [*results, *pairs], notes)


def _sample(cases: int, columns: int) -> pl.Series:
    """The positions of the cases to screen. The more columns there are, the fewer cases, so the time is bounded."""
    size = min(_MOST_CASES, max(_LEAST_SAMPLE, _MOST_CELLS // max(columns, 1)))
    return pl.Series(np.random.RandomState(0).permutation(cases)[:size], dtype=pl.UInt32).sort()


def _groups(past: RebuiltHistory, sample: pl.Series, everything: Sequence[ShownValue]) -> pl.Series:
    """Cases that are alike share a fold, since a model that has seen one of them would only remember the others."""
    group = past.study.settings.cases.group
    if group is not None:
        values = past.cases.source[group].trimmed.gather(past.cases.rows["arrives"].gather(sample))
        return values.fill_null(past.cases.rows["id"].gather(sample))
    request = [shown for shown in everything if shown.table == REQUEST]
    amounts = [shown for shown in request if shown.kind is ShownKind.NUMBER and shown.values.n_unique() > 2]
    if len(amounts) < 2:
        return sample  # Requests with so few figures can be equal without being copies.
    requests = pl.DataFrame({shown.where: shown.values for shown in request}).with_row_index("position")
    return requests.select(pl.col("position").min().over([shown.where for shown in request])).to_series()


def _outcome_names(past: RebuiltHistory) -> tuple[set[str], set[str]]:
    """Every outcome as the study and the export write it, and then those of them that are refusals."""
    labels = past.cases.rows["original"]
    written = past.cases.source[past.study.settings.cases.outcome.column].trimmed.gather(past.cases.rows["decided"])
    both = pl.concat([labels, written])
    is_refusal = pl.concat([labels, labels]).is_in(past.study.policy.labels("refusal"))
    return set(folded(both.unique())), set(folded(both.filter(is_refusal).unique()))


def _screen_one(shown: ShownValue, forms: Forms, appeals: CrossValidator) -> _Result:
    result = _judge(shown, forms.of(shown), is_named=names.speaks_of_afterwards(shown.column))
    if result.why is None and _marks_appeals(shown, appeals):
        return replace(result, why="Whether it is empty tells which cases were overturned.")
    return result


def _judge(shown: ShownValue, predictions: Sequence[Prediction], *, is_named: bool) -> _Result:
    """`is_named` says that the column's name speaks of what comes after a decision."""
    ranked = sorted(predictions, key=lambda prediction: -prediction.score.strength * prediction.covers)
    if not ranked:
        return _Result(shown)
    reasons = (_suspicion(prediction, shown.timing, is_named=is_named) for prediction in ranked)
    return _Result(shown, ranked[0].score.strength * ranked[0].covers, next(filter(None, reasons), None))


def _suspicion(prediction: Prediction, timing: WriteTime, *, is_named: bool) -> str | None:
    """Says what was seen, if a person should look at it."""
    score = prediction.score
    is_label = is_named or prediction.form is Form.LABEL
    if timing is WriteTime.HISTORY or (prediction.form is Form.FACT and not is_named):
        return None
    if timing is WriteTime.DATED and not is_label:
        return None
    unproven = "and nothing shows that this was known when the case arrived"
    if score.strength >= (_STRONG_FOR_A_LABEL if is_label and timing.is_unproven else STRONG):
        return f"{prediction.subject} predicts the outcome (strength {score.strength:.2f} of 1), {unproven}."
    least_share = 0 if is_named else prediction.least_share
    if score.picked_out and least_share is not None and score.picked_out_share >= least_share:
        return f"{prediction.subject} picks out the cases that ended in {quoted(score.picked_out)}, {unproven}."
    return None


def _marks_appeals(shown: ShownValue, appeals: CrossValidator) -> bool:
    is_filled = shown.values.is_not_null()
    if shown.kind is ShownKind.ROW_COUNT:
        is_filled = shown.values > 0
    elif shown.has_row is not None:
        appeals = appeals.among(shown.has_row)
        is_filled = is_filled.filter(shown.has_row)
    return shown.timing.is_unproven and appeals.by_value(is_filled).picked_out is not None


def _screen_pairs(
    learner: CrossValidator, singles: Sequence[_Result], row_counts: Mapping[str, float]
) -> Iterator[_Result]:
    """Gives the pairs that are suspects, or that are clearly stronger than either column and its table's row count."""
    thorough = _worth_a_tree(singles)
    for first, second in combinations(singles, 2):
        members = (first.shown, second.shown)
        alone = max(first.strength, second.strength, *(row_counts.get(one.table, 0) for one in members))
        is_thorough = frozenset(one.where for one in members) in thorough
        predictions = pair_forms(learner, *members, alone=alone, thorough=is_thorough)
        if gains := [one for one in predictions if one.score.strength >= alone + _WORTH_LISTING]:
            yield from _judge_pair(*members, gains)


def _worth_a_tree(singles: Sequence[_Result]) -> set[frozenset[str]]:
    """A tree is slow, so it is tried among the strongest numbers, and beside those that are named for afterwards."""
    numbers = [
        one.shown for one in sorted(singles, key=lambda one: -one.strength) if one.shown.kind is ShownKind.NUMBER
    ]
    named = [shown for shown in numbers if _is_named_for_afterwards(shown)]
    pairs = [*combinations(numbers[:_STRONGEST_NUMBERS], 2), *islice(product(named, numbers), _MOST_NAMED_PAIRS)]
    return {frozenset((first.where, second.where)) for first, second in pairs}


def _is_named_for_afterwards(shown: ShownValue) -> bool:
    return shown.timing.is_unproven and names.speaks_of_afterwards(shown.column)


def _judge_pair(first: ShownValue, second: ShownValue, predictions: Sequence[Prediction]) -> Iterator[_Result]:
    """If one column's name speaks of what comes after a decision, that column is the suspect, and not the pair."""
    where = f"{first.where}+{second.where}"
    for named, other in ((first, second), (second, first)):
        if _is_named_for_afterwards(named):
            result = _judge(replace(named, where=where), predictions, is_named=True)
            yield replace(result, why=None)
            if result.why is not None:
                why = f"Beside {other.where}, it predicts the outcome (strength {result.strength:.2f} of 1)"
                yield _Result(named, result.strength, f"{why}, and its name speaks of what comes after a decision.")
            return
    # To compare a request with the records is a handler's job, so a pair is as well proven as its better half.
    timing = second.timing if first.timing.is_unproven else first.timing
    fix = f"Stop showing whichever of {first.where} and {second.where} was written after the case arrived."
    yield _judge(replace(first, where=where, timing=timing, fix=fix), predictions, is_named=False)


def _taken_on_trust(results: Sequence[_Result]) -> Iterator[str]:
    strong = [result for result in results if result.strength >= STRONG and result.shown.timing.is_unproven]
    suspects = {result.shown.where for result in strong if result.why is not None}
    trusted = [one.shown.where for one in strong if suspects.isdisjoint([one.shown.where, *one.shown.where.split("+")])]
    if trusted:
        yield (
            f"The timing of {listed(trusted, most=3)} is unproven. A threshold on a number, or a customer's own "
            "words, was taken for an honest reason."
        )


def _sample_limits(past: RebuiltHistory, sample: pl.Series, learner: CrossValidator) -> Iterator[str]:
    cases = past.cases.rows.height
    if len(sample) < cases:
        yield f"The screen read a random sample of {len(sample):,} of the {cases:,} cases."
    if left_out := past.cases.rows["original"].n_unique() - len(learner.labels):
        yield (
            f"The screen left out {count(left_out, 'rare outcome')}: it learns the {MOST_OUTCOMES} commonest, "
            f"and needs {FEWEST_OF_AN_OUTCOME} cases of each."
        )


def _reading_limits(everything: Sequence[ShownValue]) -> Iterator[str]:
    tables = [shown.where for shown in everything if shown.kind is ShownKind.ROW_COUNT and (shown.values > 1).any()]
    if tables:
        yield (
            f"In {listed(tables, most=5)}, the screen read the texts of each case's last {MOST_ROWS} rows, "
            "and the numbers and dates of the last row only."
        )
    texts = [shown for shown in everything if shown.kind in (ShownKind.CUSTOMER_TEXT, ShownKind.OFFICE_TEXT)]
    if long := [shown.where for shown in texts if (shown.values.str.len_chars() > 2 * TEXT_EDGE).any()]:
        yield f"The middle of a long text in {listed(long, most=5)} was searched only for stamps and words of decision."
    yield "The screen does not combine three or more columns, and does not understand what a text means."


def _findings(
    past: RebuiltHistory, sample: pl.Series, results: Sequence[_Result], notes: Sequence[str]
) -> AuditFindings:
    predictors: dict[str, Predictor] = {}
    suspects: dict[str, Leak] = {}
    # A column that is blamed for a pair has two results, and keeps the stronger one.
    for result in sorted(results, key=lambda result: -round(result.strength, 2)):
        shown = result.shown
        predictor = Predictor(where=shown.where, strength=round(result.strength, 2), timing=shown.timing.value)
        predictors.setdefault(shown.where, predictor)
        if result.why is not None:
            cases = examples(past, sample.filter(shown.values.is_not_null()))
            leak = Leak(where=shown.where, certainty="suspect", why=result.why, examples=cases, mend=shown.fix)
            suspects.setdefault(shown.where, leak)
    return AuditFindings(suspects=tuple(suspects.values()), screen=tuple(predictors.values()), not_checked=tuple(notes))
