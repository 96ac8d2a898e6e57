"""The workbook's sheets and columns, and the mark by which a row says where it came from."""

import re
from typing import NamedTuple

SHEET, SPOT_CHECKS, CONTRADICTIONS = "Disagreements", "Spot checks", "Contradictions"
CASE, FOR, GROUP, STATUS, READ, REFERENCE = "Case", "For", "Cluster", "Status", "What the agent read", "Reference"
RULING, CORRECT, VALUES, REASON, REVIEWER = "Ruling", "Correct outcome", "Correct values", "Reason", "Reviewer"
INPUTS = (RULING, CORRECT, VALUES, REASON, REVIEWER)
OWNER, ENGINEER = "Owner", "Engineer"
OPEN, RULED, REOPENED = "Open", "Ruled", "Reopened"
SPOT_MARK = "/spot"
WIDTHS = {
    CASE: 14,
    FOR: 10,
    STATUS: 10,
    GROUP: 15,
    "Request": 30,
    READ: 44,
    "Original decision and notes": 18,
    "Agreed outcome": 15,
    "Agent's decision": 18,
    "What failed": 32,
    RULING: 22,
    CORRECT: 12,
    VALUES: 12,
    REASON: 26,
    REVIEWER: 14,
    "Learned before closing": 44,
    "Agent's reply": 36,
    "Earlier ruling": 30,
    REFERENCE: 34,
}
"""The widest that each gets, in the order of reading. The study's facts stand in place of what the agent read."""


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
        return f"{self.run}/{self.rulings}/{self.copy}/v{self.version}{SPOT_MARK * self.spot_check}"

    @classmethod
    def read(cls, text: str) -> "Reference | None":
        parts = re.fullmatch(r"([^/]+)/([0-9]{1,9})/(\w+)(?:/v([0-9]{1,9})(/spot)?)?", text)
        return (
            cls(parts[1], int(parts[2]), parts[3], int(parts[4]) if parts[4] else None, bool(parts[5]))
            if parts
            else None
        )
