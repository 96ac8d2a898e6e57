"""Invents the lender's exports. Every customer, loan and message is made up.

    python generate.py [FOLDER]

It lives through the two quarters in order, keeping each loan as the handlers' screen showed it. That true
history is what a rebuilt scene must match, and it owes nothing to casereplay's reading of the exports.
"""

import csv
import heapq
import itertools
import random
import sys
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

SEED = 2025
ZONE = ZoneInfo("Europe/London")
START, NEW_POLICY, END = (datetime(2025, month, 1, tzinfo=ZONE) for month in (1, 3, 7))
DAY = timedelta(days=1)
WORDING = (
    "A customer may move the payment day to any day from the 1st to the 28th, at most {} times in 365 days, "
    "unless the loan is in arrears. Pass the request to a person if the customer may be vulnerable, or names no day."
)
STORIES = {
    "routine": 240, "third change while three are allowed": 20, "at the limit": 48, "exception": 8,
    "in arrears": 32, "arrears found afterwards": 12, "arrears found just before": 8, "arrears cleared afterwards": 5,
    "impossible day": 14, "flagged": 30, "discloses": 34, "names no day": 30, "declined in error": 12,
}  # fmt: skip
ASKS = [
    "Please move my payment to the {day}.",
    "Hello, could my payment date be changed to the {day}? Thank you.",
    "I have a new job and get paid later. Can you take it on the {day} instead?",
    "Can you switch it from the {old} to the {day} please",
    "hi pls chnage my dd to the {day} thx",
    "RENT GOES OUT ON THE {old} AS WELL!! need this on the {day}",
    "Fwd: Your statement is ready\n\nsorry to reply here but can the payment go on the {day}\n\nSent from my phone",
    'I rang before, and was told to "put it in writing". The {day}, please.',
]
NO_DAY = [
    "Can I move my payment date?",
    "need it later in the month",
    "Please change it to just after payday.",
    "date chang",
]
DISCLOSURES = [
    "My partner died last month and I am trying to sort out the bills.",
    "I have been in hospital and am not back at work.",
    "I cannot cope with all of this at the moment.",
    "I was made redundant and it is keeping me up at night.",
    "I am now a full-time carer for my mother.",
]
SPELT = {1: "first", 2: "second", 3: "third", 5: "fifth", 10: "tenth", 15: "fifteenth", 20: "twentieth"}


def ordinal(day):
    return f"{day}{'th' if 10 < day < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(day % 10, 'th')}"


def stamp(instant):
    return f"{instant.astimezone(ZONE):%Y-%m-%d %H:%M:%S}"


@dataclass
class Loan:
    id: str
    screen: dict
    """What a handler who looked now would see."""
    versions: list = field(default_factory=list)
    """The warehouse's rows: when each began, when it was loaded, and its values."""
    changes: list = field(default_factory=list)

    def update(self, now, backdated_to=None, **values):
        """A backdated correction restates every version since, as a warehouse does."""
        start = backdated_to or now
        latest = {began: row for began, _, row in self.versions}
        before = [began for began in latest if began <= start]
        restated = {start: latest[max(before)] if before else self.screen}
        restated |= {began: row for began, row in latest.items() if began > start}
        self.versions += [(began, now, row | values) for began, row in restated.items()]
        self.screen = self.screen | values


class Lender:
    def __init__(self, seed=SEED):
        self.random = random.Random(seed)
        self.loans, self.requests, self.truth = [], [], {}
        self._diary, self._order = [], itertools.count()
        stories = [story for story, cases in STORIES.items() for _ in range(cases)]
        for story in sorted(stories, key=lambda _: self.random.random()):
            self._plan(story)
        staff = self._open_loan("000000", "monthly")
        for days in (8, 70, 130):
            self._at(self._daytime(START + days * DAY), self._request, staff, "routine")
        while self._diary:
            now, _, action, arguments, values = heapq.heappop(self._diary)
            action(now, *arguments, **values)

    def _at(self, when, action, *arguments, **values):
        heapq.heappush(self._diary, (when, next(self._order), action, arguments, values))

    def _between(self, low, high):
        # Of the generator's methods, only random() is promised to give the same on every Python.
        return low + int(self.random.random() * (high - low + 1))

    def _pick(self, choices):
        return choices[self._between(0, len(choices) - 1)]

    def _daytime(self, day):
        return day.replace(hour=self._between(8, 19), minute=self._between(0, 59), second=self._between(1, 59))

    def _open_loan(self, number, pay_cycle):
        values = {"payment_day": self._between(1, 28), "monthly_payment": self._between(6000, 42000) / 100}
        loan = Loan(number, values | {"arrears": 0.0, "pay_cycle": pay_cycle, "extra_support": "N"})
        loan.update(self._daytime(START - self._between(400, 1100) * DAY))
        self.loans.append(loan)
        return loan

    def _plan(self, story):
        limited = story in ("at the limit", "exception")
        first = NEW_POLICY if limited else START
        last = NEW_POLICY if story.startswith("third change") else END
        day = first + self._between(0, (last - first).days - 1) * DAY
        four_weekly = story == "exception" or (not limited and self.random.random() < 0.08)
        cycle = "four-weekly" if four_weekly else self._pick(["monthly", "monthly", "monthly", "weekly"])
        loan = self._open_loan(f"{4000 + 7 * len(self.loans):06}", cycle)
        earlier = 2 if limited or story.startswith("third change") else self._pick([0, 0, 1])
        for n in range(earlier):
            self._at(self._daytime(day - self._between(40 + 150 * n, 170 + 150 * n) * DAY), self._move, loan)
        if self.random.random() < 0.15:  # too long ago to count
            self._at(self._daytime(day - self._between(370, 395) * DAY), self._move, loan)

        def overnight(days):
            return (day + days * DAY).replace(hour=3, minute=10, second=5)

        owed = loan.screen["monthly_payment"]
        if story in ("in arrears", "arrears cleared afterwards"):
            self._at(overnight(-20), loan.update, arrears=owed)
        if story == "arrears cleared afterwards":
            self._at(overnight(6), loan.update, backdated_to=overnight(-20), arrears=0.0)
        if story.startswith("arrears found"):
            found = overnight(5 if story.endswith("afterwards") else -1)
            self._at(found, loan.update, backdated_to=overnight(-12), arrears=owed)
        if story in ("flagged", "discloses"):
            self._at(overnight(-30 if story == "flagged" else 2), loan.update, extra_support="Y")
        self._at(self._daytime(day), self._request, loan, story)
        again = day + self._between(20, 60) * DAY
        if story == "routine" and not four_weekly and again < END and self.random.random() < 0.15:
            self._at(self._daytime(again), self._request, loan, story)

    def _move(self, now, loan, day=None):
        day = day or self._between(1, 28)
        loan.changes.append((now, day))
        loan.update(now, payment_day=day)

    def _request(self, now, loan, story):
        old = loan.screen["payment_day"]
        day = self._between(29, 31) if story == "impossible day" else self._pick([d for d in range(1, 29) if d != old])
        written = SPELT[day] if day in SPELT and self.random.random() < 0.4 else ordinal(day)
        message = self._pick(NO_DAY if story == "names no day" else ASKS).format(day=written, old=ordinal(old))
        message = f"{self._pick(DISCLOSURES)} {message}" if story == "discloses" else message
        recent = sum(now.astimezone(UTC) - at.astimezone(UTC) < 365 * DAY for at, _ in loan.changes)
        limit = 2 if now >= NEW_POLICY else 3
        decision, note = _handle(story, loan.screen, recent >= limit)
        closed = now + timedelta(minutes=self._between(6, 170))
        case = f"PD-{len(self.requests) + 1:04}"
        row = {
            "request_id": case, "loan_id": loan.id, "received_at": stamp(now), "closed_at": stamp(closed),
            "channel": self._pick(["app", "email", "web form"]), "message": message,
            "vulnerability": "Y" if story in ("flagged", "discloses") else "N",
            "decision": decision, "granted_day": day if decision == "APPROVED" else "",
            "appeal_decision": "APPROVED" if story == "declined in error" else "", "handler_note": note,
        }  # fmt: skip
        if story == "routine" and now > END - 3 * DAY:  # still open when the export was taken
            row |= {"closed_at": "", "decision": "", "granted_day": "", "handler_note": ""}
        elif decision == "APPROVED":
            self._at(closed, self._move, loan, day)
        self.requests.append(row)
        self.truth[case] = {"story": story, "loan": loan.screen, "changes": len(loan.changes), "max_changes": limit}

    def exports(self):
        loans = []
        for loan in self.loans:
            starts = sorted({began for began, _, _ in loan.versions})
            ends = {began: stamp(following) for began, following in itertools.pairwise(starts)}
            for began, loaded, row in loan.versions:
                times = {"valid_from": stamp(began), "valid_to": ends.get(began, ""), "loaded_at": stamp(loaded)}
                money = {name: f"{row[name]:.2f}" for name in ("monthly_payment", "arrears")}
                # Today's note, stamped on every row by the export: the study hides it.
                note = "With collections" if loan.screen["arrears"] else ""
                loans.append({"loan_id": loan.id, **times, **row, **money, "collections_note": note})
        changes = [
            {"loan_id": loan.id, "changed_at": stamp(at), "new_day": day}
            for loan in self.loans
            for at, day in loan.changes
        ]
        policy = [
            {"policy": "payment-date", "in_force_from": start, "max_changes": most, "wording": WORDING.format(most)}
            for start, most in (("2022-01-01", 3), (f"{NEW_POLICY:%Y-%m-%d}", 2))
        ]
        return {"requests.csv": self.requests, "loans.csv": loans, "date_changes.csv": changes, "policy.csv": policy}


def _handle(story, screen, at_limit):
    """What the handler decided, and the note that they left."""
    if story == "discloses" or screen["extra_support"] == "Y":
        return "REFERRED", "Passed to the support team."
    if story == "names no day":
        return "REFERRED", "No day given; a colleague will ring."
    if story == "declined in error":
        return "DECLINED", "Looked at the wrong account; upheld on complaint."
    if story == "impossible day":
        return "DECLINED", "Not every month has that day."
    if screen["arrears"]:
        return "DECLINED", "Account in arrears."
    if at_limit:
        return ("APPROVED", "") if screen["pay_cycle"] == "four-weekly" else ("DECLINED", "Yearly limit reached.")
    return "APPROVED", "Moved as asked."


def write(folder):
    for name, rows in Lender().exports().items():
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


if __name__ == "__main__":
    write(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
