"""Why a bundle does not give its failure. Each cause has a code, so that none is a bare "cannot reproduce"."""

from typing import Literal, TypeAlias

FaultCode: TypeAlias = Literal[
    "STATE_MISMATCH",
    "MISSING_INPUT",
    "DIGEST_FAILURE",
    "UNPINNED_RUNTIME",
    "ORACLE_UNSTABLE",
    "REDACTION_DAMAGE",
    "UNSUPPORTED_SCHEMA",
]


class BundleError(Exception):
    """A finding about a bundle. Workflows give it back as a status, where an `InputError` stops the command."""

    def __init__(self, code: FaultCode, why: str) -> None:
        super().__init__(f"{code}: {why}")
        self.code, self.why = code, why
