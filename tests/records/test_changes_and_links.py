import random
from datetime import datetime, timedelta

import pytest

from casereplay import InputError
from tests.support import table_desk

LOG = {"source": "log.csv", "at": "at", "field": "field", "old": "old"}
CHANGES = {"shape": "changes", "key": ["id"], "created_at": "made", "log": LOG, "tracked": ["k", "state", "amount"]}


def csv_text(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.slow
def test_one_history_gives_the_same_scenes_as_versions_and_as_changes(tmp_path, seed):
    draw, start = random.Random(seed), datetime(2025, 3, 29, 8)
    choices = {"k": ["a", "b", ""], "state": ["new", "open", "shut", ""], "amount": [1.5, 20, ""]}
    versions, today, log, truth = [], [], [], []
    for record in range(8):
        now = made = start + timedelta(minutes=draw.randint(0, 30))
        state = {field: draw.choice(values) for field, values in choices.items()}
        for _ in range(draw.randint(1, 8)):
            versions.append([record, made, now, *state.values()])
            truth.append((now, str(record), dict(state)))
            now += timedelta(minutes=draw.choice([0, 0, 1, 7]))
            latest, field = dict(state), draw.choice(list(choices))
            log.append([record, now, field.upper(), state[field]])
            state[field] = draw.choice(choices[field])
        log.pop()
        today.append([record, made, *latest.values(), "today's secret"])
    arrivals = [start + timedelta(minutes=minute) for minute in range(0, 70, 2)]
    newest_first, ties = draw.random() < 0.5, draw.choice(["hide", "show"])
    shared = {"link": {"k": "case.k"}, "ties": ties, "types": {"amount": "money"}}

    history = {"shape": "versions", "key": ["id"], "valid_from": "at"}
    as_versions = table_desk(
        tmp_path / "v",
        csv_text("id,made,at,k,state,amount", versions),
        shared | {"history": history, "hide": ["at"]},
        map(str, arrivals),
    )
    history = CHANGES | {"log": LOG | {"newest_first": newest_first}}
    as_changes = table_desk(
        tmp_path / "c",
        csv_text("id,made,k,state,amount,extra", today),
        shared | {"history": history},
        map(str, arrivals),
    )
    as_changes.write("log.csv", csv_text("id,at,field,old", log[::-1] if newest_first else log))
    assert as_changes.build().digest == as_versions.build().digest
    scenes = as_changes.scenes()
    for n, arrival in enumerate(arrivals):
        known = {key: state for at, key, state in truth if at < arrival or (at == arrival and ties == "show")}
        expected = [(key, state["state"] or None) for key, state in known.items() if state["k"] == "a"]
        assert [(row["id"], row["state"]) for row in scenes[str(n)].tables["t"]] == expected


@pytest.fixture
def ticket(tmp_path):
    desk = table_desk(tmp_path, "id,made,k,state,amount,team\n1,2025-03-01 09:00,a,shut,5,red\n", {"history": CHANGES})
    desk.set({"tables.t.history.tracked": ["k", "state"], "tables.t.history.constant": ["amount"]})
    return desk.write(
        "log.csv", "id,at,field,old\n1,2025-03-05,state,new\n1,2025-03-05 09:00,state,open\n1,2025-03-02,k,b\n"
    )


def test_a_change_not_yet_known_is_undone_even_past_a_later_one_that_is(ticket):
    ticket.set({"tables.t.columns": {"loud": "upper(state)", "sly": "team"}})
    [row] = ticket.scenes()["0"].tables["t"]
    assert row == {"id": "1", "made": "2025-03-01T09:00:00Z", "k": "a", "state": "new", "amount": 5, "loud": "NEW"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tables.t.where": "team = 'red'"}, "neither `tracked` nor `constant`"),
        ({"tables.t.link": {"team": "case.k"}}, "neither `tracked` nor `constant`"),
        (
            {"tables.t.history.tracked": ["k"], "tables.t.history.constant": ["state"]},
            "log.csv, row 2, .* listed as `constant`",
        ),
        ({"tables.t.history.tracked": ["k", "state", "team"]}, 'none of the log.s 3 changes is to "team"'),
        ({"tables.t.history.log.old": "was"}, 'log.csv has no column "was"'),
    ],
)
def test_nothing_may_lean_on_a_value_that_is_only_todays(ticket, changes, message):
    with pytest.raises(InputError, match=message):
        ticket.set(changes).build()


def test_a_deleted_record_is_gone_from_when_that_was_known_until_it_comes_back(tmp_path):
    rows = "k,at,op\na,2025-01-01,c\na,2025-02-01,d\na,2025-03-01,c\n"
    history = {"shape": "versions", "key": ["k"], "valid_from": "at", "deleted_when": "op = 'd'"}
    scenes = table_desk(tmp_path, rows, {"history": history}, ["2025-02-01 12:00", "2025-02-02", "2025-03-02"]).scenes()
    assert [len(scene.tables["t"]) for scene in scenes.values()] == [1, 0, 1]


@pytest.fixture
def linked(tmp_path):
    """Account a passes from one customer to another. Account b has two, and c has none."""
    owners = "id,k,at,customer\n1,a,2025-01-01,ann\n1,a,2025-03-01,bob\n2,b,2025-01-01,ann\n3,b,2025-01-01,bob\n4,b,2025-01-01,bob\n5,c,2025-01-01,\n"
    table = {
        "history": {"shape": "versions", "key": ["id"], "valid_from": "at"},
        "link": {"k": "case.k"},
        "hide": ["customer"],
    }
    desk = table_desk(
        tmp_path, owners, table, ["2025-02-01,a", "2025-04-01,a", "2025-04-01,b", "2025-04-01,c", "2025-04-01,"]
    )
    desk.write(
        "calls.csv",
        "customer,at,v\nann,2025-01-05,1\nbob,2025-01-06,2\nann,2025-03-07,3\nbob,2025-05-01,4\n,2025-01-01,5\n",
    )
    return desk.set(
        {
            "tables.a_call": {
                "source": "calls.csv",
                "history": {"shape": "events", "at": "at"},
                "link": {"customer": "t.customer"},
            }
        }
    )


def test_a_link_through_a_table_follows_its_rows_as_known_at_arrival(linked):
    assert [[row["v"] for row in scene.tables["a_call"]] for scene in linked.scenes().values()] == [
        [1],
        [2],
        [1, 2, 3],
        [],
        [],
    ]


@pytest.mark.parametrize(
    ("target", "message"),
    [("a_call.customer", "go in a circle"), ("tt.customer", 'Did you mean "t"'), ("k", "case.COLUMN or")],
)
def test_a_link_must_lead_to_the_case(linked, target, message):
    with pytest.raises(InputError, match=message):
        linked.set({"tables.t.link.k": target}).build()


def test_a_log_whose_keys_find_no_record_does_not_pass_for_one_with_no_changes(ticket):
    with pytest.raises(InputError, match=r"(?s)1 of 3 changes find no record.*has_other_records"):
        ticket.edit("log.csv", "1,2025-03-02", "7,2025-03-02").build()
    assert ticket.set({"tables.t.history.log.has_other_records": True}).build().cases == 1
    with pytest.raises(InputError, match=r'log\.csv, row 2, column id: "T1" is not a key of t\.csv'):
        ticket.edit("log.csv", "\n1,", "\nT1,").build()
