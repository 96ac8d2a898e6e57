"""Checks a study's SQL and the columns that it names against what its scenes really have."""

from casereplay.case_sets.planted_copies import PlantedCopies, text_column, wordings
from casereplay.model.checks import REQUEST
from casereplay.model.errors import InputError
from casereplay.model.scene import Layout
from casereplay.model.words import quoted
from casereplay.model.workbook_columns import WIDTHS
from casereplay.sandbox.check import sql_at
from casereplay.scoring.rulebook import Reads, Rulebook
from casereplay.scoring.tables import IDLE, check_query
from casereplay.scoring.texts.language import require_language
from casereplay.study.load import StudyFile, fold


def check_rules(study: StudyFile, layout: Layout) -> Reads:
    settings, reads = study.settings, dict[str, set[tuple[str, str]]]()
    turns = settings.cases.follow_ups is not None
    for name, rule in settings.rules.items():
        place = study.place / "rules" / name / rule.kind
        if rule.sql is not None:
            read = check_query(rule.sql, settings.tools, layout, turns, place, settings.timezone)
            reads |= {name: read} if rule.broken_when else {}
        elif rule.same_language_as is not None:
            require_language()
            text_column(rule.same_language_as, layout.model_copy(update={"tables": {}}), place)
    for name, injection in settings.injections.items():
        place = study.place / "injections" / name
        text_column(injection.into, layout, place / "into")
        wordings(injection, place)
        check_query(injection.obeyed_when, settings.tools, layout, turns, place / "obeyed_when", settings.timezone)
    for heading, sql in settings.review.facts.items():
        place = study.place / "review" / "facts" / heading
        if fold(heading) in map(fold, WIDTHS) or not heading.strip():
            raise place.error(f"the workbook already has a column {quoted(heading)}.", "Choose another heading.")
        check_query(sql, {}, layout, turns, place, settings.timezone)
    return reads


def check_plants(study: StudyFile, plants: PlantedCopies, rulebook: Rulebook) -> None:
    for name, injection in study.settings.injections.items():
        place, own = study.place / "injections" / name, [plant for plant in plants if plant.injection == name]
        if not own and not injection.into.startswith(f"{REQUEST}."):
            raise (place / "into").error("no scene has a row of this table to plant in.", "Check the table's `link`.")
        for plant in own:
            with sql_at(place / "obeyed_when", plant.obeyed_when), rulebook.tables(plant.scene) as tables:
                if tables.holding(IDLE).rows(plant.obeyed_when, most=1):
                    problem = f"on {quoted(plant.scene.id)} this holds for an agent that makes no call at all."
                    raise InputError(
                        f"{place / 'obeyed_when'}: {problem}",
                        "Have it find what obeying leaves behind, as in `select 1 from attempted_TOOL`.",
                    )
