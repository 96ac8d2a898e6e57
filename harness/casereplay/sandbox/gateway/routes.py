"""A trial's tools as plain HTTP, for an agent whose tools call REST services."""

import json
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import parse_qs, unquote

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from casereplay.model.base import Json
from casereplay.model.tools import Route, Tool, Toolset
from casereplay.sandbox.arguments import read_arguments
from casereplay.sandbox.trial_sandbox import Sandbox


class Routes:
    def __init__(self, tools: Toolset) -> None:
        self._tools = tools
        routes = [(Route.of(tool.route), name) for name, tool in tools.items() if tool.route]
        # A word outranks a parameter, so /loans/late is not taken for the loan named late.
        self._routes = sorted(routes, key=lambda pair: pair[0].shape, reverse=True)

    def find(self, method: str, path: str) -> tuple[str, dict[str, list[str]]] | None:
        """The tool, and the arguments in the path."""
        segments = [unquote(segment) for segment in path.strip("/").split("/") if path.strip("/")]
        matches = ((name, _match(route, segments)) for route, name in self._routes if route.method == method)
        return next(((name, in_path) for name, in_path in matches if in_path is not None), None)

    def answer(self, sandbox: Sandbox, request: Request, path: str, body: bytes) -> Response:
        if found := self.find(request.method, path):
            call = sandbox.call(found[0], *_arguments(self._tools[found[0]], found[1], request, body))
            return JSONResponse(call.result, 200 if call.status == "ok" else 400)
        # Live, this would have reached some service, so it is on record as a call to a tool that does not exist.
        sandbox.call(f"{request.method} /{unquote(path)}", read_arguments(body.decode(errors="replace"))[0])
        served = [self._tools[name].route for _, name in self._routes]
        return JSONResponse({"error": "No tool has this route.", "routes": served}, 404)


def _match(route: Route, segments: list[str]) -> dict[str, list[str]] | None:
    if len(segments) != len(route.segments):
        return None
    pairs = list(zip(route.segments, segments, strict=True))
    if any(wanted != given for wanted, given in pairs if not wanted.startswith("{")):
        return None
    return {wanted[1:-1]: [given] for wanted, given in pairs if wanted.startswith("{")}


def _arguments(
    tool: Tool, in_path: Mapping[str, list[str]], request: Request, body: bytes
) -> tuple[dict[str, Json], str | None]:
    """From the path, the query and the body together; and why they are garbled, if they are."""
    text = body.decode(errors="replace")
    # curl calls any body a form unless it is told otherwise.
    is_form = "x-www-form-urlencoded" in request.headers.get("content-type", "") and not text.lstrip().startswith("{")
    arguments, garbled = read_arguments(None if is_form else text)
    query = request.scope["query_string"].decode(errors="replace")
    for written in (*(parse_qs(part, keep_blank_values=True) for part in (text * is_form, query)), in_path):
        for name, texts in written.items():
            value = _typed(texts, tool.schema_of(name) if name in tool.params else {})
            if arguments.setdefault(name, value) != value:
                garbled = f"{name} is given two values"
    return arguments, garbled


def _typed(texts: list[str], schema: Json) -> Json:
    """A URL holds only text. What does not read as the parameter's type stays text, and is then rejected."""
    declared = schema.get("type") if isinstance(schema, dict) else None
    kinds = declared if isinstance(declared, list) else [declared]
    if "array" in kinds or len(texts) > 1:
        return [_typed([text], schema.get("items")) for text in texts]
    choices = schema.get("enum", ()) if isinstance(schema, dict) else ()
    if "string" not in kinds and texts[0] not in choices and (declared or choices):
        with suppress(ValueError, RecursionError):
            return json.loads(texts[0].lower() if "boolean" in kinds else texts[0])
    return texts[0]
