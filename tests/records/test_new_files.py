"""A new file never takes the place of another, on file systems with and without hard links."""

import os

import pytest

from casereplay import InputError
from casereplay.system.output_files import write_if_absent, write_new


def refuse_link(*_):
    raise PermissionError


@pytest.mark.parametrize("link", [os.link, refuse_link])
def test_the_first_writer_keeps_the_name_and_nothing_else_is_left(tmp_path, monkeypatch, link):
    monkeypatch.setattr(os, "link", link)
    path = tmp_path / "new.txt"

    assert write_if_absent(path, b"first")
    assert not write_if_absent(path, b"second")
    with pytest.raises(InputError, match="File exists"):
        write_new(path, b"third")
    assert path.read_bytes() == b"first"
    assert list(tmp_path.iterdir()) == [path]
