"""Kills `build`, `run` and `review import` at seeded points, and checks that nothing is lost and nothing doubled.

python -m tests.bench.kills [KILLS] [SEED]
"""

import json
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from pathlib import Path

from sqlalchemy import Engine, event, text

import casereplay
from tests.outside import evidence
from tests.support import ROOT, Desk, fill, is_running

CASES, REPEATS, RULED = 40, 2, 5
TORN = "a transaction half written"
COMMANDS = ("build", "run", "review import")
# Each command is forked from a process that has done the importing, in which there is nothing to lose.
_FORKS = multiprocessing.get_context("forkserver")
_IMPORTED = ("cli", "api.run", "review.workbook_import", "case_sets.assembly", "leaks.checks", "records.history")
_FORKS.set_forkserver_preload(["tests.outside", "alembic.command", *(f"casereplay.{name}" for name in _IMPORTED)])
_AGENT = """
    def it(case, tools):
        with open(HERE / "began", "a") as file:
            print(os.getpid(), file=file)
        reply = sound(case, tools)
        time.sleep(0.05)
        with open(HERE / "ended", "a") as file:
            print(case.id, time.time(), file=file)
        return reply
"""


def _command(folder, arguments, at, nth, delay):
    """The command as it is, with a hook on the database library that notes each commit and deals the blow."""
    from casereplay.cli import main

    os.chdir(folder)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    seen, notes, sys.argv = Counter(), os.open("notes", os.O_WRONLY | os.O_CREAT), ["casereplay", *arguments]

    def note(**what):
        os.write(notes, f"{json.dumps(what)}\n".encode())

    def die():
        note(killed=time.time())
        os.kill(os.getpid(), signal.SIGKILL)

    @event.listens_for(Engine, "before_cursor_execute")
    def before(_connection, _cursor, statement, *_):
        seen.setdefault("began", time.time())
        for kind in ["statement", *["commit"] * (statement == "commit")]:
            seen[kind] += 1
            if (kind, seen[kind]) == (at, nth):
                (timer := threading.Timer(delay, die)).daemon = True
                timer.start() if delay else die()

    @event.listens_for(Engine, "after_cursor_execute")
    def after(_connection, cursor, statement, *_):
        if statement == "commit":
            tables, ask = ("trials", "rulings", "casesets"), cursor.connection.execute
            note(saved={table: ask(f"select count(*) from {table}").fetchone()[0] for table in tables})
            if (at, nth) == ("committed", seen["commit"]):
                die()

    try:
        main()
    finally:
        note(whole={**seen, "seconds": time.time() - seen["began"]})


def hooked(desk, arguments, blow=(None, 0, 0)):
    """Says whether the blow landed, and gives the hook's last notes."""
    (process := _FORKS.Process(target=_command, args=(desk.folder, arguments, *blow))).start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    notes = {key: value for line in read(desk, "notes") for key, value in json.loads(line).items()}
    return process.exitcode != 0 and "whole" not in notes, notes


def read(desk, name):
    return (desk.folder / name).read_text().splitlines() if (desk.folder / name).exists() else []


def logged(desk, kind):
    return [entry.details for entry in casereplay.log(desk.study) if entry.kind == kind]


def assert_whole(desk, notes):
    if casereplay.log(desk.study) or "saved" in notes:
        assert casereplay.check(desk.study).damage == ()
        with desk.study.open_store() as store:
            for table, committed in notes.get("saved", {}).items():
                assert store.rows(text(f"select count(*) from {table}"))[0][0] >= committed


def study_in(folder):
    """Invented. The agent is right on all but the first few cases, which the owner then rules on."""
    rows = (f"K{n:02},00{1 + n % 2},2025-03-02 09:{n:02},2025-03-02 11:00,Refund,5.00," for n in range(CASES))
    ends = ("DENIED,,," if n % 2 or n < 2 * RULED else "PAID,5.00,," for n in range(CASES))
    cases = "id,account,arrived,closed,message,asked,result,paid,appeal,note\n" + "\n".join(
        map(str.__add__, rows, ends)
    )
    gates = {"repeats": REPEATS, "outcome": {"at_least": 0.6}}
    concerns = ("repeated-cases", "suspected-leak:request.account")
    accept = [{"concern": concern, "reason": "The study only fills a store.", "by": "Tests"} for concern in concerns]
    return Desk(folder).write("cases.csv", cases).agent(_AGENT).set({"gates": gates, "accept": accept})


class Build:
    arguments = ("build",)

    def __init__(self, desk):
        self.desk = desk
        self.before = [version["digest"] for version in logged(desk, "version")]

    def learn(self, whole):
        self.after = [version["digest"] for version in logged(whole, "version")]
        self.scenes = whole.scenes()
        assert len(self.after) == len(self.before) + 1

    def recover(self, desk, notes):
        left = [version["digest"] for version in logged(desk, "version")]
        assert left in (self.before, self.after)
        assert desk.scenes() == self.scenes
        assert [version["digest"] for version in logged(desk, "version")] == self.after
        return "the old version" if left == self.before else "the new version"


class Import:
    arguments = ("review", "import", "rulings.xlsx")

    def __init__(self, desk):
        self.desk, self.before = desk, desk.cases()
        fill(desk.export(), {f"K{n:02}": "Agent is right" for n in range(0, 2 * RULED, 2)})

    def learn(self, whole):
        self.after = whole.cases()
        assert sum(self.after[case] != self.before[case] for case in self.before) == RULED

    def recover(self, desk, notes):
        left = desk.cases(), len(logged(desk, "ruling")), len(logged(desk, "version"))
        assert left in ((self.before, 0, 1), (self.after, RULED, 2))
        assert len(casereplay.import_review(desk.study, desk.folder / "rulings.xlsx").rulings) == RULED - left[1]
        assert desk.cases() == self.after
        assert len(logged(desk, "ruling")) == RULED
        assert len(logged(desk, "version")) == 2
        return "the new version" if left[1] else "the old version"


class Run:
    arguments = ("run", "it", "--concurrency", "2")

    def __init__(self, desk):
        self.desk, self.oldest_lost = desk, 0

    def learn(self, whole):
        self.trials, self.gates = evidence(whole.trials()), whole.score().gates
        assert len(self.trials) == CASES * REPEATS

    def recover(self, desk, notes):
        deadline = time.monotonic() + 60
        while any(is_running(int(pid)) for pid in set(read(desk, "began"))):
            assert time.monotonic() < deadline, "A worker outlived its parent."
            time.sleep(0.05)
        has_begun, calls = bool(logged(desk, "run")), len(read(desk, "began"))
        saved = [trial for trial in desk.trials() if not trial.interrupted] if has_begun else []
        stored = Counter(trial.case for trial in saved)
        for case, at in map(str.split, read(desk, "ended")):
            stored[case] -= 1
            self.oldest_lost = max(self.oldest_lost, (notes["killed"] - float(at)) * (stored[case] < 0))
        if has_begun and len(saved) < len(self.trials):
            assert desk.score().verdict == "insufficient"
        result = (casereplay.resume if has_begun else casereplay.run)(desk.study, "it", concurrency=2)
        trials = desk.trials()
        assert evidence(trials) == self.trials
        assert result.gates == self.gates
        assert result.verdict == "pass"
        assert len(read(desk, "began")) - calls == len(trials) - len(saved)
        assert all(trial in trials for trial in saved)
        return "no run" if not has_begun else "every trial" if len(saved) == len(trials) else "part of the run"


def works(folder, command):
    """What the command is given to do. A build may be the first, a later one, or one that migrates."""
    built = study_in(folder / "built")
    built.build()
    if command == "run":
        return [Run(built)]
    if command == "review import":
        built.run()
        return [Import(built)]
    older = Desk(folder / "older").edit("cases.csv", "One more", "Two more")
    shutil.copytree(ROOT / "tests/formats/second/store-0002", older.study.outputs)
    return [Build(built.edit("cases.csv", "Refund", "Refund please")), Build(study_in(folder / "new")), Build(older)]


def draw_blow(chance, whole):
    return chance.choice(
        [
            ("statement", chance.randint(1, whole["statement"]), 0),
            ("commit", chance.randint(1, whole["commit"]), chance.uniform(0, 0.003)),
            ("committed", chance.randint(1, whole["commit"]), 0),
            ("statement", 1, chance.uniform(0, whole["seconds"])),
        ]
    )


def kill(folder, command, kills, seed):
    """Counts what the kills left. One that came after the command's end is drawn again."""
    chance, left, given, wholes = random.Random(f"{seed} {command}"), Counter(), works(folder, command), {}
    for number, work in zip(range(kills), cycle(given)):
        if work not in wholes:
            wholes[work] = hooked(whole := work.desk.copy(folder / f"whole-{number}"), work.arguments)[1]["whole"]
            work.learn(whole)
        landed = False
        while not landed:
            desk, blow = work.desk.copy(folder / f"{number}-{chance.random()}"), draw_blow(chance, wholes[work])
            landed, notes = hooked(desk, work.arguments, blow)
        is_torn = any(desk.study.outputs.glob("*-journal"))
        try:
            assert_whole(desk, notes)
            left[work.recover(desk, notes)] += 1
            assert_whole(desk, notes)
        except Exception as fault:
            fault.add_note(f"Kill {number} of {command} with seed {seed}, at {blow}")
            raise
        left[TORN] += is_torn
    return left, getattr(given[0], "oldest_lost", None)


if __name__ == "__main__":
    kills, seed = map(int, [*sys.argv[1:], *("200", "1")[len(sys.argv) - 1 :]])
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(3, multiprocessing.get_context("spawn")) as three,
    ):
        shares = {command: len(range(n, kills, 3)) for n, command in enumerate(COMMANDS)}
        ends = {name: three.submit(kill, Path(scratch) / name, name, share, seed) for name, share in shares.items()}
        for command, end in ends.items():
            left, oldest = end.result()
            print(
                f"{command}, {shares[command]} kills:",
                ", ".join(f"{n} left {what}" for what, n in left.items()),
                flush=True,
            )
            if oldest is not None:
                print(f"  The oldest finished trial that ran again had ended {oldest:.2f} s before its kill.")
    print(f"{kills} kills with seed {seed} lost nothing that was saved, and doubled nothing.")
