import io
import sys
import zipfile
from email.message import EmailMessage

import pytest

from casereplay import InputError
from tests.support import table_desk


def pdf(*pages):
    """Each page is its content stream."""
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{' '.join(f'{4 + 2 * n} 0 R' for n in range(len(pages)))}]>>",
    ]
    objects.append("<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>")
    for n, page in enumerate(pages):
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Resources<</Font<</F 3 0 R>>>>/Contents {5 + 2 * n} 0 R>>"
        )
        objects.append(f"<</Length {len(page)}>>\nstream\n{page}\nendstream")
    body, offsets = "%PDF-1.4\n", []
    for number, content in enumerate(objects, start=1):
        offsets.append(len(body))
        body += f"{number} 0 obj\n{content}\nendobj\n"
    table = "".join(f"{offset:010} 00000 n \n" for offset in offsets)
    return f"{body}xref\n0 {len(objects) + 1}\n0000000000 65535 f \n{table}trailer\n<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF".encode()


def docx(prefix="", runs=None):
    content, space = io.BytesIO(), 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    with zipfile.ZipFile(content, "w") as archive:
        runs = (
            runs
            or "<w:r><w:t>Total </w:t></w:r><w:r><w:t>90</w:t></w:r></w:p><w:p><w:r><w:rPr><w:vanish/></w:rPr><w:t>hidden</w:t></w:r>"
        )
        archive.writestr(
            "word/document.xml", f"{prefix}<w:document {space}><w:body><w:p>{runs}</w:p></w:body></w:document>"
        )
        archive.writestr("word/footer1.xml", f"<w:ftr {space}><w:p><w:r><w:t>footer</w:t></w:r></w:p></w:ftr>")
    return content.getvalue()


INVOICE = pdf("BT /F 12 Tf 10 100 Td (Total 90) Tj 0 -50 Td 3 Tr (hidden) Tj ET")
SCAN = "0 0 100 100 re f"


def mail():
    inner, message = EmailMessage(), EmailMessage()
    inner.set_content("Forwarded words")
    message["Subject"] = "Réclamation"
    message.set_content("Voilà", charset="latin-1")
    message.add_alternative('<p>Voilà</p><p style="display:none">only in HTML</p>', subtype="html")
    message.add_attachment(INVOICE, "application", "pdf", filename="invoice.pdf")
    message.add_attachment(inner)
    return bytes(message)


@pytest.fixture
def library(tmp_path):
    def library(path, content=None):
        table = {"history": {"shape": "events", "at": "at"}, "files": ["doc"], "show": ["doc"]}
        desk = table_desk(tmp_path / "study", f"at,doc\n2025-01-01,{path}\n2026-01-01,not-there-yet.txt\n", table)
        return desk if content is None else desk.write(path, content)

    return library


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.md", "# Café\r\n<!-- hidden -->\r\n".encode("utf-16"), "# Café\n<!-- hidden -->"),
        (
            "a.html",
            '<style>p{}</style><p>Total &pound;90<span hidden> hidden</span></p><!--note--><img alt="alt">',
            "Total £90 hidden\nnote\nalt",
        ),
        ("a.pdf", INVOICE, "Total 90\nhidden"),
        ("a.docx", docx(), "Total 90\nhidden\nfooter"),
        (
            "a.eml",
            mail(),
            "Subject: Réclamation\n\nVoilà\n\nVoilà\nonly in HTML\n\n[Attachment: invoice.pdf]\nTotal 90\nhidden\n\n[Attached e-mail]\nForwarded words",
        ),
    ],
    ids=["markdown", "html", "pdf", "docx", "mail"],
)
def test_a_document_becomes_its_text_with_what_it_hides(library, name, content, text):
    assert library(name, content).scenes()["0"].tables["t"] == [{"doc": text}]


@pytest.mark.parametrize(
    ("pages", "named"), [([SCAN], "a.pdf has no text"), (["BT /F 9 Tf (x) Tj ET", SCAN], "a.pdf, page 2, has no text")]
)
def test_a_scan_is_named(library, pages, named):
    assert named in library("a.pdf", pdf(*pages)).build().warnings[0]


def test_an_edited_document_makes_a_new_version(library):
    desk = library("a.txt", "one")
    assert [desk.build().version, desk.build().version, desk.write("a.txt", "two").build().version] == [1, 1, 2]


@pytest.mark.parametrize("path", ["../outside.txt", "..\\outside.txt", "link.txt", "{absolute}"])
def test_a_path_that_leaves_the_studys_folder_is_refused(library, tmp_path, path):
    (tmp_path / "outside.txt").write_text("secret")
    desk = library(path.format(absolute=tmp_path / "outside.txt"))
    (desk.folder / "link.txt").symlink_to(tmp_path / "outside.txt")
    with pytest.raises(InputError, match=r"t\.csv, row 2, column doc: .* leads out of the study's folder"):
        desk.build()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("gone.txt", None, '"gone.txt" is not a file'),
        ("a.exe", b"MZ", "no kind of document"),
        ("a.pdf", INVOICE[:200], "not a PDF file"),
        ("a.docx", b"PK", "not a Word document"),
        ("a.docx", docx('<!DOCTYPE x [<!ENTITY a "a">]>'), "XML entities"),
    ],
    ids=["missing", "unknown", "cut pdf", "cut docx", "entities"],
)
def test_a_document_that_cannot_be_read_is_named(library, name, content, message):
    with pytest.raises(InputError, match=message):
        library(name, content).build()


def test_a_missing_extra_gives_the_line_that_installs_it(library, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdf", None)
    with pytest.raises(InputError, match=r'pip install "casereplay\[documents\]"'):
        library("a.pdf", INVOICE).build()


def test_neighbouring_numbers_are_not_run_together(library):
    page = b'<meta charset="windows-1250"><dl><dt>Op\xb3ata</dt><dd>12</dd><dd>5<b>0</b></dd></dl>'
    assert library("a.html", page).scenes()["0"].tables["t"] == [{"doc": "Opłata\n12\n50"}]
    tracked = docx(
        runs="<w:del><w:r><w:delText>50</w:delText></w:r></w:del><w:r><w:t>75</w:t><w:noBreakHyphen/><w:t>80</w:t></w:r>"
    )
    assert library("a.docx", tracked).scenes()["0"].tables["t"] == [{"doc": "[deleted: 50]75-80\nfooter"}]


@pytest.mark.parametrize("header", ["To: undisclosed-recipients:;;", "From: .Zoë <a@example.com>", "To: a@", 'Cc: "'])
def test_a_malformed_header_stays_as_it_was_written(library, header):
    desk = library("a.eml", f"{header}\nContent-Type: text/plain; charset*\n\nHello")
    assert desk.scenes()["0"].tables["t"] == [{"doc": f"{header}\n\nHello"}]
