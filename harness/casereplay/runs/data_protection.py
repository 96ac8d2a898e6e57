"""This module checks whether a study's cases may be used, and whether they may leave this machine."""

from collections.abc import Iterable
from datetime import datetime
from ipaddress import ip_address
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from casereplay.agents.kinds import find_kind
from casereplay.agents.plan import AgentPlan
from casereplay.model.words import listed
from casereplay.study.load import StudyFile
from casereplay.study.protection import DataProtection

_PERSONAL_DATA_NAMES = {
    "emails": "e-mail addresses",
    "phones": "phone numbers",
    "cards": "card numbers",
    "accounts": "account numbers",
    "names": "names",
    "addresses": "addresses",
    "birth_dates": "birth dates",
    "ids": "identity numbers",
}


def check_review(study: StudyFile, plans: Iterable[AgentPlan]) -> None:
    """Refuses to go on if the data protection review is not in force, or if sending the cases out needs one.

    `plans` describes the agent and the judges that are about to be given cases.
    """
    review = study.settings.data_protection
    if isinstance(review, DataProtection):
        _check_review_dates(study, review)
    for plan in plans:
        for url in (plan.endpoint, *find_kind(plan.agent.kind).destinations(plan.agent)):
            if url:
                check_destination(study, urlsplit(url).hostname or url, plan.place)


def _check_review_dates(study: StudyFile, review: DataProtection) -> None:
    place = study.place / "data_protection"
    today = datetime.now(ZoneInfo(study.settings.timezone)).date()
    if review.keep_until < today:
        raise (place / "keep_until").error(
            f"these records could be kept until {review.keep_until}, which has passed.",
            "Have the review renewed and record its new dates, or remove the records with `casereplay purge`.",
        )
    if review.on > today:
        raise (place / "on").error(f"{review.on} is still to come.", "Record the review once it has taken place.")


def check_destination(study: StudyFile, host: str, asker: str) -> None:
    """Refuses to send cases to another machine if no review is recorded. `asker` is the setting that names the host."""
    if study.settings.data_protection is None and not is_this_machine(host):
        raise study.place.error(
            f"no data protection review is recorded, so no case may go to {host}, as {asker} asks.",
            "Add `data_protection: {reviewed_by: WHO, on: DATE, reference: TEXT, keep_until: DATE}`; "
            "or, if the records are of no real person, `data_protection: invented`.",
        )


def describe_protection(study: StudyFile) -> str:
    """Returns the certificate's sentences about the data protection review and about what was protected."""
    protect = study.settings.protect
    names_by_measure = {
        "Pseudonymised": protect.pseudonymise,
        "Dropped": protect.drop,
        "Replaced where found in free text": [_PERSONAL_DATA_NAMES[kind] for kind in protect.in_text],
    }
    measures = [f"{measure}: {listed(names, most=len(names))}." for measure, names in names_by_measure.items() if names]
    if not measures and study.settings.data_protection != "invented":
        measures.append("Nothing was pseudonymised or dropped.")
    return " ".join([_describe_review(study), *measures])


def _describe_review(study: StudyFile) -> str:
    review = study.settings.data_protection
    if isinstance(review, DataProtection):
        return (
            f"The study records a data protection review by {review.reviewed_by} on {review.on} "
            f"({review.reference}), which lets the records be kept until {review.keep_until}."
        )
    if review:
        return "The study says that its records are invented, and need no data protection review."
    return "No data protection review is recorded."


def is_this_machine(host: str) -> bool:
    """Says whether the host is a loopback address or `localhost`.

    No other name is looked up, because it might lead somewhere else by the time of the run.
    """
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
