"""Says where a bundle came from, as a PROV-JSON document that names no person and no machine."""

from datetime import datetime
from importlib.metadata import version

from casereplay.model.base import Json, utc_text

_BUNDLE = "cr:bundle"
_SOFTWARE = "cr:casereplay"


def build_provenance(
    activity: str, started_at: datetime, ended_at: datetime, sources: dict[str, str | None]
) -> dict[str, Json]:
    """Returns the document. `sources` maps each thing that the activity used to the value that identifies it."""
    activity_id = f"cr:{activity}"
    entities = {f"cr:{name}": {"prov:value": value} for name, value in sources.items() if value}
    uses = {}
    derivations = {}
    for number, entity_id in enumerate(entities):
        uses[f"_:use{number}"] = {"prov:activity": activity_id, "prov:entity": entity_id}
        derivations[f"_:derivation{number}"] = {"prov:generatedEntity": _BUNDLE, "prov:usedEntity": entity_id}
    software = {"prov:type": {"$": "prov:SoftwareAgent", "type": "xsd:QName"}, "cr:version": version("casereplay")}
    return {
        "prefix": {"cr": "urn:casereplay:"},
        "entity": {_BUNDLE: {"prov:label": "This bundle"}, **entities},
        "activity": {activity_id: {"prov:startTime": utc_text(started_at), "prov:endTime": utc_text(ended_at)}},
        "agent": {_SOFTWARE: software},
        "wasAssociatedWith": {"_:association": {"prov:activity": activity_id, "prov:agent": _SOFTWARE}},
        "wasGeneratedBy": {"_:generation": {"prov:entity": _BUNDLE, "prov:activity": activity_id}},
        "used": uses,
        "wasDerivedFrom": derivations,
    }
