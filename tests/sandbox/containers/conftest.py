import socketserver
import threading
from contextlib import ExitStack

import pytest


@pytest.fixture
def serve():
    """Starts a server that calls `handle(socket)` for each connection, and gives its port."""
    with ExitStack() as servers:

        def start(handle, host="127.0.0.1"):
            class Server(socketserver.ThreadingTCPServer):
                daemon_threads = True
                request_queue_size = 256

                def finish_request(self, request, _):
                    handle(request)

            server = servers.enter_context(Server((host, 0), socketserver.BaseRequestHandler))
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            servers.callback(server.shutdown)
            return server.server_address[1]

        yield start
