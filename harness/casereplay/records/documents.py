"""The text of a document. What a page hides from a person is kept, since an agent would read it."""

import codecs
import email
import email.policy
import io
import logging
import re
from collections.abc import Iterator
from email.message import Message
from html.parser import HTMLParser
from pathlib import PurePosixPath

from defusedxml.ElementTree import fromstring

from casereplay.model.errors import InputError, missing_extra
from casereplay.sandbox.arguments import whole_text
from casereplay.system.archives import office_file
from casereplay.system.text_files import Warn, decode_text

_MOST_NESTING = 8
_INLINE = ("a", "abbr", "b", "code", "em", "font", "i", "mark", "small", "span", "strong", "u", "wbr")
_NO_TEXT = "has no text that can be read, so the agent gets none. If it is a scan, run it through OCR."


def document_text(content: bytes, name: str, warn: Warn) -> str:
    text = _read(content, name, PurePosixPath(name).suffix.lower(), warn, 0)
    if text is None:
        raise InputError(f"{name} is no kind of document that is read.", "Use text, Markdown, HTML, .eml, PDF or docx.")
    return whole_text(re.sub("\r\n?", "\n", text)).strip()


def _read(content: bytes, name: str, suffix: str, warn: Warn, depth: int) -> str | None:
    match suffix:
        case ".txt" | ".text" | ".md" | ".markdown" | ".csv" | "":
            text = decode_text(content, name, warn=warn)
        case ".html" | ".htm":
            declared = re.search(rb"<meta[^>]+charset=[\"']?([\w-]+)", content[:2048], re.IGNORECASE)
            text = _html(_decoded(content, declared[1].decode() if declared else "utf-8", name, warn))
        case ".eml" if depth < _MOST_NESTING:
            text = _mail(email.message_from_bytes(content.removeprefix(codecs.BOM_UTF8)), name, warn, depth)
        case ".pdf":
            text = _pdf(content, name, warn)
        case ".docx":
            text = _docx(content, name)
        case ".png" | ".jpg" | ".jpeg" | ".tif" | ".tiff":
            text = ""
        case _:
            return None
    if not text.strip():
        warn(f"{name} {_NO_TEXT}")
    return text


class _Page(HTMLParser):
    """Comments and alternative texts too; all but style sheets."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_endtag(tag)
        self.parts += [f" {text} " for key, text in attrs if text and key in ("alt", "title", "aria-label", "value")]

    def handle_endtag(self, tag: str) -> None:
        if tag not in _INLINE:
            self.parts.append(" " if tag in ("td", "th") else "\n")

    def handle_data(self, data: str) -> None:
        if self.cdata_elem != "style":
            self.parts.append(re.sub(r"\s+", " ", data))

    def handle_comment(self, data: str) -> None:
        self.parts.append(f"\n{data}\n")


def _html(markup: str) -> str:
    page = _Page()
    page.feed(markup.replace("<![", "<!-["))  # the parser gives up on marked sections that it does not know
    page.close()
    return "\n".join(filter(None, (" ".join(line.split()) for line in "".join(page.parts).split("\n"))))


def _decoded(content: bytes, charset: str, name: str, warn: Warn) -> str:
    """Pages and e-mails often declare a wrong or unknown charset, which their reader cannot correct."""
    try:
        return decode_text(content, name, declared=charset)
    except (InputError, LookupError, ValueError):
        return decode_text(content, name, warn=warn)


def _header(written: str) -> str:
    """As free text: Python's parsers of addresses raise on much that real mail has."""
    text = " ".join(written.encode("utf-8", "surrogateescape").decode("utf-8", "replace").split())
    return str(email.policy.default.header_factory("X-Text", text))


def _mail(message: Message, name: str, warn: Warn, depth: int) -> str:
    written = {key.title(): value for key, value in message.raw_items()}
    headers = [f"{key}: {_header(written[key])}" for key in ("From", "To", "Cc", "Date", "Subject") if key in written]
    # The plain and the HTML form of a body are both kept, unless they say the same.
    bodies = {" ".join(text.split()): text.strip() for text in _parts(message, name, warn, depth)}
    return "\n\n".join(filter(None, ["\n".join(headers), *bodies.values()]))


def _parts(part: Message, name: str, warn: Warn, depth: int) -> Iterator[str]:
    payload, file, kind = part.get_payload(), _header(str(part.get_filename(""))), part.get_content_type()
    if isinstance(payload, list):
        for inner in payload:
            assert isinstance(inner, Message)
            if kind == "message/rfc822":
                yield "[Attached e-mail]\n" + (_mail(inner, name, warn, depth + 1) if depth < _MOST_NESTING else "")
            else:
                yield from _parts(inner, name, warn, depth)
        return
    content = part.get_payload(decode=True)
    assert isinstance(content, bytes)
    label = f"{name}, attachment {file or kind}"
    if kind in ("text/plain", "text/html") and not file:
        text = _decoded(content, part.get_content_charset("utf-8"), name, warn)
        yield _html(text) if kind == "text/html" else text
        return
    suffix = PurePosixPath(file or "").suffix.lower() or {"application/pdf": ".pdf", "text/plain": ".txt"}.get(
        kind, "?"
    )
    if (attached := _read(content, label, suffix, warn, depth + 1)) is None:
        warn(f"{label} is no kind of document that is read, so the agent gets only its name.")
    yield f"[Attachment: {file or kind}]\n{attached or ''}"


def _pdf(content: bytes, name: str, warn: Warn) -> str:
    try:
        from pypdf import PdfReader
        from pypdf.errors import DependencyError, PyPdfError
    except ImportError:
        raise missing_extra(f"{name}: reading PDF", "documents") from None
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        pages = []
        for page in PdfReader(io.BytesIO(content)).pages:
            notes = [note.get_object() for note in page.annotations or ()]
            texts = [note[key] for note in notes for key in ("/Contents", "/V") if key in note]
            pages.append("\n".join([page.extract_text().strip(), *(text for text in texts if isinstance(text, str))]))
    except (PyPdfError, DependencyError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(
            f"{name} is not a PDF file, or is damaged or locked.", "Save it again, with no password."
        ) from None
    for number, text in enumerate(pages, start=1):
        if not text.strip() and "".join(pages).strip():
            warn(f"{name}, page {number}, {_NO_TEXT}")
    return "\n\n".join(pages)


def _docx(content: bytes, name: str) -> str:
    marks = {"p": "\n", "br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}
    with office_file(content, name, "a Word document") as archive:
        others = (
            p for p in sorted(archive.namelist()) if re.fullmatch(r"word/(header|footer|\w+notes|comments)\d*\.xml", p)
        )
        nodes = (node for part in ["word/document.xml", *others] for node in fromstring(archive.read(part)).iter())
        tagged = ((node.tag.rpartition("}")[2], node.text or "") for node in nodes)
        return "".join(
            {"t": text, "delText": f"[deleted: {text}]"}.get(tag) or marks.get(tag, "") for tag, text in tagged
        )
