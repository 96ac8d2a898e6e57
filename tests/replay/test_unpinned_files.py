"""The files of the study's folder that a Python agent reads, and that its digest does not cover."""

import py_compile

import pytest

import casereplay
from tests.support import Desk

AGENT = """
import importlib.metadata, logging, sqlite3
import helper, compiled

SYSTEM = (HERE / "system.txt").read_text()
sys.path += [str(HERE / "env" / "lib"), str(HERE / "vendor")]
import in_environment, vendored

logging.basicConfig(filename=HERE / "old.log")


def it(case, tools):
    for name in ("prompts/turn.txt", "pinned.txt", "linked.txt", "edited.txt", "../outside.txt", "mine.egg-info/PKG-INFO"):
        (HERE / name).read_text()
    for name in ("missing.txt", "prompts"):
        try:
            open(HERE / name)
        except OSError:
            pass
    for name in (".env", ".env.local"):
        (HERE / name).read_text()
    for name in ("both-ways.log", "work.lock"):
        open(HERE / name, "a+").close()
    logging.warning("Working")
    os.system(f"echo >> {HERE}/shell.log")
    subprocess.run(["sh", HERE / "script.sh"])
    for name in ("new.cache", "old.cache"):
        (HERE / name).write_text("Mine")
        (HERE / name).read_text()
    sqlite3.connect(HERE / "new.db").execute("create table if not exists t (a)")
    with open(HERE / "memory.txt", "a") as file:
        file.write("More")
    (HERE / "memory.txt").read_text()
    if case.id == "C2":
        (HERE / "edited.txt").write_text("Another prompt")
        tools.call("broken")
    tools.call("rate")
    return sound(case, tools)
"""
TOOLS = """
import pathlib

def rate(scene):
    return pathlib.Path(__file__).with_name("rate.txt").read_text()

def broken(scene):
    raise ValueError
"""
FILES = """
    helper.py compiled.py system.txt prompts/turn.txt pinned.txt edited.txt ../outside.txt old.log shell.log old.cache
    memory.txt rate.txt script.sh env/pyvenv.cfg env/lib/in_environment.py vendor/vendored.py
    vendor/vendored-1.dist-info/METADATA mine.egg-info/PKG-INFO .env .env.local both-ways.log work.lock
"""
UNPINNED = ("compiled.py", "helper.py", "linked.txt", "memory.txt", "prompts/turn.txt", "script.sh", "system.txt")
PROMPTED = """
def it(case, tools):
    (HERE / "prompt.txt").read_text()
    return sound(case, tools)
"""


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    desk = Desk(tmp_path_factory.mktemp("unpinned") / "study")
    for name in FILES.split():
        (desk.folder / name).parent.mkdir(parents=True, exist_ok=True)
        desk.write(name, "# Some words.")
    (desk.folder / "linked.txt").symlink_to("../outside.txt")
    py_compile.compile(desk.folder / "compiled.py")
    desk.write("tools.py", TOOLS)
    desk.set({"tools.rate": {"python": "tools.py:rate"}, "tools.broken": {"python": "tools.py:broken"}})
    desk.agent(AGENT, code=["pinned.txt", "edited.txt"]).run(repeats=1, limit=3)
    return desk.trials()


def test_exactly_the_older_files_that_the_agent_reads_are_unpinned(trials):
    assert trials[0].unpinned_files == UNPINNED


def test_a_tool_s_crash_adds_none(trials):
    assert "ValueError" in trials[1].error
    assert trials[1].unpinned_files == UNPINNED


def test_a_pinned_file_that_changes_during_the_run_is_unpinned(trials):
    assert set(trials[2].unpinned_files) == {*UNPINNED, "edited.txt"}


@pytest.mark.parametrize("settings", [{"code": ["*.py", "prompt.txt"]}, {"brief": "prompt.txt"}])
@pytest.mark.slow
def test_a_prompt_under_code_or_brief_is_pinned(desk, settings):
    desk.write("prompt.txt", "Be fair.").write("helper.py", "")
    desk.agent("import helper\n" + PROMPTED, **settings).run(limit=1)
    assert [trial.unpinned_files for trial in desk.trials()] == [(), ()]


@pytest.mark.slow
def test_a_cache_from_another_worker_or_from_before_a_resume_is_the_agents_own(desk):
    source = """
        def it(case, tools):
            if not (HERE / "cache").exists():
                (HERE / "cache").touch()
            (HERE / "cache").read_text()
            return "No."
    """
    with pytest.raises(casereplay.InputError, match="acting for real"):
        desk.agent(source).run(concurrency=4)
    casereplay.resume(desk.study, "it", allow_no_calls=True)
    assert [trial.unpinned_files for trial in desk.trials()] == [()] * 12


@pytest.mark.slow
def test_every_file_of_a_large_library_is_reported_without_filling_every_trial(desk):
    names = {f"page-{number}.txt" for number in range(100)}
    for name in names:
        desk.write(name, "Some words.")
    desk.agent("PAGES = [page.read_text() for page in HERE.glob('page-*')]\nit = sound").run(limit=1)
    first, second = desk.trials()
    assert set(first.unpinned_files) == names
    assert len(second.unpinned_files) == 20
