"""What a draft takes from a workspace. Nothing is run."""

import shutil

import pytest

from casereplay import InputError
from casereplay.bundles.archive import zip_bundle
from casereplay.bundles.bundle import FileContent
from casereplay.bundles.commands.draft import Options, draft_for_agent, draft_for_command
from casereplay.bundles.commands.inspect import list_contents
from casereplay.bundles.workspace_files import Workspace
from casereplay.model.run import silent
from tests.bundles.support import BAD, GOOD, SAMPLE, commit, git, snapshot, write


def of_job(folder, **options):
    return draft_for_command("T1", "sh job.sh", folder, Options(**options), timeout=5)


def of_case(desk, **options):
    return draft_for_agent(desk.study, "C2", "it", Options(**options), silent)


def held(draft):
    return b"".join([*draft.bundle.blobs.values(), repr(draft.bundle.document).encode()])


def test_each_kind_of_change_is_frozen_beside_the_base_and_the_workspace_is_untouched(tmp_path):
    folder = write(tmp_path / "repo", {"job.sh": "old", "same": "s", "gone": "g", "bin": b"\0\1", "mode": "m"})
    write(folder, {".gitignore": "*.log\n", "uv.lock": "locked", "first": "only in history"})
    commit(folder)
    (folder / "first").unlink()
    head = commit(folder)
    write(folder, {"job.sh": "new", "bin": b"\0\2", "sub/untracked": "u", "staged": "t", "x.log": "ignored text"})
    git(folder, "add", "staged")
    write(folder, {".env": "A=private text", "venv/pyvenv.cfg": "", "venv/lib.py": "installed text", "same": "s"})
    shutil.copy(SAMPLE, folder / "earlier.zip")
    write(folder, {"fix/.casereplay-bundle": "", "fix/job.sh": ""})
    (folder / "settings.txt").symlink_to(".env")
    (folder / "gone").unlink()
    (folder / "mode").chmod(0o755)
    (folder / "outside").symlink_to(write(tmp_path, {"far": "far text"}) / "far")
    before = snapshot(folder)
    draft = of_job(folder / "sub")
    assert snapshot(folder) == before
    bundle, found = draft.bundle, list_contents(draft.bundle)
    assert found.commit == head
    assert bundle.manifest.code.folder == "sub"
    assert found.files == {
        **dict.fromkeys([".gitignore", "same"], "as committed"),
        **dict.fromkeys(["job.sh", "bin", "mode"], "changed"),
        **dict.fromkeys(["staged", "sub/untracked"], "added"),
        "gone": "deleted",
        "uv.lock": "as committed, lock file",
    }
    assert bundle.code["bin"].data == b"\0\2"
    assert bundle.code["mode"] == FileContent(b"m", 0o755)
    assert bundle.tree(bundle.manifest.code.base.files)["job.sh"].data == b"old"
    texts = [b"ignored text", b"private text", b"installed text", b"far text", b"history", b"A message"]
    assert [text for text in [*texts, str(tmp_path).encode()] if text in held(draft)] == []


def test_a_submodule_is_frozen_at_its_commit_and_as_changed(tmp_path):
    inner = commit(write(tmp_path / "library", {"lib.py": "one"}))
    commit(folder := write(tmp_path / "repo", {"job.sh": ""}))
    git(folder, "submodule", "add", "-q", "../library", "vendor")
    commit(folder)
    moved = commit(write(folder / "vendor", {"lib.py": "two"}))
    bundle = of_job(folder).bundle
    assert bundle.document["code"]["base"]["submodules"] == {"vendor": {"commit": inner, "checked_out": moved}}
    base = bundle.tree(bundle.manifest.code.base.files)
    assert base["vendor/lib.py"].data == b"one"
    assert bundle.code["vendor/lib.py"].data == b"two"


@pytest.mark.parametrize("state", ["no repository", "no commit", "ignored by its repository"])
def test_a_folder_with_no_commit_is_frozen_less_what_it_ignores(tmp_path, state):
    folder = write(tmp_path / "job", {"job.sh": "", ".gitignore": "x.log", "x.log": ""})
    if state == "no commit":
        git(folder, "init", "-q")
    if state == "ignored by its repository":
        commit(write(tmp_path, {".gitignore": "job/"}))
    found = list_contents(of_job(folder).bundle)
    assert found.commit is None
    assert list(found.files) == [".gitignore", "job.sh"]


def test_a_file_that_changes_while_it_is_frozen_stops_the_collection(tmp_path):
    workspace = Workspace(write(tmp_path, {"a.py": "1"}))
    workspace.take([tmp_path / "a.py"])
    write(tmp_path, {"a.py": "2"})
    with pytest.raises(InputError, match="changed while the bundle was being made"):
        workspace.check_unchanged()


@pytest.mark.parametrize("is_built", [False, True])
def test_a_case_takes_no_export_store_or_other_case_however_wide_its_globs(desk, is_built):
    desk.agent(GOOD, code=["**/*"]).write("gone.py", "x = 1").write("local.py", "ignored text").write(
        ".gitignore", "local.py"
    )
    commit(desk.folder)
    desk.agent(BAD, code=["**/*", ".casereplay/*"] if is_built and desk.build() else ["**/*"])
    (desk.folder / "gone.py").unlink()
    before = snapshot(desk.folder)
    draft = of_case(desk)
    assert snapshot(desk.folder) == before
    assert list_contents(draft.bundle).files == {"agents.py": "changed", "gone.py": "deleted"}
    assert b"Refund again" in held(draft)
    assert [text for text in (b"Charged twice", b"Had one", b"ignored text", b"cases.csv") if text in held(draft)] == []
    assert b"refuse" not in draft.bundle.agent_inputs.settings[0].canonical().encode()


def test_a_command_in_a_study_takes_no_export_either(desk):
    commit(desk.write("cases-old.csv", "").set({"cases.source": "cases*.csv"}).folder)
    (desk.folder / "cases-old.csv").unlink()
    assert list(list_contents(of_job(desk.folder).bundle).files) == ["agents.py"]
    with pytest.raises(InputError, match="matches no file that a bundle may hold"):
        of_job(desk.folder, fixtures=["*.csv"])


def test_a_study_of_another_name_keeps_its_exports_out_too(desk):
    (desk.folder / "casereplay.yaml").rename(desk.folder / "refunds.yaml")
    assert list(list_contents(of_job(desk.folder).bundle).files) == ["agents.py"]


def test_code_above_the_study_keeps_its_place(desk):
    (desk.folder.parent / "shared").mkdir()
    shutil.copy(desk.folder / "agents.py", desk.folder.parent / "shared")
    bundle = of_case(desk.set({"agents.it": {"python": "../shared/agents.py:lenient"}})).bundle
    assert bundle.manifest.code.folder == "study"
    assert list(bundle.code) == ["shared/agents.py"]
    assert zip_bundle(bundle) == zip_bundle(bundle.with_changes({}))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"agents.it": {"http": "http://127.0.0.1:1/"}}, "code is not here"),
        ({"agents.it": {"python": "hidden.py:it"}}, "it is ignored"),
        ({"agents.its": {"python": "agents.py:sound"}}, 'Did you mean "its"'),
    ],
)
def test_an_agent_that_cannot_be_bundled_gets_one_message(desk, settings, said):
    desk.write("hidden.py", BAD).write(".gitignore", "hidden.py").set(settings)
    with pytest.raises(InputError, match=said):
        of_case(desk)
