"""How messages and errors are written between the SQL server and its client."""

import json

from casereplay.model.limits import SizeLimit
from casereplay.sql.dialect import SqlError
from casereplay.sql.results import LimitError
from casereplay.sql.values import Json

HEARTBEAT = b"\n"
HEARTBEAT_SECONDS = 0.5


def encode_message(message: Json) -> bytes:
    """Returns one line of JSON. It is in ASCII, so that any text arrives unchanged."""
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def encode_error(error: SqlError) -> dict[str, str]:
    if isinstance(error, LimitError):
        return {"problem": str(error), "limit": error.limit.name}
    return {"problem": str(error), "fix": error.fix}


def decode_error(fields: dict[str, str]) -> SqlError:
    if "limit" in fields:
        return LimitError(SizeLimit[fields["limit"]], fields["problem"])
    return SqlError(fields["problem"], fields["fix"])
