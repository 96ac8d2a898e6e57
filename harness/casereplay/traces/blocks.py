"""The parts of a message: text, documents, calls and results, in each provider's spelling."""

import json
from collections.abc import Iterator

from casereplay.model.base import Json
from casereplay.model.recording import Document
from casereplay.model.words import plain
from casereplay.sandbox.arguments import read_arguments
from casereplay.traces.events import TraceCall, TraceGap, TraceToolResult
from casereplay.traces.values import Object, as_list, as_object, as_text, decoded, first, is_cut, objects

MEDIA = TraceGap("Images, audio or files were left out.")
UNKNOWN = TraceGap("Parts of messages are of a kind that is not known, and were left out.")
_THINKING = TraceGap("The model's reasoning was left out.")
_HOSTED = TraceGap(
    "The provider ran tools of its own, such as a web search. Those without a name are not among the steps."
)

_TEXTS = {"text", "input_text", "output_text", "refusal"}
_CALLS = {"tool_use", "tool_call", "tool-call", "function_call", "custom_tool_call", "invalid_tool_call"}
_CALLS |= {"server_tool_use", "mcp_tool_use", "mcp_call"}
_RESULTS = {"tool_result", "tool-result", "tool_call_response", "function_call_output", "custom_tool_call_output"}
_MEDIA = {"image", "image_url", "input_image", "input_audio", "audio", "video", "file", "input_file", "blob", "uri"}
_DOCUMENTS = {"document", "search_result"}

Part = str | Document | TraceCall | TraceToolResult | TraceGap


def parts(content: Json) -> Iterator[Part]:
    for block in content if isinstance(content, list) else [content]:
        if isinstance(block, dict):
            yield from _block(block)
        elif block is not None:
            yield plain(block)


def is_block(value: Object) -> bool:
    """Whether it is a call or a result that stands by itself, as in OpenAI's Responses."""
    kind = as_text(value.get("type"))
    return kind in _CALLS | _RESULTS or kind in ("reasoning", "item_reference") or kind.endswith("_call")


def _block(block: Object) -> Iterator[Part]:
    kind = as_text(block.get("type"))
    if kind in ("thinking", "redacted_thinking", "reasoning") or block.get("thought") is True:
        yield _THINKING
    elif kind in _TEXTS or (not kind and "text" in block):
        yield plain(first(block, "text", "content", "refusal"))
    elif kind in _CALLS:
        yield (call := read_call(block))
        if kind == "mcp_call" and (output := first(block, "output", "error")) is not None:
            yield read_answer(output, call.id)
    elif kind in _RESULTS or kind.endswith("_tool_result"):
        # Anthropic lets an empty result go without `content`.
        value = first(block, "content", "output", "response", "result")
        if value is not None or kind == "tool_result":
            answer = read_answer("" if value is None else value, call_id(block), as_text(block.get("name")))
            answer.failed = block.get("is_error") is True
            yield answer
    elif kind in _DOCUMENTS:
        yield _document(block)
    elif made := as_object(first(block, "function_call", "functionCall", "toolUse")):
        yield read_call(made)
    elif given := as_object(first(block, "function_response", "functionResponse", "toolResult")):
        yield read_answer(first(given, "response", "content"), call_id(given), as_text(given.get("name")))
    elif kind in _MEDIA or first(block, "inline_data", "inlineData", "file_data", "fileData", "image"):
        yield MEDIA
    elif kind == "file_search_call" and block.get("results"):
        yield from read_documents(block["results"])
    else:
        yield _HOSTED if kind.endswith("_call") else UNKNOWN if kind else plain(block)


def _document(block: Object) -> Document | TraceGap:
    source = block["source"] if isinstance(block.get("source"), dict) else {}
    content = source.get("data") if source.get("type") == "text" else source.get("content", block.get("content"))
    texts = [part for part in parts(content) if isinstance(part, str)]
    title = as_text(block.get("title")) or as_text(block.get("source"))
    return Document.model_construct(text="\n".join(texts), title=title) if texts else MEDIA


def read_documents(value: Json) -> list[Document]:
    """What a retriever gave."""
    value = decoded(value)
    found = []
    for item in as_list(first(value, "documents", "output", "results") if isinstance(value, dict) else value):
        item = as_object(item.get("kwargs")) or item if isinstance(item, dict) else {"text": item}
        about = as_object(item.get("metadata"))
        title = first(item | about, "title", "source", "filename", "id")
        if (text := first(item, "page_content", "pageContent", "content", "text")) is not None:
            found.append(Document.model_construct(text=plain(text), title=as_text(title)))
    return found


def call_id(value: Object) -> str:
    return as_text(first(value, "call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "id"))


def read_call(value: Object) -> TraceCall:
    inner = value | as_object(first(value, "function", "custom"))
    given = first(inner, "arguments", "args", "input", "tool.args")
    return make_call(as_text(first(inner, "name", "toolName", "tool.name")), given, call_id(value))


def make_call(tool: str, given: Json, id: str) -> TraceCall:
    arguments, fault = read_arguments(decoded(given))
    return TraceCall(tool, arguments, id, garbled=plain(given) if fault else None)


def read_answer(value: Json, id: str = "", tool: str = "") -> TraceToolResult:
    """Blocks of text are the text. A list that the tool itself gave stays a list."""
    blocks = objects(value) if isinstance(value, list) else []
    kinds = {as_text(block.get("type")) or ("text" if set(block) == {"text"} else "") for block in blocks}
    if blocks and len(blocks) == len(value) and kinds <= _TEXTS | _MEDIA | _DOCUMENTS:
        if any(_is_media(block) for block in blocks):
            return TraceToolResult(value, id, tool, whole=False)
        if all(isinstance(block.get("text"), str) and set(block) <= _OF_TEXT for block in blocks):
            value = "\n".join(block["text"] for block in blocks)
    return TraceToolResult(_lossless(value), id, tool, whole=value is not None and not is_cut(value))


_OF_TEXT = {"type", "text", "cache_control", "citations", "annotations"}


def _is_media(block: Object) -> bool:
    if block.get("type") == "document":
        return isinstance(block.get("source"), dict) and _document(block) is MEDIA
    return block.get("type") in _MEDIA and not {"source", "image_url", "data", "file_data", "file_id"}.isdisjoint(block)


def _lossless(value: Json) -> Json:
    inner = decoded(value)
    if inner is not value:
        try:
            json.dumps(inner, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            return value
    return inner
