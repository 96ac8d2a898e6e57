"""Holds what the draft knows of one export: the keys that say how to read it, and its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from casereplay.drafts.column_facts import CLOSING, ColumnFacts, determines
from casereplay.drafts.document import DraftSection
from casereplay.model.errors import InputError, Place, nearest
from casereplay.records.exports import Exports
from casereplay.records.source import ColumnReference, Source
from casereplay.records.spans import StampSettings
from casereplay.study.load import fold
from casereplay.study.sources import SourceSettings

DRAFT = Place("the draft")


@dataclass(eq=False)
class ExportProfile:
    """A file, a sheet or the parts of a split export. `value_formats.read_columns` fills in its facts."""

    exports: Exports
    options: DraftSection
    """These keys say how to read it, such as `source` and `day_first`, each with its evidence."""
    stem: str
    """This is the name of the file without its ending, or that of the sheet if the workbook has several tables."""
    facts: list[ColumnFacts] = field(default_factory=list)
    format_errors: dict[str, InputError] = field(default_factory=dict)
    """For each column that does not fit the layout that the user gave, this says where."""

    @property
    def source(self) -> str:
        return str(self.options.values["source"])

    @property
    def file(self) -> str:
        """Returns the export's name for comments and messages."""
        sheet = self.options.values.get("sheet")
        if sheet is None:
            return self.source
        return f"{self.source}, sheet {sheet}"

    @property
    def height(self) -> int:
        """Returns the number of rows."""
        return len(self.facts[0].column.cells)

    def open(self, roles: Sequence[ColumnReference] = (), **keys: object) -> Source:
        """Opens the export as a build would, with the keys that are drafted so far and any others to try."""
        settings = SourceSettings.model_validate(self.options.plain() | keys)
        reading = StampSettings(settings.timezone or self.exports.zone, "earliest")
        return Source(self.exports, settings, DRAFT, list(roles), reading)

    def warn(self, warning: str) -> None:
        self.exports.warn(f"{self.file}: {warning}")

    def put_guess(self, section: DraftSection, key: str, value: object, why: str) -> None:
        """Drafts a key that the data do not settle, and says so in the draft and in the terminal."""
        section.put(key, value, f"CHECK THIS, a guess: {why}")
        self.warn(f"check `{key}` in the draft. It is a guess: {why}.")

    def find(self, pattern: str, *, times: bool = False) -> list[ColumnFacts]:
        """Returns the columns whose names match: only those of times if `times` is set, and otherwise only the rest."""
        return [fact for fact in self.facts if fact.name_matches(pattern) and fact.is_time == times]

    def closing_time(self, start: ColumnFacts) -> ColumnFacts | None:
        """Returns the column that is named like a closing time and is never before the start."""
        for fact in self.find(CLOSING, times=True):
            if fact is not start and (fact.column.spans["end"] >= start.column.spans["start"]).all():
                return fact
        return None

    def restated_time(self, fact: ColumnFacts) -> ColumnFacts | None:
        """Returns the time that a column merely restates, as its quarter or its weekday does."""
        for time in self.facts:
            if not time.is_time or time is fact:
                continue
            utc = time.column.spans["start"].cast(pl.Datetime("us", "UTC"))
            local = utc.dt.convert_time_zone(self.exports.zone)
            month = local.dt.strftime("%Y-%m")
            week = local.dt.strftime("%G-%V")
            parts = [month, week, local.dt.weekday(), local.dt.hour()]
            if any(determines(part, fact.column.trimmed) for part in parts):
                return time
        return None

    def column(self, name: str) -> ColumnFacts | None:
        """Returns the column with this name, in any letter case."""
        return next((fact for fact in self.facts if fold(fact.name) == fold(name)), None)

    def nearest_column(self, name: str) -> str:
        """Returns a sentence that suggests which column a misspelt name may mean."""
        return nearest(name, [fact.name for fact in self.facts])


def first_problem(error: InputError) -> str:
    """Returns an error on one line, with the first row that it names and its fix."""
    first, *others = str(error).splitlines()
    return " ".join([first, *others[-1:]])
