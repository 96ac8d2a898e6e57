"""Finds the countries whose phone numbers a study's texts may have without a country code."""

from importlib.resources import files

from phonenumbers import SUPPORTED_REGIONS

from casereplay.model.words import quoted
from casereplay.study.load import StudyFile


def phone_regions(study: StudyFile) -> list[str]:
    """Returns the codes under `protect.phone_regions`, or else that of the country of the study's time zone."""
    regions = [region.upper() for region in study.settings.protect.phone_regions]
    for region in regions:
        if region not in SUPPORTED_REGIONS:
            place = study.place / "protect" / "phone_regions"
            raise place.error(f"{quoted(region)} is not a country's code.", "Use two letters, such as GB or US.")
    return regions or _countries_of_zone(study.settings.timezone)


def _countries_of_zone(zone: str) -> list[str]:
    """Looks a zone up in tzdata's table, whose rows have a country's code, coordinates and a zone's name."""
    table = (files("tzdata") / "zoneinfo" / "zone.tab").read_text("utf-8")
    countries = []
    for line in table.splitlines():
        match line.split("\t"):
            case [country, _, name, *_] if name == zone:
                countries.append(country)
    return countries
