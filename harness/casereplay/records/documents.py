"""Extracts the text of a document. Text that a page hides from a person is kept, since an agent would read it."""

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
_INLINE_TAGS = ("a", "abbr", "b", "code", "em", "font", "i", "mark", "small", "span", "strong", "u", "wbr")
_TEXT_ATTRIBUTES = ("alt", "title", "aria-label", "value")
_CHARSET_SEARCH_BYTES = 2048
_MAIL_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_SUFFIX_BY_CONTENT_TYPE = {"application/pdf": ".pdf", "text/plain": ".txt"}
_DOCX_SIDE_PART = re.compile(r"word/(header|footer|\w+notes|comments)\d*\.xml")
_DOCX_CHARACTERS = {"p": "\n", "br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}
_NO_TEXT = "has no text that can be read, so the agent gets none. If it is a scan, run it through OCR."


def document_text(content: bytes, name: str, warn: Warn) -> str:
    """Returns the text of a document. The ending of `name` says what kind of document it is."""
    text = _extract_text(content, name, PurePosixPath(name).suffix.lower(), warn, 0)
    if text is None:
        raise InputError(f"{name} is no kind of document that is read.", "Use text, Markdown, HTML, .eml, PDF or docx.")
    return whole_text(re.sub("\r\n?", "\n", text)).strip()


def _extract_text(content: bytes, name: str, suffix: str, warn: Warn, depth: int) -> str | None:
    """Returns a document's text, or None if its kind is not read. `depth` counts the e-mails that enclose it."""
    match suffix:
        case ".txt" | ".text" | ".md" | ".markdown" | ".csv" | "":
            text = decode_text(content, name, warn=warn)
        case ".html" | ".htm":
            text = _html_text(_decode_leniently(content, _page_charset(content), name, warn))
        case ".eml" if depth < _MOST_NESTING:
            text = _mail_text(email.message_from_bytes(content.removeprefix(codecs.BOM_UTF8)), name, warn, depth)
        case ".pdf":
            text = _pdf_text(content, name, warn)
        case ".docx":
            text = _docx_text(content, name)
        case ".png" | ".jpg" | ".jpeg" | ".tif" | ".tiff":
            text = ""
        case _:
            return None
    if not text.strip():
        warn(f"{name} {_NO_TEXT}")
    return text


class _PageTextParser(HTMLParser):
    """Collects the text of a web page, with its comments and alternative texts. Only style sheets are left out."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_endtag(tag)
        self.parts += [f" {text} " for key, text in attrs if text and key in _TEXT_ATTRIBUTES]

    def handle_endtag(self, tag: str) -> None:
        if tag not in _INLINE_TAGS:
            self.parts.append(" " if tag in ("td", "th") else "\n")

    def handle_data(self, data: str) -> None:
        if self.cdata_elem != "style":
            self.parts.append(re.sub(r"\s+", " ", data))

    def handle_comment(self, data: str) -> None:
        self.parts.append(f"\n{data}\n")


def _page_charset(content: bytes) -> str:
    declared = re.search(rb"<meta[^>]+charset=[\"']?([\w-]+)", content[:_CHARSET_SEARCH_BYTES], re.IGNORECASE)
    if declared is None:
        return "utf-8"
    return declared[1].decode()


def _html_text(markup: str) -> str:
    page = _PageTextParser()
    page.feed(markup.replace("<![", "<!-["))  # The parser gives up on marked sections that it does not know.
    page.close()
    lines = [" ".join(line.split()) for line in "".join(page.parts).split("\n")]
    return "\n".join(line for line in lines if line)


def _decode_leniently(content: bytes, charset: str, name: str, warn: Warn) -> str:
    """Decodes with the declared charset or, if that fails, with the detected one.

    Pages and e-mails often declare a wrong or unknown charset, which the user cannot correct.
    """
    try:
        return decode_text(content, name, declared=charset)
    except (InputError, LookupError, ValueError):
        return decode_text(content, name, warn=warn)


def _header_text(written: str) -> str:
    """Decodes a header as free text, because Python's address parsers raise errors on much real mail."""
    text = " ".join(written.encode("utf-8", "surrogateescape").decode("utf-8", "replace").split())
    return str(email.policy.default.header_factory("X-Text", text))


def _mail_text(message: Message, name: str, warn: Warn, depth: int) -> str:
    written = {key.title(): value for key, value in message.raw_items()}
    headers = [f"{key}: {_header_text(written[key])}" for key in _MAIL_HEADERS if key in written]
    # The plain and the HTML form of a body are both kept, unless they say the same.
    bodies = {" ".join(text.split()): text.strip() for text in _part_texts(message, name, warn, depth)}
    return "\n\n".join(filter(None, ["\n".join(headers), *bodies.values()]))


def _part_texts(part: Message, name: str, warn: Warn, depth: int) -> Iterator[str]:
    """Yields the text of each body and attachment in one part of an e-mail."""
    payload = part.get_payload()
    if not isinstance(payload, list):
        yield _single_part_text(part, name, warn, depth)
        return
    for inner in payload:
        assert isinstance(inner, Message)
        if part.get_content_type() != "message/rfc822":
            yield from _part_texts(inner, name, warn, depth)
        elif depth < _MOST_NESTING:
            yield "[Attached e-mail]\n" + _mail_text(inner, name, warn, depth + 1)
        else:
            yield "[Attached e-mail]\n"


def _single_part_text(part: Message, name: str, warn: Warn, depth: int) -> str:
    file = _header_text(str(part.get_filename("")))
    content_type = part.get_content_type()
    content = part.get_payload(decode=True)
    assert isinstance(content, bytes)
    if content_type in ("text/plain", "text/html") and not file:
        body = _decode_leniently(content, part.get_content_charset("utf-8"), name, warn)
        if content_type == "text/html":
            return _html_text(body)
        return body

    label = f"{name}, attachment {file or content_type}"
    suffix = PurePosixPath(file).suffix.lower() or _SUFFIX_BY_CONTENT_TYPE.get(content_type, "?")
    attached = _extract_text(content, label, suffix, warn, depth + 1)
    if attached is None:
        warn(f"{label} is no kind of document that is read, so the agent gets only its name.")
    return f"[Attachment: {file or content_type}]\n{attached or ''}"


def _pdf_text(content: bytes, name: str, warn: Warn) -> str:
    """Returns the text of a PDF's pages, with their comments and the values of their form fields."""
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
            texts = []
            for note in notes:
                texts += [note[key] for key in ("/Contents", "/V") if key in note]
            pages.append("\n".join([page.extract_text().strip(), *(text for text in texts if isinstance(text, str))]))
    except (PyPdfError, DependencyError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(
            f"{name} is not a PDF file, or is damaged or locked.", "Save it again, with no password."
        ) from None
    for number, text in enumerate(pages, start=1):
        if not text.strip() and "".join(pages).strip():
            warn(f"{name}, page {number}, {_NO_TEXT}")
    return "\n\n".join(pages)


def _docx_text(content: bytes, name: str) -> str:
    """Returns the text of a Word document, with its headers, footers, notes, comments and deleted text."""
    pieces = []
    with office_file(content, name, "a Word document") as archive:
        side_parts = sorted(filter(_DOCX_SIDE_PART.fullmatch, archive.namelist()))
        for part in ["word/document.xml", *side_parts]:
            for node in fromstring(archive.read(part)).iter():
                tag = node.tag.rpartition("}")[2]
                if tag == "t":
                    pieces.append(node.text or "")
                elif tag == "delText":
                    pieces.append(f"[deleted: {node.text or ''}]")
                else:
                    pieces.append(_DOCX_CHARACTERS.get(tag, ""))
    return "".join(pieces)
