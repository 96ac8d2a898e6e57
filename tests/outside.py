"""Turns a Python agent's source into a command, a service or an image, which reaches its tools over MCP."""

import json
import textwrap
from contextlib import contextmanager

from tests.providers import serving

TOO_LONG = "The agent's reply went past the limit of 1,000,000 characters, which CASEREPLAY_MAX_REPLY raises."
CLIENT = """
import json, os, sys, types, urllib.request


class Tools:
    def __init__(self, url, token):
        self.url, self.token = url, token

    def call(self, tool, /, **arguments):
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        headers = {"authorization": "Bearer " + self.token, "content-type": "application/json"}
        headers["accept"] = "application/json, text/event-stream"
        with urllib.request.urlopen(urllib.request.Request(self.url, json.dumps(message).encode(), headers)) as answer:
            return json.loads(json.load(answer)["result"]["content"][0]["text"])
"""
_MAIN = """
tools = Tools(os.environ["CASEREPLAY_MCP_URL"], os.environ["CASEREPLAY_TOKEN"])
print({}(types.SimpleNamespace(**json.load(sys.stdin)), tools))
"""


def program(source, name):
    """It needs only the standard library."""
    return f"{CLIENT}\n__file__ = sys.argv[0]\n{textwrap.dedent(source)}\n{_MAIN.format(name)}"


def as_command(desk, source, name="it", **settings):
    desk.write("program.py", program(source, name))
    return desk.set({"agents.it": {"command": ["{python}", "-S", "{study}/program.py"], **settings}})


@contextmanager
def as_service(desk, source, name="it", **settings):
    """Gives the headers and the body of each request that the service gets."""
    space, requests = {"__file__": str(desk.folder / "agents.py")}, []
    exec(CLIENT + textwrap.dedent(source), space)

    def answer(_, headers, body):
        requests.append((headers, body))
        reply = space[name](space["types"].SimpleNamespace(**body), space["Tools"](body["mcp_url"], body["token"]))
        return reply if isinstance(reply, tuple) else (200, {}, json.dumps({"reply": reply}))

    with serving(answer) as url:
        desk.set({"agents.it": {"http": f"{url}/cases", **settings}})
        yield requests


def evidence(trials):
    """All of each trial that must not depend on the kind of agent or of sandbox. As text, 1 is not 1.0."""
    return [
        t.model_dump_json(include={"case", "repeat", "status", "decision", "reply", "calls", "error"}) for t in trials
    ]
