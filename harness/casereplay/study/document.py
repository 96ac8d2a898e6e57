"""Reads a YAML file into a settings class, and says where it is wrong."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from casereplay.model.base import Json, Section
from casereplay.model.errors import InputError, Place, nearest
from casereplay.model.limits import SizeLimit
from casereplay.model.words import quoted
from casereplay.study.yaml_errors import RETYPE_SPACES, syntax_error
from casereplay.system.archives import file_content
from casereplay.system.text_files import decode_text

S = TypeVar("S", bound=Section)

_MOST_DEPTH = 50
_NO_CHARACTER = re.compile("[\0\ud800-\udfff]")
_MISPLACED_SPACE = re.compile("(^|:)\xa0")
"""Matches a no-break space that was meant to indent a key or to end it. YAML takes it for a part of the key."""
_AS_WRITTEN = ("missing", "map")
"""Keys whose items stand for cells of an export: there `NULL`, `true` and `1.50` are texts."""
_EXPECTED = {
    "dict_type": "Give keys and values here.",
    "model_type": "Give keys and values here.",
    "model_attributes_type": "Give keys and values here.",
    "tuple_type": "Give a list here, as in [a, b].",
    "string_type": "Give a text here; put it in quotes if need be.",
}


def read_document(path: Path, kind: type[S]) -> tuple[S, Place]:
    walk = _Walk(path.name)
    data = walk.value(_compose(path), ())
    try:
        return kind.model_validate(data), walk.root
    except ValidationError as invalid:
        # A misspelt key is the likeliest cause of any other fault.
        first = min(invalid.errors(), key=lambda fault: fault["type"] != "unknown_key")
        raise _explain(first, walk.root) from None


def _compose(path: Path) -> Node:
    raw = file_content(path, cap=SizeLimit.STUDY_SIZE)
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = partial(_Composer, _Budget(path.name))  # type: ignore[assignment]
    text = decode_text(raw, path.name)
    try:
        node: Node | None = yaml.compose(text)
    except MarkedYAMLError as fault:
        raise syntax_error(fault, text, path.name) from None
    except (ValueError, OverflowError, AssertionError, KeyError):  # how ruamel meets "\U99999999" and `%YAML 1.3`
        raise InputError(
            f"{path.name} is not valid YAML: it has an escape that is no character, or an unknown `%YAML` version.",
            "Put a text that holds a backslash in single quotes, and remove any `%YAML` line.",
        ) from None
    except (YAMLError, RecursionError) as fault:
        raise InputError(f"{path.name} is not valid YAML: {fault}", "Check that it is a text file.") from None
    if not isinstance(node, MappingNode):
        raise InputError(f"{path.name} holds no keys.", "`casereplay init` writes an example to start from.")
    return node


class _Budget:
    """Counts a file's values and their text against the limits."""

    def __init__(self, file: str) -> None:
        self._file, self._values, self._size = file, SizeLimit.STUDY_VALUES.most, SizeLimit.STUDY_SIZE.most

    def spend(self, line: int, depth: int, size: int = 0) -> None:
        self._values, self._size = self._values - 1, self._size - size
        where = f"{self._file}, line {line + 1}"
        if depth > _MOST_DEPTH:
            raise InputError(f"{where}: its aliases or nesting never end.", "Write the repeated part out.")
        if self._values < 0:
            raise SizeLimit.STUDY_VALUES.refusal(f"{where}: what it holds by here")
        if self._size < 0:
            raise SizeLimit.STUDY_SIZE.refusal(f"{where}: its text by here, with its aliases written out,")


class _Composer(Composer):
    """Stops at the limits, since parsing the rest of a large file first could take minutes."""

    def __init__(self, budget: _Budget, loader: YAML) -> None:
        super().__init__(loader)
        self._budget, self.warn_double_anchors = budget, False  # YAML lets an anchor be used again

    def compose_node(self, parent: Node | None, index: object) -> Json:
        if index is not None or self.depth > _MOST_DEPTH:  # a key is no value
            self._budget.spend(self.parser.peek_event().start_mark.line, self.depth)
        return super().compose_node(parent, index)


class _Walk:
    """Turns YAML's nodes into JSON values, noting each key's line. Keys stay as they were written."""

    def __init__(self, file: str) -> None:
        self.lines: dict[tuple[str, ...], int] = {}
        self.root = Place(file, (), self.lines)
        self._budget = _Budget(file)

    def value(self, node: Node, path: tuple[str, ...], depth: int = 0) -> Json:
        texts = [key.value for key, _ in node.value] if isinstance(node, MappingNode) else [node.value]
        self._budget.spend(node.start_mark.line, depth, sum(len(text) for text in texts if isinstance(text, str)))
        if isinstance(node, MappingNode):
            return self._mapping(node, path, depth + 1)
        if isinstance(node, SequenceNode):
            self.lines.update({(*path, str(i)): n.start_mark.line + 1 for i, n in enumerate(node.value)})
            return [self.value(item, (*path, str(i)), depth + 1) for i, item in enumerate(node.value)]
        if _NO_CHARACTER.search(node.value):
            raise replace(self.root, path=path).error("this holds an escape that is no character.", "Remove it.")
        as_written = path[0] in ("cases", "tables") and any(key in _AS_WRITTEN for key in path[-2:])
        return node.value if as_written and node.value else _scalar(str(node.tag), node.value)

    def _mapping(self, node: MappingNode, path: tuple[str, ...], depth: int) -> dict[str, Json]:
        parts: list[dict[str, Json]] = []
        own: dict[str, Json] = {}
        for key, item in node.value:
            where = f"{self.root.file}, line {key.start_mark.line + 1}"
            if not isinstance(key.value, str):
                raise InputError(f"{where}: a key must be a text.", "Put it in quotes.")
            if _NO_CHARACTER.search(key.value):
                raise InputError(f"{where}: this key holds an escape that is no character.", "Remove it.")
            if key.style is None and _MISPLACED_SPACE.search(key.value):
                raise InputError(f"{where}: {quoted(key.value.strip())} cannot be read as a key.", RETYPE_SPACES)
            if key.value in own:
                raise InputError(f"{where}: the key {quoted(key.value)} is given twice.", "Remove one.")
            if str(key.tag).endswith(":merge"):
                for part in item.value if isinstance(item, SequenceNode) else [item]:
                    if not isinstance(part, MappingNode):
                        raise InputError(f"{where}: `<<` merges keys and values.", "Point it at some.")
                    parts.append(self.value(part, path, depth))
            else:
                self.lines[(*path, key.value)] = key.start_mark.line + 1
                own[key.value] = self.value(item, (*path, key.value), depth)
        return {key: value for part in (*reversed(parts), own) for key, value in part.items()}


def _scalar(tag: str, text: str) -> Json:
    kind = tag.rpartition(":")[2]
    if kind == "null":
        return None
    if kind == "bool":
        return text.lower() == "true"
    if kind == "int" and re.fullmatch(r"[-+]?(0|[1-9]\d{0,30})", text):
        return int(text)
    if kind == "float" and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", text):
        return float(text)
    return text


def _explain(fault: ErrorDetails, root: Place) -> InputError:
    place = root
    for part in fault["loc"]:
        # pydantic puts the names of a union's members among the keys.
        if (place / part).path in root.lines:
            place /= part
    context, given = fault.get("ctx", {}), fault["input"]
    match fault["type"]:
        case "unknown_key":
            key = str(context["key"])
            return (place / key).error(f"{quoted(key)} is an unknown key.", nearest(key, context["valid"]))
        case "empty_key":
            return (place / str(context["key"])).error("this key has no value.", "Give it one, or remove it.")
        case "missing":
            return place.error(f"the key `{fault['loc'][-1]}` is missing.", "Add it.")
        case "union_tag_not_found":
            return place.error("the key `shape` is missing.", "Add `shape: versions`, `changes`, `events` or `static`.")
        case "union_tag_invalid":
            valid = re.findall(r"\w+", context["expected_tags"])
            return place.error(f"{quoted(context['tag'])} is no shape.", nearest(context["tag"], valid))
        case "value_error":
            return place.error(str(context["error"]))
        case kind:
            mend = _EXPECTED.get(kind) or fault["msg"].replace("Input", "It", 1) + "."
            return place.error(f"{'an empty value' if given is None else quoted(given)} does not fit here.", mend)
