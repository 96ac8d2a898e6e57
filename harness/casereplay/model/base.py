"""Frozen types, canonical JSON and digests."""

import hashlib
import json
import operator
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, TypeAlias

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)
from pydantic_core import PydanticCustomError

Scalar: TypeAlias = str | bool | int | float | None
Row: TypeAlias = dict[str, Scalar]
Json: TypeAlias = Any
Digest: TypeAlias = str
Names: TypeAlias = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given, json_schema_input_type=str | list[str]),
]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def canonical(self) -> str:
        """The text that is stored and digested. Defaults are left out, so a new field changes no digest."""
        return compact(self.model_dump(mode="json", exclude_defaults=True))


is_empty: Callable[[object], bool] = operator.not_
"""For `exclude_if`: a field that most records leave empty is then absent from their JSON."""


class Section(Frozen):
    """A part of the study file."""

    model_config = ConfigDict(coerce_numbers_to_str=True, use_attribute_docstrings=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        for key, value in given.items():
            if key not in cls.model_fields:
                context = {"key": key, "valid": list(cls.model_fields)}
                raise PydanticCustomError("unknown_key", "unknown key", context)
            # An empty `tables:` is harmless. An empty `outcome:` would drop a gate without a word.
            if value is None and cls.model_fields[key].default not in ({}, ()):
                raise PydanticCustomError("empty_key", "empty key", {"key": key})
        return {key: value for key, value in given.items() if value is not None}

    @model_serializer(mode="wrap")
    def _without_empty_keys(self, usual: SerializerFunctionWrapHandler) -> dict[str, Json]:
        """So that what is written can be read back."""
        return {key: value for key, value in usual(self).items() if value is not None}


compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


def digest(content: str | bytes) -> Digest:
    return "sha256:" + hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def digest_of(value: Json) -> Digest:
    """The digest of a JSON value, whatever the order of its keys."""
    return digest(json.dumps(value, sort_keys=True, separators=(",", ":")))


def strings_in(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def utc_text(instant: datetime) -> str:
    return instant.astimezone(UTC).isoformat().replace("+00:00", "Z")
