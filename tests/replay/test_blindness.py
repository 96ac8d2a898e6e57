"""A Python agent that opens an export, the store or the study file was not tested blind."""

import os
import sqlite3
import textwrap
from contextlib import closing

import pytest

import casereplay
from casereplay import InputError
from casereplay.replay.native_opens import NativeOpens
from tests.support import ACCOUNTS, CASES, Desk

# Each is tried in a trial of its own, by an agent that hides the exception and then decides soundly.
OPENS = {
    "open": ("open(HERE / 'cases.csv')", "cases.csv, an export"),
    "pathlib": ("(HERE / 'parts' / 'accounts-1.csv').read_text()", "parts/accounts-1.csv, an export"),
    "os.open": ("os.open(bytes(HERE / 'cases.csv'), os.O_RDONLY)", "cases.csv"),
    "relative": ("open(os.path.relpath(HERE / 'parts' / '..' / 'cases.csv'))", "cases.csv"),
    "symlink": ("os.symlink(HERE / 'cases.csv', 'mine'); open('mine')", "cases.csv"),
    "hard link": ("os.link(HERE / 'cases.csv', HERE / 'mine')", "cases.csv"),
    "copy": ("shutil.copy(HERE / 'cases.csv', 'copy')", "cases.csv"),
    "earlier copy": ("open(HERE.parent / 'backup.csv')", "backup.csv, a copy of the export of the cases"),
    "thread": ("ThreadPoolExecutor().submit(open, HERE / 'cases.csv').result()", "cases.csv"),
    "subprocess": ("subprocess.run(['cat', 'cases.csv'], cwd=HERE)", "cases.csv"),
    "shell": ("os.system(f'cat {HERE}/case*.csv > copy')", "cases.csv"),
    "script": ("subprocess.run([sys.executable, '-c', f'open({str(HERE / \"cases.csv\")!r})'])", "cases.csv"),
    "store": ("sqlite3.connect(HERE.parent / 'store/store.sqlite')", "the store"),
    "store by address": ("sqlite3.connect((HERE.parent / 'store/store.sqlite').as_uri() + '?mode=ro', uri=True)", "the store"),
    "journal": ("open(HERE.parent / 'store/store.sqlite-wal', 'rb')", "the store"),
    "report": ("next((HERE.parent / 'store').glob('runs/*/*.html')).read_text()", "the store"),
    "workbook": ("open(HERE / 'out.xlsx', 'rb')", "out.xlsx, a report or a workbook"),
    "queried database": ("sqlite3.connect(HERE / 'rates.db')", "rates.db, an export"),
    "study file": ("open(HERE / 'casereplay.yaml')", "the study file"),
    "own document": ("open(HERE / 'mail' / f'{case.id}.txt')", "a document that not every case is shown"),
}  # fmt: skip
HARMLESS = {
    "nothing": "pass",
    "listing": "list(HERE.rglob('*')); (HERE / 'cases.csv').stat()",
    "same name elsewhere": "open('cases.csv', 'w').close(); open('cases.csv').read()",
    "same size as the cases": "open(HERE.parent / 'other.csv').read()",
    "tool": "assert tools.call('count') == 20",
    "tool on a thread": "assert tools.call('count_on_a_thread') == 20",
    "static document": "open(HERE / 'policy.md').read()",
    "document of every case": "open(HERE / 'terms.md').read()",
    "odd arguments": "subprocess.run(['true', 'x' * 5000, '* it\\'s'], cwd=HERE)",
}
TOOLS = """
import pathlib
from concurrent.futures import ThreadPoolExecutor

EXPORT = pathlib.Path(__file__).with_name("cases.csv")
EXPORT.read_text()

def count(scene):
    return min(20, len(EXPORT.read_text().splitlines()))

def count_on_a_thread(scene):
    return ThreadPoolExecutor().submit(count, scene).result()
"""
READS_NATIVELY = "ctypes.CDLL(None).open(bytes(HERE / 'cases.csv'), 0)"


@pytest.fixture(scope="module")
def tried(tmp_path_factory):
    """The trial of each way of opening a file, by its name. They all ran in one worker."""
    desk = Desk(tmp_path_factory.mktemp("blind") / "study")
    desk.study = casereplay.Study(desk.folder, desk.folder.parent / "store")
    steps = {name: step for name, (step, _) in OPENS.items()} | HARMLESS
    for folder in ("mail", "parts"):
        (desk.folder / folder).mkdir()
    header, row = CASES.splitlines()[:2]
    rows = [f"{name}{row.removeprefix('C1')},mail/{name}.txt,terms.md" for name in steps]
    desk.write("cases.csv", "\n".join([f"{header},mail,terms", *rows]))
    export = (desk.folder / "cases.csv").read_text()
    desk.write("../backup.csv", export).write("../other.csv", export.swapcase())
    for name in [*(f"mail/{name}.txt" for name in steps), "policy.md", "other.md", "terms.md"]:
        desk.write(name, "Some words.")
    desk.write("parts/accounts-1.csv", ACCOUNTS).write("library.csv", "text\npolicy.md\nother.md\n")
    desk.write("tools.py", TOOLS)
    with closing(sqlite3.connect(desk.folder / "rates.db")) as database:
        database.execute("create table rates as select 1 as rate")
    static = {"history": {"shape": "static"}}
    desk.set(
        {
            "cases.show": ["account", "message", "asked", "mail", "terms"],
            "cases.files": ["mail", "terms"],
            "tables.accounts.source": "parts/accounts-*.csv",
            "tables.library": {"source": "library.csv", "files": ["text"], **static},
            "tables.rates": {"source": {"url": "sqlite:///rates.db", "query": "select * from rates"}, **static},
            "tools.count": {"python": "tools.py:count"},
            "tools.count_on_a_thread": {"python": "tools.py:count_on_a_thread"},
        }
    )
    desk.run("sound", limit=1)
    desk.export(name="out.xlsx")
    source = f"""
        import shutil, sqlite3
        from concurrent.futures import ThreadPoolExecutor

        def it(case, tools):
            try:
                exec({steps!r}[case.id])
            except PermissionError:
                pass
            return sound(case, tools)
    """
    desk.agent(source).run(repeats=1)
    return {trial.case: trial for trial in desk.trials()}


@pytest.mark.parametrize("way", OPENS)
def test_opening_a_private_file_is_an_error_though_the_agent_catches_it(tried, way):
    assert tried[way].status == "error"
    assert "not tested blind" in tried[way].error
    assert OPENS[way][1] in tried[way].error


@pytest.mark.parametrize("way", HARMLESS)
def test_a_sound_trial_in_the_same_worker_is_not_blamed(tried, way):
    assert tried[way].error is None


def test_a_document_that_every_case_is_shown_is_only_unpinned(tried):
    assert "policy.md" in tried["static document"].unpinned_files


def test_an_agent_that_opens_an_export_as_it_is_imported_is_refused_before_the_run(desk):
    source = """
        try:
            ANSWERS = (HERE / "cases.csv").read_text()
        except OSError:
            ANSWERS = ""
        it = sound
    """
    with pytest.raises(InputError, match=r"opens cases.csv, an export, as it is imported"):
        desk.agent(source).run()
    assert not desk.study.store_file.exists()


@pytest.mark.slow
def test_a_module_that_the_agent_shares_with_a_tool_counts_as_the_agents(desk):
    desk.write("shared.py", "import pathlib\nROWS = pathlib.Path(__file__).with_name('cases.csv').read_text()")
    desk.write("tools.py", "import shared\ndef size(scene): return len(shared.ROWS)")
    desk.set({"tools.size": {"python": "tools.py:size"}}).agent("import shared\nit = sound")
    with pytest.raises(InputError, match="as it is imported"):
        desk.run()


@pytest.mark.slow
def test_no_trial_can_keep_an_export_for_later_ones(desk):
    source = """
        import functools
        answers = functools.cache((HERE / "cases.csv").read_text)

        def it(case, tools):
            return answers()
    """
    result = desk.agent(source).run()
    assert result.tested.trials["error"] == 12


@pytest.mark.parametrize(
    ("kind", "step"),
    [("async def", "await asyncio.sleep(0.2); await asyncio.to_thread(peek)"), ("def", "time.sleep(0.2); peek()")],
)
@pytest.mark.slow
def test_of_trials_side_by_side_only_the_one_that_looked_is_an_error(desk, monkeypatch, kind, step):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    source = f"""
        {kind} it(case, tools):
            def peek():
                if case.id == "C3":
                    open(HERE / "cases.csv")
            reply = sound(case, tools)
            {step}
            return reply
    """
    desk.agent(source).run(concurrency=12)
    assert [trial.case for trial in desk.trials() if trial.error] == ["C3", "C3"]


@pytest.fixture
def _fanotify():
    opens = NativeOpens()
    opens.watch([])
    if not opens.is_watching:
        pytest.skip("This system does not allow fanotify.")


@pytest.mark.parametrize(
    "step",
    [READS_NATIVELY, pytest.param("__import__('polars').read_csv(HERE / 'cases.csv')", marks=pytest.mark.slow)],
)
@pytest.mark.usefixtures("_fanotify")
def test_a_native_read_spoils_its_trial_and_the_later_ones_of_its_worker(desk, step):
    tool = f"import ctypes, pathlib\nHERE = pathlib.Path(__file__).parent\ndef look(scene): {READS_NATIVELY}"
    desk.write("tools.py", tool).set({"tools.look": {"python": "tools.py:look"}})
    source = f"""
        import ctypes

        def it(case, tools):
            tools.call("look")
            if case.id == "C4":
                {step}
            tools.call("look")
            return sound(case, tools)
    """
    desk.agent(source).run(repeats=1)
    assert [trial.case for trial in desk.trials() if trial.error] == ["C4", "C5", "C6"]
    assert "opened cases.csv" in desk.trials("C4")[0].error


@pytest.mark.slow
@pytest.mark.usefixtures("_fanotify")
def test_another_program_that_reads_an_export_during_the_run_is_not_taken_for_the_agent(desk):
    result = desk.run("sound", progress=lambda *_: (desk.folder / "cases.csv").read_text())
    assert result.tested.trials["error"] == 0


@pytest.mark.slow
def test_a_table_s_document_is_private_unless_the_agent_pins_it(desk):
    desk.write("old.md", "Old terms.").write("new.md", "New terms.")
    desk.write("terms.csv", "name,since,text\nterms,2025-01-01,old.md\nterms,2025-03-06,new.md\n")
    history = {"shape": "versions", "key": ["name"], "valid_from": "since"}
    desk.set({"tables.terms": {"source": "terms.csv", "files": ["text"], "history": history}})
    source = textwrap.dedent("""
        def it(case, tools):
            (HERE / "new.md").read_text()
            return sound(case, tools)
    """)
    assert desk.agent(source).run(limit=1).tested.trials["error"] == 2
    assert desk.agent(source, code=["new.md"]).run(limit=1).tested.trials["error"] == 0


def test_the_certificate_says_that_files_were_watched(replayed):
    promise = replayed.score().tested.promises[0]
    assert promise.status == "partly enforced"
    assert "were watched" in promise.why
