"""A trial's tools over MCP, through the official SDK."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, suppress
from importlib.metadata import version

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from casereplay.model.base import Json, compact
from casereplay.sandbox.arguments import read_arguments
from casereplay.sandbox.trial_sandbox import Sandbox, ToolRuntime, TrialEnded

_TRIAL = "casereplay.trial"


class McpTools:
    """It keeps no sessions: trials are told apart by their tokens alone."""

    def __init__(self, bench: ToolRuntime, hosts: Sequence[str]) -> None:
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
        """A call that the SDK refuses, or that comes too late, is still put on record: trying counts."""
        unmade = _calls_in(body)

        async def put_on_record(why: str | None) -> None:
            while unmade:
                arguments, garbled = read_arguments((params := unmade.pop(0)).get("arguments"))
                await asyncio.to_thread(sandbox.call, params.get("name"), arguments, garbled or why)

        if not sandbox.is_open:
            await put_on_record(None)
            raise TrialEnded

        async def through_the_sdk(scope: Scope, receive: Receive, send: Send) -> None:
            unread = [{"type": "http.request", "body": body, "more_body": False}]

            async def again() -> Message:
                return unread.pop() if unread else await receive()

            async def answering(message: Message) -> None:
                with suppress(TrialEnded):
                    await put_on_record("the request is not one that MCP allows")
                await send(message)

            await self._manager.handle_request({**scope, _TRIAL: (sandbox, unmade)}, again, answering)

        return through_the_sdk

    async def _list(self, _context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=self._tools)

    async def _call(
        self, context: ServerRequestContext[Json], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        assert context.request is not None
        sandbox, unmade = context.request.scope[_TRIAL]
        unmade.clear()
        try:
            call = await asyncio.to_thread(sandbox.call, params.name, params.arguments or {})
            result, is_error = call.result, call.status == "rejected"
        except TrialEnded:
            result, is_error = {"error": "This trial is over."}, True
        # Older clients take only an object as structured content, so the text is the one form for every result.
        return types.CallToolResult(content=[types.TextContent(type="text", text=compact(result))], is_error=is_error)


def _calls_in(body: bytes) -> list[dict[str, Json]]:
    """The `params` of each."""
    try:
        sent = json.loads(body)
    except (ValueError, RecursionError):
        return []
    calls = []
    for message in sent if isinstance(sent, list) else [sent]:
        match message:
            case {"method": "tools/call", "params": dict(params)}:
                calls.append(params)
    return calls
