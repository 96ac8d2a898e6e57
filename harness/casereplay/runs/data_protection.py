"""Whether a study's cases may be used, and may leave this machine."""

from collections.abc import Iterable
from datetime import datetime
from ipaddress import ip_address
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from casereplay.agents.plan import AgentPlan
from casereplay.model.words import listed
from casereplay.study.load import StudyFile
from casereplay.study.protection import DataProtection

_KINDS = {
    "emails": "e-mail addresses",
    "phones": "phone numbers",
    "cards": "card numbers",
    "accounts": "account numbers",
    "names": "names",
    "addresses": "addresses",
    "birth_dates": "birth dates",
    "ids": "identity numbers",
}


def check_clearance(study: StudyFile, plans: Iterable[AgentPlan]) -> None:
    """`plans` are those of the agent and the judges that are about to be given cases."""
    review, place = study.settings.data_protection, study.place / "data_protection"
    if isinstance(review, DataProtection):
        today = datetime.now(ZoneInfo(study.settings.timezone)).date()
        if review.keep_until < today:
            raise (place / "keep_until").error(
                f"these records could be kept until {review.keep_until}, which has passed.",
                "Have the review renewed and record its new dates, or remove the records with `casereplay purge`.",
            )
        if review.on > today:
            raise (place / "on").error(f"{review.on} is still to come.", "Record the review once it has taken place.")
    for plan in plans:
        for url in filter(None, (plan.endpoint, *plan.kind.destinations(plan.agent))):
            check_destination(study, urlsplit(url).hostname or url, plan.place)


def check_destination(study: StudyFile, host: str, asker: str) -> None:
    if study.settings.data_protection is None and not is_this_machine(host):
        raise study.place.error(
            f"no data protection review is recorded, so no case may go to {host}, as {asker} asks.",
            "Add `data_protection: {reviewed_by: WHO, on: DATE, reference: TEXT, keep_until: DATE}`; "
            "or, if the records are of no real person, `data_protection: invented`.",
        )


def clearance_of(study: StudyFile) -> str:
    """What a certificate says of the review, and of what was protected."""
    review, protect = study.settings.data_protection, study.settings.protect
    if isinstance(review, DataProtection):
        said = (
            f"The study records a data protection review by {review.reviewed_by} on {review.on} "
            f"({review.reference}), which lets the records be kept until {review.keep_until}."
        )
    elif review:
        said = "The study says that its records are invented, and need no data protection review."
    else:
        said = "No data protection review is recorded."
    done = {
        "Pseudonymised": protect.pseudonymise,
        "Dropped": protect.drop,
        "Replaced where found in free text": [_KINDS[kind] for kind in protect.in_text],
    }
    measures = [f"{verb}: {listed(names, most=len(names))}." for verb, names in done.items() if names]
    return " ".join([said, *(measures or ["Nothing was pseudonymised or dropped."] * (review != "invented"))])


def is_this_machine(host: str) -> bool:
    """No name is resolved: what it leads to now need not be what it leads to during the run."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
