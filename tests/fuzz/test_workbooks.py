"""A damaged or oddly filled workbook is imported or refused."""

import csv
import io
import re
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import pytest
from openpyxl import load_workbook

import casereplay
from casereplay import InputError
from casereplay.review.entries import read_entries
from tests.fuzz.mutation import draws, mutated, read_or_refused
from tests.support import fill

RULINGS = {"C2": "Agent is right"}
ATTRIBUTES = [b"", b"0", b"-1", b"1e999", b"nan", b"99999999", b"A0", b"XFD1", b"ZZZZ1", b"A1:", b"/", b"../a"]
ATTRIBUTES += [*b"s n b d e str inlineStr shared array dataTable".split()]
TOKENS = [*b"<v>9</v> <v>1e999</v> <f>1/0</f> <c/> <row/> <is/> <t/> &#0; &a; _xD800_ _x0000_ < >".split()]
TYPED = [
    "Other outcome",
    "Exclude case",
    "Either is acceptable",
    "pay",
    "C1",
    "=1/0",
    "#N/A",
    "_xD800_",
    "\0",
    "\ufffe",
]
TYPED += [
    "amount: 1e999",
    "amount: ٣",
    "amount: " + "9" * 400,
    "9" + ",999" * 120 + ".5",
    "account: a; amount: 1,5",
    ":",
]
TYPED += ["", " ", "a/1/b", "a/999999999/b/v0/spot", '"', "a\rb", "Case", "Ruling", "x" * 30_000]


@pytest.fixture(scope="module")
def owner(_replayed, tmp_path_factory):
    """A study, and a filled workbook of its first run."""
    desk = _replayed.copy(tmp_path_factory.mktemp("owner") / "study")
    return desk, fill(desk.export("lenient"), RULINGS)


def zipped(parts):
    out = io.BytesIO()
    with ZipFile(out, "w") as archive:
        for name, content in parts.items():
            archive.writestr(ZipInfo(name), content, ZIP_DEFLATED)
    return out.getvalue()


def parts_of(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def entries(path, content):
    path.write_bytes(content)
    return [entry[1:] for entry in read_entries(path)]


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def rows_of(workbook):
    return [[cell or "" for cell in row] for row in load_workbook(workbook)["Disagreements"].values]


def test_a_damaged_zip_gives_the_same_entries_or_is_refused(owner, tmp_path):
    sound = entries(tmp_path / "w.xlsx", whole := zipped(parts_of(owner[1])))
    assert sound[0][:2] == ("C2", "Agent is right")
    for number, draw in enumerate(draws(40)):
        content = bytearray(whole)
        # Half of them in the directory at the end, which no checksum covers.
        content[draw.randrange(draw.choice([0, whole.index(b"PK\1\2")]), len(whole))] = draw.randrange(256)
        with read_or_refused(number):
            assert entries(tmp_path / "w.xlsx", content) == sound


def test_damaged_xml_is_read_or_refused(owner, tmp_path):
    parts = parts_of(owner[1])
    for draw in draws(12):
        xml = parts[name := draw.choice([*parts, *["xl/worksheets/sheet1.xml", "xl/workbook.xml"] * 4])]
        start, end = draw.choice(
            [found.span() for found in re.finditer(rb'(?<==")[^"]*|(?<=>)[^<]*(?=<)|<[^<]*/>', xml)]
        )
        new = draw.choice(ATTRIBUTES + TOKENS)
        with read_or_refused((name, xml[max(start - 30, 0) : end], new)):
            for entry in entries(tmp_path / "w.xlsx", zipped(parts | {name: xml[:start] + new + xml[end:]})):
                "".join(entry).encode()  # it must be text that can be stored


@pytest.mark.slow
@pytest.mark.parametrize(
    "rows",
    [
        b'<row r="99999999999"><c><v>1</v></c></row>',
        b"".join(b'<row r="%d"><c r="XFD%d"><v>1</v></c></row>' % (n, n) for n in range(9, 9999)),
    ],
    ids=["down", "across"],
)
def test_stray_cells_do_not_become_a_huge_grid(owner, tmp_path, rows):
    parts, sheet = parts_of(owner[1]), "xl/worksheets/sheet1.xml"
    with pytest.raises(InputError, match="huge grid"):
        entries(
            tmp_path / "w.xlsx", zipped(parts | {sheet: parts[sheet].replace(b"</sheetData>", rows + b"</sheetData>")})
        )


def test_a_damaged_csv_file_is_read_or_refused(owner, tmp_path):
    whole = as_csv(rows_of(owner[1]))
    for draw in draws(200):
        with read_or_refused(content := mutated(draw, whole, [b",", b";", b'""', b"Case", b"Ruling", b"\xff\xfe"])):
            entries(tmp_path / "w.csv", content)


def test_whatever_is_typed_in_a_row_makes_a_ruling_or_a_refusal(owner, tmp_path):
    desk, workbook = owner
    header, first, *_ = rows_of(workbook)
    columns = [
        "Case",
        "Ruling",
        "Correct outcome",
        "Correct values",
        "Correct values",
        "Reason",
        "Reviewer",
        "Reference",
    ]
    for draw in draws(8):
        row = dict(zip(header, first, strict=True)) | draw.choice(
            [{}, {"Ruling": "Other outcome", "Correct outcome": "pay"}]
        )
        row |= (typed := {name: draw.choice(TYPED) for name in draw.sample(columns, draw.randint(1, 2))})
        (tmp_path / "w.csv").write_bytes(as_csv([header, row.values()]))
        with read_or_refused(typed):
            for ruling in casereplay.import_review(desk.study, tmp_path / "w.csv", dry_run=True).rulings:
                assert ruling.case == row["Case"]
                assert ruling.kind == row["Ruling"]
                assert ruling.reason == row["Reason"].strip().replace("\r", "\n")
                assert ruling.canonical().encode()
