"""One server on the loopback interface that stands in for all outside services.

At collection it forwards each request to the real service, and records the answer. In a replay it answers from that
recording.
"""

from __future__ import annotations

import json
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import TCPServer, ThreadingMixIn
from typing import Any
from urllib.parse import urlsplit

_UNFORWARDED_HEADERS = ("host", "connection", "content-length", "accept-encoding", "transfer-encoding")
_UPSTREAM_TIMEOUT_SECONDS = 600
_NO_MATCH = {
    "status": 400,
    "content_type": "application/json",
    "response": json.dumps({"error": {"type": "casereplay_bundle", "message": "No stand-in matches this request."}}),
}


class _UpstreamError(Exception):
    """A real service gave no answer that can be recorded. The message is a clause that follows the service's name."""


class StandInServer(ThreadingMixIn, HTTPServer):
    """Serves each service under /VARIABLE, where VARIABLE is the environment variable that holds its address.

    For each variable, `services` has either the recorded `exchanges`, or the `upstream` address and `headers` to add.
    """

    daemon_threads = True

    def __init__(self, services: dict[str, dict[str, Any]], proxies: dict[str, str]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.unmatched: list[str] = []
        self.exchanges: list[dict[str, Any]] = []
        self._services = services
        self._proxies = proxies
        self._lock = threading.Lock()
        self._times_served: Counter[tuple[str, ...]] = Counter()
        self._recorded: dict[tuple[str, ...], list[dict[str, Any]]] = {}
        for variable, service in services.items():
            for exchange in service.get("exchanges", ()):
                self._recorded.setdefault(_request_key(variable, exchange), []).append(exchange)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's version looks up this host's name, which can take seconds.

    def environment(self) -> dict[str, str]:
        """Returns the variables that send requests here.

        The server is the proxy too, so that it sees the requests of programs that are not written in Python.
        """
        address = f"http://127.0.0.1:{self.server_address[1]}"
        variables = {name: f"{address}/{name}" for name in self._services}
        proxy_variables = {"http_proxy": address, "https_proxy": address, "no_proxy": "127.0.0.1,localhost,::1"}
        for name, value in proxy_variables.items():
            variables[name] = value
            variables[name.upper()] = value
        return variables

    def answer(self, method: str, target: str, headers: dict[str, str], body: bytes) -> dict[str, Any] | None:
        """Returns the exchange that answers a request. If there is none, it adds the request to `unmatched`."""
        variable = target[1:].replace("?", "/").partition("/")[0]
        if not target.startswith("/") or variable not in self._services:
            self.unmatched.append(f"{method} {target.partition('?')[0]}")
            return None
        service = self._services[variable]
        path = target[1 + len(variable) :]
        request = {"method": method, "path": path, "request": normalise_body(body.decode(errors="replace"))}
        description = f"{method} {path or '/'} to {variable}"
        exchange = None
        if "upstream" in service:
            try:
                exchange = _forward(service, self._proxies, request, headers, body)
            except _UpstreamError as error:
                description += f", {error}"
        with self._lock:
            exchange = exchange or self._next_recorded(variable, request)
            if exchange is None:
                self.unmatched.append(description)
            else:
                self.exchanges.append({"variable": variable, **exchange})
        return exchange

    def _next_recorded(self, variable: str, request: dict[str, str]) -> dict[str, Any] | None:
        """Gives the recorded answers to a request in their original order, and then starts again."""
        key = _request_key(variable, request)
        answers = self._recorded.get(key)
        if not answers:
            return None
        exchange = answers[self._times_served[key] % len(answers)]
        self._times_served[key] += 1
        return exchange


def normalise_body(body: str) -> str:
    """Returns a JSON body with sorted keys and standard spacing, and any other body unchanged."""
    with suppress(ValueError, RecursionError):
        return json.dumps(json.loads(body), sort_keys=True, ensure_ascii=False)
    return body


def _request_key(variable: str, exchange: dict[str, Any]) -> tuple[str, ...]:
    return variable, exchange["method"], exchange["path"], normalise_body(exchange["request"])


def _forward(
    service: dict[str, Any],
    proxies: dict[str, str],
    request: dict[str, str],
    headers: dict[str, str],
    body: bytes,
) -> dict[str, Any]:
    """Sends a request to the real service, and returns the exchange."""
    import http.client
    import urllib.request

    url = _join_url(service["upstream"], request["path"])
    forwarded = {name.lower(): value for name, value in headers.items() if name.lower() not in _UNFORWARDED_HEADERS}
    forwarded.update(service["headers"])
    # This opener follows no redirect, since a redirect would carry the API key to another host.
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler(proxies if service["by_proxy"] else {}))
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler())
    try:
        http_request = urllib.request.Request(url, body or None, forwarded, method=request["method"])
        with opener.open(http_request, timeout=_UPSTREAM_TIMEOUT_SECONDS) as response:
            return {
                **request,
                "status": response.status,
                "content_type": response.headers.get("content-type", ""),
                "response": response.read().decode(),
            }
    except UnicodeError:
        raise _UpstreamError("whose answer is not UTF-8 text") from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise _UpstreamError(f"which did not answer ({getattr(error, 'reason', error)})") from None


def _join_url(base_url: str, path_and_query: str) -> str:
    base = urlsplit(base_url)
    rest = urlsplit(path_and_query)
    query = "&".join(filter(None, [base.query, rest.query]))
    return base._replace(path=base.path.rstrip("/") + rest.path, query=query).geturl()


class _Handler(BaseHTTPRequestHandler):
    """Hands each request to the server, whatever its method."""

    server: StandInServer

    def _serve(self) -> None:
        body = self._read_body()
        exchange: dict[str, Any] = self.server.answer(self.command, self.path, dict(self.headers), body) or _NO_MATCH
        content = exchange["response"].encode()
        self.send_response(exchange["status"])
        self.send_header("content-type", exchange["content_type"])
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_OPTIONS = do_CONNECT = _serve

    def _read_body(self) -> bytes:
        body = self.rfile.read(int(self.headers.get("content-length") or 0))
        if "chunked" in self.headers.get("transfer-encoding", ""):
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + len(b"\r\n"))[:size]
        return body

    def log_message(self, *_: Any) -> None:
        """Logs nothing."""
