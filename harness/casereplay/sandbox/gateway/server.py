"""One server for all of a worker's trials. A token opens one trial, and dies with it."""

import asyncio
import logging
import secrets
import socket
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeAlias
from urllib.parse import urlsplit

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from casereplay.model.agent import GatewaySettings
from casereplay.model.errors import InputError
from casereplay.sandbox.gateway.mcp import McpTools
from casereplay.sandbox.gateway.routes import Routes
from casereplay.sandbox.trial_sandbox import GatewayAccess, Sandbox, ToolRuntime, TrialEnded

Relay: TypeAlias = Callable[[str, str, Mapping[str, str], bytes], Response]
"""Answers a method, a path, headers and a body that were meant for a model."""
_MOST_BODY = 4 << 20
_MOST_RELAYED = 32 << 20
_MOST_GUESTS = 4000
"""Trials that have ended are remembered for a while, in case the agent still acts in one."""


class _Guest(NamedTuple):
    sandbox: Sandbox
    relay: Relay | None


class _TooLargeError(Exception):
    pass


class Gateway:
    """It serves until its worker ends."""

    def __init__(self, bench: ToolRuntime, where: GatewaySettings, place: str) -> None:
        host = f"[{where.host}]" if ":" in where.host else where.host
        try:
            family = socket.AF_INET6 if ":" in where.host else socket.AF_INET
            listener = socket.create_server((where.host, where.port), family=family, backlog=1024)
        except OSError as fault:
            problem = f"{place}: the tool gateway cannot listen on {host}:{where.port}: {fault.strerror}."
            raise InputError(problem, "Give `gateway` an address of this machine, and a port that is free.") from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port: int = listener.getsockname()[1]
        self._url = (where.url or f"http://{host}:{self.port}").rstrip("/")
        self._guests: dict[str, _Guest] = {}
        self._lock = threading.Lock()
        self._routes = Routes(bench.tools)
        self._mcp = McpTools(bench, [f"{host}:*", urlsplit(self._url).netloc])
        for name in ("mcp", "uvicorn"):  # an agent's bad request is answered, and must not fill the terminal
            logging.getLogger(name).setLevel(logging.CRITICAL)
        threading.Thread(target=asyncio.run, args=(self._serve(listener),), daemon=True).start()

    def admit(self, sandbox: Sandbox, relay: Relay | None = None) -> GatewayAccess:
        token = secrets.token_hex(24)
        with self._lock:
            self._guests[token] = _Guest(sandbox, relay)
            if len(self._guests) > _MOST_GUESTS:
                self._guests.pop(
                    next((old for old, guest in self._guests.items() if not guest.sandbox.is_open), ""), None
                )
        return GatewayAccess(self._url, token)

    async def _serve(self, listener: socket.socket) -> None:
        # A call holds a thread while it waits, and no trial should have to wait for another's.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(max_workers=2000))
        config = uvicorn.Config(
            self, http="h11", interface="asgi3", lifespan="off", ws="none", log_config=None, timeout_keep_alive=600
        )
        async with self._mcp.running():
            await uvicorn.Server(config).serve([listener])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            answer = await self._answer(Request(scope, receive))
        except TrialEnded:
            answer = _refusal(401, "This token opens no trial, or its trial is over.")
        except _TooLargeError:
            answer = _refusal(413, "The request is too large.")
        except ClientDisconnect:
            return
        await answer(scope, receive, send)

    async def _answer(self, request: Request) -> ASGIApp:
        # The path as it was sent, so that an id may hold an escaped slash.
        area, _, rest = request.scope["raw_path"].decode("latin-1").lstrip("/").partition("/")
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        token = bearer.strip() if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")
        if area == "trials" and rest.partition("/")[0] in self._guests:
            token, _, rest = rest.partition("/")
        elif area not in ("mcp", "relay"):
            self._note_stray(request.method, f"{area}/{rest}")
            if area == "trials":
                raise TrialEnded
            return _refusal(404, "The gateway serves /mcp, and each route under the trial's base URL.")
        if (guest := self._guests.get(token)) is None:
            raise TrialEnded
        body = await _body(request, _MOST_RELAYED if area == "relay" else _MOST_BODY)
        if area == "mcp":
            return await self._mcp.answer(guest.sandbox, body)
        if area == "trials":
            return await asyncio.to_thread(self._routes.answer, guest.sandbox, request, rest, body)
        if guest.relay is None or not guest.sandbox.is_open:
            raise TrialEnded
        return await asyncio.to_thread(guest.relay, request.method, rest, request.headers, body)

    def _note_stray(self, method: str, path: str) -> None:
        """`urljoin(base_url, "/pay")` drops the token. Live it would go through, and any trial may have sent it."""
        if found := self._routes.find(method, path) or self._routes.find(method, path.removeprefix("trials/")):
            with self._lock:
                running = [guest.sandbox for guest in self._guests.values() if guest.sandbox.is_open]
            for sandbox in running:
                sandbox.fault = sandbox.fault or (
                    f"A call to {found[0]} came without the path of `base_url`, which says whose it is, while this "
                    "trial ran. Have the agent add each route to the whole of that address."
                )


async def _body(request: Request, most: int) -> bytes:
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > most:
            raise _TooLargeError
    return bytes(body)


def _refusal(status: int, problem: str) -> Response:
    return JSONResponse({"error": problem}, status)
