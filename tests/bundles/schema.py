"""Writes docs/bundle.schema.json from the manifest's classes."""

import json

from pydantic.json_schema import GenerateJsonSchema

from casereplay.bundles.manifest import SCHEMA, Manifest
from tests.support import ROOT

FILE = ROOT / "docs" / "bundle.schema.json"


def schema():
    made = {"$schema": GenerateJsonSchema.schema_dialect, **Manifest.model_json_schema(), "title": SCHEMA}
    return json.dumps(made, indent=1, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    FILE.write_text(schema(), encoding="utf-8")
