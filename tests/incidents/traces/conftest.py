import json

import pytest

from casereplay.model.errors import InputError
from casereplay.traces import read_trace


@pytest.fixture
def read(tmp_path):
    """Reads bytes as they are, one value as JSON, and several as JSON Lines."""

    def read(*values, session=None):
        path = tmp_path / "trace.json"
        path.write_bytes(values[0] if isinstance(values[0], bytes) else "\n".join(map(json.dumps, values)).encode())
        return read_trace(path, session)

    return read


@pytest.fixture
def refusal(read):
    def refusal(*values, session=None):
        with pytest.raises(InputError) as caught:
            read(*values, session=session)
        return str(caught.value)

    return refusal
