"""The scripted agent that every contender runs: three reads and one action. It needs only the standard library."""

import json
import time

REPEATS = 3
AT_ONCE = 100


def handle(request, call):
    [account] = call("get_account", account=request["account"])
    payments = call("recent_payments", account=request["account"], most=10)
    notes = call("get_notes", account=request["account"])
    if account["refunds"] or not payments or not notes:
        call("decline", reason="One refund a year")
        return "We cannot refund this fee."
    call("refund", account=request["account"], amount=request["asked"])
    return "The fee is refunded."


def quick(case, tools):
    return handle(case.request, tools.call)


def waiting(case, tools):
    time.sleep(1)
    return handle(case.request, tools.call)


async def awaiting(case, tools):
    import asyncio

    await asyncio.sleep(1)
    return handle(case.request, tools.call)


def looking_up(case, tools):
    if case.id.endswith("00"):
        assert tools.call("get_tariff", code="T000007")
    return handle(case.request, tools.call)


def cases(path):
    with open(path, encoding="utf-8") as file:  # noqa: PTH123
        yield from map(json.loads, file)


def over_lists(case):
    """One trial with plain functions for tools, as the peers have. It gives the decision."""
    tables, decided = case["tables"], []

    def call(tool, **given):
        if tool in ("refund", "decline"):
            return decided.append(tool)
        table = {"get_account": "accounts", "recent_payments": "payments", "get_notes": "notes"}[tool]
        rows = [row for row in tables[table] if row["account"] == given["account"]]
        return sorted(rows, key=lambda row: row["paid_on"], reverse=True)[: given["most"]] if "most" in given else rows

    handle(case["request"], call)
    return decided[0]
