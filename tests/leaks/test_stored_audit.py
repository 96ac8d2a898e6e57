"""A command that gives a verdict audits the case set once, and the store keeps what it found."""

import casereplay
from casereplay.store import casesets


def census(desk):
    with desk.study.open_store() as store:
        return casesets.caseset(store).census


def steps(command, desk, *arguments):
    """The names of the steps that the command reports."""
    seen = set()
    command(desk.study, *arguments, progress=lambda step, done, total: seen.add(step))
    return seen


def test_a_plain_build_does_not_audit(desk):
    desk.build()
    assert census(desk).suspects is None


def test_a_run_after_a_build_audits_once(desk):
    desk.build()
    assert "Looking for leaks" in steps(casereplay.run, desk, "sound")
    assert census(desk).suspects == ()
    assert "Reading the exports" not in steps(casereplay.score, desk)


def test_a_run_after_an_audit_reads_no_export(desk):
    casereplay.audit(desk.study)
    assert "Reading the exports" not in steps(casereplay.run, desk, "sound")
