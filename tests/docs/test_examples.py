"""The runner of the manual's examples notices wrong output, and rewrites only what is safe to rewrite."""

import pytest

from tests.docs.examples import PageRunner, closest_excerpt, matches, rewrite_output

PAGE = """\
`job.py`:

```python
print("starting")
print("PASS  It passed all three gates.")
print("finished")
```

```console
$ python job.py
...
{shown}
...
```
"""


@pytest.mark.parametrize(
    ("shown", "expected"),
    [("a\nbc\nd\n", True), ("a\n...\nd\n", True), ("...\na\n...\n", True), ("a\n", False), ("...\nc\nd\n", False)],
)
def test_three_dots_stand_for_whole_lines(shown, expected):
    assert matches(shown, "a\nbc\nd\n") is expected


def test_a_reworded_line_takes_the_place_of_the_shown_one():
    printed = "Reading.\nSealed version 1, with 7 cases.\nOne is open.\nDone.\n"
    excerpt = closest_excerpt("Sealed version 1: 7 cases.\n...\nDone.\n", printed)
    assert excerpt == "...\nSealed version 1, with 7 cases.\n...\nDone.\n"


def test_wrong_output_is_noticed_and_rewritten(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(PAGE.format(shown="PASS  It passed 3 gates."))
    assert [mismatch.command for mismatch in PageRunner(page, tmp_path).run()] == ["python job.py"]
    assert rewrite_output(page)
    assert page.read_text() == PAGE.format(shown="PASS  It passed all three gates.")


def test_a_changed_verdict_is_not_rewritten(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(PAGE.format(shown="FAIL  It failed a gate."))
    assert not rewrite_output(page)
    assert page.read_text() == PAGE.format(shown="FAIL  It failed a gate.")
