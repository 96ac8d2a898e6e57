"""Every later release must open this bundle, whatever is installed. Its study and its records are invented."""

import json
import platform

import jsonschema
import pytest

from casereplay import bundle
from tests.bundles.schema import FILE
from tests.bundles.support import SAMPLE, canonical, manifest, members, rewritten, sha

DIGEST = "sha256:6d3f4eedb16edf898e7929248793ccf2aa3ffeb269b23c703b20f98a5fadd75b"


def test_the_first_format_verifies_under_its_own_digest():
    found = bundle.verify(SAMPLE)
    assert found.status == "READY"
    assert found.contents.digest == DIGEST
    assert found.contents.files == {"agents.py": "changed"}
    assert [check.name for check in found.contents.failure] == ["one-a-year", "agreed outcome"]


def test_it_is_as_the_published_schema_and_the_formats_page_say():
    document, files = manifest(SAMPLE), members(SAMPLE)
    jsonschema.validate(document, json.loads(FILE.read_bytes()))
    assert files.pop("manifest.json") == canonical(document)
    assert document.pop("digest") == sha(canonical(document))
    assert {f"blobs/sha256/{name[7:]}": size for name, size in document["blobs"].items()} == {
        f"blobs/sha256/{sha(data)[7:]}": len(data) for data in files.values()
    }


@pytest.mark.slow
def test_it_still_reproduces_and_still_proves_a_fix(tmp_path):
    python = f"{platform.python_implementation()} {platform.python_version()}"
    here = rewritten(SAMPLE, tmp_path / "here.zip", lambda document: document["runtime"].update(python=python))
    bundle.unpack(SAMPLE, tmp_path / "fix")
    code = tmp_path / "fix" / "agents.py"
    code.write_text(code.read_text(encoding="utf-8").replace("limit=9", "limit=1"), encoding="utf-8")
    proof = bundle.prove(here, tmp_path / "fix", registry=tmp_path / "registry")
    assert proof.old.status == "REPRODUCED"
    assert proof.status == "PROVEN_FIX"
    assert proof.regressions == {"C1": True}
