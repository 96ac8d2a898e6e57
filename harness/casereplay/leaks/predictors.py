"""Columns that tell the outcome too well. Each case is predicted from the others alone, so an id predicts nothing."""

import math
from collections.abc import Iterator

import polars as pl

from casereplay.leaks.surfaces import Surface
from casereplay.model.leaks import Leak
from casereplay.model.words import count, quoted
from casereplay.records.values import Typed

_LEFT_WRONG = 0.15
"""Of the errors that always guessing the commonest outcome makes, the share that a predictor may leave."""
_COMMON = 0.2
"""A rarer outcome often has one honest cause, as a flag has for a hand-over. Only mere presence is tried on it."""
_MOST_OUTCOMES = 12


def predictors(surface: Surface) -> Iterator[Leak]:
    outcome = surface.past.cases.rows["original"]
    overturned = surface.past.cases.rows["overturned"].is_not_null()
    cases = pl.int_range(len(outcome), dtype=pl.UInt32, eager=True).to_frame("case")
    pieces = cases.join(surface.telling_rows, on="case", how="left", maintain_order="left")["piece"]
    if pieces.null_count() == len(pieces):
        return
    commonest = outcome.to_frame("label").group_by("label").len().sort("len", "label", descending=[True, False])
    commonest = commonest.head(_MOST_OUTCOMES)
    for name, column in surface.values.items():
        values = column.values.gather(pieces)
        presence, feature = values.is_not_null(), _coarse(Typed(column.type, values))
        trials = [
            ("Whether it is filled", presence, f"whether the outcome is {quoted(x)}", outcome == x)
            for x, _ in commonest.rows()
        ]
        trials.append(("Whether it is filled", presence, "whether it was overturned", overturned))
        if feature is not None:
            trials.append(("Its value", feature, "the outcome", outcome))
            common = (label for label, n in commonest.rows() if n >= _COMMON * len(outcome))
            trials += [("Its value", feature, f"whether the outcome is {quoted(x)}", outcome == x) for x in common]
        for what, given, question, answer in trials:
            if (right := _predicts(given, answer)) is not None:
                why = (
                    f"{what} tells {question} in {right:,} of {count(len(outcome), 'case')}, each judged by the others."
                )
                yield surface.leak(name, "suspect", why, presence.arg_true(), "if handlers really saw it, accept it")
                break


def _coarse(column: Typed) -> pl.Series | None:
    """Amounts go into bands, since few are equal. A time is left out: a policy that changes makes it predict."""
    if column.type in ("date", "time"):
        return None
    bands = max(2, min(40, len(column.values) // 10))
    if column.values.dtype.is_numeric() and column.values.n_unique() > bands:
        return (column.values.rank("min").cast(pl.Int64) - 1) * bands // len(column.values) * 2 + (column.values == 0)
    if column.type == "text" and column.values.n_unique() * 2 > column.values.count():
        return column.values.str.replace_all("[0-9]+", "")  # a word may hide beside a running number
    return column.values


def _predicts(given: pl.Series, answer: pl.Series) -> int | None:
    """How many cases the others with the same value get right, if that is nearly all and beyond chance."""
    if given.n_unique() < 2:
        return None
    cells = pl.DataFrame({"given": given, "answer": answer}).group_by("given", "answer").len("n")
    totals = cells.group_by("answer").agg(pl.sum("n")).sort("n", "answer")
    n, cases, usual = pl.col("n").cast(pl.Int64), len(answer), totals["answer"][-1]
    rival = (n.sum() - n).over("given")
    right = cells.filter(pl.when(n.sum().over("given") == 1).then(pl.col("answer") == usual).otherwise(n - 1 > rival))
    wrong, by_guessing = cases - int(right["n"].sum()), cases - totals["n"][-1]
    beyond_chance = by_guessing >= 3 and math.comb(min(cases, 100), min(by_guessing, 4)) >= 200
    return cases - wrong if beyond_chance and wrong <= min(_LEFT_WRONG * by_guessing, 0.05 * cases) else None
