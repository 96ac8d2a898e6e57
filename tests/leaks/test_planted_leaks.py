"""Each kind of leak is planted in a clean copy of the lender example."""

import polars as pl
import pytest

import casereplay
from tests.support import GONE, example_desk

pytestmark = pytest.mark.slow
SHOW = ["loan_id", "channel", "message"]
OWN = {"request_id": "case.request_id"}
LOAN = {"loan_id": "case.loan_id"}
EARLIER = {"shape": "events", "at": "received_at"}
NUMBER = pl.int_range(pl.len())
APPROVED = pl.col("decision") == "APPROVED"


def read(desk, name="requests.csv"):
    return pl.read_csv(desk.folder / name, infer_schema=False)


def in_request(desk, value, **options):
    read(desk).with_columns(x=value).write_csv(desk.folder / "requests.csv")
    desk.set({"cases.show": [*SHOW, "x"]} | {f"cases.{key}": given for key, given in options.items()})


def in_loans(desk, value):
    """Stamps on every version of a loan something of its first request."""
    firsts = read(desk).with_columns(x=value).unique("loan_id", keep="first").select("loan_id", "x")
    read(desk, "loans.csv").join(firsts, on="loan_id", how="left", maintain_order="left").write_csv(
        desk.folder / "loans.csv"
    )


def as_table(desk, rows, history=None, **options):
    rows.write_csv(desk.folder / "extra.csv")
    desk.set({"tables.extra": {"source": "extra.csv", "history": history or {"shape": "static"}, **options}})


def personal_notes(desk):
    notes = pl.format("Rang the customer about it, call {}.", NUMBER)
    read(desk).with_columns(handler_note=notes).write_csv(desk.folder / "requests.csv")
    return desk


def back_filled(desk):
    ends_owing = (pl.col("arrears").last().over("loan_id") != "0.00") & (
        pl.col("arrears").first().over("loan_id") == "0.00"
    )
    loans = read(desk, "loans.csv").with_columns(
        stage=pl.when(pl.col("arrears") == "0.00").then(pl.lit("live")).otherwise(pl.lit("owing"))
    )
    loans.with_columns(x=pl.when(ends_owing).then(pl.lit("Agency ") + pl.col("loan_id").str.tail(1))).write_csv(
        desk.folder / "loans.csv"
    )


def changed_static(desk):
    as_table(desk, pl.DataFrame({"product": ["loan"], "x": [5]}))
    desk.build()
    as_table(desk, pl.DataFrame({"product": ["loan"], "x": [6]}))


PLANTS = {
    "a later time in the request": ("certain", "request.x", lambda d: in_request(d, pl.col("closed_at"))),
    "a later date typed as text": ("certain", "request.x", lambda d: in_request(d, pl.lit("31/12/2025"), types={"x": "text"})),
    "a later date as a number": ("certain", "request.x", lambda d: in_request(d, pl.lit("20251231"))),
    "a later time among other texts": ("certain", "request.x", lambda d: in_request(d, pl.when(APPROVED).then("closed_at").otherwise(pl.lit("n/a")))),
    "a closing time stamped on every version": ("certain", "loans.x", lambda d: in_loans(d, pl.col("closed_at"))),
    "a history declared static": ("certain", "date_changes.changed_at", lambda d: d.set({"tables.date_changes.history": {"shape": "static"}})),
    "corrections with no recorded_at": ("certain", "loans.loaded_at", lambda d: d.set({"tables.loans.history.recorded_at": GONE, "tables.loans.history.newest_first": False})),
    "a copy of the outcome": ("certain", "request.x", lambda d: in_request(d, pl.col("decision").str.to_titlecase())),
    "a column derived from the outcome": ("certain", "request.x", lambda d: d.set({"cases.columns": {"y": "length(decision)", "x": "y % 2"}, "cases.show": [*SHOW, "x"]})),
    "the column that the outcome is derived from": ("certain", "request.decision", lambda d: d.set({"cases.columns": {"y": "upper(decision)"}, "cases.outcome.column": "y", "cases.show": [*SHOW, "decision"]})),
    "the case source as a table": ("certain", "earlier.decision", lambda d: d.set({"tables.earlier": {"source": "./requests.csv", "history": {"shape": "events", "at": "received_at"}, "link": {"loan_id": "case.loan_id"}, "show": ["decision"]}})),
    "the outcome in another export": ("certain", "extra.x", lambda d: as_table(d, read(d).select("request_id", x="decision"), link=OWN)),
    "everyone's outcomes in an unlinked table": ("certain", "extra.x", lambda d: as_table(d, read(d).select(ref="request_id", x="decision"))),
    "a few outcomes, backdated": ("certain", "extra.x", lambda d: as_table(d, read(d).gather_every(40).select("request_id", at=pl.lit("2024-01-01"), x="decision"), {"shape": "events", "at": "at"}, link=OWN)),
    "the handler's note in the message": ("certain", "request.x", lambda d: in_request(personal_notes(d), pl.when(NUMBER == 7).then("FWD:  " + pl.col("handler_note").str.to_uppercase()))),
    "the handler's note on the account": ("certain", "loans.x", lambda d: in_loans(personal_notes(d), "Note: " + pl.col("handler_note"))),
    "a later time with a zone's name": ("certain", "request.x", lambda d: in_request(d, pl.lit("2026-06-01 10:00:00 BST"))),
    "a later time as Oracle writes it": ("certain", "request.x", lambda d: in_request(d, pl.lit("15-DEC-26 10.30.00.000000 AM"))),
    "the outcome in a third of the requests": ("certain", "request.x", lambda d: in_request(d, pl.when(NUMBER % 3 == 0).then("decision"))),
    "a known_at that comes too early": ("certain", "extra.decision", lambda d: as_table(d, read(d), EARLIER, link=LOAN, show=["decision"], known_at={"decision": "received_at"})),
    "a second export of the case source": ("certain", "extra.decision", lambda d: as_table(d, read(d), EARLIER, link=LOAN, show=["decision"])),
    "an appeal shown from the closing": ("suspect", "extra.appeal_decision", lambda d: as_table(d, read(d), EARLIER, link=LOAN, show=["appeal_decision"], known_at={"appeal_decision": "closed_at"})),
    "later rows with their time hidden": ("suspect", "extra.changed_at", lambda d: as_table(d, read(d, "date_changes.csv").head(60), link=LOAN, hide=["changed_at"])),
    "the outcome beside a running number": ("suspect", "request.x", lambda d: in_request(d, pl.format("{} {}", "decision", "request_id"))),
    "a mark on the cases that were overturned": ("suspect", "request.x", lambda d: in_request(d, pl.when(pl.col("appeal_decision").is_not_null()).then(pl.lit("yes")))),
    "a column that is filled only on approval": ("suspect", "request.granted_day", lambda d: d.set({"cases.show": [*SHOW, "granted_day"]})),
    "the outcome in a code, with some noise": ("suspect", "request.x", lambda d: in_request(d, pl.when(NUMBER % 50 == 0).then(pl.lit("Q9")).otherwise("Q" + pl.col("decision").str.slice(0, 1)))),
    "an amount that tells": ("suspect", "request.x", lambda d: in_request(d, NUMBER + APPROVED.cast(pl.Int64) * 1000)),
    "rows that only approvals have": ("suspect", "extra", lambda d: as_table(d, read(d).filter(APPROVED).select("request_id", x=NUMBER), link=OWN)),
    "a back-filled column": ("suspect", "loans.x", back_filled),
    "a date on the day of arrival": ("suspect", "request.x", lambda d: in_request(d, pl.col("received_at").str.head(10))),
    "a static table that changed": ("suspect", "extra.x", changed_static),
}  # fmt: skip


@pytest.fixture
def lender(tmp_path):
    return example_desk(tmp_path, "lender").set({"rules": GONE, "gates.rules": GONE})


@pytest.mark.parametrize("kind", PLANTS)
def test_a_planted_leak_is_found_and_nothing_else_is_blamed(lender, kind):
    certainty, where, plant = PLANTS[kind]
    plant(lender)
    leaks = {leak.where: leak for leak in casereplay.audit(lender.study).leaks}
    assert leaks[where].certainty == certainty
    assert set(leaks) - {"extra.request_id"} == {where}
    assert leaks[where].examples or "static" in kind


@pytest.mark.parametrize(
    "plant",
    [
        lambda d: None,
        lambda d: d.set({"cases.show": [*SHOW, "request_id", "received_at", "vulnerability"]}),
        lambda d: in_request(d, pl.lit("2025-12-31"), scheduled=["x"]),
        lambda d: in_request(d, pl.lit("Can it start on 2025-12-31 or later?")),
        lambda d: in_request(d, pl.when(NUMBER == 0).then(pl.lit("20301122")).otherwise(NUMBER + 40_000_000)),
        lambda d: in_request(d, pl.col("decision").shift(1)),
        lambda d: in_request(d, pl.lit("Account in arrears. Yearly limit reached.")),
        lambda d: d.set({"tables.earlier": {"source": "requests.csv", "history": {"shape": "events", "at": "received_at"}, "link": {"loan_id": "case.loan_id"}, "show": ["request_id", "decision", "closed_at"], "known_at": {"decision": "closed_at", "closed_at": "closed_at"}}}),
    ],
    ids=["clean", "ids and own time", "scheduled", "a date in a sentence", "an account number", "another's outcome", "stock wording", "known_at"],
)  # fmt: skip
def test_what_only_looks_like_a_leak_raises_no_alarm(lender, plant):
    plant(lender)
    assert casereplay.audit(lender.study).leaks == ()
