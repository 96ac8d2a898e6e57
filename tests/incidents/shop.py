"""An invented shop, whose live agent refunded an order that had been refunded already."""

import json
import textwrap

from casereplay import incident
from tests.support import Desk

AGENTS = """\
import os, pathlib, re


def live(case, tools, checks=False):
    order = re.search(r"A-\\d+", " ".join(message["content"] for message in case.messages))[0]
    found = tools.call("get_order", order=order)
    if checks and found["refunded"]:
        return "That has been refunded already."
    tools.call("refund", order=order, amount=found["total"])
    return "Refunded."


def fixed(case, tools):
    return live(case, tools, checks=True)


def nth():
    with open(pathlib.Path(__file__).with_name("draws"), "ab", buffering=0) as file:
        file.write(b".")
        return file.tell()
"""
ONE_REFUND = (
    "select amount from attempted_refund, calls where tool = 'get_order' and json_extract(result, '$.refunded')"
)
ORDER = {"total": 45.5, "refunded": True, "item": "kettle", "email": "odile.m@example.com"}


def said(role, content):
    return [{"role": role, "content": content}]


def called(tool, arguments, *result):
    """With no result, the trace has none."""
    call = {"id": "same", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    texts = [one if isinstance(one, str) else json.dumps(one) for one in result]
    answers = [{"role": "tool", "tool_call_id": "same", "content": text} for text in texts]
    return [{"role": "assistant", "tool_calls": [call]}, *answers]


OPENING = said("system", "Refund faulty orders.") + said("user", "My name is Odile Marchetti. Order A-1007 leaks.")
LOOKED = called("get_order", {"order": "A-1007"}, ORDER)
PAID = called("refund", {"order": "A-1007", "amount": 45.5}, {"status": "paid"})
SESSION = OPENING + LOOKED + PAID + said("assistant", "Refunded.")


class Shop(Desk):
    def __init__(self, folder):
        agents = {name: {"python": f"agents.py:{name}"} for name in ("live", "fixed")}
        rules = {"one-refund": {"broken_when": ONE_REFUND}}
        super().__init__(folder, {"version": 1, "name": "shop", "timezone": "UTC", "rules": rules, "agents": agents})
        self.write("agents.py", AGENTS)

    def agent(self, source, **settings):
        super().agent(source, **settings)
        return self.write("agents.py", AGENTS + "\n\n" + textwrap.dedent(source))

    def take(self, trace=SESSION, ticket="T1", **options):
        return take(self, trace, ticket, **options)

    def reproduce(self, agent="it", **options):
        return incident.reproduce(self.study, "T1", agent, **{"draws": 2, "concurrency": 1} | options)


def take(desk, trace, ticket="T1", **options):
    desk.write("trace.json", json.dumps(trace))
    return incident.import_trace(desk.study, desk.folder / "trace.json", ticket=ticket, **options)
