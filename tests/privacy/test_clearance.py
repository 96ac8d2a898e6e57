"""Plans are only inspected here. No address is called."""

import pytest

from casereplay import InputError
from casereplay.agents.planner import plan_agent
from casereplay.runs.data_protection import check_review, describe_protection

REVIEW = {"reviewed_by": "Privacy office", "on": "2020-01-02", "reference": "DP-7", "keep_until": "2999-01-01"}


@pytest.fixture
def check(people, monkeypatch):
    def checked(agent, **changes):
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        file = people.set({"agents.it": agent, **changes}).study.load()
        check_review(file, [plan_agent(file.settings.agents["it"], file.folder, file.place / "agents" / "it")])
        return describe_protection(file)

    return checked


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1:9", "[::1]"])
def test_this_machine_needs_no_review(check, host):
    assert check({"openai": "m", "base_url": f"http://{host}/v1"}).startswith("No data protection review is recorded.")


@pytest.mark.parametrize(
    "agent", [{"openai": "m", "base_url": "https://localhost.invalid"}, {"http": "https://a.invalid"}]
)
def test_any_other_needs_a_review_or_invented_records(check, agent):
    with pytest.raises(InputError, match="no case may go to"):
        check(agent)
    assert "invented" in check(agent, data_protection="invented")
    said = check(agent, data_protection=REVIEW, protect={"drop": ["people.born"]})
    assert "Privacy office on 2020-01-02 (DP-7)" in said and said.endswith("Dropped: people.born.")


def test_an_expired_review_stops_even_a_local_agent(check):
    with pytest.raises(InputError, match="casereplay purge"):
        check({"python": "agents.py:sound"}, data_protection=REVIEW | {"keep_until": "2021-01-01"})
