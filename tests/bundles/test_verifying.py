import json
import os
import random
import stat
import subprocess
import zipfile
from collections import Counter
from typing import get_args

import pytest

from casereplay import InputError
from casereplay.bundles.commands.inspect import unpack, verify
from casereplay.bundles.errors import ErrorCode
from tests.bundles import schema
from tests.bundles.support import SAMPLE, canonical, manifest, members, rewritten, sealed, sha, zipped


@pytest.fixture
def copy(tmp_path):
    return tmp_path / "copy.zip"


def status(copy, content):
    copy.write_bytes(content)
    return verify(copy).status


def put(path, value):
    def change(document):
        *parents, last = [int(key) if key.isdigit() else key for key in path.split("/")]
        for key in parents:
            document = document[key]
        document[last] = value

    return change


def test_the_published_schema_is_current():
    assert schema.FILE.read_text(encoding="utf-8") == schema.schema(), "run `make docs`"


def test_verify_starts_no_process_and_writes_no_file(monkeypatch):
    for module, name in ((subprocess, "Popen"), (os, "mkdir"), (os, "open"), (os, "fork")):
        monkeypatch.setattr(module, name, lambda *_, name=name, **__: pytest.fail(name))
    assert verify(SAMPLE).status == "READY"


def test_a_bundle_that_another_tool_zipped_again_is_the_same_bundle(copy):
    files = members(SAMPLE) | {"blobs/": b"", "manifest.json": json.dumps(manifest(SAMPLE), indent=2).encode()}
    assert status(copy, zipped(files)) == "READY"
    assert verify(copy).contents.digest == manifest(SAMPLE)["digest"]


@pytest.mark.parametrize("name", list(members(SAMPLE)), ids=lambda name: name[-6:])
def test_each_member_is_missed_when_left_out_and_noticed_when_altered(copy, name):
    files = members(SAMPLE)
    assert status(copy, zipped(files | {name: files[name].replace(b"ay", b"az", 1) + b" "})) == "DIGEST_FAILURE"
    del files[name]
    assert status(copy, zipped(files)) == "MISSING_INPUT"


def test_a_file_cut_short_anywhere_is_a_digest_failure(copy):
    whole = SAMPLE.read_bytes()
    sizes = [0, 1, 2, 4, len(whole) - 1, *range(5, len(whole), 97)]
    assert {status(copy, whole[:size]) for size in sizes} == {"DIGEST_FAILURE"}


def test_a_blob_that_the_manifest_does_not_name_is_a_digest_failure(copy):
    assert status(copy, zipped(members(SAMPLE) | {f"blobs/sha256/{sha(b'x')[7:]}": b"x"})) == "DIGEST_FAILURE"


@pytest.mark.parametrize(
    ("path", "value", "resealed", "edited"),
    [
        ("schema", "coding.debug.reproBundle.v2", "UNSUPPORTED_SCHEMA", "UNSUPPORTED_SCHEMA"),
        ("oracle/version", 2, "UNSUPPORTED_SCHEMA", "UNSUPPORTED_SCHEMA"),
        ("oracle/failure/0/kind", "exit code", "UNSUPPORTED_SCHEMA", "UNSUPPORTED_SCHEMA"),
        ("oracle/failure/0/kind", "log text", "UNSUPPORTED_SCHEMA", "UNSUPPORTED_SCHEMA"),
        ("oracle/failure/1/name", "the moon", "UNSUPPORTED_SCHEMA", "UNSUPPORTED_SCHEMA"),
        ("oracle/failure", [], "UNSUPPORTED_SCHEMA", "DIGEST_FAILURE"),
        ("oracle/least_hit_rate", 0, "UNSUPPORTED_SCHEMA", "DIGEST_FAILURE"),
        ("oracle/failure/0/name", "another-rule", "MISSING_INPUT", "DIGEST_FAILURE"),
        ("entry/agent/python", "../../elsewhere.py:it", "MISSING_INPUT", "DIGEST_FAILURE"),
        ("entry/agent", {"http": "http://127.0.0.1:1/"}, "UNSUPPORTED_SCHEMA", "DIGEST_FAILURE"),
        ("code/base/commit", "f" * 40, "STATE_MISMATCH", "DIGEST_FAILURE"),
        ("runtime/image", "python:3.11", "UNPINNED_RUNTIME", "DIGEST_FAILURE"),
        ("runtime/image", "python@sha256:" + "a" * 64, "READY", "DIGEST_FAILURE"),
        ("runtime/packages", {"x": "1\n--index-url elsewhere"}, "UNSUPPORTED_SCHEMA", "DIGEST_FAILURE"),
        ("sanitiser/survived", False, "REDACTION_DAMAGE", "DIGEST_FAILURE"),
        ("surroundings/observed", None, "MISSING_INPUT", "DIGEST_FAILURE"),
    ],
)
def test_a_changed_manifest_gets_the_code_of_its_change(copy, path, value, resealed, edited):
    assert verify(rewritten(SAMPLE, copy, put(path, value))).status == resealed
    assert verify(rewritten(SAMPLE, copy, put(path, value), seal=False)).status == edited


ESCAPES = [
    "../up",
    "/etc/x",
    "a/../../up",
    "a\\..\\up",
    "C:x",
    "a//b",
    "",
    ".",
    ".git/hooks/x",
    "a/.GIT/x",
    "a\0b",
    "é" * 200,
    ".casereplay-bundle/x",
]


@pytest.mark.parametrize("path", ESCAPES)
@pytest.mark.parametrize("where", ["code/changes/files", "code/fixtures", "runtime/locks", "code/folder"])
def test_a_path_that_escapes_is_refused_before_anything_is_unpacked(copy, tmp_path, where, path):
    file = manifest(SAMPLE)["code"]["changes"]["files"]["agents.py"]
    rewritten(SAMPLE, copy, put(where, path if where == "code/folder" else {path: file}))
    with pytest.raises(InputError, match="lead out of its folder"):
        unpack(copy, tmp_path / "deep" / "out")
    assert list(tmp_path.iterdir()) == [copy]


def test_a_name_cannot_be_a_file_and_a_folder(copy):
    file = manifest(SAMPLE)["code"]["changes"]["files"]["agents.py"]
    with pytest.raises(InputError, match="as a file and as a folder"):
        verify(rewritten(SAMPLE, copy, put("code/fixtures", {"agents.py/x": file})))


def link(name):
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("name", "size", "said"),
    [
        ("../evil", 1, "neither the manifest nor a blob"),
        ("/tmp/evil", 1, "neither the manifest nor a blob"),
        ("manifest.json", 1, "2 times"),
        (link("blobs/sha256/" + "0" * 64), 1, "as a link"),
        ("blobs/sha256/" + "0" * 64, 65_000_000, "200 times its size"),
    ],
    ids=["up", "absolute", "twice", "link", "bomb"],
)
def test_an_unsafe_member_is_refused(copy, name, size, said):
    with pytest.raises(InputError, match=said):
        status(copy, zipped([*members(SAMPLE).items(), (name, bytes(size))]))


def test_a_key_given_twice_is_refused(copy):
    files = members(SAMPLE)
    with pytest.raises(InputError, match='"schema" twice'):
        status(copy, zipped(files | {"manifest.json": b'{"schema":"x",' + files["manifest.json"][1:]}))


def test_the_cap_bounds_the_members_and_the_files_that_share_one_blob(copy, monkeypatch):
    size = sum(map(len, members(SAMPLE).values()))
    monkeypatch.setenv("CASEREPLAY_MAX_BUNDLE_SIZE", str(size - 1))
    with pytest.raises(InputError, match="unpacked, is past the limit"):
        verify(SAMPLE)
    monkeypatch.setenv("CASEREPLAY_MAX_BUNDLE_SIZE", str(size + 12_000))
    file = manifest(SAMPLE)["code"]["changes"]["files"]["agents.py"]
    with pytest.raises(InputError, match="restored, is past the limit"):
        verify(rewritten(SAMPLE, copy, put("code/fixtures", {str(n): file for n in range(100)})))


@pytest.mark.parametrize("content", [None, b"id,name\n"])
def test_what_is_no_bundle_is_bad_input(copy, content):
    with pytest.raises(InputError, match=r"no file|not a zip"):
        verify(copy) if content is None else status(copy, content)


ODD = [
    None,
    True,
    -1,
    0,
    1e308,
    2**70,
    "",
    "x",
    "\0",
    "../x",
    "9999-12-31T23:59:59-23:00",
    "a.py:b",
    [],
    [[]],
    {},
    {"": {}},
]


def mutated(value, draw):
    if isinstance(value, dict | list) and value and draw.random() < 0.85:
        value, key = value.copy(), draw.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if draw.random() < 0.1:
            del value[key]
        else:
            value[key] = mutated(value[key], draw)
        return value
    return draw.choice(ODD)


def spoilt(draw):
    """The file's bytes; the manifest, sealed again; or a blob of JSON, with its new digest."""
    files, document, how = members(SAMPLE), manifest(SAMPLE), draw.randrange(3)
    if how == 0:
        content = bytearray(SAMPLE.read_bytes())
        for _ in range(draw.choice([1, 2, 8])):
            content[draw.randrange(len(content) - draw.choice([len(content), 500]), len(content))] = draw.randrange(256)
        return bytes(content)
    if how == 1:
        document = mutated(document, draw)
        return zipped(
            files | {"manifest.json": sealed(document) if isinstance(document, dict) else canonical(document)}
        )
    part, key = draw.choice([("stand_ins", "stage"), ("oracle", "standard")])
    old = document[part][key]
    new = canonical(mutated(json.loads(files.pop(f"blobs/sha256/{old[7:]}")), draw))
    document[part][key], document["blobs"][sha(new)] = sha(new), len(new) + 0 * document["blobs"].pop(old)
    return zipped(files | {"manifest.json": sealed(document), f"blobs/sha256/{sha(new)[7:]}": new})


def test_a_spoilt_bundle_gives_only_a_status_or_one_message(copy):
    """CASEREPLAY_FUZZ sets how many are tried."""
    seen = Counter()
    for seed in range(int(os.environ.get("CASEREPLAY_FUZZ", 400))):
        try:
            seen[status(copy, spoilt(random.Random(seed)))] += 1
        except InputError:
            seen["refused"] += 1
    assert (
        {"DIGEST_FAILURE", "UNSUPPORTED_SCHEMA", "refused"} <= set(seen) <= {*get_args(ErrorCode), "READY", "refused"}
    )
