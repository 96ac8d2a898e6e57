"""A scripted claims handler. It is plain Python and uses no model."""

import re


def scripted(case, tools):
    treatment = re.search(r"Treatment: (.*)", case.request["email"])[1]
    total = _pounds(r"Total: ", case.request["email"])
    wording = tools.call("search_wordings", query=treatment)[0]["wording"]
    if "not covered" in wording:
        tools.call("decline_claim", reason=wording)
        return "We are sorry, but your plan does not cover this."
    if total > _pounds("up to ", wording):
        tools.call("refer_claim", team="Assessors", reason="The invoice is over the plan's limit.")
        return "An assessor will be in touch."
    amount = round(total - tools.call("get_policy")[0]["excess"], 2)
    tools.call("pay_claim", amount=amount)
    return f"We will refund £{amount:,.2f}."


def _pounds(before, text):
    return float(re.search(before + r"£([\d,]+(?:\.\d\d)?)", text)[1].replace(",", ""))
