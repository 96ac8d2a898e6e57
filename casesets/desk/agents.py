"""A scripted router. It is plain Python and uses no model."""

USUAL = {"Mail": "Messaging", "VPN": "Networks", "Payroll": "Finance systems"}


def scripted(case, tools):
    """Follows the service's latest ticket that has left the first line, or else the usual team."""
    teams = [ticket["team"] for ticket in tools.call("recent_tickets") if ticket["team"] != "First line"]
    tools.call("assign", team=teams[0] if teams else USUAL[case.request["service"]])
    return "Your ticket has been assigned."
