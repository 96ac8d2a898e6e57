"""Where a bundle came from, as a PROV-JSON document. It names no person and no machine."""

from datetime import datetime
from importlib.metadata import version

from casereplay.model.base import Json, utc_text


def provenance(activity: str, began: datetime, ended: datetime, sources: dict[str, str | None]) -> dict[str, Json]:
    """`sources` are the entities that the activity used, each with what identifies it."""
    used = {f"cr:{name}": {"prov:value": value} for name, value in sources.items() if value}
    doing, tool = f"cr:{activity}", "cr:casereplay"
    software = {"prov:type": {"$": "prov:SoftwareAgent", "type": "xsd:QName"}, "cr:version": version("casereplay")}
    return {
        "prefix": {"cr": "urn:casereplay:"},
        "entity": {"cr:bundle": {"prov:label": "This bundle"}, **used},
        "activity": {doing: {"prov:startTime": utc_text(began), "prov:endTime": utc_text(ended)}},
        "agent": {tool: software},
        "wasAssociatedWith": {"_:association": {"prov:activity": doing, "prov:agent": tool}},
        "wasGeneratedBy": {"_:generation": {"prov:entity": "cr:bundle", "prov:activity": doing}},
        "used": {f"_:use{n}": {"prov:activity": doing, "prov:entity": name} for n, name in enumerate(used)},
        "wasDerivedFrom": {
            f"_:derivation{n}": {"prov:generatedEntity": "cr:bundle", "prov:usedEntity": name}
            for n, name in enumerate(used)
        },
    }
