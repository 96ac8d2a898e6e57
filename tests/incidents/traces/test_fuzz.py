"""Damages valid traces at random. CASEREPLAY_FUZZ sets how many times for each format."""

import json
import os
import random

import pytest

from casereplay.model.errors import InputError
from casereplay.model.recording import Recording
from tests.incidents.traces.writers import TRACES

KEY = "sk-" + "Zq7Lm2Xv9Rt4Bn6Kc8Wd1Hy3"
ODD = [None, True, 0, -1, 2**70, 10**400, 1.5, float("nan"), float("inf"), "", "x", "\ud800", "{", "[[]]", "²", KEY]
ODD += [[], {}, [None], [[]], [{}], {"": None}, [1, 2], "0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-14:00"]


def places(value):
    for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


def damage(root, chance):
    if not (everywhere := list(places(root))):
        return
    (holder, key), (other, its) = chance.choice(everywhere), chance.choice(everywhere)
    value, way = holder[key], chance.randrange(8)
    if isinstance(value, str) and value.startswith(("{", "[")) and way < 5:
        try:
            inner = [json.loads(value)]
        except ValueError:
            return
        damage(inner, chance)
        holder[key] = json.dumps(inner[0] if inner else None)
    elif way == 0:
        del holder[key]
    elif way == 1 and isinstance(holder, dict):
        holder[chance.choice([str(its), KEY, "\ud800"])] = holder.pop(key)
    else:
        cut = value[: len(value) // 2] if isinstance(value, str | list) else json.dumps(value)
        holder[key] = json.loads(json.dumps({2: other[its], 3: [value, value], 4: cut}.get(way, chance.choice(ODD))))


@pytest.mark.parametrize("name", TRACES)
def test_a_damaged_trace_gives_a_plain_recording_or_one_message_and_never_a_key(read, name):
    whole, recordings = json.dumps([TRACES[name]()]), 0
    for seed in range(times := int(os.environ.get("CASEREPLAY_FUZZ", "25"))):
        chance, root = random.Random(f"{name} {seed}"), json.loads(whole)
        for _ in range(chance.choice([1, 3, 12])):
            damage(root, chance)
        try:
            recording = read(root[0] if root else None)
        except InputError as error:
            out = str(error)
        else:
            out, recordings = recording.canonical(), recordings + 1
            assert Recording.model_validate_json(out) == recording, seed
        assert KEY.encode() not in out.encode(), seed
    assert recordings > times / 10
