"""Writes and reads the YAML file in which an incident is kept in the user's repository."""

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
_RESTORE_ADVICE = "Restore it from version control, or export the incident again."
_LONGEST_FILE_NAME = 80
_UNWRAPPED_WIDTH = 1_000_000
_WINDOWS_DEVICE_NAME = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)
_UNFIT_FOR_BLOCK = re.compile(
    r"""
      \A\s          # white space at the start
    | [ ]\n         # a space at the end of a line
    | ([ ]|\n\n)\Z  # a space or an empty line at the end
    """,
    re.VERBOSE,
)


class _Writer(SafeRepresenter):
    """Writes YAML with no aliases, and with texts of several lines as blocks."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, _scalar_style(text))


class _Reader(SafeConstructor):
    """Reads YAML, but leaves a date as text, which is what a tool would have returned."""


_Writer.add_representer(str, _Writer.represent_text)
_Reader.add_constructor("tag:yaml.org,2002:timestamp", _Reader.construct_yaml_str)


def _scalar_style(text: str) -> str | None:
    if text.isprintable():
        return None
    if text.replace("\n", "").isprintable() and not _UNFIT_FOR_BLOCK.search(text):
        return "|"
    return '"'


def safe_file_name(text: str) -> str:
    """Returns a file name that is safe on any system, and that differs for different texts."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", text).strip("-")[:_LONGEST_FILE_NAME]
    if name == text and not _WINDOWS_DEVICE_NAME.fullmatch(name):
        return name
    suffix = digest(text).removeprefix("sha256:")[:8]
    return f"{name}-{suffix}".strip("-")


def as_file(incident: Incident) -> str:
    """Returns the text of an incident's file.

    It is YAML in blocks, for people to read. If that would change any value it is JSON, which is valid YAML too.
    """
    content = incident.model_dump(mode="json", exclude_defaults=True)
    buffer = io.StringIO()
    _yaml().dump(content, buffer)
    if _reads_back_as(buffer.getvalue(), content):
        return _HEADER + buffer.getvalue()
    return json.dumps(content, indent=1) + "\n"


def _reads_back_as(text: str, content: Json) -> bool:
    try:
        return compact(_yaml().load(text)) == compact(content)
    except (YAMLError, ValueError, TypeError):
        return False


def read_incident(path: Path, name: str) -> Incident:
    """Reads and validates an incident's file. Error messages call the file `name`."""
    source = decode_text(file_content(path, name, SizeLimit.TRACE_SIZE), name)
    try:
        content = _parse(source, name)
        as_json = compact(content).encode()
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise _syntax_error(error, source, name) from None
    if not isinstance(content, dict) or "format" not in content:
        raise InputError(f"{name} is not an incident.", "Move it, or name the incidents' files under `incidents`.")
    if isinstance(content["format"], int) and content["format"] > 1:
        raise InputError(f"{name} was written by a newer casereplay.", "Upgrade casereplay to open it.")
    try:
        return Incident.model_validate_json(as_json)
    except ValidationError as error:
        raise _content_error(error, name) from None


def _syntax_error(error: Exception, source: str, name: str) -> InputError:
    if isinstance(error, MarkedYAMLError) and (mistake := known_mistake(error, source, name)):
        return mistake
    place = name
    if mark := getattr(error, "problem_mark", None):
        place = f"{name}, line {mark.line + 1},"
    return InputError(f"{place} is not an incident in YAML and UTF-8.", _RESTORE_ADVICE)


def _content_error(error: ValidationError, name: str) -> InputError:
    first_error = error.errors()[0]
    key = ".".join(map(str, first_error["loc"])) or "as a whole"
    problem = first_error["msg"].removeprefix("Value error, ").splitlines()[0].rstrip(".")
    return InputError(f"{name} ({key}): {problem}.", _RESTORE_ADVICE)


def _parse(text: str, name: str) -> Json:
    if text.lstrip().startswith("{"):
        return json.loads(text)
    may_have_alias = "*" in text and "&" in text
    if may_have_alias and any(isinstance(event, AliasEvent) for event in _yaml().parse(text)):
        raise InputError(f"{name} uses an alias, which could expand without end.", "Write the repeated part out.")
    return _yaml().load(text)


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Writer
    yaml.Constructor = _Reader
    yaml.default_flow_style = False
    yaml.width = _UNWRAPPED_WIDTH
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    return yaml
