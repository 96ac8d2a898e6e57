"""The error for a bundle that cannot show its failure. Each cause has its own status code."""

from typing import Literal, TypeAlias

ErrorCode: TypeAlias = Literal[
    "STATE_MISMATCH",
    "MISSING_INPUT",
    "DIGEST_FAILURE",
    "UNPINNED_RUNTIME",
    "ORACLE_UNSTABLE",
    "REDACTION_DAMAGE",
    "UNSUPPORTED_SCHEMA",
]


class BundleError(Exception):
    """Something is wrong with a bundle. A command returns this as its status, whereas an `InputError` stops it."""

    def __init__(self, code: ErrorCode, why: str) -> None:
        super().__init__(f"{code}: {why}")
        self.code = code
        self.why = why
