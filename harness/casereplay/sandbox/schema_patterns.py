"""The keywords of JSON Schema that match patterns, done again so that each match has a time limit."""

from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators

from casereplay.model.base import Json
from casereplay.model.patterns import StudyPattern


def validator_class() -> Any:
    """Returns a class like `Draft202012Validator`. It raises `PatternLimitError` where that one would never end."""
    keywords = _Keywords()
    replaced = {
        "pattern": keywords.pattern,
        "patternProperties": keywords.pattern_properties,
        "additionalProperties": keywords.additional_properties,
    }
    return validators.extend(Draft202012Validator, replaced)  # type: ignore[no-untyped-call]


class _Keywords:
    def __init__(self) -> None:
        self._patterns: dict[str, StudyPattern] = {}

    def pattern(self, _validator: Any, pattern: str, value: Json, _schema: Json) -> Iterator[ValidationError]:
        if isinstance(value, str) and not self._is_in(pattern, value):
            yield ValidationError(f"{value!r} does not match {pattern!r}")

    def pattern_properties(self, validator: Any, schemas: Json, value: Json, _: Json) -> Iterator[ValidationError]:
        if not isinstance(value, dict):
            return
        for pattern, schema in schemas.items():
            for name, item in value.items():
                if self._is_in(pattern, name):
                    yield from validator.descend(item, schema, path=name, schema_path=pattern)

    def additional_properties(self, validator: Any, allowed: Json, value: Json, schema: Json) -> Any:
        """Lists the properties that match a pattern by their names, so that jsonschema has no pattern to match."""
        if not isinstance(value, dict):
            return ()
        patterns = schema.get("patternProperties", {})
        matching = [name for name in value if any(self._is_in(pattern, name) for pattern in patterns)]
        known = {"properties": dict.fromkeys([*schema.get("properties", {}), *matching], True)}
        return Draft202012Validator.VALIDATORS["additionalProperties"](validator, allowed, value, known)

    def _is_in(self, pattern: str, text: str) -> bool:
        if pattern not in self._patterns:
            self._patterns[pattern] = StudyPattern(pattern)
        return self._patterns[pattern].search(text) is not None
