"""Works out which columns are protected: those that the study names, and those that hold the same values."""

from collections.abc import Iterator, Mapping
from typing import Literal, TypeAlias

import polars as pl

from casereplay.model.errors import Place, nearest
from casereplay.model.words import quoted
from casereplay.privacy.headings import plain_kind
from casereplay.records.source import Source
from casereplay.study.links import CASE, targets
from casereplay.study.load import StudyFile, fold

How: TypeAlias = Literal["pseudonymise", "drop"]
Where: TypeAlias = tuple[str, str]
"""A table or the case source, and a column's folded name."""
_TELLING = 8
"""Values this long are not in two columns by chance."""


def protected_columns(study: StudyFile, sources: Mapping[str, Source]) -> dict[Where, How]:
    found: dict[Where, How] = {}
    hows: tuple[How, ...] = ("drop", "pseudonymise")
    for how in hows:
        for n, given in enumerate(getattr(study.settings.protect, how)):
            place = study.place / "protect" / how / n
            waiting = [named := _resolve(given, sources, place)]
            if found.get(named, how) != how:
                raise place.error(f"{given} is dropped, or holds the values of a column that is.", "Choose one.")
            while waiting:
                if (where := waiting.pop()) not in found:
                    subject = given if where == named else f"{given} goes with {spelled(where, sources)}, which"
                    _check(study, sources, where, how, place, subject)
                    found[where] = how
                    waiting += [*_linked(study, where), *_alike(study, sources, where)]
    return found


def spelled(where: Where, sources: Mapping[str, Source]) -> str:
    return f"{'cases' if where[0] == CASE else where[0]}.{sources[where[0]][where[1]].name}"


def _resolve(given: str, sources: Mapping[str, Source], place: Place) -> Where:
    known = {(owner, fold(name)): None for owner, source in sources.items() for name in source.names}
    owner, _, column = given.partition(".")
    owner = next((name for name in sources if fold(name) == fold(owner)), fold(owner))
    if (where := (CASE if owner in ("request", "cases") and owner not in sources else owner, fold(column))) in known:
        return where
    raise place.error(f"there is no column {quoted(given)}.", nearest(given, [spelled(w, sources) for w in known]))


def _check(study: StudyFile, sources: Mapping[str, Source], where: Where, how: How, place: Place, subject: str) -> None:
    (owner, name), cases = where, study.settings.cases
    source, outcome = sources[owner], cases.outcome
    if owner == CASE and name in source.parts(cases.id):
        mend = "If it tells who the customer is, export the cases under another id."
        raise place.error(f"{subject} gives the case's id. That cannot be protected, since rulings hang on it.", mend)
    needed = [cases.arrived_at, outcome.column, outcome.overturned_to, outcome.also_accept]
    if owner == CASE and name in map(fold, filter(None, needed)):
        raise place.error(f"{subject} gives the case's arrival or outcome, which every case must keep.", "Remove it.")
    if how == "drop":
        if any(_linked(study, where)) or (owner == CASE and name in map(fold, outcome.argument_columns())):
            raise place.error(f"{subject} is a link or an expected argument.", "Move it to `pseudonymise`.")
    elif (typed := source[name].typed).type not in ("text", "integer"):
        mend = "Move it to `drop`, and derive what the agent needs, such as an age band, under `columns`."
        raise place.error(f"{subject} is of the type {typed.type}, for which a stand-in would change the facts.", mend)
    elif typed.type == "integer" and (typed.values.abs() >= 10**18).any():
        raise place.error(f"{subject} has numbers too long for a stand-in.", "Say `text` for it under `types`.")


def _linked(study: StudyFile, where: Where) -> Iterator[Where]:
    for name, table in study.settings.tables.items():
        for column, (owner, target) in targets(table).items():
            if where in (ends := ((name, fold(column)), (owner, fold(target)))):
                yield from ends


def _alike(study: StudyFile, sources: Mapping[str, Source], where: Where) -> Iterator[Where]:
    """Columns that mostly hold its values, where that is no chance: a copy, a namesake or an expected argument."""
    ours, name = sources[where[0]], where[1]
    values, cases = _bare(ours[name].distinct).implode(), study.settings.cases
    compared = [one for param, one in cases.outcome.compared().items() if fold(param.rpartition(".")[2]) == name]
    arguments = {(CASE, fold(c)) for one in compared for c in (one.column, one.overturned_to) if c}
    # Two columns of statuses, or of days, share their values and say nothing of each other.
    identifies = ours[name].typed.type in ("text", "integer") and len(ours[name].distinct) * 4 > min(ours.height, 400)
    identifies = identifies or plain_kind(ours[name].name) == "birth dates"
    is_code = ours[name].typed.type in ("text", "integer")
    for owner, source in sources.items():
        for other in map(fold, source.names):
            is_kin = source is ours and (name in source.parts(other) or other in source.parts(name))
            is_kin = is_kin or (owner, other) in arguments or (identifies and other == name != "id")
            sample = _bare(source[other].trimmed.drop_nulls().head(1000))
            is_telling = identifies and is_code and (sample.str.len_chars() >= _TELLING).all()
            is_same = source.raw is ours.raw and other == name
            if is_same or ((is_kin or is_telling) and sample.is_in(values).sum() * 2 > len(sample)):
                yield owner, other


def _bare(values: pl.Series) -> pl.Series:
    return values.str.to_lowercase().str.replace_all(r"[\W_]", "").str.strip_chars_start("0")
