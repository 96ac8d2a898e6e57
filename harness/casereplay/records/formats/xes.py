"""Reads an XES event log as a stream: a row for each event, with its trace's attributes as `case:NAME`."""

from collections.abc import Iterator
from typing import BinaryIO
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import iterparse

from casereplay.archives import unpacked, xml_faults
from casereplay.model.errors import InputError
from casereplay.model.words import quoted
from casereplay.records.raw import RawTable, Request, from_records

_BLOCK = 1 << 14


def read_xes(request: Request) -> RawTable:
    with unpacked(request.path, request.file) as stream, xml_faults(request.file):
        return from_records(request.file, _events(stream, request), "event")


class _Blocks:
    """The parser starts a tag again with each block until it has the whole, so blocks grow while none ends."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self.size = stream, _BLOCK

    def read(self, _: int = -1) -> bytes:
        self.size *= 2
        return self._stream.read(self.size)


def _events(stream: BinaryIO, request: Request) -> Iterator[dict[str, str | None]]:
    blocks, parents, number = _Blocks(stream), list[Element](), 0
    for step, element in iterparse(blocks, events=("start", "end")):
        blocks.size = _BLOCK
        if step == "start":
            if element.tag.endswith("event") and _tag(element) == "event":
                number += 1
                if len(parents) != 1 and [_tag(parent) for parent in parents[1:]] != ["trace"]:
                    problem = f"{request.file}, event {number}: it is not directly inside a trace or the log."
                    raise InputError(problem, "Export it again as XES.")
            parents.append(element)
            continue
        parents.pop()
        if len(parents) == 1:
            if _tag(element) == "trace":
                case = _attributes(element, "case:")
                yield from (_row(case + _attributes(event, ""), request) for event in element if _tag(event) == "event")
            elif _tag(element) == "event":
                yield _row(_attributes(element, ""), request)
            parents[0].remove(element)  # so that only one trace is held at a time


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _attributes(element: Element, prefix: str) -> list[tuple[str, str | None]]:
    """Its own, and not theirs: an attribute's children only describe it."""
    return [(prefix + child.attrib["key"], child.get("value")) for child in element if "key" in child.attrib]


def _row(attributes: list[tuple[str, str | None]], request: Request) -> dict[str, str | None]:
    if len(row := dict(attributes)) < len(attributes):
        for key in (key for key, value in attributes if value != row[key]):
            request.warn(f"{request.file}: some event has two values of {quoted(key)}. The last one is used.")
    return row
