"""Reads an XES event log as a stream: a row for each event, with its trace's attributes as `case:NAME`."""

from collections.abc import Iterator
from typing import BinaryIO
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import iterparse

from casereplay.archives import unpacked, xml_faults
from casereplay.records.raw import RawTable, Request, from_records


def read_xes(request: Request) -> RawTable:
    with unpacked(request.path, request.file) as stream, xml_faults(request.file):
        return from_records(request.file, _events(stream), "event")


def _events(stream: BinaryIO) -> Iterator[dict[str, str | None]]:
    depth, log = 0, None
    for step, element in iterparse(stream, events=("start", "end")):
        depth += 1 if step == "start" else -1
        log = element if log is None else log
        if step == "end" and depth == 1:
            if _tag(element) == "trace":
                case = _attributes(element, "case:")
                yield from (case | _attributes(event, "") for event in element if _tag(event) == "event")
            elif _tag(element) == "event":
                yield _attributes(element, "")
            log.remove(element)  # so that only one trace is held at a time


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _attributes(element: Element, prefix: str) -> dict[str, str | None]:
    """Its own, and not theirs: an attribute's children only describe it."""
    return {prefix + child.attrib["key"]: child.get("value") for child in element if "key" in child.attrib}
