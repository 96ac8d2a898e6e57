"""The countries whose phone numbers a study's texts have without a country code."""

from importlib.resources import files

from phonenumbers import SUPPORTED_REGIONS

from casereplay.model.words import quoted
from casereplay.study.load import StudyFile


def phone_regions(study: StudyFile) -> list[str]:
    given = [region.upper() for region in study.settings.protect.phone_regions]
    for region in (region for region in given if region not in SUPPORTED_REGIONS):
        place = study.place / "protect" / "phone_regions"
        raise place.error(f"{quoted(region)} is no country's code.", "Use two letters, such as GB or US.")
    zones = (line.split("\t") for line in (files("tzdata") / "zoneinfo" / "zone.tab").read_text("utf-8").splitlines())
    return given or [row[0] for row in zones if row[2:3] == [study.settings.timezone]]
