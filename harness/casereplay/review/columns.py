"""The workbook's sheets and columns, and the mark by which a row says where it came from."""

import re
from typing import NamedTuple

SHEET, SPOT_CHECKS, CONTRADICTIONS = "Disagreements", "Spot checks", "Contradictions"
CASE, FOR, GROUP, STATUS, READ, REFERENCE = "Case", "For", "Cluster", "Status", "What the agent read", "Reference"
RULING, CORRECT, VALUES, REASON, REVIEWER = "Ruling", "Correct outcome", "Correct values", "Reason", "Reviewer"
INPUTS = (RULING, CORRECT, VALUES, REASON, REVIEWER)
OWNER, ENGINEER = "Owner", "Engineer"
OPEN, RULED, REOPENED = "Open", "Ruled", "Reopened"
WIDTHS = {
    CASE: 12,
    FOR: 10,
    STATUS: 10,
    GROUP: 24,
    "Request": 34,
    READ: 56,
    "Original decision and notes": 24,
    "Agreed outcome": 18,
    "Agent's decision": 24,
    "What failed": 40,
    RULING: 24,
    CORRECT: 16,
    VALUES: 16,
    REASON: 30,
    REVIEWER: 16,
    "Learned before closing": 44,
    "Agent's reply": 36,
    "Earlier ruling": 30,
    REFERENCE: 34,
}
"""In the order in which a case is read. The study's own facts stand in place of what the agent read."""


class Reference(NamedTuple):
    """What each row says of the export that it belongs to."""

    run: str
    rulings: int
    """How many the store had at the time."""
    copy: str
    version: int | None = None
    """The case set version that the row shows."""
    spot_check: bool = False

    def __str__(self) -> str:
        return f"{self.run}/{self.rulings}/{self.copy}/v{self.version}{'/spot' * self.spot_check}"

    @classmethod
    def read(cls, text: str) -> "Reference | None":
        parts = re.fullmatch(r"([^/]+)/([0-9]{1,9})/(\w+)(?:/v([0-9]{1,9})(/spot)?)?", text)
        return (
            cls(parts[1], int(parts[2]), parts[3], int(parts[4]) if parts[4] else None, bool(parts[5]))
            if parts
            else None
        )
