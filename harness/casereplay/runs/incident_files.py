"""An incident as a file for the repository."""

import io
import json
import re
from pathlib import Path

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import SafeRepresenter

from casereplay.model.base import Json, compact, digest
from casereplay.model.errors import InputError
from casereplay.model.incident import Incident
from casereplay.model.limits import SizeLimit
from casereplay.study.yaml_errors import known_mistake
from casereplay.system.archives import file_content
from casereplay.system.text_files import decode_text

_HEADER = "# A casereplay incident: a recorded session that went wrong, and that no agent may repeat.\n"
_MEND = "Restore it from version control, or export the incident again."


class _Writer(SafeRepresenter):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def text(self, text: str) -> ScalarNode:
        is_printable = text.replace("\n", "").isprintable()
        is_block = is_printable and "\n" in text and not re.search(r"\A\s| \n|( |\n\n)\Z", text)
        style = "|" if is_block else None if text.isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


class _Reader(SafeConstructor):
    """A date that someone types stays the text that a tool would have given."""


_Writer.add_representer(str, _Writer.text)
_Reader.add_constructor("tag:yaml.org,2002:timestamp", _Reader.construct_yaml_str)


def file_name(text: str) -> str:
    """One that is safe on any system, and differs for different texts."""
    safe = re.sub(r"[^A-Za-z0-9_-]+", "-", text).strip("-")[:80]
    is_reserved = re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", safe, re.IGNORECASE)
    return safe if safe == text and not is_reserved else f"{safe}-{digest(text)[7:15]}".strip("-")


def as_file(incident: Incident) -> str:
    """YAML in blocks, for people to read; or JSON, which is YAML too, if that alone keeps every value."""
    content = incident.model_dump(mode="json", exclude_defaults=True)
    yaml, out = _yaml(), io.StringIO()
    yaml.dump(content, out)
    try:
        is_exact = compact(_yaml().load(out.getvalue())) == compact(content)
    except (YAMLError, ValueError, TypeError):
        is_exact = False
    return _HEADER + out.getvalue() if is_exact else json.dumps(content, indent=1) + "\n"


def read_incident(path: Path, name: str) -> Incident:
    raw = file_content(path, name, SizeLimit.TRACE_SIZE)
    source = decode_text(raw, name)
    try:
        content = _parsed(source, name)
        text = compact(content).encode()
    except (YAMLError, ValueError, TypeError, RecursionError) as fault:
        if isinstance(fault, MarkedYAMLError) and (mistake := known_mistake(fault, source, name)):
            raise mistake from None
        mark = getattr(fault, "problem_mark", None)
        where = f", line {mark.line + 1}," if mark else ""
        raise InputError(f"{name}{where} is not an incident in YAML and UTF-8.", _MEND) from None
    if not isinstance(content, dict) or "format" not in content:
        raise InputError(f"{name} is not an incident.", "Move it, or name the incidents' files under `incidents`.")
    if isinstance(content["format"], int) and content["format"] > 1:
        raise InputError(f"{name} was written by a newer casereplay.", "Upgrade casereplay to open it.")
    try:
        return Incident.model_validate_json(text)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        said = first["msg"].removeprefix("Value error, ").splitlines()[0].rstrip(".")
        raise InputError(f"{name} ({'.'.join(map(str, first['loc'])) or 'as a whole'}): {said}.", _MEND) from None


def _parsed(text: str, name: str) -> Json:
    if text.lstrip().startswith("{"):
        return json.loads(text)
    if "*" in text and "&" in text and any(isinstance(event, AliasEvent) for event in _yaml().parse(text)):
        raise InputError(f"{name} uses an alias, which could expand without end.", "Write the repeated part out.")
    return _yaml().load(text)


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer, yaml.Constructor = _Writer, _Reader
    yaml.default_flow_style, yaml.width = False, 1_000_000
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    return yaml
