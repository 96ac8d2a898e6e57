"""A damaged XES log is refused, or gives the events that a reader of whole documents finds in it."""

import gzip
from xml.dom import minidom

import pytest

from casereplay import InputError
from casereplay.records.formats import read_file
from casereplay.records.raw import ReadRequest
from casereplay.study.sources import SourceSettings
from tests.fuzz.mutation import draws, mutated, read_or_refused

LOG = b"""<?xml version="1.0" encoding="UTF-8"?>
<log xmlns="http://www.xes-standard.org/"><global scope="event"><string key="step" value="?"/></global>
<trace><string key="id" value="T1"/>
<event><string key="step" value="Asked &amp; told"/><date key="at" value="2025-01-01T09:00:00+01:00"/></event>
<event><string key="step" value="Paid"><string key="by" value="A"/></string><float key="sum" value="1.5"/></event>
</trace><trace><event><string key="step" value="Asked"/></event><string key="id" value="T2"/></trace></log>"""
TOKENS = [
    *b"<event/> <trace/> <event> </event> <trace> </trace> <!-- --> <![CDATA[ &#0; &#13; &#xD800; &a; < > x:".split(),
    *(b'<int key="" value="1"/>', b'<int key="step" value="1"/>', b'<int key="STEP" value="1"/>', b'<list key="l"/>'),
    *(
        b'<int key="case:id" value="1"/>',
        b'<int key="^.*$" value="1"/>',
        b'<int key="*" value="1"/>',
        b'<int value="1"/>',
    ),
    *(b'<event key="k" value="v"/>', b'<!DOCTYPE log SYSTEM "a.dtd">', b"<trace><event/></trace>"),
]


def read(folder, content, warn=print):
    (folder / "log.xes").write_bytes(content)
    cells = read_file(ReadRequest(folder / "log.xes", "log.xes", (), SourceSettings(source="log.xes"), warn)).cells
    return [sorted(value for value in row if value is not None) for row in cells.rows()]


def expected(content):
    """Each event's values, with its trace's."""

    def values(node):
        own = (child for child in node.childNodes if child.localName and child.hasAttribute("key"))
        return {(child.getAttribute("key"), child.getAttribute("value").replace("\r", "\n")) for child in own}

    events = minidom.parseString(content).getElementsByTagNameNS("*", "event")
    rows = (
        [*values(event), *(values(event.parentNode) if event.parentNode.localName == "trace" else ())]
        for event in events
    )
    return list(filter(None, (sorted(value for _, value in row if value.strip()) for row in rows)))


def test_a_damaged_log_gives_every_event_and_value_or_says_why_not(tmp_path):
    assert (
        read(tmp_path, LOG)
        == expected(LOG)
        == [["2025-01-01T09:00:00+01:00", "Asked & told", "T1"], ["1.5", "Paid", "T1"], ["Asked", "T2"]]
    )
    for draw in draws(200):
        tags = LOG.replace(b"><", b">\n<").split(b"\n")
        tags.insert(draw.randrange(len(tags)), draw.choice(TOKENS))
        content = draw.choice([b"\n".join(tags), mutated(draw, LOG, TOKENS)])
        with read_or_refused(content):
            warnings = []
            found = read(tmp_path, content, warnings.append)
            assert len(found) == len(expected(content)) if warnings else found == expected(content)


def test_no_event_or_value_is_lost_without_a_word(tmp_path):
    twice = b'<log><event><int key="n" value="1"/><int key="n" value="2"/></event></log>'
    assert read(tmp_path, twice) == [['["1", "2"]']]
    with pytest.raises(InputError, match="event 2: it is not directly inside a trace"):
        read(tmp_path, b"<log><trace><event/><group><event/></group></trace></log>")


def test_a_damaged_gzip_file_gives_the_same_events_or_is_refused(tmp_path):
    for draw in draws(100):
        with read_or_refused(content := mutated(draw, gzip.compress(LOG, mtime=0), TOKENS)):
            assert read(tmp_path, content) == expected(LOG)
