import pytest

from casereplay import InputError
from casereplay.agents.planner import plan_agent
from casereplay.agents.secrets import agent_secrets
from casereplay.model.agent import Agent
from casereplay.model.base import digest, digest_of
from casereplay.privacy.secret_masks import masked, masked_prose

URL = "http://127.0.0.1:1/v1"


@pytest.fixture(autouse=True)
def _environment(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OTHER_KEY", "sk-other-0123456789")
    monkeypatch.setenv("TWO_LINES", "one\ntwo")


@pytest.mark.parametrize(
    ("agent", "said"),
    [
        ({"openai": "m", "base_url": URL}, "no OPENAI_API_KEY"),
        ({"anthropic": "m", "base_url": URL}, "no ANTHROPIC_API_KEY"),
        ({"image": "i", "relay": "openai", "base_url": URL}, "no OPENAI_API_KEY"),
        ({"openai": "m", "base_url": URL, "key_variable": "OTHER_KEY", "brief": "no.md"}, 'no file "no.md"'),
        ({"openai": "m", "base_url": URL, "key_variable": "TWO_LINES"}, "HTTP cannot carry"),
        ({"openai": "m", "settings": {"store": True}}, 'itself sets "store"'),
        ({"anthropic": "m", "settings": {"mcp_servers": []}}, "past its scene"),
        ({"openai": "m", "anthropic": "m"}, "exactly one of"),
        ({"timeout": 3}, "exactly one of"),
        ({"command": ["no-such-program"]}, 'no program "no-such-program"'),
        ({"command": ["{python}", "{study}/missing.py"]}, "no file"),
        ({"command": ["agents.py"]}, "needs its interpreter"),
        ({"command": "python agent.py"}, "is a list"),
        ({"command": [{"python": None}, "a.py"]}, "Put quotes"),
        ({"command": ["true"], "max_steps": 3}, "It is for openai and anthropic"),
        ({"command": ["true"], "environment": {"A": "${NOT_SET}"}}, "no variable NOT_SET"),
        ({"http": "localhost:8000"}, "no web address"),
        ({"http": "http://me:secret@127.0.0.1:1/"}, "holds a password"),
        ({"http": URL, "headers": {"Authorization": "Bearer secret"}}, "holds a secret"),
        ({"http": URL, "headers": {"X-Tenant": "${TWO_LINES}"}}, "HTTP cannot carry"),
        ({"http": URL, "gateway": {"host": "0.0.0.0"}}, "Add the `url`"),
        ({"image": "i", "base_url": URL}, "Add `relay"),
        ({"image": "i", "memory": "lots"}, "512m or 2g"),
        (
            {
                "image": "i",
                "relay": "openai",
                "base_url": URL,
                "key_variable": "OTHER_KEY",
                "environment": {"K": "${OTHER_KEY}"},
            },
            "hand the model's key",
        ),
    ],
)
def test_an_agent_that_cannot_start_stops_the_run_with_nothing_stored(desk, agent, said):
    with pytest.raises(InputError, match=r"casereplay.yaml, line \d+ \(agents.it") as raised:
        desk.set({"agents.it": agent}).run()
    assert said in str(raised.value)
    assert ":secret" not in str(raised.value)
    assert not desk.study.store_file.exists()


def test_a_limit_on_cost_needs_prices(desk):
    with pytest.raises(InputError, match="needs the agent's prices"):
        desk.run("sound", max_cost=5)


def digest_for(desk, agent):
    study = desk.set({"agents.it": agent}).study.load()
    return plan_agent(study.settings.agents["it"], study.folder, study.place).digest


def test_a_python_agent_s_digest_is_its_settings_and_its_files(desk):
    agent = {"python": "agents.py:sound"}
    assert digest_for(desk, agent) == digest_of(
        [agent, {"agents.py": digest((desk.folder / "agents.py").read_bytes())}]
    )


def test_a_digest_changes_with_all_that_can_change_the_agent_and_with_nothing_else(desk, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-first-0123456789")
    monkeypatch.setenv("OPENAI_BASE_URL", URL)
    desk.write("brief.md", "Be fair.")
    model, command = (
        {"openai": "m", "brief": "brief.md"},
        {"command": ["{python}", "agents.py"], "environment": {"M": "${M}"}},
    )
    seen = [
        digest_for(desk, model | more) for more in ({}, {"version": "2"}, {"settings": {"seed": 1}}, {"openai": "n"})
    ]
    monkeypatch.setenv("OPENAI_API_KEY", "sk-second-0123456789")
    assert digest_for(desk, model | {"prices": {"input": 1, "output": 2}, "retries": 1}) == seen[0]
    seen.append(digest_for(desk.write("brief.md", "Be kind."), model))
    monkeypatch.setenv("OPENAI_BASE_URL", URL + "/other")
    seen.append(digest_for(desk, model))
    for value in "ab":
        monkeypatch.setenv("M", value)
        seen.append(digest_for(desk, command))
    seen.append(digest_for(desk.write("agents.py", "print()"), command))
    assert len(set(seen)) == 9


def test_an_interpreter_does_not_identify_a_command(desk):
    (desk.folder / "env" / "bin").mkdir(parents=True)
    desk.write("env/pyvenv.cfg", "").write("env/bin/python", "").folder.joinpath("env/bin/python").chmod(0o700)
    study = desk.set({"agents.it": {"command": ["env/bin/python", "-m", "mine"]}}).study.load()
    assert not plan_agent(study.settings.agents["it"], study.folder, study.place).profile.identified


def test_any_key_in_the_environment_or_an_address_is_hidden_and_a_plain_word_stays_in_prose(monkeypatch):
    for name, value in {
        "GEMINI_API_KEY": "AIza0123456789",
        "OPENAI_API_KEY": "arguments",
        "GIT_AUTHOR_DATE": "2025-03-03",
    }.items():
        monkeypatch.setenv(name, value)
    agent = Agent(http="http://127.0.0.1:1/?code=Secret%2F123&api-version=2024-06-01")
    text = "arguments AIza0123456789 Secret/123 Secret%2F123 2024-06-01 2025-03-03"
    cleaned = masked(text, also=[secret.value for secret in agent_secrets(agent)])
    assert cleaned == "[secret] [secret] [secret] [secret] 2024-06-01 2025-03-03"
    assert masked_prose("arguments AIza0123456789") == "arguments [secret]"
