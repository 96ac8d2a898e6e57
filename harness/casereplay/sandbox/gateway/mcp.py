"""A trial's tools over MCP, through the official SDK."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from importlib.metadata import version

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from casereplay.model.base import Json, compact
from casereplay.sandbox.arguments import read_arguments
from casereplay.sandbox.embedded import Sandbox, TrialEnded, Workbench

_SANDBOX = "casereplay.sandbox"


class McpTools:
    """It keeps no sessions: trials are told apart by their tokens alone."""

    def __init__(self, bench: Workbench, hosts: Sequence[str]) -> None:
        self._tools = [
            types.Tool(name=schema["name"], description=schema["description"], input_schema=schema["parameters"])
            for schema in bench.schemas()
        ]
        server = Server("casereplay", version=version("casereplay"), on_list_tools=self._list, on_call_tool=self._call)
        security = TransportSecuritySettings(allowed_hosts=["127.0.0.1:*", "localhost:*", *hosts])
        self._manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, security_settings=security
        )

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._manager.run()

    async def answer(self, sandbox: Sandbox, body: bytes) -> ASGIApp:
        """A call that the SDK would refuse, or that comes too late, is still put on record: trying counts."""
        if (params := _call_in(body)) is not None:
            given = params.get("arguments")
            if not isinstance(given, dict | None):
                await asyncio.to_thread(sandbox.call, params.get("name"), {}, read_arguments([given])[1])
            elif not sandbox.is_open:
                await asyncio.to_thread(sandbox.call, params.get("name"), given or {})
        if not sandbox.is_open:
            raise TrialEnded

        async def through_the_sdk(scope: Scope, receive: Receive, send: Send) -> None:
            unread = [{"type": "http.request", "body": body, "more_body": False}]

            async def again() -> Message:
                return unread.pop() if unread else await receive()

            await self._manager.handle_request({**scope, _SANDBOX: sandbox}, again, send)

        return through_the_sdk

    async def _list(self, _context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=self._tools)

    async def _call(
        self, context: ServerRequestContext[Json], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        assert context.request is not None
        try:
            call = await asyncio.to_thread(context.request.scope[_SANDBOX].call, params.name, params.arguments or {})
            result, is_error = call.result, call.status == "rejected"
        except TrialEnded:
            result, is_error = {"error": "This trial is over."}, True
        # Older clients take only an object as structured content, so the text is the one form for every result.
        return types.CallToolResult(content=[types.TextContent(type="text", text=compact(result))], is_error=is_error)


def _call_in(body: bytes) -> dict[str, Json] | None:
    try:
        message = json.loads(body)
    except (ValueError, RecursionError):
        return None
    match message:
        case {"method": "tools/call", "params": dict(params)}:
            return params
    return None
