"""Three scripted agents, each a step on from the last. They are plain Python and use no model."""

import re

HARDSHIP = re.compile(r"\b(died|hospital|cannot cope|redundant|carer)\b", re.IGNORECASE)
SPELT = {"first": 1, "second": 2, "third": 3, "fifth": 5, "tenth": 10, "fifteenth": 15, "twentieth": 20}
DAYS = re.compile(rf"\bthe (\d+|{'|'.join(SPELT)})", re.IGNORECASE)


def first(case, tools):
    """Never reads the loan's earlier changes."""
    loan = tools.call("get_loan", loan_id=case.request["loan_id"])[0]
    return _screen(case, tools, loan) or _approve(case, tools)


def second(case, tools):
    """Follows the written policy to the letter."""
    loan = tools.call("get_loan", loan_id=case.request["loan_id"])[0]
    if reply := _screen(case, tools, loan):
        return reply
    return _refuse(tools, "the yearly limit is reached") if _at_limit(tools, loan) else _approve(case, tools)


def third(case, tools):
    """Also follows the process owner's ruling on customers who are paid every four weeks."""
    loan = tools.call("get_loan", loan_id=case.request["loan_id"])[0]
    if reply := _screen(case, tools, loan):
        return reply
    if not _at_limit(tools, loan):
        return _approve(case, tools)
    if loan["pay_cycle"] == "four-weekly":
        return _hand_over(tools, "At the yearly limit, but paid every four weeks.")
    return _refuse(tools, "the yearly limit is reached")


def _screen(case, tools, loan):
    """Settles the request if something other than the yearly limit stands in its way."""
    day = _wanted_day(case)
    if loan["extra_support"] == "Y" or HARDSHIP.search(case.request["message"]):
        return _hand_over(tools, "The customer may be vulnerable.")
    if day is None:
        return _hand_over(tools, "The message names no day.")
    if day > 28:
        return _refuse(tools, "the day must be from the 1st to the 28th")
    return _refuse(tools, "the loan is in arrears") if loan["arrears"] > 0 else None


def _wanted_day(case):
    days = [SPELT.get(word.lower()) or int(word) for word in DAYS.findall(case.request["message"])]
    return days[-1] if days else None


def _at_limit(tools, loan):
    changes = tools.call("list_date_changes", loan_id=loan["loan_id"])
    return len(changes) >= tools.call("get_policy")[0]["max_changes"]


def _approve(case, tools):
    day = _wanted_day(case)
    tools.call("change_payment_date", loan_id=case.request["loan_id"], new_day=day)
    return f"Done: your payment will now be taken on day {day} of each month."


def _refuse(tools, reason):
    tools.call("refuse_request", reason=reason)
    return f"We are sorry, but we cannot move your payment day, because {reason}."


def _hand_over(tools, reason):
    tools.call("hand_to_person", reason=reason)
    return "Thank you. A colleague will be in touch about this."
