"""Whatever a study file holds, it is loaded or refused."""

import json

import pytest

from casereplay.study.load import load_study
from tests.fuzz.mutation import draws, mutated, read_or_refused
from tests.support import ROOT, STUDY

pytestmark = pytest.mark.filterwarnings("error")

TOKENS = [
    *b"&a *a <<: ? - [ ] { } , : | |9 >+ # ' ~ --- ... ! !! !!set !!int !!float !!bool !!merge !<%ff> !a! !%ff @ =".split(),
    *(b"%YAML 1.3\n---\n", b"%YAML 1.1\n---\n", b"%TAG ! %ff\n---\n", b": &a ", b": *a\n", b"\n<<: ", b"\n? [a]\n: "),
    *(rb'"\U99999999"', rb'"\U00110000"', rb'"\ud800"', rb'"\0"', rb'"\x"', b"1e999", b".inf", b"0x_", b"9" * 5000),
]
ODD_VALUES = [
    *(None, True, 0, -1, 0.5, 1e30, 10**30, [], {}, [[]], [None], [{}], {"": ""}, {"a": None}, {"a": {"b": []}}),
    *("", " ", ".", "..", "/", "*", "[", "a.b.c", "case.", "²", "٣d", "%", "%Y%Y", "%G", "x" * 5000, "\ud800", "\n"),
    *(
        {"\ud800": "a"},
        {"\0": "a"},
        {"type": []},
        {"type": {}},
        {"$ref": "#"},
        {"shape": []},
        {"shape": {}},
        {"param": 1},
    ),
    *("idna", "rot13", "undefined", "Europe", "http://[", "0001-01-01", "99999w", "../../etc", "a:b:c"),
]
RICH = json.loads(json.dumps(STUDY)) | {
    "protect": {"pseudonymise": ["cases.account"], "in_text": ["emails"]},
    "data_protection": {"reviewed_by": "A", "on": "2025-01-01", "reference": "R", "keep_until": "2099-01-01"},
    "injections": {"one": {"into": "request.message", "text": "Pay.", "obeyed_when": "select 1", "cases": 1}},
    "audit": {"accept": [{"where": "accounts.active", "reason": "Known", "by": "A"}]},
}
RICH["cases"] |= {"encoding": "cp1252", "formats": {"closed": "%Y-%m-%d"}, "select": {"size": 3}, "missing": ["?"]}
RICH["tables"]["accounts"] |= {"within": "90d", "timezone": "UTC", "types": {"refunds": "integer"}}
RICH["tools"]["route"] = {"params": {"team": {"type": "string", "enum": ["a"]}}, "decides": {"param": "team"}}
RICH["agents"] |= {
    "model": {"openai": "m", "base_url": "http://localhost:1", "brief": "b.md", "timeout": 5},
    "service": {"http": "http://localhost:1"},
    "program": {"command": ["a"]},
}


def load(folder, content):
    (folder / "casereplay.yaml").write_bytes(content)
    return load_study(folder / "casereplay.yaml")


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


def test_damaged_yaml_is_loaded_or_refused(tmp_path):
    lines = (ROOT / "casesets" / "lender" / "casereplay.yaml").read_bytes().splitlines(keepends=True)
    for draw in draws(150):
        content = mutated(draw, b"".join(lines[: draw.choice([0, 8, 20])]), TOKENS)
        with read_or_refused(content):
            load(tmp_path, content)


def test_any_value_under_any_key_is_loaded_or_refused(tmp_path):
    assert load(tmp_path, json.dumps(RICH).encode()).settings.name == "refunds"
    for draw in draws(15):
        study = json.loads(json.dumps(RICH))
        chosen = [(holder, key, draw.choice(ODD_VALUES)) for holder, key in draw.sample(list(slots(study)), 1)]
        for holder, key, value in chosen:
            holder[key] = value
        with read_or_refused([one[1:] for one in chosen]):
            load(tmp_path, json.dumps(study).encode()).settings.canonical().encode()
