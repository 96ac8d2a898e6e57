"""One server on the loopback for all outside services. It answers from a recording, or passes on and records."""

from __future__ import annotations

import json
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import TCPServer, ThreadingMixIn
from typing import Any
from urllib.parse import urlsplit

_OWN_HEADERS = ("host", "connection", "content-length", "accept-encoding", "transfer-encoding")
_UPSTREAM_SECONDS = 600


class Server(ThreadingMixIn, HTTPServer):
    """For each variable, `services` has its `exchanges`; or, to record, its `upstream` and the `headers` to add."""

    daemon_threads = True

    def __init__(self, services: dict[str, dict[str, Any]], proxies: dict[str, str]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.unmatched: list[str] = []
        self.exchanges: list[dict[str, Any]] = []
        self._services, self._proxies, self._lock = services, proxies, threading.Lock()
        self._served: Counter[tuple[str, ...]] = Counter()
        self._recorded: dict[tuple[str, ...], list[dict[str, Any]]] = {}
        for variable, service in services.items():
            for exchange in service.get("exchanges", ()):
                self._recorded.setdefault(_key(variable, exchange), []).append(exchange)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's own asks for this host's name, which can take seconds

    def environment(self) -> dict[str, str]:
        """It is the proxy too, so that it hears of requests from programs that are not Python's."""
        address = f"http://127.0.0.1:{self.server_address[1]}"
        proxy = {"http_proxy": address, "https_proxy": address, "no_proxy": "127.0.0.1,localhost,::1"}
        return {name: f"{address}/{name}" for name in self._services} | proxy | {n.upper(): v for n, v in proxy.items()}

    def answer(self, method: str, target: str, headers: dict[str, str], body: bytes) -> dict[str, Any] | None:
        variable = target[1:].replace("?", "/").partition("/")[0]
        if not target.startswith("/") or variable not in self._services:
            self.unmatched.append(f"{method} {target.partition('?')[0]}")
            return None
        service, path = self._services[variable], target[1 + len(variable) :]
        asked = {"method": method, "path": path, "request": normal(body.decode(errors="replace"))}
        found = _passed_on(service, self._proxies, asked, headers, body) if "upstream" in service else None
        with self._lock:
            if same := self._recorded.get(
                key := _key(variable, asked)
            ):  # in the order in which they were given, and then round again
                found = same[self._served[key] % len(same)]
                self._served[key] += 1
            if isinstance(found, dict):
                self.exchanges.append({"variable": variable, **found})
                return found
        self.unmatched.append(f"{method} {path or '/'} to {variable}{found or ''}")
        return None


def normal(body: str) -> str:
    with suppress(ValueError, RecursionError):
        return json.dumps(json.loads(body), sort_keys=True, ensure_ascii=False)
    return body


def _key(variable: str, exchange: dict[str, Any]) -> tuple[str, ...]:
    return variable, exchange["method"], exchange["path"], normal(exchange["request"])


def _passed_on(
    service: dict[str, Any], proxies: dict[str, str], asked: dict[str, str], headers: dict[str, str], body: bytes
) -> dict[str, Any] | str:
    """The exchange, or why there was none."""
    import http.client
    import urllib.request as web

    base, path = urlsplit(service["upstream"]), urlsplit(asked["path"])
    query = "&".join(filter(None, [base.query, path.query]))
    url = base._replace(path=base.path.rstrip("/") + path.path, query=query).geturl()
    sent = {name.lower(): value for name, value in headers.items() if name.lower() not in _OWN_HEADERS}
    opener = web.OpenerDirector()  # with no handler for redirects, which would carry the key elsewhere
    for handler in (web.ProxyHandler(proxies if service["by_proxy"] else {}), web.HTTPHandler(), web.HTTPSHandler()):
        opener.add_handler(handler)
    try:
        request = web.Request(url, body or None, sent | service["headers"], method=asked["method"])
        with opener.open(request, timeout=_UPSTREAM_SECONDS) as response:
            kind = response.headers.get("content-type", "")
            return {**asked, "status": response.status, "content_type": kind, "response": response.read().decode()}
    except UnicodeError:
        return ", whose answer is not UTF-8 text"
    except (OSError, ValueError, http.client.HTTPException) as fault:
        return f", which did not answer ({getattr(fault, 'reason', fault)})"


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def _serve(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length") or 0))
        while "chunked" in self.headers.get("transfer-encoding", "") and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:size]
        refusal = {"error": {"type": "casereplay_bundle", "message": "No stand-in matches this request."}}
        found = self.server.answer(self.command, self.path, dict(self.headers), body)
        found = found or {"status": 400, "content_type": "application/json", "response": json.dumps(refusal)}
        content = found["response"].encode()
        self.send_response(found["status"])
        self.send_header("content-type", found["content_type"])
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content if self.command != "HEAD" else b"")

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_OPTIONS = do_CONNECT = _serve

    def log_message(self, *_: Any) -> None:
        return
