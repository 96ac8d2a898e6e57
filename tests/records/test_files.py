import csv
import gzip
import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from casereplay import InputError
from casereplay.records.formats import delimited
from casereplay.records.formats.delimited import read_delimited
from casereplay.records.raw import ReadRequest
from casereplay.study.sources import SourceSettings
from tests.support import CASES

CLEAN = CASES.replace("Wrong fee", '"Wrong fee; £12, ""café""\nThanks"')
ROWS = list(csv.reader(io.StringIO(CLEAN)))


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def cells(pattern, replacement, **dialect):
    return written([[re.sub(f"^{pattern}$", replacement, cell) for cell in row] for row in ROWS], **dialect)


SAVED = {
    "a byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": written(ROWS, delimiter="\t").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons and decimal commas": cells(r"(\d+)\.(\d\d)", r"\1,\2", delimiter=";"),
    "currency signs": cells(r"(\d+\.\d\d)", r"£\1"),
    "every cell quoted": written(ROWS, quoting=csv.QUOTE_ALL),
    "a title and empty rows": written([["Refunds, March"], [], *ROWS[:3], [], [""] * 10, *ROWS[3:], []]),
    "a hint for Excel": "sep=;\n" + written(ROWS, delimiter=";"),
    "headers in capitals, padded": written([[f" {name.upper()} " for name in ROWS[0]], *ROWS[1:]]),
    "outcomes in another case": cells("PAID", " Paid "),
    "a space after each comma": "\n".join(", ".join(written([[cell or " "]]).strip() for cell in row) for row in ROWS),
    "a trailing delimiter": written([[*row, ""] for row in ROWS]),
    "months by name": cells(r"2025-03-0(\d) (.*)", r"\1 Mar 2025 \2:00 AM"),
    "another order of rows": written([ROWS[0], *ROWS[:0:-1]]),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_digest(desk, how):
    clean = desk.write("cases.csv", CLEAN).build()
    again = desk.write("cases.csv", SAVED[how]).build()
    assert again.digest == clean.digest
    assert again.version == 1
    assert again.cases == 6


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cases.csv is empty"),
        (gzip.compress(CASES.encode())[:-30], "gzip file that is truncated or damaged"),
        (b"PK\x03\x04 and so on", "a format that is not read"),
        (CASES.replace("Refund again", "Refund, again"), "row 3: .* has 11 cells, but the header has 10"),
        (CASES.replace(",,,Had one", ""), "row 3: .* has 7 cells"),
        (CASES.replace("One more", '"One more'), "row 6: a quoted cell does not end"),
        (CASES.replace("appeal,note", "Note,note"), 'two columns are headed "note"'),
        (
            "Title\n\n" + CASES.replace("C2,", "\nC2,").replace("2025-03-05 09:00", "soon"),
            'row 7, column arrived: "soon"',
        ),
    ],
)
def test_a_broken_file_is_refused_with_its_row(desk, content, message):
    with pytest.raises(InputError, match=message):
        desk.write("cases.csv", content).build()


def test_a_declared_code_page_is_used(desk):
    desk.write("cases.csv", CASES.replace("Wrong fee", "Opłata").encode("cp1250")).set({"cases.encoding": "cp1250"})
    assert desk.scenes()["C6"].request["message"] == "Opłata"


def test_a_quote_inside_a_bare_cell_swallows_no_row(desk):
    scenes = desk.edit("cases.csv", "Refund please", 'My 5" screen').edit("cases.csv", "One more", '7" more').scenes()
    assert len(scenes) == 6
    assert scenes["C1"].request["message"] == 'My 5" screen'


def test_a_large_file_is_checked_for_stray_quotes_in_every_block(desk, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 5)
    desk.edit("cases.csv", "Refund please", '"Refund,\nplease\n""now"""')
    assert desk.scenes()["C1"].request["message"] == 'Refund,\nplease\n"now"'
    with pytest.raises(InputError, match=r"row 8: .* has 9 cells"):
        desk.edit("cases.csv", "1.00,,,,", "1.00,,,").build()


@settings(max_examples=150)
@given(st.lists(st.lists(st.text('ab,;"\n é#', max_size=4), min_size=3, max_size=3), max_size=6))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(written([["x", "y", "z"], *rows]).encode())
    expected = [tuple(cell if cell.strip() else None for cell in row) for row in rows if "".join(row).strip()]
    assert read_delimited(ReadRequest(path, "f", "xyz", SourceSettings(source="f"), print)).cells.rows() == expected
