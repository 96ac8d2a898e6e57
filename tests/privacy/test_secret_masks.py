"""Secrets are taken out of what is stored or printed, and no score is the better for it. All keys are invented."""

import zipfile

import pytest

import casereplay
from casereplay.agents.planner import describe_agent
from casereplay.cli import terminal
from casereplay.model.agent import Agent
from casereplay.model.errors import Place
from casereplay.model.words import visible
from casereplay.privacy import secret_values
from casereplay.privacy.secret_masks import TrialMask, masked
from casereplay.user_code.loader import guarded
from casereplay.user_code.output_capture import TrialLog

KEY = "Zq81MARKEDx7Lm20pQ"


@pytest.fixture(autouse=True)
def _nothing_remembered(monkeypatch):
    monkeypatch.setattr(secret_values, "_remembered", set())


def scored(value, public=""):
    return TrialMask(lambda text: text in public).json(value)


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("VENDOR_API_KEY", KEY, KEY),
        ("ACME_TOKEN", KEY, KEY),
        ("PGPASSWORD", "correct-horse-battery", "correct-horse-battery"),
        ("DB_PASSWORD", "hunter2", "hunter2"),
        ("DATABASE_URL", "postgresql://app:p%40ssMARKED1@db/loans", "p@ssMARKED1"),
        ("WAREHOUSE", "Server=db;Uid=app;Pwd=MARKED-9x;", "MARKED-9x"),
    ],
)
def test_a_secret_in_a_variable_is_masked_where_it_stands_alone(monkeypatch, name, value, secret):
    monkeypatch.setenv(name, value)
    assert masked(f"Refused {secret} today") == "Refused [secret] today"
    assert scored(f"It is {secret}.") == "It is [secret A]."


@pytest.mark.parametrize(
    "value",
    [
        "waive_late_fee",
        "REFER_TO_HUMAN",
        "GB82WEST12345698765432",
        "ACC-0091234",
        "fixed_rate_v2",
        "We have waived the fee",
    ],
)
def test_a_variable_that_is_only_named_like_a_key_changes_no_reply(monkeypatch, value):
    monkeypatch.setenv("SORT_KEY", value)
    assert scored({value: [value]}) == {value: [value]}


def test_a_value_that_may_or_may_not_be_a_secret_is_masked_only_where_nothing_is_scored(monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", "plain-marked-words")
    assert masked("plain-marked-words") == "[secret]"
    assert scored("plain-marked-words") == "plain-marked-words"


def test_text_that_the_study_shows_is_no_secret_of_the_agent(monkeypatch):
    monkeypatch.setenv("LOANS_API_KEY", KEY)
    assert scored(KEY, public=f"My reference is {KEY}.") == KEY


def test_a_reply_that_speaks_of_a_password_is_left():
    assert scored({"password": "Your password is Spring2025x"}) == {"password": "Your password is Spring2025x"}


def test_two_secrets_stay_different_and_one_stays_the_same(monkeypatch):
    monkeypatch.setenv("A_API_KEY", KEY)
    monkeypatch.setenv("B_API_KEY", KEY + "2")
    assert scored([KEY, KEY + "2", KEY]) == ["[secret A]", "[secret B]", "[secret A]"]


@pytest.mark.parametrize(
    "settings",
    [
        {"command": ["run", "--api-key", KEY]},
        {"command": ["run", f"--token={KEY}"]},
        {"command": ["run", "--password", "MARKED"]},
        {"command": ["run", "-u", f"app:{KEY}"]},
        {"command": ["run", "-H", f"X-Api-Key: {KEY}"]},
        {"command": ["sh", "-c", f"run --auth-token '{KEY}' --fast"]},
        {"command": ["run", f"mysql://app:{KEY}@db/loans"]},
        {"openai": "m", "settings": {"extra_headers": {"Authorization": f"Bearer {KEY}"}}},
        {"openai": "m", "settings": {"extra_body": {"vendor_key": KEY}}},
        {"http": f"http://127.0.0.1:1/run?key={KEY}"},
    ],
)
def test_the_record_of_an_agent_holds_no_secret(tmp_path, settings):
    assert "MARKED" not in describe_agent(Agent(**settings), tmp_path, Place("study")).profile.canonical()


def test_commands_that_differ_only_in_a_masked_word_are_different_agents(tmp_path):
    first, second = (
        describe_agent(Agent(command=["run", "--max-tokens", "900", "--api-key", key]), tmp_path, Place("study"))
        for key in (KEY, KEY + "2")
    )
    assert first.profile.target == "run --max-tokens 900 --api-key '[secret]'"
    assert first.digest != second.digest


@pytest.mark.parametrize(
    ("script", "stored"),
    [
        ("mysql -pINVmysql2 db", "mysql -p[secret] db"),
        ("job --creds svc:INVcreds6 -p INVshort7", "job --creds svc:[secret] -p [secret]"),
        ("curl -u ada:pw1 localhost", "curl -u ada:[secret] localhost"),
        ("run Agent2Main.py /opt/Build2025x Qwen2.5-7B-Instruct gpt-4o-mini -p 8080", None),
    ],
)
def test_a_credential_is_masked_in_a_command_whatever_option_it_follows(tmp_path, script, stored):
    plan = describe_agent(Agent(command=["sh", "-c", script]), tmp_path, Place("study"))
    assert plan.profile.target == f"sh -c '{stored or script}'"


def test_a_word_that_only_looks_like_a_credential_stays_in_what_is_scored(tmp_path):
    describe_agent(Agent(command=["run", "-p", "INVguess8"]), tmp_path, Place("study"))
    assert masked("It said INVguess8.") == "It said [secret]."
    assert TrialMask(lambda _: False).json("It said INVguess8.") == "It said INVguess8."


def test_a_crash_in_the_users_code_or_in_ours_shows_no_secret(monkeypatch, capsys):
    monkeypatch.setenv("VENDOR_API_KEY", KEY)
    assert guarded(lambda: {}[KEY]).crash.startswith("KeyError: '[secret]'")
    terminal.show_crash(None, ValueError(f"{KEY}\x1b[2J"), None)
    assert capsys.readouterr().err == "ValueError: [secret]\\x1b[2J\n"


@pytest.mark.parametrize("before", [0, 19_990, 28_180])
def test_output_is_cut_and_never_holds_part_of_a_secret(monkeypatch, before):
    monkeypatch.setenv("VENDOR_API_KEY", KEY)
    sent = []
    log = TrialLog(sent.append)
    for piece in ("." * before, KEY[:12], KEY[12:], "." * 40_000):
        log.write(piece.encode())
    log.close()
    kept, _, mark = "".join(sent).partition("\n")
    assert "Zq81" not in kept
    assert len(kept) <= 20_000
    assert mark == "[Cut at 20,000 characters. CASEREPLAY_MAX_OUTPUT raises the limit.]\n"


def test_control_characters_become_escapes_and_other_text_stays():
    assert visible("a\x1b\x9b\u202e\ud800\rb\r\n\t日本語 é😀") == "a\\x1b\\x9b\\u202e\\ud800\\rb\n\t日本語 é😀"


def written(desk):
    """Gives every byte that casereplay wrote under the study, with workbooks unpacked."""
    content = b""
    for path in desk.folder.rglob("*"):
        if path.suffix == ".xlsx":
            with zipfile.ZipFile(path) as book:
                content += b"".join(map(book.read, book.namelist()))
        elif path.is_file() and path.suffix not in (".py", ".yaml", ".csv"):
            content += path.read_bytes()
    return content


@pytest.mark.slow
def test_all_that_an_agent_prints_is_kept_with_its_own_trial_until_that_is_forgotten(desk, capfd):
    desk.agent(
        f"""
        def it(case, tools):
            os.environ["VENDOR_API_KEY"] = "{KEY}"
            print("said-" + case.id, "{KEY}")
            os.write(2, b"native \\x1b[2J\\xff\\n")
            subprocess.run(["sh", "-c", "echo child $VENDOR_API_KEY"])
            if case.id == "C2":
                os._exit(3)
            return sound(case, tools)
        """
    ).run(repeats=1, cases=["C1", "C2"])
    first, second = desk.trials()
    assert first.output == "said-C1 [secret]\nnative \x1b[2J\\xff\nchild [secret]\n"
    assert second.output.startswith("said-C2 [secret]\n")
    assert capfd.readouterr() == ("", "")
    assert b"MARKED" not in written(desk)
    casereplay.forget(desk.study, "C1")
    assert b"said-C1" not in written(desk)


@pytest.mark.slow
def test_no_check_that_reads_a_masked_secret_passes_and_the_others_are_unchanged(desk, capfd):
    rules = f"""
import sys
def exact(case, trial):
    print("{KEY}\\x1b[2J")
    print("{KEY}\\x1b[2J", file=sys.stderr)
    return "It leaks." if "{KEY}" in trial.reply else None
"""
    desk.write("rules.py", rules).set(
        {
            "rules.exact": {"python": "rules.py:exact"},
            "rules.prefix": {"broken_when": "select 1 from reply where text like '%sk-live-%'"},
            "rules.brackets": {"broken_when": "select 1 from reply where text like '%[%'"},
            "gates.grounding": {"at_least": 0.1},
        }
    )
    desk.agent(
        f"""
        os.environ["VENDOR_API_KEY"] = "{KEY}"
        def it(case, tools):
            return sound(case, tools) + {{"C1": " {KEY}", "C2": " sk-live-MARKED0123456789"}}.get(case.id, "")
        """
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VENDOR_API_KEY", KEY)
        result = desk.run(repeats=1, cases=["C1", "C2", "C3"])
    assert result.gates["rules"].failed_cases == ("C2",)
    assert result.gates["rules"].unresolved_cases == ("C1",)
    assert result.gates["grounding"].unresolved_cases == ("C1", "C2")
    assert result.gates["outcome"].passed == 3
    assert b"MARKED" not in written(desk)
    printed = "".join(capfd.readouterr())
    assert "MARKED" not in printed
    assert "\x1b" not in printed


@pytest.mark.slow
def test_no_report_holds_a_raw_control_character(desk):
    odd = "\x1b[31m\x9b\u202e"
    desk.set({"name": f"refunds{odd}"}).edit("cases.csv", "C2,", f"C2{odd},")
    desk.edit("cases.csv", "Refund again", f"Refund{odd}")
    desk.agent("def it(case, tools): return lenient(case, tools) + case.request['message']").run(repeats=1)
    for name in ("report.html", "report.md", "report.xml", "report.json"):
        casereplay.report(desk.study, out=desk.folder / name)
        text = (desk.folder / name).read_text(encoding="utf-8")
        assert set(text).isdisjoint("\x1b\x9b\u202e"), name
        assert "u202e" in text, name


@pytest.mark.parametrize(
    ("name", "value"),
    [("DB_PASSWORD", "correcthorse"), ("DB_PASSWORD", "Sunrise"), ("AWS_SECRET_ACCESS_KEY", "/Jalr7Ut/K7MARKEDbPx9Cy")],
)
def test_a_password_that_looks_like_a_word_or_a_path_is_masked_in_logs(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert masked(f"Refused {value} today") == "Refused [secret] today"


def test_a_private_key_that_is_printed_line_by_line_is_masked():
    sent = []
    log = TrialLog(sent.append)
    for line in ("-----BEGIN PRIVATE KEY-----", "MIIEvMARKEDbody0123", "-----END PRIVATE KEY-----", "Done"):
        log.write(f"{line}\n".encode())
    assert "".join(sent) == "[private key]\nDone\n"
